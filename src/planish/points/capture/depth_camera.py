"""Recognising a depth camera's frame, and denoising it in disparity space.

That space is (column, row, gain / depth). Planes stay planes in it, rays are parallel, and the
errors of triangulation are alike at all depths. With a gain that makes them a fraction of a pixel,
a point's nearest neighbours reach across the terraces of quantised depth.
"""

from dataclasses import dataclass

import numpy as np

from planish.core.arrays import Array, lengths, unit
from planish.geometry import neighbours
from planish.points.model.estimate import FEWEST, Adapter, Held, unseen
from planish.points.model.sensors import Sensor, context_of

_SAMPLE = 6000  # points that are searched for a lattice
_BINS, _FEWEST_PIXELS = 1 << 14, 16  # of the histogram that shows one; across a frame
_LONGEST_LENS = 200  # the condition number of a normalised projection
_COHERENT = 0.5  # the least Fourier magnitude of points on a lattice, where 1 is exact
_WIDEST = 4  # the tangent of half the field of view
_NOISE = 0.25  # pixels, in disparity space
_STRETCH = 1.2  # the most that disparity space lengthens depth against width
_BLOCK = 12  # pixels, over which the noise is measured
_STRIDE = 4  # pixels to one of the coarse level
_BLUR = 0.7  # coarse pixels, over which its moves are blended
_CLOSE, _FLAT = 2 * _NOISE, 0.03  # the RMS move and the thickness at which they count half
_TOWARDS_CAMERA = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Pinhole:
    centre: Array
    axes: Array  # as rows: two across the image, and the optical axis
    pitch: Array  # [2]: a pixel's size on the image plane at depth 1
    gain: float = 1

    def sees(self, points: Array) -> Array:
        """Which of `points` [n, 3] lie in front of it, in a field of view that it could have."""
        across, down, depth = ((points - self.centre) @ self.axes.T).T
        return np.maximum(np.abs(across), np.abs(down)) < _WIDEST * depth

    def disparities(self, points: Array) -> Array:
        """Points in front of the camera, in disparity space."""
        local = (points - self.centre) @ self.axes.T
        scaled = np.column_stack([local[:, :2] / self.pitch, np.full(len(local), self.gain)])
        return scaled / local[:, 2:]


def find_pinhole(points: Array, centre: Array, is_frame: bool) -> Pinhole | None:
    """The camera at `centre`, looking along an axis, on whose pixels' rays `points` [n, 3] lie.

    If they are known to be a frame, its lens may distort the lattice of pixels.
    """
    # At random, since every n-th pixel of a frame may lie on a coarser lattice.
    some = points.take(np.random.default_rng(0).integers(len(points), size=_SAMPLE), 0)
    middle = np.median(some, axis=0) - centre
    for axis in dict.fromkeys((2, int(np.abs(middle).argmax()))):
        axes = np.roll(np.eye(3), 2 - axis, 0) * np.sign(middle[axis])
        probe = Pinhole(centre, axes, np.ones(2), gain=0)  # whose disparities are its image plane
        in_view = probe.sees(some)
        if in_view.mean() < 0.99:
            continue
        local = (some[in_view] - centre) @ axes.T
        pitch, coherence = _lattice(local[:, :2] / local[:, 2:])
        if coherence < _COHERENT and not is_frame:
            continue
        # A raster in x and y, such as a terrain model, looks the same from far above.
        parallel = _lattice(local[:, :2])[1]
        if coherence >= _COHERENT and 1 - coherence < 0.5 * (1 - parallel):
            return _with_gain(Pinhole(centre, axes, pitch), points)
        if is_frame and parallel < _COHERENT:
            size = neighbours.spacing(probe.disparities(points[probe.sees(points)]))
            return _with_gain(Pinhole(centre, axes, np.full(2, size)), points) if size else None
    return None


