"""The kinds of sensor, and what a model knows of each point beside its position."""

from enum import IntEnum

import numpy as np

from planish.core.arrays import Array


class Sensor(IntEnum):
    """Stored models know these by number."""

    UNKNOWN = 0
    SCANNER = 1  # a laser scanner at a known station, with independent errors in range
    SPINNING = 2  # a lidar with a fan of lasers, each with its own bias in range
    AIRBORNE = 3
    DEPTH_CAMERA = 4  # in disparity space, where its errors are correlated and quantised
    MESH = 5

    @property
    def option(self) -> str:
        """Its name for users."""
        return self.name.lower().replace("_", "-")


ALONG_RAYS = (Sensor.AIRBORNE, Sensor.DEPTH_CAMERA)  # whose points move along `direction` alone
NEVER_HALTING = (Sensor.DEPTH_CAMERA, Sensor.MESH)  # whose clouds are small, and gain at each stage

CONTEXT = np.dtype(
    [
        ("direction", "f4", 3),  # the unit vector towards the sensor, or a mesh's vertex normal
        ("sensor", "u1"),
        ("held", "u1"),  # a `Held`, where the file shows that the point must stay
        ("group", "u2"),  # points of different groups, such as classes, share no surface
        ("scan", "u2"),  # which of its file's stations it was measured from
    ]
)


def context_of(sensor: Sensor, directions: Array) -> Array:
    """A `CONTEXT` for each row of the unit vectors `directions`, all in one group."""
    context = np.zeros(len(directions), CONTEXT)
    if sensor != Sensor.UNKNOWN:
        context["direction"], context["sensor"] = directions, sensor
    return context
