"""The map as one scan sees it: where each point falls, and whether it can still be there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lidar_sr_ros.jit import compiled, inlined
from lidar_sr_ros.memory.local_map import JOINED, STEADY, UNSEEN, LocalMap
from lidar_sr_ros.memory.reproject import Located, nearest
from lidar_sr_ros.memory.sweeps import Pose, Sweep

VISIBLE, HIDDEN, REFUTED, EXPIRED = range(4)
LONGEST_HIDDEN = 0.75  # seconds for which a point that stood still may be out of sight
_MARGIN, _MARGIN_SHARE = 0.25, 0.01  # metres, and of range: for noise and the error of poses


@inlined
def beyond(distance: Any) -> Any:
    """Return the range from which a ray has clearly passed a point at this distance."""
    return distance * np.float32(1 + _MARGIN_SHARE) + np.float32(_MARGIN)


@inlined
def gap_of(row: Any, scale: int) -> Any:
    """Return the measured beam above a fractional row of the output."""
    return np.uint32(max(row, np.float32(0)) * np.float32(1 / scale))


@dataclass(frozen=True, eq=False)
class View:
    """The map from one scan's pose. Each array has an entry for each point of the map."""

    map: LocalMap
    located: Located
    state: np.ndarray  # VISIBLE, HIDDEN, REFUTED or EXPIRED
    unseen: np.ndarray  # seconds out of sight; negative for a point that is to be erased
    age: np.ndarray  # in scans; 1 for the nearest in time


@compiled
def _states(
    located: Located,
    flags: np.ndarray,
    unseen: np.ndarray,
    bounds: np.ndarray,
    scale: int,
    elapsed: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's state, and its seconds out of sight, which are -1 if it is to be erased."""
    count = len(flags)
    through, hidden = np.zeros(count + 2, np.bool_), np.ones(count, np.bool_)
    for i in range(count):
        if located.row[i] > -1:
            gap, column = gap_of(located.row[i], scale), nearest(located.column[i])
            through[i + 1] = beyond(located.range[i]) < bounds[gap, column, 0]
            hidden[i] = located.range[i] > beyond(bounds[gap, column, 1])
    state, seconds = np.empty(count, np.uint8), np.empty(count, np.float32)
    for i in range(count):
        # What the beams see through has moved away, and so has whatever stood on it or under it.
        above = through[i] & (flags[i] & JOINED > 0)
        below = through[i + 2] & (flags[min(i + 1, count - 1)] & JOINED > 0)
        refuted = through[i + 1] | above | below
        waited = (unseen[i] + np.float32(elapsed)) * hidden[i]
        expired = hidden[i] & ((flags[i] & STEADY == 0) | (waited > LONGEST_HIDDEN))
        state[i] = REFUTED if refuted else EXPIRED if expired else HIDDEN if hidden[i] else VISIBLE
        seconds[i] = -1 if refuted | expired else waited
    return state, seconds


def query(local_map: LocalMap, sweep: Sweep, pose: Pose) -> View:
    """View the map from a sweep's pose. The points come out as skewed as the sweep's own."""
    located, points = sweep.locate(local_map.seen_from(pose.matrix), pose.skew), local_map.points
    seconds = np.abs([(sweep.time_ns - each.time_ns) / 1e9 for each in local_map.keyframes])
    elapsed = float(seconds.min()) if len(seconds) else 0.0
    state, unseen = _states(
        located, points.flags, points.values[UNSEEN], sweep.bounds, sweep.scale, elapsed
    )
    age = (np.argsort(np.argsort(seconds)) + 1).astype(np.uint8).repeat(np.diff(local_map.starts))
    return View(local_map, located, state, unseen, age)
