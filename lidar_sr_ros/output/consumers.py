"""The dense cloud, as each consumer wants it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.brightness import Brightness
from lidar_sr_ros.cloud.codec import point_type
from lidar_sr_ros.cloud.layouts import ANNOTATIONS, DETECTOR_FRAME, WHITE, Layout
from lidar_sr_ros.cloud.motion import Base, moved
from lidar_sr_ros.cloud.times import Stamping
from lidar_sr_ros.errors import MountError
from lidar_sr_ros.output.appended import polar
from lidar_sr_ros.output.flat import Flat
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.rig.transforms import detector_pose
from lidar_sr_ros.support.jit import compiled

_SYNONYMS = {"noise": ("ambient", "near_ir"), "ambient": ("noise", "near_ir")}
_SHUFFLE_STEP = 2**14  # points; clouds of about one size share an order
_SINGLE_STRONGEST = 1  # Autoware's return type for a lidar with one return; its 0 is INVALID
_CAMERA_VIEW = np.float32(np.tan(np.radians(45)))  # of KITTI, in which alone its detectors learn
# The order in which points go to a detector. Those out of the view follow, in the same order.
_MEASURED, _EARLIER, _GENERATED, _OUT_OF_VIEW = 0, 1, 2, 2


class Context(NamedTuple):
    """What a layout needs to know of a scan, beside its points."""

    stamp_ns: int
    stamping: Stamping
    brightness: Brightness
    mount: tuple[float, ...]
    base: Base | None


@lru_cache(16)
def _shuffle(size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(size).astype(np.uint32)


def _times(points: Flat, context: Context) -> tuple[np.ndarray, int]:
    """Return each point's nanoseconds after the stamp, and the stamp's shift that keeps them positive."""
    stamp_ns = context.stamp_ns
    if (times := context.stamping.after_stamp(points, stamp_ns)) is None:
        return np.zeros(len(points), np.uint32), 0
    nanoseconds = np.round(times.clip(-1, 3) * 1e9).astype(np.int64)
    shift = max(min(int(nanoseconds.min()), 0), -stamp_ns if stamp_ns else -(10**9))
    return (nanoseconds - shift).clip(0).astype(np.uint32), shift if stamp_ns else 0


@compiled
def _ranked_rows(
    pose: np.ndarray, columns: tuple[np.ndarray, ...], first_earlier: int, order: np.ndarray
) -> np.ndarray:
    """Return rows of four floats: x, y, z and reflectance, moved by `pose`.

    The points that matter most come first, and each rank is shuffled by `order`.
    """
    x, y, z, reflectance, confidence = columns
    ranks = np.empty(len(x), np.uint8)
    unsorted = np.empty(4 * len(x), np.float32)
    for i in range(len(x)):
        ahead, left, up = moved(pose, x[i], y[i], z[i])
        unsorted[4 * i], unsorted[4 * i + 1], unsorted[4 * i + 2] = ahead, left, up
        unsorted[4 * i + 3] = min(reflectance[i] / np.float32(WHITE), np.float32(1))
        added = _EARLIER if i >= first_earlier else _GENERATED
        added += _OUT_OF_VIEW * (abs(left) > _CAMERA_VIEW * ahead)
        ranks[i] = _MEASURED if confidence[i] == 1 else added
    ends = np.zeros(_GENERATED + _OUT_OF_VIEW + 1, np.uint32)
    for rank in range(1, len(ends)):
        ends[rank] = np.count_nonzero(ranks < rank)
    wholes = unsorted.view(np.complex128)  # a row in one number
    rows = np.empty_like(wholes)
    for i in order:
        if i < len(x):
            rows[ends[ranks[i]]] = wholes[i]
            ends[ranks[i]] += 1
    return rows


def _for_detector(kind: np.dtype, points: Flat, context: Context) -> Cloud:
    """Lay the points out as four floats, in the detector's frame.

    A cap on voxels then thins the generated points before the earlier ones, and evenly.
    """
    if not context.mount:
        raise MountError
    reflectance = context.brightness.reflectance(points)
    columns = *(points[axis] for axis in "xyz"), reflectance, points["confidence"]
    rows = _ranked_rows(
        detector_pose(context.mount).astype(np.float32),
        tuple(np.ascontiguousarray(each, np.float32) for each in columns),
        points.first_earlier,
        _shuffle(-(-len(points) // _SHUFFLE_STEP) * _SHUFFLE_STEP),
    )
    return Cloud(rows.view(kind).reshape(1, -1), True, DETECTOR_FRAME)


def _return_types(points: Flat) -> np.ndarray:
    """Return the driver's types for measured points, and the commonest of those for added ones."""
    if (own := fields.first(points, "return_type")) is None:
        return np.full(len(points), _SINGLE_STRONGEST)
    with np.errstate(invalid="ignore"):
        own = own.astype(np.uint8).clip(_SINGLE_STRONGEST)
    measured = points["confidence"] == 1
    in_image = own[: points.first_extra][measured[: points.first_extra]]
    return np.where(measured, own, np.bincount(in_image, minlength=1).argmax())


def _column(name: str, points: Flat, brightness: Brightness) -> np.ndarray:
    """Return one field of a consumer's layout, from the driver's own where it has one."""
    if name in ANNOTATIONS:
        return points.annotation(name)
    if name in ("ring", "channel"):
        return points.rows
    if name == "return_type":
        return _return_types(points)
    own = fields.first(points, name, *_SYNONYMS.get(name, ()))
    if own is not None and name != "range":
        return own
    if name in ("intensity", "reflectivity"):
        return brightness.reflectance(points)
    if name in ("noise", "ambient"):
        return np.zeros(len(points))
    values = polar(name, *(points[axis] for axis in "xyz"))
    return values * 1000 + 0.5 if name == "range" else values


def lay_out(layout: Layout, points: Flat, context: Context) -> Cloud:
    """Return the points with the fields, the order and the frame that a consumer expects."""
    kind = point_type(layout.fields, layout.point_bytes)
    if layout.in_detector_frame:
        return _for_detector(kind, points, context)

    out = np.zeros(len(points), kind)
    shift = 0
    for name in out.dtype.names or ():
        if name in fields.TIME:
            out[name], shift = _times(points, context)
        elif name == "intensity" and layout.scales_intensity:
            rounding = 0 if kind[name].kind == "f" else 0.5
            out[name] = context.brightness.reflectance(points) + rounding
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                out[name] = _column(name, points, context.brightness)
    if (times := fields.first(out, *fields.TIME)) is not None:
        out = out.view(f"V{out.itemsize}").take(np.argsort(times, kind="stable")).view(out.dtype)
    if layout.in_base_frame and (base := context.base):
        xyz = (points[axis] for axis in "xyz")
        out["x"], out["y"], out["z"] = moved(base.from_cloud.astype(np.float32), *xyz)
        return Cloud(out[None], True, base.frame_id, shift)
    return Cloud(out[None], is_dense=True, shift_ns=shift)
