"""What drivers call their fields, and in which units they write them."""

from typing import Any, Protocol

import numpy as np

from lidar_sr_ros.cloud.codec import MAX_BEAMS as MAX_BEAMS
from lidar_sr_ros.cloud.codec import fields_of, point_type
from lidar_sr_ros.cloud.layouts import OUSTER_DRIVER

RING = ("ring", "channel")
TIME = ("t", "time", "timestamp", "time_stamp")
BRIGHTNESS = ("reflectivity", "intensity", "signal")  # from the best to the worst
RANGE = ("range", "distance")  # millimetres as integers, metres as floats
OUSTER_POINT = point_type(OUSTER_DRIVER.fields, OUSTER_DRIVER.point_bytes)
FARTHEST = 1e4  # metres; a coordinate beyond it is no measurement
_NEAREST = 1e-6  # metres; a point that is nearer is a driver's zero for no return


class Records(Protocol):
    """A record array, or anything whose fields read like one's."""

    @property
    def dtype(self) -> np.dtype:
        """The type of one record."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each field."""

    def __len__(self) -> int: ...
    def __getitem__(self, name: Any, /) -> Any: ...


def present(kind: np.dtype, names: tuple[str, ...]) -> list[str]:
    """Return those of `names` that are single numbers in a record type."""
    fields = fields_of(kind)
    return [name for name in names if name in fields and not fields[name][0].shape]


def first(points: Records, *names: str) -> np.ndarray | None:
    """Return the first of these fields that the points have, or None."""
    found = present(points.dtype, names)
    return points[found[0]] if found else None


def rings(points: np.ndarray, index: np.ndarray) -> np.ndarray | None:
    """Return the beam numbers of the points with these flat indices, or None if there are no valid ones."""
    if (ring := first(points, *RING)) is None:
        return None
    ring = ring.reshape(-1)[index]
    return ring.astype(int) if ((ring >= 0) & (ring <= MAX_BEAMS)).all() else None


def coordinates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the (3, ...) coordinates, which points returned, and how many were infinite.

    A point that did not return has zeros.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        xyz = np.array([points[axis] for axis in "xyz"], np.float32)
        size = np.abs(xyz).max(0)
    returned = (size > _NEAREST) & (size < FARTHEST)
    np.copyto(xyz, 0, where=~returned)
    return xyz, returned, int(np.count_nonzero(size >= FARTHEST))


def intensity_names(kind: np.dtype) -> list[str]:
    """Name the fields that hold an echo's strength and the surface's reflectivity.

    A name is empty where the cloud has no such field.
    """
    return [
        next(iter(present(kind, names)), "")
        for names in (("intensity", "signal"), ("reflectivity",))
    ]


def intensities(points: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return the strength and the reflectivity of some flat points, as (2, *index.shape).

    Both keep the driver's own scale.
    """
    values = np.zeros((2, *index.shape), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for plane, name in zip(values, intensity_names(points.dtype), strict=True):
            if name:
                plane[...] = points[name][index]
    values[~np.isfinite(values)] = 0
    return values
