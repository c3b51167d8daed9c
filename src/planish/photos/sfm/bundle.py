"""Bundle adjustment: Levenberg-Marquardt on a Cauchy loss, with the Schur complement.

See Triggs et al., "Bundle Adjustment: A Modern Synthesis" (2000). With the Jacobians J_c and J_p of
the residuals r by cameras and points, the normal equations are

    [U   W] [dc]     [g_c]      U = J_cᵀ J_c,  W = J_cᵀ J_p,  g_c = J_cᵀ r,
    [Wᵀ  V] [dp] = - [g_p]      V = J_pᵀ J_p,                 g_p = J_pᵀ r.

V has one 3 x 3 block L Lᵀ for each point. Eliminating the points leaves the reduced camera system S
dc = -(g_c - W V⁻¹ g_p), with S = U - W V⁻¹ Wᵀ. Back-substitution gives dp = -V⁻¹ (g_p + Wᵀ dc).

Residuals are whitened by each observation's covariance, since motion blur makes it far less certain
along the streak than across it. The adjusters of PoseLib and COLMAP take no such covariance.
"""

from typing import Any

import numpy as np

from planish.core.arrays import Array, lengths
from planish.core.jit import inline, kernel
from planish.core.simd import load_eight, peek, store
from planish.photos.features.tracks import Tracks
from planish.photos.input.intrinsics import FIRST_TERM, LOG_FOCAL
from planish.photos.projection import FX, FY, lens_of, radial_factor, to_camera_frame
from planish.photos.sfm.state import SfmState, whitened_residual

# A view's parameters: a rotation vector and a translation, both in the camera's frame, and then
# its lens's log focal length and k1. Eight of them fill one SIMD vector.
_POSE, _CAMERA = 6, 8
_ROTATION, _TRANSLATION, _INTRINSICS = slice(0, 3), slice(3, _POSE), slice(_POSE, _CAMERA)
_ADJUSTED = slice(LOG_FOCAL, FIRST_TERM + 1)  # those two, among a lens's offsets
_GENERATORS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # of rotations, flattened

_CAUCHY_SCALE = 1.0  # in standard deviations
_CHEIRALITY_COST = 10.0  # of an observation whose point lies behind the camera
_FUNCTION_TOLERANCE = 3e-4  # the relative decrease of the cost below which iteration stops
_FIRST_DAMPING, _MIN_DAMPING = 1e-8, 1e-10
_DAMPING_FALL, _DAMPING_RISE = 10, 50  # after an accepted step, and after a rejected one
# Of V's trace. For S⁻¹ it is smaller, or it would hold a loose view through its points.
_POINT_DAMPING, _LEAST_POINT_DAMPING = 1e-7, 1e-10
_GAUGE_DAMPING = 1e-6  # keeps S invertible, although the world's frame and scale are free
_GAUGE_PRECISION = 0.1  # the same for S⁻¹, whose differences would drown in a larger variance


def bundle_adjust(
    state: SfmState,
    tracks: Tracks,
    iterations: int,
    max_tracks: int | None = None,
    refine_focal: bool = True,
    refine_k1: bool = True,
    refine_translation: bool = True,
) -> float:
    """Refine the registered views, and up to `max_tracks` points, on their inliers. In place.

    Gives the cost that is left.
    """
    chosen, rows, observations = _select_tracks(state, tracks, max_tracks)
    starts, views = observations[:2]
    unknowns = _Unknowns(state, (refine_focal, refine_k1), refine_translation)
    pivots = _mean_depths(state, views, state.points[tracks.track[rows]]) * refine_translation

    def cost_of(trial: SfmState, points: Array) -> float:
        data = _robust_cost(*observations, trial.poses, trial.lenses(), points)
        return float(data + unknowns.prior_cost(trial))

    points, damping = state.points[chosen], _FIRST_DAMPING
    cost = cost_of(state, points)
    factors = _empty_factors(len(chosen), len(rows))
    for _ in range(iterations):
        cameras = (state.poses, state.lenses())
        dampings = (damping, 0.1 * damping + _POINT_DAMPING)
        half_schur, gradient = _eliminate_points(
            *observations, *cameras, points, dampings, *factors
        )
        camera_steps, lens_steps = unknowns.solve(half_schur, gradient, state)
        trial, trial_points = state.copy(), points.copy()
        trial.offsets[:, _ADJUSTED] += np.clip(lens_steps, -1, 1)
        moving = unknowns.moving
        trial.poses[moving] = _retract(camera_steps[moving], pivots[moving]) @ state.poses[moving]
        _back_substitute(starts, views, camera_steps, *factors, trial_points)

        decrease = cost - cost_of(trial, trial_points)
        if decrease > 0:
            state.poses, state.offsets, points = trial.poses, trial.offsets, trial_points
            cost, damping = cost - decrease, max(damping / _DAMPING_FALL, _MIN_DAMPING)
            if decrease < _FUNCTION_TOLERANCE * cost:
                break
        else:
            damping *= _DAMPING_RISE
    state.points[chosen] = points
    return cost


