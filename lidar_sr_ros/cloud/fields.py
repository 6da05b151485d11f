"""What drivers call their fields, and in which units they write them."""

from typing import Any, Protocol

import numpy as np

from lidar_sr_ros.cloud.codec import MAX_BEAMS as MAX_BEAMS
from lidar_sr_ros.cloud.codec import fields_of, point_type
from lidar_sr_ros.cloud.layouts import OUSTER_DRIVER, WHITE

RING = ("ring", "channel")
TIME = ("t", "time", "timestamp", "time_stamp")
RANGE = ("range", "distance")  # millimetres as integers, metres as floats
OUSTER_POINT = point_type(OUSTER_DRIVER.fields, OUSTER_DRIVER.point_bytes)
_LONGEST_TURN = 1.0  # seconds
_USUAL_REFLECTANCE = 25  # the median of a street scene
FARTHEST = 1e4  # metres; a coordinate beyond it is no measurement
_NEAREST = 1e-6  # metres; a point that is nearer is a driver's zero for no return
_EPOCH_NANOSECONDS = 1e12  # a time above it is too large to be in seconds
_SWEEP_NANOSECONDS = 1e3, 1e9  # the median of times within one sweep, if they are in nanoseconds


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


def point_times(points: Records, index: np.ndarray | slice = slice(None)) -> np.ndarray | None:
    """Return the times of flat points in seconds, on the driver's own clock, or None if they have none.

    Integer fields hold nanoseconds. A time that cannot belong to the same turn as the others is
    replaced by their median.
    """
    name = next(iter(present(points.dtype, TIME)), None)
    if name is None or not len(points):
        return None
    with np.errstate(invalid="ignore"):
        times = np.nan_to_num(points[name][index].astype(float), posinf=0, neginf=0)
    middle = np.median(times[:: len(times) // 512 + 1])
    # As floats, the first Ouster driver's `t` and some absolute stamps are nanoseconds too.
    in_nanoseconds = (
        points.dtype[name].kind != "f"
        or middle > _EPOCH_NANOSECONDS
        or (name == "t" and _SWEEP_NANOSECONDS[0] < middle < _SWEEP_NANOSECONDS[1])
    )
    unit = 1e-9 if in_nanoseconds else 1.0
    seconds: np.ndarray = (
        np.where(np.abs(times - middle) * unit < _LONGEST_TURN, times, middle) * unit
    )
    return seconds


def after_stamp(times: np.ndarray, stamp_ns: int) -> np.ndarray:
    """Convert point times into seconds after the cloud's stamp.

    They may be relative already, or absolute on the stamp's clock or on another.
    """
    earliest = times.min()
    stamp = stamp_ns / 1e9
    if earliest <= 1:
        return times
    relative: np.ndarray = times - (stamp if abs(earliest - stamp) < 1 else earliest)
    return relative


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


def reflectance(points: Records) -> np.ndarray:
    """Return each point's brightness on a common scale of 0 to 255, where 100 is a white diffuse surface."""
    for name in present(points.dtype, ("reflectivity", "intensity", "signal")):
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.fmax(points[name], 0, dtype=np.float32)
        if top := values.max(initial=0):
            if top <= 1 and (values % 1).any():  # KITTI's scale
                values = values * WHITE
            elif name == "reflectivity" and top > 255:  # Ouster before calibration
                values = np.sqrt(values)
            elif top > 255:  # counts of photons, whose scale differs between sensors
                sample = values[values > 0]
                values = _USUAL_REFLECTANCE * np.sqrt(
                    values / np.median(sample[:: len(sample) // 4096 + 1])
                )
            capped: np.ndarray = np.fmin(values, 255, out=values)
            return capped
    return np.zeros(points.shape, np.float32)


def xyzi(points: np.ndarray) -> np.ndarray:
    """Return the records that have a point as KITTI has them: N x 4, with intensity from 0 to 1."""
    points = points[np.isfinite(points["x"])]
    intensity = first(points, "intensity")
    if intensity is None or intensity.dtype.kind != "f" or not 0 < intensity.max(initial=0) <= 1:
        intensity = (reflectance(points) / WHITE).clip(0, 1)
    return np.stack([points["x"], points["y"], points["z"], intensity], 1).astype("<f4")
