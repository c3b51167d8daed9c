"""One scan's pose, and its points in the file's coordinate frame.

A scan stores its points in its own frame, as Cartesian or spherical coordinates. Lengths are in
metres and angles in radians, with the elevation measured from the xy plane.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.core.arrays import Array, transform_rows
from planish.io.e57.tree import FieldArrays, fields_of, number

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
GEOMETRY = (*CARTESIAN, *SPHERICAL, "cartesianInvalidState", "sphericalInvalidState")
NORMAL = ("nor:normalX", "nor:normalY", "nor:normalZ")


@dataclass(frozen=True)
class ScanPose:
    """The rigid transform from a scan's frame to the file's: rotation @ p + translation."""

    rotation: Array  # [3, 3]
    translation: Array  # [3]

    @classmethod
    def of(cls, scan: dict[str, Any]) -> ScanPose:
        """From the scan's unit quaternion and translation. The identity where it has none."""

        def components(part: str, names: str) -> Array:
            nodes = scan.get("pose", {}).get(part, {})
            return np.array([number(nodes[n]) if n in nodes else 0 for n in names], float)

        quaternion = components("rotation", "wxyz")
        w, x, y, z = quaternion / np.linalg.norm(quaternion) if quaternion.any() else (1, 0, 0, 0)
        skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        rotation = np.eye(3) + 2 * w * skew + 2 * skew @ skew  # the Euler-Rodrigues formula
        return cls(rotation, components("translation", "xyz"))

    def rotate(self, local: Array) -> Array:
        """Vectors [n, 3] from the scan's frame to the file's."""
        return transform_rows(local, self.rotation.T)

    def local(self, xyz: Array) -> Array:
        """Points [n, 3] from the file's frame to the scan's."""
        return (xyz - self.translation) @ self.rotation


def viewpoint(scan: dict[str, Any]) -> Array:
    """Where the scanner stood. NaN for a cloud that shows no sign of being one scan."""
    columns = fields_of(scan["points"].prototype).keys()
    single = "pose" in scan or columns & {"rowIndex", "columnIndex", *SPHERICAL}
    return ScanPose.of(scan).translation if single else np.full(3, np.nan)


def stacked(columns: FieldArrays, names: tuple[str, ...]) -> Array:
    return np.stack([columns[name] for name in names], 1, dtype=np.float64)


def invalid_state_field(names: Any) -> str:
    """The column in which anything but 0 says that a row is no point."""
    return "cartesianInvalidState" if CARTESIAN[0] in names else "sphericalInvalidState"


def file_coordinates(columns: FieldArrays, pose: ScanPose) -> Array:
    """A scan's points [n, 3] in the file's frame. Invalid points are NaN."""
    if CARTESIAN[0] in columns:
        local = stacked(columns, CARTESIAN)
    else:
        distance, azimuth, elevation = stacked(columns, SPHERICAL).T
        horizontal = distance * np.cos(elevation)
        local = np.column_stack(
            [
                horizontal * np.cos(azimuth),
                horizontal * np.sin(azimuth),
                distance * np.sin(elevation),
            ]
        )
    xyz = pose.rotate(local) + pose.translation
    if (state := invalid_state_field(columns)) in columns:
        xyz[columns[state] != 0] = np.nan
    return xyz


def coordinate_fields(local: Array, spherical: bool) -> FieldArrays:
    """Points [n, 3] of the scan's frame as its Cartesian fields, and perhaps its spherical ones."""
    x, y, z = local.T
    fields = dict(zip(CARTESIAN, (x, y, z), strict=True))
    if spherical:
        polar = (np.sqrt(x * x + y * y + z * z), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)))
        fields |= zip(SPHERICAL, polar, strict=True)
    return fields


def file_normals(columns: FieldArrays, pose: ScanPose) -> FieldArrays:
    """The normals in the file's frame, if there are any. They are stored in the scan's."""
    if not all(name in columns for name in NORMAL):
        return {}
    normals = pose.rotate(stacked(columns, NORMAL)).astype(columns[NORMAL[0]].dtype)
    return dict(zip(NORMAL, normals.T, strict=True))
