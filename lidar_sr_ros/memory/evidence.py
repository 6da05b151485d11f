"""What the slots tell the `fusion` network, and the intensity that they give generated points."""

from typing import Any

import numpy as np

from lidar_sr_ros.memory import slots as slot
from lidar_sr_ros.memory.slots import EMPTY
from lidar_sr_ros.support.jit import compiled, inlined

# Ranges: the point above and the one below, each continued as a wall; the plane through both; and
# the nearer in angle, continued as a floor. Features, of which the first says where a point is offered.
CANDIDATES, FEATURES = 4, 16
CHANNELS = CANDIDATES + FEATURES
# The channels of the features. Each of the two slots then has `_SLOT_FEATURES`.
_OFFERED, _APART, _FAR_APART, _REFUTED, _EXPIRED = range(CANDIDATES, CANDIDATES + 5)
_MEASURED_ROW, _ALTITUDE, _SPACING, _FIRST_SLOT = range(_EXPIRED + 1, _EXPIRED + 5)
_SLOT_FEATURES = 4
_F = np.float32
_SAME_SURFACE, _SAME_SURFACE_SHARE = _F(0.15), _F(0.05)  # metres, and of range
_NEAREST_ANGLE = 0.2  # of a gap; a point farther from the ray says nothing of its intensity


@inlined
def _squashed(value: Any) -> Any:
    """Compress a value into -1 to 1, as softsign does."""
    return value / (_F(1) + abs(value))


@compiled
def _candidates(
    above: np.ndarray, below: np.ndarray, row: int, angle: float, step: float, out: np.ndarray
) -> None:
    """Write one row's four candidate ranges into `out`. `step` is the angle between rows."""
    wall = _F(-np.tan(angle) * step)
    floor = _F(np.sin(angle) * np.cos(angle) * step / (np.sin(angle) ** 2 + 1e-6))
    for i in range(len(above)):
        upper = slot.range_of(above[i])
        lower = slot.range_of(below[i])
        up = _F(row) - slot.row_of(above[i])
        down = _F(row) - slot.row_of(below[i])
        share = min(max(up / (abs(up - down) + _F(1e-3)), _F(0)), _F(1))
        first = (upper > 0) & ((up < -down) | (lower == 0))
        near, off = (upper, up) if first else (lower, down)
        out[0, row, i] = upper * (_F(1) + wall * up)
        out[1, row, i] = lower * (_F(1) + wall * down)
        out[2, row, i] = upper * lower / (lower + (upper - lower) * share + _F(1e-6))
        out[3, row, i] = near * min(max(_F(1) + floor * off, _F(0.7)), _F(1.4))


@compiled
def _point_features(points: np.ndarray, row: int, step: float, out: np.ndarray) -> None:
    """Write the features of the points on one side of one row into `out`.

    Each gain puts a feature's usual values near 1.
    """
    for i in range(len(points)):
        filled = _F(points[i] < EMPTY)
        out[0, row, i] = filled * (_F(0.5) + _F(0.5) * slot.steadiness_of(points[i]))
        out[1, row, i] = filled * _squashed(abs(_F(row) - slot.row_of(points[i])) * _F(200 * step))
        out[2, row, i] = _squashed(slot.aside_of(points[i]) * _F(2))
        out[3, row, i] = _squashed(slot.age_of(points[i]) * _F(0.2))


@compiled
def evidence(
    points: np.ndarray, offered: np.ndarray, erased: np.ndarray, altitude: np.ndarray
) -> np.ndarray:
    """Build the `fusion` network's image of (CHANNELS, rows, W), from the parts of `Slots`.

    The candidates come first, in metres and 0 for none. The features follow, from -1 to 1.
    """
    _, rows, width = points.shape
    scale = altitude.shape[1]
    out = np.empty((CHANNELS, rows, width), np.float32)
    for row in range(rows):
        gap = altitude[row // scale]
        angle = gap[row % scale]
        step = gap[0] - gap[1]
        _candidates(points[0, row], points[1, row], row, angle, step, out)
        for side in range(2):
            _point_features(
                points[side, row], row, step, out[_FIRST_SLOT + _SLOT_FEATURES * side :]
            )
        for i in range(width):
            apart = (
                (out[0, row, i] - out[1, row, i])
                / (out[0, row, i] + out[1, row, i] + _F(1e-6))
                * _F(out[2, row, i] > 0)
            )
            out[_OFFERED, row, i] = offered[row, i]
            out[_APART, row, i] = _squashed(apart * _F(100))
            out[_FAR_APART, row, i] = _squashed(abs(apart) * _F(15))
            out[_REFUTED, row, i] = _squashed(_F(erased[0, row, i]))
            out[_EXPIRED, row, i] = _squashed(_F(erased[1, row, i]))
        out[_MEASURED_ROW, row] = row % scale == 0
        out[_ALTITUDE, row] = _squashed(4 * angle)
        out[_SPACING, row] = _squashed(100 * step - 1)
    return out


@compiled
def earlier_intensity(
    points: np.ndarray, ranges: np.ndarray, measured: np.ndarray, intensity: np.ndarray
) -> None:
    """Put earlier points' `measured` (2, N) into `intensity` (2, H, G, W), where they share a surface."""
    beams, generated, width = ranges.shape
    reach = _F(max(_NEAREST_ANGLE * (generated + 1), 0.5))
    chosen = np.empty(width, np.int32)
    for beam in range(beams):
        for new in range(generated):
            row = beam * (generated + 1) + new + 1
            for i in range(width):
                distance = ranges[beam, new, i]
                best = reach
                index = np.int32(-1)
                for side in range(2):
                    point = points[side, row, i]
                    off = abs(_F(row) - slot.row_of(point))
                    same = (
                        abs(slot.range_of(point) - distance)
                        < _SAME_SURFACE + _SAME_SURFACE_SHARE * distance
                    )
                    better = same & (off < best) & (point < EMPTY)
                    best = off if better else best
                    index = slot.index_of(point) if better else index
                chosen[i] = index
            for field in range(2):
                out = intensity[field, beam, new]
                for i in range(width):
                    value = measured[field, np.uint32(max(chosen[i], 0))]
                    out[i] = value if chosen[i] >= 0 else out[i]