def pose_covariance(state: SfmState, tracks: Tracks) -> Array:
    """[views, 6, views, 6] S⁻¹, for each pose's rotation vector and translation in its own frame.

    A weak prior fixes the gauge, so only what does not depend on that is meaningful.
    """
    chosen, rows, observations = _select_tracks(state, tracks, None)
    cameras, factors = (state.poses, state.lenses()), _empty_factors(len(chosen), len(rows))
    dampings = (0.0, _LEAST_POINT_DAMPING)
    half_schur, _ = _eliminate_points(
        *observations, *cameras, state.points[chosen], dampings, *factors
    )
    unknowns = _Unknowns(state, (True, False), True)
    inverse = np.linalg.inv(unknowns.schur(half_schur, _GAUGE_PRECISION))
    columns = unknowns.of_view[:, :_POSE]
    return np.pad(inverse, (0, 1))[columns[:, :, None, None], columns]


def _empty_factors(points: int, observations: int) -> tuple[Array, Array, Array]:
    """What `_eliminate_points` fills for back-substitution."""
    return np.empty((points, 3, 3)), np.empty((observations, 3, _CAMERA)), np.empty((points, 3))


def _select_tracks(
    state: SfmState, tracks: Tracks, max_tracks: int | None
) -> tuple[Array, Array, tuple[Array, Array, Array, Array]]:
    """Evenly spaced tracks among those with two inliers or more, and the rows of their inliers.

    Last come those rows as the kernels take them: each track's start, views, pixels and whitening.
    """
    chosen = np.flatnonzero(np.bincount(tracks.track, state.inliers, tracks.count) > 1)
    if max_tracks and len(chosen):
        chosen = chosen[:: int(np.ceil(len(chosen) / max_tracks))]
    is_chosen = np.zeros(tracks.count, bool)
    is_chosen[chosen] = True
    rows = np.flatnonzero(state.inliers & is_chosen[tracks.track])
    starts = np.append(np.searchsorted(tracks.track[rows], chosen), len(rows))
    return chosen, rows, (starts, tracks.view[rows], tracks.pixels[rows], tracks.whitening[rows])


def _mean_depths(state: SfmState, views: Array, points: Array) -> Array:
    """[views] the harmonic mean depth of the [n, 3] `points` that the [n] `views` observe."""
    z_row, count = state.poses[views, 2], len(state.poses)
    depths = (z_row[:, :3] * points).sum(1) + z_row[:, 3]
    inverse_sums = np.bincount(views, 1 / np.abs(depths), count)
    return np.bincount(views, minlength=count) / (inverse_sums + 1e-30)


