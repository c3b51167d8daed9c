"""What geometry knows of one view."""

from dataclasses import dataclass

import cv2
import numpy as np
from torch import Tensor

from planish.core.arrays import Array

CELL = 4  # pixels between fine descriptors
SHARPNESS = 20.0  # a product of unit descriptors times this is the logit of a match


@dataclass
class Look:
    image: Array  # [H, W, 3] bytes: the first guess, at the working size
    cells: Array  # [H / 4, W / 4, n] unit descriptors that say where
    findable: Array  # [H / 4, W / 4] `cornerness`, or minus infinity where nothing shows
    patches: Tensor  # [n, rows, columns] unit descriptors that say which
    kinds: Tensor  # [n, rows, columns] the encoder's last level, alike on one surface

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]


def cell_centres(cells: Array) -> Array:
    return cells * CELL + (CELL - 1) / 2


def cornerness(image: Array) -> Array:
    """For each cell, the log of the slope around it in the direction where that is least."""
    rows, columns = (side // CELL for side in image.shape[:2])
    grey = cv2.cvtColor(image[: CELL * rows, : CELL * columns], cv2.COLOR_RGB2GRAY)
    half = cv2.resize(grey.astype("f4"), (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    least = cv2.cornerMinEigenVal(half, 5)
    return np.log(cv2.resize(least, (columns, rows), interpolation=cv2.INTER_AREA) + 0.5) / 2
