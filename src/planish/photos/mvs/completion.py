"""Depth completion by locally weighted regression (Cleveland, 1979) of planes in inverse depth.

As in a joint bilateral filter, a measured cell weighs more the closer it is in place and colour,
and here also in the encoder's features.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planish.core.arrays import Array
from planish.photos.features.view_features import ViewFeatures
from planish.photos.pixels import pixel_grid

_MAX_SAMPLES, _MIN_SAMPLES = 1200, 10  # measured cells that planes are fitted to
_BATCH = 128  # cells whose weights are found at once, so that they stay in the cache
_SEMANTIC_GAIN = 24.0  # on the cosine distance of features
_COLOUR_SCALE, _SPATIAL_SCALE = 40.0, 0.12  # in levels of RGB, and in longer sides of the image
_SLOPE_RIDGE = 1e-4
_MAX_EXTRAPOLATION = 0.4  # the share by which a plane may leave its samples' mean inverse depth


class _Guide(NamedTuple):
    places: Tensor  # [n, 2] in longer sides of the image
    colours: Tensor  # [n, 3]
    features: Tensor  # [n, channels] of unit length


def complete_depth(view: ViewFeatures, depth: Array, measured: Array) -> tuple[Array, Array]:
    """[rows, columns] depth from the `measured` cells of `depth`, and its support from 0 to 1.

    Planes are fitted at half the resolution. Support is a root of the largest weight in a fit.
    """
    rows, columns = depth.shape
    chosen = np.flatnonzero(measured)
    chosen = chosen[:: len(chosen) // _MAX_SAMPLES + 1]
    if len(chosen) < _MIN_SAMPLES:
        return np.zeros_like(depth), np.zeros_like(depth)
    half = (columns // 2, rows // 2)
    queries, samples = _guide(view, half, slice(None)), _guide(view, (columns, rows), chosen)
    inverse_depth = torch.from_numpy(1 / depth.flat[chosen])
    unit = inverse_depth.median()

    # The weighted first and second moments of (x, y, inverse depth), for each query.
    values = torch.cat([samples.places, inverse_depth[:, None] / unit], 1).double()
    products = torch.cat([values, (values[:, :, None] * values[:, None]).flatten(1)], 1)
    moments, largest_weights = [], []
    for batch in map(_Guide, *(tensor.split(_BATCH) for tensor in queries)):
        weights = _weights(batch, samples)
        moments.append(weights @ products / weights.sum(1, keepdim=True))
        largest_weights.append(weights.amax(1))
    mean, second_moments = torch.cat(moments).split([3, 9], 1)
    covariance = second_moments.view(-1, 3, 3) - mean[:, :, None] * mean[:, None]

    slope = torch.linalg.solve(
        covariance[:, :2, :2] + _SLOPE_RIDGE * torch.eye(2), covariance[:, :2, 2]
    )
    centroid, level = mean[:, :2], mean[:, 2]
    change, limit = (slope * (queries.places - centroid)).sum(1), _MAX_EXTRAPOLATION * level
    fitted = (level + change.clamp(-limit, limit)) * unit

    def enlarged(values: Tensor) -> Array:
        return cv2.resize(values.float().numpy().reshape(half[::-1]), (columns, rows))

    return 1 / enlarged(fitted), np.minimum(enlarged(torch.cat(largest_weights) ** (1 / 8)), 1)


def _weights(queries: _Guide, samples: _Guide) -> Tensor:
    """[queries, samples] exponential in features and colour, and with a heavy tail in distance."""
    semantic = _SEMANTIC_GAIN * (queries.features @ samples.features.T - 1)
    colour = torch.cdist(queries.colours, samples.colours) / _COLOUR_SCALE
    spatial = 1 + torch.cdist(queries.places, samples.places) / _SPATIAL_SCALE
    return ((semantic - colour).exp() / spatial.square().square()).double()


def _guide(view: ViewFeatures, size: tuple[int, int], which: Array | slice) -> _Guide:
    """Of the cells `which`, by flat index, of a grid of `size` columns and rows over the view."""
    from_corner = (pixel_grid(*size) + 0.5).reshape(-1, 2)[which]
    places = (from_corner * np.divide(view.size, size) / max(view.size)).astype("f4")
    colours = cv2.resize(view.image, size, interpolation=cv2.INTER_AREA).reshape(-1, 3)[which]
    grid = torch.from_numpy(2 * from_corner / size - 1).float()
    features = functional.grid_sample(
        view.semantic[None].float(), grid[None, None], padding_mode="border", align_corners=False
    )
    return _Guide(
        torch.from_numpy(places),
        torch.from_numpy(colours).float(),
        functional.normalize(features[0, :, 0].T, dim=1),
    )