class _Unknowns:
    """The columns of the reduced camera system: the poses that may move, and then free intrinsics.

    Views of one lens share its columns. All fixed parameters share one more, which is dropped.
    """

    def __init__(
        self, state: SfmState, refine_intrinsics: tuple[bool, bool], refine_translation: bool
    ) -> None:
        prior, sigma = state.prior, state.prior.sigma[:, _ADJUSTED]
        self.moving = state.registered & ~prior.fixed
        pose_count = _POSE * int(self.moving.sum())
        self.free = (sigma > 0) & refine_intrinsics  # [lenses, 2]
        self.precision = sigma[self.free] ** -2.0
        self.count = fixed = pose_count + len(self.precision)
        self.intrinsics = np.arange(pose_count, self.count)

        self.of_lens = np.full(self.free.shape, fixed)
        self.of_lens[self.free] = self.intrinsics
        self.of_view = np.full((len(state.poses), _CAMERA), fixed)
        self.of_view[self.moving, :_POSE] = np.arange(pose_count).reshape(-1, _POSE)
        if not refine_translation:
            self.of_view[:, _TRANSLATION] = fixed
        self.of_view[:, _INTRINSICS] = self.of_lens[prior.lens_of_view]
        rows, columns = self.of_view[:, None, :, None], self.of_view[None, :, None, :]
        self.of_block_entry = (rows * (self.count + 1) + columns).ravel()

    def prior_cost(self, state: SfmState) -> float:
        return float(self.precision @ state.offsets[:, _ADJUSTED][self.free] ** 2)

    def schur(self, half_schur: Array, pose_precision: float) -> Array:
        """S from the views' blocks, with the priors on its diagonal."""
        size = self.count + 1
        half = np.bincount(self.of_block_entry, half_schur.ravel(), size**2).reshape(size, size)
        diagonal = np.full(self.count, pose_precision)
        diagonal[self.intrinsics] += self.precision
        return (half + half.T)[:-1, :-1] + np.diag(diagonal)

    def solve(self, half_schur: Array, gradient: Array, state: SfmState) -> tuple[Array, Array]:
        """The [views, 8] and [lenses, 2] steps."""
        schur, size = self.schur(half_schur, _GAUGE_DAMPING), self.count + 1
        summed: Array = np.bincount(self.of_view.ravel(), gradient.ravel(), size)[:-1]
        summed[self.intrinsics] += self.precision * state.offsets[:, _ADJUSTED][self.free]
        step = np.append(-np.linalg.solve(schur, summed), 0)
        return step[self.of_view], step[self.of_lens]


def _retract(steps: Array, pivot_depths: Array) -> Array:
    """[views, 4, 4] motions of [views, 8] steps: an orbit about a pivot on the axis, and a dolly.

    To first order that is the plain rotation and translation, but it follows the cost's curved
    valleys under a long lens.
    """
    omega, depths = steps[:, _ROTATION], pivot_depths[:, None]
    skew, half_turns = (omega @ _GENERATORS).reshape(-1, 3, 3), lengths(omega) / np.pi
    first, second = np.sinc(half_turns)[:, None, None], np.sinc(half_turns / 2)[:, None, None]
    turns = first * skew + second**2 / 2 * skew @ skew  # R - I, by Rodrigues's formula
    shifts = steps[:, _TRANSLATION] + depths * skew[:, :, 2]  # of the pivot
    orbits = pivot_depths != 0
    dollies = (shifts[orbits, 2] / pivot_depths[orbits]).clip(-1, 1)
    shifts[orbits, 2] = pivot_depths[orbits] * np.expm1(dollies)
    motions = np.zeros((len(steps), 4, 4))
    motions[:, :3, :3], motions[:, :3, 3] = turns, shifts - depths * turns[:, :, 2]
    return motions + np.eye(4)


@kernel
def _robust_cost(
    starts: Array,
    views: Array,
    pixels: Array,
    whitening: Array,
    poses: Array,
    lenses: Array,
    points: Array,
) -> float:
    """The sum of the Cauchy loss. Point p has the observations `starts[p]` to `starts[p + 1]`."""
    cost = 0.0
    for p in range(len(points)):
        for row in range(starts[p], starts[p + 1]):
            x, y, z = to_camera_frame(poses, views[row], points[p, 0], points[p, 1], points[p, 2])
            a, b = whitened_residual(lenses, views[row], x / z, y / z, pixels, whitening, row)
            loss = _CAUCHY_SCALE**2 * np.log1p((a * a + b * b) / _CAUCHY_SCALE**2)
            cost += loss if z > 0 else _CHEIRALITY_COST
    return cost


