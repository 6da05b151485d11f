"""The dense cloud, as each consumer wants it."""

from functools import lru_cache

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.codec import point_type
from lidar_sr_ros.cloud.layouts import ANNOTATIONS, DETECTOR_FRAME, WHITE, Layout
from lidar_sr_ros.cloud.motion import moved
from lidar_sr_ros.errors import MountError
from lidar_sr_ros.output.flat import Flat, polar
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.rig.transforms import detector_pose
from lidar_sr_ros.support.jit import compiled

_SYNONYMS = {"noise": ("ambient", "near_ir"), "ambient": ("noise", "near_ir")}
_SHUFFLE_STEP = 2**14  # points; clouds of about one size share an order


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
def _shuffled_rows(
    pose: np.ndarray, columns: tuple[np.ndarray, ...], measured: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Return (N, 4) rows of x, y, z and reflectance, moved by `pose`.

    The measured points come first and then the others, each kind shuffled by `order`.
    """
    x, y, z, reflectance = columns
    rows = np.empty((len(x), 4), np.float32)
    place = np.empty(len(x), np.uint32)
    ends = np.array([np.count_nonzero(measured), 0])
    for i in order:
        if i < len(x):
            kind = np.uint8(measured[i])
            place[i] = ends[kind]
            ends[kind] = ends[kind] + 1
    for i in range(len(x)):
        row = rows[place[i]]
        row[0], row[1], row[2] = moved(pose, x[i], y[i], z[i])
        row[3] = min(reflectance[i] / np.float32(WHITE), np.float32(1))
    return rows


def _for_detector(kind: np.dtype, points: Flat, mount: tuple[float, ...]) -> Cloud:
    """Lay the points out as four floats, in the detector's frame.

    Measured points come first, and all are shuffled, so that a cap on voxels thins the cloud
    evenly.
    """
    if not mount:
        raise MountError
    columns = *(points[axis] for axis in "xyz"), fields.reflectance(points)
    rows = _shuffled_rows(
        detector_pose(mount).astype(np.float32),
        tuple(np.ascontiguousarray(each, np.float32) for each in columns),
        points["confidence"] == 1,
        _shuffle(-(-len(points) // _SHUFFLE_STEP) * _SHUFFLE_STEP),
    )
    return Cloud(rows.view(kind).reshape(1, -1), True, DETECTOR_FRAME)


def _column(name: str, points: Flat) -> np.ndarray:
    """Return one field of a consumer's layout, from the driver's own where it has one."""
    if name in ANNOTATIONS:
        return points.annotation(name)
    own = fields.first(points, name, *_SYNONYMS.get(name, ()))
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


def lay_out(layout: Layout, points: Flat, stamp_ns: int, mount: tuple[float, ...]) -> Cloud:
    """Return the points with the fields, the order and the frame that a consumer expects."""
    kind = point_type(layout.fields, layout.point_bytes)
    if layout.in_detector_frame:
        return _for_detector(kind, points, mount)

    out = np.zeros(len(points), kind)
    shift = 0
    for name in out.dtype.names or ():
        if name in fields.TIME:
            out[name], shift = _times(points, stamp_ns)
        elif name == "intensity" and layout.scales_intensity:
            rounding = 0 if kind[name].kind == "f" else 0.5
            out[name] = fields.reflectance(points) + rounding
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                out[name] = _column(name, points)
    if (times := fields.first(out, *fields.TIME)) is not None:
        out = out.view(f"V{out.itemsize}").take(np.argsort(times, kind="stable")).view(out.dtype)
    return Cloud(out[None], is_dense=True, shift_ns=shift)
