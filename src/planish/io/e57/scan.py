"""One scan's pose, and its columns as points in the file's common frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.core.arrays import Array
from planish.io.e57.tree import Columns, leaves, number

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
GEOMETRY = (*CARTESIAN, *SPHERICAL, "cartesianInvalidState", "sphericalInvalidState")
NORMAL = ("nor:normalX", "nor:normalY", "nor:normalZ")


@dataclass(frozen=True)
class Pose:
    rotation: Array
    translation: Array

    @classmethod
    def of(cls, scan: dict[str, Any]) -> "Pose":
        parts = scan.get("pose", {})
        turn, shift = (
            np.array(
                [number(parts[part][a]) if a in parts.get(part, {}) else 0 for a in axes], float
            )
            for part, axes in (("rotation", "wxyz"), ("translation", "xyz"))
        )
        w, x, y, z = turn / np.linalg.norm(turn) if turn.any() else (1, 0, 0, 0)
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        return cls(np.eye(3) + 2 * w * cross + 2 * cross @ cross, shift)

    def turned(self, local: Array) -> Array:
        """Row by row, so that the rounding does not depend on the chunk."""
        return sum(local[:, axis, None] * self.rotation[:, axis] for axis in range(3))  # type: ignore[return-value]

    def local(self, xyz: Array) -> Array:
        return (xyz - self.translation) @ self.rotation


def viewpoint(scan: dict[str, Any]) -> Array:
    """Where the scanner stood. NaN for a cloud that shows no sign of being one scan."""
    columns = leaves(scan["points"].prototype).keys()
    single = "pose" in scan or columns & {"rowIndex", "columnIndex", *SPHERICAL}
    return Pose.of(scan).translation if single else np.full(3, np.nan)


def stacked(columns: Columns, names: tuple[str, ...]) -> Array:
    return np.stack([columns[name] for name in names], 1, dtype=np.float64)


def state_of(names: Any) -> str:
    """The column in which anything but 0 says that a row is no point."""
    return "cartesianInvalidState" if CARTESIAN[0] in names else "sphericalInvalidState"


def placed(columns: Columns, pose: Pose) -> Array:
    if CARTESIAN[0] in columns:
        local = stacked(columns, CARTESIAN)
    else:
        distance, azimuth, elevation = stacked(columns, SPHERICAL).T
        flat = distance * np.cos(elevation)
        local = np.column_stack(
            [flat * np.cos(azimuth), flat * np.sin(azimuth), distance * np.sin(elevation)]
        )
    xyz = pose.turned(local) + pose.translation
    if (state := state_of(columns)) in columns:
        xyz[columns[state] != 0] = np.nan
    return xyz


def coordinates(local: Array) -> Columns:
    """Points in the scan's own frame, in both of E57's forms."""
    x, y, z = local.T
    spherical = (np.sqrt(x * x + y * y + z * z), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)))
    return dict(zip(CARTESIAN + SPHERICAL, (x, y, z, *spherical), strict=True))


def turned_normals(columns: Columns, pose: Pose) -> Columns:
    """Normals are stored in the scan's frame, as its points are."""
    if not all(name in columns for name in NORMAL):
        return {}
    normals = pose.turned(stacked(columns, NORMAL)).astype(columns[NORMAL[0]].dtype)
    return dict(zip(NORMAL, normals.T, strict=True))
