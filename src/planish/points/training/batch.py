"""Several crops as one cloud, in columns that can be kept on a device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from planish.core.arrays import Array
from planish.geometry.kernels.order import distinct, spatial_order
from planish.points.model.graph import Scan
from planish.points.training.crop import Crop

APART = 1e5  # between crops, which is too far for their points to be neighbours


class Batch(NamedTuple):
    """A row for each point, in spatial order. The names are those of `Crop` and `Scan`."""

    noisy: Tensor
    clean: Tensor
    normals: Tensor
    noise: Tensor
    labels: Tensor  # [n, 2]: 1 for an outlier, and for a point in a volume
    rays: Tensor
    vertex_normals: Tensor
    priors: Tensor
    thresholds: Tensor  # for halting
    even: Tensor  # whether its crop's clean points are evenly spaced
    which: Tensor  # the number of its crop

    @classmethod
    def of(
        cls, crops: Sequence[Crop], priors: Array, thresholds: Array, size: int | None = None
    ) -> Batch:
        """`priors` and `thresholds` have an entry for each crop.

        With a `size`, each crop loses a like share at one side, until that many points are left.
        """
        crops = [crop.take(distinct(crop.noisy)[0]) for crop in crops]
        which = np.repeat(np.arange(len(crops)), [len(crop.noisy) for crop in crops])
        joined, rows = Crop.join(crops), np.arange(len(which))
        if size is not None:
            ranks = [(c.noisy[:, 0].argsort().argsort() + 1) / len(c.noisy) for c in crops]
            rows = np.concatenate(ranks).argsort(kind="stable")[:size]
        offset = which[:, None] * np.array([APART, 0, 0])
        joined.noisy, joined.clean = joined.noisy + offset, joined.clean + offset
        rows = rows[spatial_order(joined.noisy[rows])]
        truth, which = joined.take(rows), which[rows]
        scan = Scan.of(truth.noisy, truth.context, priors[which])
        sides = 0 * truth.normals if scan.vertex_normals is None else scan.vertex_normals
        labels = np.column_stack([truth.outlier, truth.in_volume])
        singles = (
            truth.normals,
            truth.noise,
            labels,
            scan.rays,
            sides,
            scan.priors,
            thresholds[which],
        )
        even = np.array([crop.spacing is not None for crop in crops])[which]
        columns = truth.noisy, truth.clean, *(x.astype(np.float32) for x in singles), even, which
        return cls(*map(torch.from_numpy, columns))

    def scan(self, informed: bool) -> Scan:
        return Scan(self.noisy, self.rays, self.vertex_normals, self.priors if informed else None)
