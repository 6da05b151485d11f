"""The dense cloud, as each consumer wants it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from transforms3d.affines import compose
from transforms3d.euler import euler2mat

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.codec import point_type
from lidar_sr_ros.cloud.flat import Flat, polar
from lidar_sr_ros.cloud.motion import moved
from lidar_sr_ros.errors import MountError
from lidar_sr_ros.jit import compiled

DETECTORS = ("autoware", "autoware-aedt", "pv-rcnn")  # they also get earlier points
DETECTOR_FRAME = "lidar_sr_detector"
KITTI_HEIGHT = 1.73  # metres from the ground to the origin of a KITTI scan
_WHITE = 100  # the reflectance of a white surface
_SHUFFLE_STEP = 2**14  # points; clouds of about one size share an order

_XYZ = {"x": ("<f4", 0), "y": ("<f4", 4), "z": ("<f4", 8)}
_OUSTER = _XYZ | {
    "intensity": ("<f4", 16),
    "t": ("<u4", 20),
    "reflectivity": ("<u2", 24),
    "ring": ("u1", 26),
}
_TAIL = {"range": ("<u4", 32), "confidence": ("<f4", 36)}
_IRC = _XYZ | {"intensity": ("u1", 12), "return_type": ("u1", 13), "channel": ("<u2", 14)}
_AEDT = {
    "azimuth": ("<f4", 16),
    "elevation": ("<f4", 20),
    "distance": ("<f4", 24),
    "time_stamp": ("<u4", 28),
}
# The Ouster driver's default.
OUSTER_POINT = point_type(
    _OUSTER | {"ring": ("<u2", 26), "ambient": ("<u2", 28), "range": ("<u4", 32)}, 48
)
POINT_TYPES = {
    "lio-sam": point_type(_OUSTER | {"noise": ("<u2", 28)} | _TAIL, 48),
    "fast-lio": point_type(_OUSTER | {"ambient": ("<u2", 28)} | _TAIL, 48),
    "autoware": point_type(_IRC, 16),
    "autoware-aedt": point_type(_IRC | _AEDT, 32),
    "pv-rcnn": point_type(_XYZ | {"intensity": ("<f4", 12)}, 16),
}


@dataclass(frozen=True)
class Cloud:
    """Points, and how their header differs from the input's."""

    points: np.ndarray  # (height, width) records
    is_dense: bool = False
    frame_id: str | None = None
    shift_ns: int = 0  # added to the stamp, where a layout's times cannot be negative


def detector_pose(mount: tuple[float, ...]) -> np.ndarray:
    """Return the 4x4 matrix from the cloud's frame to a level, forward one at KITTI's height."""
    pose: np.ndarray = compose((0, 0, mount[2] - KITTI_HEIGHT), euler2mat(*mount[3:]), np.ones(3))
    return pose


@lru_cache(16)
def _shuffle(size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(size).astype(np.uint32)


def _times(points: Flat, stamp_ns: int) -> tuple[np.ndarray, int]:
    """Return each point's nanoseconds after the stamp, and the stamp's shift that keeps them positive."""
    times = fields.point_times(points)
    if times is None:
        return np.zeros(len(points), np.uint32), 0
    nanoseconds = np.round(fields.after_stamp(times, stamp_ns).clip(-1, 3) * 1e9).astype(np.int64)
    shift = max(min(int(nanoseconds.min()), 0), -stamp_ns if stamp_ns else -(10**9))
    return (nanoseconds - shift).clip(0).astype(np.uint32), shift if stamp_ns else 0


@compiled
def _scattered(
    pose: np.ndarray, columns: tuple[np.ndarray, ...], measured: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Return (N, 4) rows of x, y, z and reflectance, moved by `pose`.

    The measured points come first and then the others, each kind shuffled by `order`.
    """
    x, y, z, reflectance = columns
    rows, place = np.empty((len(x), 4), np.float32), np.empty(len(x), np.uint32)
    ends = np.array([np.count_nonzero(measured), 0])
    for i in order:
        if i < len(x):
            kind = np.uint8(measured[i])
            place[i], ends[kind] = ends[kind], ends[kind] + 1
    for i in range(len(x)):
        row = rows[place[i]]
        row[0], row[1], row[2] = moved(pose, x[i], y[i], z[i])
        row[3] = min(reflectance[i] / np.float32(_WHITE), np.float32(1))
    return rows


def _for_detector(points: Flat, mount: tuple[float, ...]) -> Cloud:
    """Lay the points out for `pv-rcnn`.

    Measured points come first, and all are shuffled, so that a cap on voxels thins the cloud
    evenly.
    """
    if not mount:
        raise MountError
    columns = *(points[axis] for axis in "xyz"), fields.reflectance(points)
    rows = _scattered(
        detector_pose(mount).astype(np.float32),
        tuple(np.ascontiguousarray(each, np.float32) for each in columns),
        points["confidence"] == 1,
        _shuffle(-(-len(points) // _SHUFFLE_STEP) * _SHUFFLE_STEP),
    )
    return Cloud(rows.view(POINT_TYPES["pv-rcnn"]).reshape(1, -1), True, DETECTOR_FRAME)


def _column(name: str, points: Flat) -> np.ndarray:
    """Return one field of a consumer's layout, from the driver's own where it has one."""
    own = fields.first(
        points,
        name,
        *{"noise": ("ambient", "near_ir"), "ambient": ("noise", "near_ir")}.get(name, ()),
    )
    if name in ("ring", "channel"):
        return points.rows
    if name == "return_type":  # Autoware's 0 is INVALID, and its 1 is SINGLE_STRONGEST
        kinds: np.ndarray = (points["confidence"] == 1) * (1 if own is None else own.clip(1))
        return kinds
    if own is not None and name != "range":
        return own
    if name in ("intensity", "reflectivity"):
        return fields.reflectance(points)
    if name in ("noise", "ambient"):
        return np.zeros(len(points))
    values = polar(name, *(points[axis] for axis in "xyz"))
    return values * 1000 + 0.5 if name == "range" else values


def lay_out(layout: str, points: Flat, stamp_ns: int, mount: tuple[float, ...]) -> Cloud:
    """Return the points with the fields, the order and the frame that a consumer expects."""
    if layout == "pv-rcnn":
        return _for_detector(points, mount)

    out, shift = np.zeros(len(points), POINT_TYPES[layout]), 0
    for name in out.dtype.names or ():
        if name in fields.TIME:
            out[name], shift = _times(points, stamp_ns)
        elif name == "intensity" and layout.startswith("autoware"):
            out[name] = fields.reflectance(points) + 0.5
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                out[name] = _column(name, points)
    if (times := fields.first(out, *fields.TIME)) is not None:
        out = out.view(f"V{out.itemsize}").take(np.argsort(times, kind="stable")).view(out.dtype)
    return Cloud(out[None], is_dense=True, shift_ns=shift)
