"""The earlier points that each output pixel is offered: the nearest above its ray, and below.

A slot is one integer that holds all that is read of its point, most significant first. So the
smaller of two slots is the better: it lies in the pixel's own column, or else is nearer.
"""

from typing import Any, NamedTuple

import numpy as np

from lidar_sr_ros.memory.earlier import Doubt, EarlierPoints, Source
from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.support.jit import compiled, inlined

# Each part's lowest bit. The index has room for two maps of `MOST_POINTS`.
_INDEX, _STEADY, _AGE, _ASIDE, _ROW, _RANGE, _BORROWED, _END = 0, 20, 21, 26, 29, 42, 59, 61
EMPTY = 1 << _END
_RANGE_STEP = np.float32(0.001)
_ROW_STEP = np.float32(1 / 32)
_ASIDE_STEP = np.float32(1 / 16)
# The same for the point that lies closest to a pixel's ray, whose angle from it counts most.
_CLOSEST_ROW, _CARRIED, _CLOSEST_RANGE, _ANGLE, _CLOSEST_END = 0, 5, 6, 23, 30
NONE_CLOSE = 1 << _CLOSEST_END
_ANGLE_STEP = np.float32(1 / 64)  # columns
_ROWS_A_COLUMN = 4  # of those in one gap, that span about the angle of a column
_MARGIN = 2  # columns that a point serves to either side, if they have none of their own
_WIDE_WITHIN = 9.0  # metres; farther away, a voxel is too narrow to span them all


class Slots(NamedTuple):
    """The points that each pixel is offered, as images at the output's size."""

    points: np.ndarray  # (2, rows, W): above the ray, and below
    offered: np.ndarray  # (rows, W): whether a new row, this or the next, has a point of its own
    erased: np.ndarray  # (2, rows, W): how many points this scan saw through, and how many it hid
    closest: np.ndarray  # (rows, W): of the pixel's own points, the closest to its ray
    farthest: np.ndarray  # (rows, W): their longest range in metres, or 0


@inlined
def _part(slot: Any, low: int, high: int) -> Any:
    return np.int32((slot >> low) & ((1 << (high - low)) - 1))


@inlined
def index_of(slot: Any) -> Any:
    """Return the index of a slot's point among the earlier points."""
    return _part(slot, _INDEX, _STEADY)


@inlined
def range_of(slot: Any) -> Any:
    """Return the range of a slot's point in metres, or 0 for an empty slot."""
    return np.float32(_part(slot, _RANGE, _BORROWED)) * _RANGE_STEP


@inlined
def row_of(slot: Any) -> Any:
    """Return the fractional row of a slot's point."""
    return np.float32(_part(slot, _ROW, _RANGE)) * _ROW_STEP - np.float32(0.5)


@inlined
def aside_of(slot: Any) -> Any:
    """Return about how many columns a slot's point lies beside the ray."""
    own = np.float32(_part(slot, _ASIDE, _ROW)) * _ASIDE_STEP
    return np.maximum(own, np.float32(_part(slot, _BORROWED, _END)))


@inlined
def age_of(slot: Any) -> Any:
    """Return how many of the map's scans ago a slot's point was measured, where 1 is the last."""
    return np.float32(_part(slot, _AGE, _ASIDE))


@inlined
def steadiness_of(slot: Any) -> Any:
    """Return 1 if a slot's point is known to stand still, and otherwise 0."""
    return np.float32(_part(slot, _STEADY, _AGE))


@inlined
def closest_range(closest: Any) -> Any:
    """Return the range of a pixel's closest point in metres, or 0 if it has none."""
    return np.float32(_part(closest, _CLOSEST_RANGE, _ANGLE)) * _RANGE_STEP


@inlined
def closest_rise(closest: Any) -> Any:
    """Return by how many rows that point lies above the ray."""
    return np.float32(0.5) - np.float32(_part(closest, _CLOSEST_ROW, _CARRIED)) * _ROW_STEP


@inlined
def closeness(closest: Any) -> Any:
    """Return 1 if that point lies on the ray, down to 0 if it lies a column away or there is none."""
    angle = np.float32(closest >> _ANGLE) * _ANGLE_STEP
    return np.maximum(np.float32(1) - angle, np.float32(0))


@inlined
def is_carried(closest: Any) -> Any:
    """Return 1 if that point lies on a thing that moves, and otherwise 0."""
    return np.float32(_part(closest, _CARRIED, _CLOSEST_RANGE))