def resect_pinhole(points: Array, pixels: Array) -> Pinhole | None:
    """The camera, in any pose, that sees `points` [n, 3] within a pixel of `pixels` [n, 2].

    By the normalised direct linear transformation (Hartley and Zisserman, chapter 7).
    """
    some = slice(None, None, 1 + len(points) // 2000)
    middle, size = points[some].mean(0), points[some].std(0).max()
    spread, world = pixels[some].std(), (points[some] - middle) / size
    image, world = (pixels[some] - pixels.mean(0)) / spread, np.insert(world, 3, 1, axis=1)
    equations = [
        np.hstack([world * (axis == 0), world * (axis == 1), -image[:, axis, None] * world])
        for axis in (0, 1)
    ]
    projection = np.linalg.svd(np.vstack(equations), full_matrices=False)[2][-1].reshape(3, 4)
    projection *= np.sign(projection[2, 3])  # so that depth is positive
    matrix, seen = projection[:, :3], world @ projection.T
    # A parallel projection, which any raster has, puts the camera at infinity.
    if np.linalg.cond(matrix) > _LONGEST_LENS or seen[:, 2].min() <= 0:
        return None
    if np.percentile(lengths(seen[:, :2] / seen[:, 2:] - image), 95) * spread > 1:
        return None
    forward = unit(matrix[2:])
    across = matrix[:2] - matrix[:2] @ forward.T * forward
    pitch = lengths(matrix[2:]) / (spread * lengths(across))
    centre = middle - size * np.linalg.solve(matrix, projection[:, 3])
    return _with_gain(Pinhole(centre, np.vstack([unit(across), forward]), pitch), points)


def _lattice(image: Array) -> tuple[Array, float]:
    """The periods [2] of the positions `image` [n, 2], and how well they keep to both, 0 to 1."""
    periods, coherences = zip(*map(_period, image.T), strict=True)
    return np.array(periods), min(coherences)


def _period(values: Array) -> tuple[float, float]:
    """The period of `values` and how well they keep to it, from their histogram's spectrum."""
    low, high = np.percentile(values, [0.5, 99.5])
    if not high - low > 1e-9 * abs(high):
        return 1, 0
    counts = np.histogram(values, _BINS, (low, high))[0]
    padding = 4  # so that a period between two bins of the spectrum keeps its peak
    spectrum = np.abs(np.fft.rfft(counts, padding * _BINS)) / counts.sum()
    spectrum[: padding * _FEWEST_PIXELS] = 0
    peak = int(np.argmax(spectrum > 0.8 * spectrum.max()))  # the first, ahead of its harmonics
    peak += int(spectrum[peak : peak + 2 * padding].argmax())
    frequencies = (peak + np.linspace(-0.5, 0.5, 21)) / padding / (high - low)
    some = values[:1000] - low
    coherences = np.abs(np.exp(2j * np.pi * np.outer(frequencies, some)).mean(1))
    return 1 / frequencies[coherences.argmax()], coherences.max()


def _with_gain(camera: Pinhole, points: Array) -> Pinhole:
    """With the gain at which the median residual of planes through blocks of pixels is `_NOISE`."""
    seen = camera.disparities(points[camera.sees(points)])
    block = _blocks(seen)
    terms = np.column_stack(
        [seen - seen[np.unique(block, return_index=True)[1]][block], block >= 0]
    )
    moments = np.array([[np.bincount(block, a * b) for a in terms.T] for b in terms.T]).T
    moments = moments[moments[:, 3, 3] > 0.6 * _BLOCK**2]
    # The Schur complement of the moments, in which column, row and 1 are eliminated.
    plane, cross = moments[:, [0, 1, 3]][:, :, [0, 1, 3]], moments[:, [0, 1, 3], 2]
    squares = moments[:, 2, 2] - np.einsum("bi,bij,bj->b", cross, np.linalg.pinv(plane), cross)
    residuals = np.sqrt(np.maximum(squares, 0) / moments[:, 3, 3])
    isotropic = 1 / (camera.pitch.mean() * np.median(seen[:, 2]))
    residuals = residuals[residuals * isotropic > 1e-3]  # a block within one terrace shows nothing
    gain = _NOISE / np.median(residuals) if len(residuals) else np.inf
    return Pinhole(camera.centre, camera.axes, camera.pitch, min(gain, _STRETCH * isotropic))


def _blocks(seen: Array) -> Array:
    """For each point, the number of its square of `_BLOCK` pixels, counted from 0 without gaps."""
    column, row = ((seen[:, :2] - seen[:, :2].min(0) + 0.5) // _BLOCK).astype(np.int64).T
    return np.unique(row * (column.max() + 1) + column, return_inverse=True)[1]


@dataclass(frozen=True)
class InDisparity(Adapter):
    """A `Model` that runs in a camera's disparity space. Points stay on their pixels' rays."""

    camera: Pinhole

    hops = property(lambda self: 3 * self.model.hops)  # for the coarse level

    def estimate(self, points: Array, threads: int, context: Array | None = None) -> Array:
        estimates = unseen(len(points), Held.NO_SURFACE)
        ahead = self.camera.sees(points)
        seen = self.camera.disparities(points[ahead])
        if len(seen) >= FEWEST:
            found = self._in_disparity(seen, threads)
            found["move"][:, 2] += self._coarse(seen, found, threads)
            estimates[ahead] = self._in_space(points[ahead], seen, found)
        return estimates

    def _in_disparity(self, seen: Array, threads: int) -> Array:
        rays = np.broadcast_to(_TOWARDS_CAMERA, seen.shape)
        return self.model.estimate(seen, threads, context_of(Sensor.DEPTH_CAMERA, rays))

    def _coarse(self, seen: Array, found: Array, threads: int) -> Array:
        """Further moves in disparity, from denoising every fourth row and column on their own.

        They take out the errors that stereo matching shares among tens of pixels. As in multiscale
        denoising of images, the coarse result gives only its low frequencies. It cannot resolve
        detail, so it counts only where it is flat and close to the fine one.
        """
        scale, free = (1 / _STRIDE, 1 / _STRIDE, 1), found["held"] == Held.NO
        column, row = np.round(seen[:, :2] - seen[:, :2].min(0)).T
        rows = np.flatnonzero(free & (column % _STRIDE == 1) & (row % _STRIDE == 1))
        if len(rows) < FEWEST:
            return np.zeros(len(seen))
        coarse = self._in_disparity(seen[rows] * scale, threads)
        further = coarse["move"][:, 2] - found["move"][rows, 2]
        denoised = (seen + found["move"]) * scale
        values = np.column_stack([further, further**2, coarse["thickness"]])
        mean, square, thickness = neighbours.kernel_regression(
            denoised[rows], values, denoised, _BLUR
        ).T
        return free * mean / (1 + (square / _CLOSE**2) ** 2 + (thickness / _FLAT) ** 4)

    def _in_space(self, points: Array, seen: Array, found: Array) -> Array:
        """Estimates that were made in disparity space, as they are among the `points`."""
        camera, normals = self.camera, found["normal"].astype(np.float64)
        depth = camera.gain / seen[:, 2]
        disparity = np.maximum(seen[:, 2] + found["move"][:, 2], seen[:, 2] / 2)
        found["move"] = (points - camera.centre) * (seen[:, 2] / disparity - 1)[:, None]
        # The plane n . (x / z / pitch, y / z / pitch, gain / z) = offset, multiplied through by z.
        offset = np.einsum("ij,ij->i", normals, seen)
        normals = np.column_stack([normals[:, :2] / camera.pitch, -offset]) @ camera.axes
        found["normal"] = unit(normals)
        found["noise"] *= depth / lengths(normals)
        found["spacing"] *= depth * camera.pitch.mean()
        return found
