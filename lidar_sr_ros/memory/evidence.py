"""What the slots tell the `fusion` network, and the intensity that they give generated points."""

from typing import Any

import numpy as np

from lidar_sr_ros.memory import slots as slot
from lidar_sr_ros.memory.slots import EMPTY
from lidar_sr_ros.support.jit import compiled, inlined

# Ranges: the point above and the one below, each continued as a wall; the plane through both; the
# nearer in angle, continued as a floor; and the pixel's own point that is closest to its ray.
ABOVE, BELOW, PLANE, FLOOR, CLOSEST, CANDIDATES = range(6)
# The features. The first ones are each candidate's distance from one scan's range, finely.
_COARSE_ABOVE, _COARSE_BELOW, _COARSE_CLOSEST, _COARSE_FARTHEST = range(CANDIDATES, CANDIDATES + 4)
_OFF_PLANE, _OFF_CLOSEST, _APART, _CLOSENESS, _CARRIED = range(9, 14)
_OFFERED, _REFUTED, _EXPIRED = range(14, 17)
_MEASURED_ROW, _ALTITUDE, _SPACING, _SLOPE, _NEARNESS, _RETURNS, _SCORE = range(17, 24)
SLOT_FEATURES = 4
_FIRST_SLOT, FEATURES = 24, 24 + 2 * SLOT_FEATURES
_F = np.float32
_NEAREST = _F(0.2)  # metres
_FINE, _FINE_SHARE = _F(0.05), _F(0.01)  # metres, and of range: the unit of a fine distance
_COARSE = _F(1 / 12)  # a fine distance, in the unit of a coarse one
_SAME_SURFACE, _SAME_SURFACE_SHARE = _F(0.15), _F(0.05)  # metres, and of range
_NEAREST_ANGLE = 0.2  # of a gap; a point farther from the ray says nothing of its intensity


@inlined
def squashed(value: Any) -> Any:
    """Compress a value into -1 to 1, as softsign does."""
    return value / (_F(1) + abs(value))


@compiled
def continue_slots(
    points: np.ndarray, row: int, angle: float, step: float, out: np.ndarray
) -> None:
    """Write one row's first four candidate ranges into `out`. `step` is the angle between rows."""
    above = points[0, row]
    below = points[1, row]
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
        out[ABOVE, row, i] = upper * (_F(1) + wall * up)
        out[BELOW, row, i] = lower * (_F(1) + wall * down)
        out[PLANE, row, i] = upper * lower / (lower + (upper - lower) * share + _F(1e-6))
        out[FLOOR, row, i] = near * min(max(_F(1) + floor * off, _F(0.7)), _F(1.4))


@compiled
def describe_slots(points: np.ndarray, row: int, step: float, out: np.ndarray) -> None:
    """Write the `SLOT_FEATURES` of one row's points into `out`, first those above the ray.

    Each gain puts a feature's usual values near 1.
    """
    for side in range(2):
        line = points[side, row]
        own = out[SLOT_FEATURES * side :]
        for i in range(len(line)):
            filled = _F(line[i] < EMPTY)
            own[0, row, i] = filled * (_F(0.5) + _F(0.5) * slot.steadiness_of(line[i]))
            own[1, row, i] = filled * squashed(abs(_F(row) - slot.row_of(line[i])) * _F(200 * step))
            own[2, row, i] = squashed(slot.aside_of(line[i]) * _F(2))
            own[3, row, i] = squashed(slot.age_of(line[i]) * _F(0.2))


