"""What a scan's beams say of a place: whether they pass it, meet it, or end before it."""

from typing import Any

import numpy as np

from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled, inlined

UNTESTED, MET, THROUGH = range(3)
_MARGIN, _MARGIN_SHARE = 0.25, 0.01  # metres, and of range: for noise and the error of poses
_JUST_OVER, _JUST_UNDER = 0.08, 0.2  # metres from a point, within which one beam goes through it
_MOST_OVER = 0.3  # of the gap between two beams, likewise
_FINE_MARGIN, _FINE_SHARE = 0.1, 0.004  # metres, and of range, by which it must then go farther
_SKIM = 30  # metres more, for each metre that it passes over the point


@inlined
def beyond(distance: Any) -> Any:
    """Return the range from which a ray has clearly passed a point at this distance."""
    return distance * np.float32(1 + _MARGIN_SHARE) + np.float32(_MARGIN)


@inlined
def gap_of(row: Any, scale: int) -> Any:
    """Return the measured beam above a fractional row of the output."""
    return np.uint32(max(row, np.float32(0)) * np.float32(1 / scale))


@inlined
def beam_outcome(
    ranges: np.ndarray, altitude: np.ndarray, row: Any, column: Any, distance: Any
) -> int:
    """Return what one beam through a point's own place found: UNTESTED, MET, or clearly THROUGH."""
    beams, scale = altitude.shape
    place = row * np.float32(1 / scale)
    gap = min(gap_of(row, scale), np.uint32(beams - 2))
    metres_a_beam = (altitude[gap, 0] - altitude[gap + 1, 0]) * distance
    over = min(np.float32(_JUST_OVER) / metres_a_beam, np.float32(_MOST_OVER))
    beam = np.int32(np.ceil(place - over))
    under = (np.float32(beam) - place) * metres_a_beam
    if row < -1 or not 0 <= beam < beams or under > np.float32(_JUST_UNDER):
        return UNTESTED
    at = np.int64(nearest(column))
    reached = min(ranges[beam, at - 1], ranges[beam, at], ranges[beam, at + 1 - ranges.shape[1]])
    margin = _FINE_MARGIN + _FINE_SHARE * distance
    # A beam that passes over a point may skim the roof or the road that it lies on.
    if reached > distance + margin + max(-under, 0) * _SKIM:
        return THROUGH
    return MET if reached > distance - 2 * margin else UNTESTED


@compiled
def _rays_through(located: Located, ranges: np.ndarray, altitude: np.ndarray) -> np.ndarray:
    through = np.empty(len(located.row), np.bool_)
    for i in range(len(through)):
        place = located.row[i], located.column[i], located.range[i]
        through[i] = beam_outcome(ranges, altitude, *place) == THROUGH
    return through


def rays_through(located: Located, scan: Scan) -> np.ndarray:
    """Return whether one beam goes through each point's own place, and clearly past it."""
    return _rays_through(located, scan.range, scan.dense.altitude)


@compiled
def _doubts(located: Located, bounds: np.ndarray, scale: int) -> np.ndarray:
    doubt = np.full(len(located.row), Doubt.HIDDEN.value, np.uint8)
    for i in range(len(doubt)):
        if located.row[i] > -1:
            gap = gap_of(located.row[i], scale)
            column = nearest(located.column[i])
            through = beyond(located.range[i]) < bounds[gap, column, 0]
            hidden = located.range[i] > beyond(bounds[gap, column, 1])
            doubt[i] = Doubt.REFUTED.value if through else hidden
    return doubt


def doubts_of(located: Located, scan: Scan) -> np.ndarray:
    """Return what the beams round each point say of it, as a `Doubt`."""
    return _doubts(located, scan.bounds, scan.scale)