@inline
def _inverse_cholesky(m: Array, out: Array) -> None:
    """L⁻¹, for the 3 x 3 matrix m = L Lᵀ."""
    inverse_00 = 1 / np.sqrt(m[0, 0])
    l10, l20 = m[1, 0] * inverse_00, m[2, 0] * inverse_00
    inverse_11 = 1 / np.sqrt(m[1, 1] - l10 * l10)
    l21 = (m[2, 1] - l10 * l20) * inverse_11
    inverse_22 = 1 / np.sqrt(m[2, 2] - l20 * l20 - l21 * l21)
    out[0, 0], out[0, 1], out[0, 2] = inverse_00, 0, 0
    out[1, 0], out[1, 1], out[1, 2] = -inverse_00 * l10 * inverse_11, inverse_11, 0
    out[2, 0] = inverse_00 * inverse_22 * (l10 * inverse_11 * l21 - l20)
    out[2, 1], out[2, 2] = -inverse_11 * l21 * inverse_22, inverse_22


@inline
def _jacobians(
    poses: Array,
    view: int,
    local: tuple[float, float, float],
    lenses: Array,
    a: float,
    b: float,
    j_camera: Array,
    j_point: Array,
) -> None:
    """The [8] and [3] derivatives of the residual a s u + b s v + constant.

    `local` is the point in the camera's frame, (u, v) its ray and s the radial factor. Tangential
    distortion is too small to count here.
    """
    x, y, z = local
    u, v = x / z, y / z
    (s, by_r2, by_k1), radial = radial_factor(lens_of(lenses, view), u, v), a * u + b * v
    dx = (a * s + 2 * by_r2 * u * radial) / z
    dy = (b * s + 2 * by_r2 * v * radial) / z
    dz = -dx * u - dy * v
    j_camera[0], j_camera[1], j_camera[2] = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
    j_camera[3], j_camera[4], j_camera[5] = dx, dy, dz
    j_camera[_POSE + LOG_FOCAL] = radial * s
    j_camera[_POSE + FIRST_TERM] = radial * by_k1
    for i in range(3):
        j_point[i] = dx * poses[view, 0, i] + dy * poses[view, 1, i] + dz * poses[view, 2, i]