@compiled
def _pack(
    located: Located, steady: np.ndarray, age: np.ndarray, source: np.ndarray, scale: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point as a slot, and as a pixel's closest point."""
    slots = np.empty(len(age), np.int64)
    closest = np.empty(len(age), np.int32)
    half = np.float32(0.5)
    columns_a_row = np.float32(_ROWS_A_COLUMN / scale)
    for i in range(len(age)):
        aside = abs(located.column[i] - np.floor(located.column[i] + half))
        below = located.row[i] - np.floor(located.row[i] + half)
        steps = np.int32(located.range[i] / _RANGE_STEP + np.float32(1))
        steps = np.minimum(steps, 2 ** (_BORROWED - _RANGE) - 1)
        slots[i] = (
            np.int64(steps) << _RANGE
            | np.int64(np.int32((located.row[i] + half) / _ROW_STEP)) << _ROW
            | np.int64(np.minimum(np.int32(aside / _ASIDE_STEP), 7)) << _ASIDE
            | np.int64(min(age[i], 31)) << _AGE
            | np.int64(steady[i]) << _STEADY
            | i
        )
        angle = np.sqrt(aside * aside + (below * columns_a_row) ** 2)
        closest[i] = (
            np.int32(angle / _ANGLE_STEP) << _ANGLE
            | steps << _CLOSEST_RANGE
            | np.int32(source[i] == Source.MOVING.value) << _CARRIED
            | np.int32((below + half) / _ROW_STEP) & 2**_CARRIED - 1
        )
    return slots, closest


@compiled
def _z_buffer(
    located: Located, doubt: np.ndarray, slots: np.ndarray, close: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the best point of each half row, and the `erased`, `closest` and `farthest` of `Slots`.

    The half rows have `_MARGIN` more columns on both sides.
    """
    rows, width = size
    halves = np.full((2 * rows, width + 2 * _MARGIN), EMPTY)
    erased = np.zeros((2, rows, width), np.uint8)
    closest = np.full(size, NONE_CLOSE, np.int32)
    farthest = np.zeros(size, np.float32)
    for i in range(len(doubt)):
        if located.row[i] < -1:
            continue
        row = nearest(located.row[i])
        column = nearest(located.column[i])
        slot = slots[i]
        if doubt[i] == Doubt.NONE:
            line = halves[np.uint32(2 * located.row[i] + 1), column:]
            beside = slot | 1 << _BORROWED
            wide = slot | 2 << _BORROWED if located.range[i] < _WIDE_WITHIN else EMPTY
            line[0], line[1], line[2] = min(line[0], wide), min(line[1], beside), min(line[2], slot)
            line[3], line[4] = min(line[3], beside), min(line[4], wide)
            closest[row, column] = min(closest[row, column], close[i])
            farthest[row, column] = max(farthest[row, column], located.range[i])
        elif doubt[i] >= Doubt.REFUTED:
            where = doubt[i] - Doubt.REFUTED.value, row, column
            erased[where] = min(erased[where] + 1, 255)
    return halves, erased, closest, farthest


@compiled
def _nearest_halves(halves: np.ndarray, scale: int, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Fill each row's two slots from the nearest half rows, and mark where a point is offered."""
    rows = len(halves) // 2
    width = halves.shape[1] - 2 * _MARGIN
    points = np.empty((2, rows, width), np.int64)
    offered = np.zeros((rows, width), np.bool_)
    for row in range(rows):
        for side in range(2):
            out = points[side, row]
            first = 2 * row + side
            own = halves[first, _MARGIN:]
            for column in range(width):
                out[column] = own[column]
            if row % scale:
                for beside in range(row - (row % scale > 1), row + 1 + (row % scale < scale - 1)):
                    for column in range(width):
                        offered[beside, column] |= own[column] < EMPTY
            for step in range(1, reach + 1):
                farther = halves[min(max(first + (2 * side - 1) * step, 0), 2 * rows - 1), _MARGIN:]
                for column in range(width):
                    out[column] = out[column] if out[column] < EMPTY else farther[column]
    return points, offered


def slots_of(earlier: EarlierPoints, shape: tuple[int, int, int], reach: int) -> Slots:
    """Fill the slots of an output of (H, S, W).

    A slot takes a point from up to `reach` half rows away.
    """
    beams, scale, width = shape
    located = earlier.located
    packed = _pack(located, earlier.steady, earlier.scans_ago, earlier.source, scale)
    halves, *images = _z_buffer(located, earlier.doubt, *packed, (beams * scale, width))
    return Slots(*_nearest_halves(halves, scale, reach), *images)