@compiled
def _offsets(
    points: np.ndarray,
    closest: np.ndarray,
    own: np.ndarray,
    altitude: np.ndarray,
    row: int,
    out: np.ndarray,
) -> None:
    """Write one row's candidates into `out`, in metres beyond its `own` ranges, or 0 for none."""
    gap = altitude[row // altitude.shape[1]]
    angle = gap[row % len(gap)]
    step = gap[0] - gap[1]
    continue_slots(points, row, angle, step, out)
    wall = _F(-np.tan(angle) * step)
    for i in range(len(own)):
        rise = slot.closest_rise(closest[row, i])
        out[CLOSEST, row, i] = slot.closest_range(closest[row, i]) * (_F(1) + wall * rise)
    for candidate in range(CANDIDATES):
        line = out[candidate, row]
        for i in range(len(own)):
            line[i] = (line[i] - own[i]) * _F(line[i] > 0)


@compiled
def candidates(
    points: np.ndarray, closest: np.ndarray, ranges: np.ndarray, altitude: np.ndarray
) -> np.ndarray:
    """Return the candidates (CANDIDATES, H, G, W) for one scan's generated `ranges`, as offsets."""
    beams, generated, width = ranges.shape
    rows = np.empty((CANDIDATES, *closest.shape), np.float32)
    out = np.empty((CANDIDATES, beams, generated, width), np.float32)
    for beam in range(beams):
        for new in range(generated):
            row = beam * (generated + 1) + new + 1
            _offsets(points, closest, ranges[beam, new], altitude, row, rows)
            for candidate in range(CANDIDATES):
                for i in range(width):
                    out[candidate, beam, new, i] = rows[candidate, row, i]
    return out


@compiled
def _compare(own: np.ndarray, farthest: np.ndarray, row: int, out: np.ndarray) -> None:
    """Turn one row's candidates in `out` into the features that compare them with its `own` ranges."""
    unit = np.empty(len(own), np.float32)
    for i in range(len(own)):
        unit[i] = _F(1) / (_FINE + _FINE_SHARE * own[i])
    for i in range(len(own)):
        apart = (out[ABOVE, row, i] - out[BELOW, row, i]) * _F(out[PLANE, row, i] != 0)
        out[_APART, row, i] = squashed(apart * unit[i] * _F(0.3))
    for i in range(len(own)):
        beyond = (farthest[row, i] - own[i]) * _F(farthest[row, i] > 0)
        out[_COARSE_FARTHEST, row, i] = squashed(beyond * unit[i] * _F(2) * _COARSE)
    for fine, coarse in (
        (ABOVE, _COARSE_ABOVE),
        (BELOW, _COARSE_BELOW),
        (CLOSEST, _COARSE_CLOSEST),
    ):
        for i in range(len(own)):
            out[coarse, row, i] = squashed(out[fine, row, i] * unit[i] * _COARSE)
    for fine in range(CANDIDATES):
        line = out[fine, row]
        for i in range(len(own)):
            line[i] = squashed(line[i] * unit[i])
    for fine, size in ((PLANE, _OFF_PLANE), (CLOSEST, _OFF_CLOSEST)):
        for i in range(len(own)):
            out[size, row, i] = abs(out[fine, row, i])


@compiled
def features(
    points: np.ndarray,
    offered: np.ndarray,
    erased: np.ndarray,
    closest: np.ndarray,
    farthest: np.ndarray,
    measured: np.ndarray,
    ranges: np.ndarray,
    returns: np.ndarray,
    scores: np.ndarray,
    altitude: np.ndarray,
) -> np.ndarray:
    """Return the `fusion` network's input, (FEATURES, rows, W), with values from -1 to 1.

    It is made of the parts of `Slots`, the measured ranges, and the first network's outputs.
    """
    rows, width = offered.shape
    scale = altitude.shape[1]
    out = np.empty((FEATURES, rows, width), np.float32)
    lower = measured[-1]
    for row in range(rows - 1, -1, -1):
        beam = row // scale
        new = row % scale - 1
        step = altitude[beam, 0] - altitude[beam, 1]
        own = measured[beam] if new < 0 else ranges[beam, new]
        lower = own if row == rows - 1 else lower
        _offsets(points, closest, own, altitude, row, out)
        _compare(own, farthest, row, out)
        describe_slots(points, row, step, out[_FIRST_SLOT:])
        for i in range(width):
            out[_CLOSENESS, row, i] = slot.closeness(closest[row, i])
            out[_CARRIED, row, i] = slot.is_carried(closest[row, i])
        for i in range(width):
            out[_OFFERED, row, i] = offered[row, i]
            out[_REFUTED, row, i] = squashed(_F(erased[0, row, i]))
            out[_EXPIRED, row, i] = squashed(_F(erased[1, row, i]))
        for i in range(width):
            out[_SLOPE, row, i] = squashed((lower[i] / max(own[i], _NEAREST) - _F(1)) * _F(15))
            out[_NEARNESS, row, i] = _F(20) / (_F(10) + own[i]) - _F(1)
        if new < 0:
            for i in range(width):
                out[_RETURNS, row, i] = out[_SCORE, row, i] = own[i] > 0
        else:
            for i in range(width):
                out[_RETURNS, row, i] = returns[beam, new, i]
                out[_SCORE, row, i] = scores[beam, new, i] * scores[beam, new, i]
        out[_MEASURED_ROW, row] = new < 0
        out[_ALTITUDE, row] = squashed(4 * altitude[beam, new + 1])
        out[_SPACING, row] = squashed(100 * step - 1)
        lower = own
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