@kernel
def _eliminate_points(
    starts: Array,
    views: Array,
    pixels: Array,
    whitening: Array,
    poses: Array,
    lenses: Array,
    points: Array,
    dampings: tuple[float, float],
    l_inverse: Array,
    l_inverse_wt: Array,
    l_inverse_g: Array,
) -> tuple[Array, Array]:
    """The damped reduced camera system, with the Cauchy loss's IRLS weights.

    `dampings` are those of the cameras and of the points.

    Gives [views, views, 8, 8] blocks H with S = H + Hᵀ, and the [views, 8] gradient g_c - W V⁻¹
    g_p. For back-substitution it fills [points, 3, 3] L⁻¹, [observations, 3, 8] L⁻¹ Wᵀ and
    [points, 3] L⁻¹ g_p.
    """
    count = len(poses)
    half_schur = np.zeros((count, count, _CAMERA, _CAMERA))
    gradient, u_diagonal = np.zeros((count, _CAMERA)), np.zeros((count, _CAMERA))
    j_camera, j_point, v_block, g_point = (
        np.empty(_CAMERA),
        np.empty(3),
        np.empty((3, 3)),
        np.empty(3),
    )
    zeros = load_eight(u_diagonal, 0)
    for p in range(len(points)):
        # Accumulate U, g_c, and this point's V, g_p and Wᵀ. L⁻¹ is applied to Wᵀ in place below.
        for i in range(3):
            g_point[i] = v_block[i, 0] = v_block[i, 1] = v_block[i, 2] = 0
        for row in range(starts[p], starts[p + 1]):
            view = views[row]
            for i in range(3):
                store(l_inverse_wt, (3 * row + i) * _CAMERA, zeros)
            x, y, z = to_camera_frame(poses, view, points[p, 0], points[p, 1], points[p, 2])
            if z <= 0:
                continue
            residuals = whitened_residual(lenses, view, x / z, y / z, pixels, whitening, row)
            weight = 1 / np.sqrt(1 + (residuals[0] ** 2 + residuals[1] ** 2) / _CAUCHY_SCALE**2)
            for axis in range(2):
                a = weight * whitening[row, axis, 0] * lenses[view, FX]
                b = weight * whitening[row, axis, 1] * lenses[view, FY]
                _jacobians(poses, view, (x, y, z), lenses, a, b, j_camera, j_point)
                residual, j_vector = weight * residuals[axis], load_eight(j_camera, 0)
                for i in range(3):
                    g_point[i] += j_point[i] * residual
                    for j in range(3):
                        v_block[i, j] += j_point[i] * j_point[j]
                    _add_row(l_inverse_wt, 3 * row + i, j_vector * j_point[i])
                _add_row(gradient, view, j_vector * residual)
                _add_row(u_diagonal, view, j_vector * j_vector)
                block = (view * count + view) * _CAMERA
                for i in range(_CAMERA):
                    _add_row(half_schur, block + i, j_vector * (j_camera[i] / 2))

        # Damp and factor V. The small terms keep a point without parallax solvable.
        trace = v_block[0, 0] + v_block[1, 1] + v_block[2, 2]
        for i in range(3):
            v_block[i, i] += dampings[1] * trace + 1e-12
        _inverse_cholesky(v_block, l_inverse[p])
        for i in range(3):
            l_inverse_g[p, i] = (
                l_inverse[p, i, 0] * g_point[0]
                + l_inverse[p, i, 1] * g_point[1]
                + l_inverse[p, i, 2] * g_point[2]
            )

        # Subtract W V⁻¹ g_p, and W V⁻¹ Wᵀ for each pair of the point's observations.
        for row in range(starts[p], starts[p + 1]):
            wt = _load_block(l_inverse_wt, row)
            for i in range(3):
                product = _combine_rows(wt, l_inverse, 3 * (3 * p + i), 1)
                store(l_inverse_wt, (3 * row + i) * _CAMERA, product)
                _add_row(gradient, views[row], product * -l_inverse_g[p, i])
            for other in range(starts[p], row + 1):
                share = -0.5 if other == row else -1.0  # a diagonal block is in H and in Hᵀ
                theirs = _load_block(l_inverse_wt, other)
                block = (peek(views, row) * count + peek(views, other)) * _CAMERA
                for i in range(_CAMERA):
                    product = _combine_rows(theirs, l_inverse_wt, 3 * _CAMERA * row + i, _CAMERA)
                    _add_row(half_schur, block + i, product * share)
    for view, i in np.ndindex(u_diagonal.shape):
        half_schur[view, view, i, i] += dampings[0] * u_diagonal[view, i] / 2
    return half_schur, gradient


@inline
def _add_row(array: Array, row: int, values: Any) -> None:
    """`array.reshape(-1, 8)[row] += values`."""
    store(array, row * _CAMERA, load_eight(array, row * _CAMERA) + values)


@inline
def _load_block(blocks: Array, index: int) -> Any:
    """The three rows of one of [n, 3, 8] blocks, as SIMD vectors."""
    at = 3 * _CAMERA * index
    return (
        load_eight(blocks, at),
        load_eight(blocks, at + _CAMERA),
        load_eight(blocks, at + 2 * _CAMERA),
    )


@inline
def _combine_rows(rows: Any, weights: Array, start: int, stride: int) -> Any:
    """The sum of three `rows`, each times `weights.flat[start + k * stride]`."""
    a, b, c = peek(weights, start), peek(weights, start + stride), peek(weights, start + 2 * stride)
    return rows[0] * a + rows[1] * b + rows[2] * c


@kernel
def _back_substitute(
    starts: Array,
    views: Array,
    camera_steps: Array,
    l_inverse: Array,
    l_inverse_wt: Array,
    l_inverse_g: Array,
    points: Array,
) -> None:
    """Add dp = -L⁻ᵀ (L⁻¹ g_p + L⁻¹ Wᵀ dc) to the [points, 3], given the [views, 8] steps dc."""
    for p in range(len(points)):
        for i in range(3):
            inner = l_inverse_g[p, i]
            for row in range(starts[p], starts[p + 1]):
                for j in range(_CAMERA):
                    inner += l_inverse_wt[row, i, j] * camera_steps[views[row], j]
            for j in range(3):
                points[p, j] -= l_inverse[p, i, j] * inner
