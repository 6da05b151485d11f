"""The map as one scan sees it: where each point falls, and whether it can still be there."""

from dataclasses import replace
from typing import Any

import numpy as np

from lidar_sr_ros.cloud.motion import Pose
from lidar_sr_ros.memory.earlier import Doubt, EarlierPoints
from lidar_sr_ros.memory.local_map import INTENSITY, JOINED, REFLECTIVITY, STEADY, UNSEEN, LocalMap
from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled, inlined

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


@compiled
def _doubts(
    located: Located,
    flags: np.ndarray,
    unseen: np.ndarray,
    bounds: np.ndarray,
    scale: int,
    elapsed: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's `Doubt`, and its seconds out of sight, which are -1 if it is to be erased."""
    count = len(flags)
    through = np.zeros(count + 2, np.bool_)
    hidden = np.ones(count, np.bool_)
    for i in range(count):
        if located.row[i] > -1:
            gap = gap_of(located.row[i], scale)
            column = nearest(located.column[i])
            through[i + 1] = beyond(located.range[i]) < bounds[gap, column, 0]
            hidden[i] = located.range[i] > beyond(bounds[gap, column, 1])
    doubt = np.empty(count, np.uint8)
    seconds = np.empty(count, np.float32)
    for i in range(count):
        # What the beams see through has moved away, and so has whatever stood on it or under it.
        above = through[i] & (flags[i] & JOINED > 0)
        below = through[i + 2] & (flags[min(i + 1, count - 1)] & JOINED > 0)
        refuted = through[i + 1] | above | below
        waited = (unseen[i] + np.float32(elapsed)) * hidden[i]
        expired = hidden[i] & ((flags[i] & STEADY == 0) | (waited > LONGEST_HIDDEN))
        unrefuted = Doubt.EXPIRED if expired else Doubt.HIDDEN if hidden[i] else Doubt.NONE
        doubt[i] = (Doubt.REFUTED if refuted else unrefuted).value
        seconds[i] = -1 if refuted | expired else waited
    return doubt, seconds


def free_space_check(
    local_map: LocalMap, scan: Scan, pose: Pose
) -> tuple[EarlierPoints, np.ndarray]:
    """Return the map's points as a scan at this pose sees them, and each one's seconds out of sight.

    Those are negative for a point that is to be erased.
    """
    points = local_map.points
    located = scan.locate(local_map.seen_from(pose.matrix), pose.skew)
    ages = np.array([(scan.time_ns - each.time_ns) / 1e9 for each in local_map.keyframes])
    elapsed = float(np.abs(ages).min()) if len(ages) else 0.0
    doubt, unseen = _doubts(
        located, points.flags, points.values[UNSEEN], scan.bounds, scan.scale, elapsed
    )
    counts = np.diff(local_map.starts)
    ranks = np.argsort(np.argsort(np.abs(ages))) + 1
    intensity = points.values[INTENSITY : REFLECTIVITY + 1]
    earlier = replace(
        EarlierPoints.standing(located, intensity, ages.astype(np.float32).repeat(counts)),
        scans_ago=ranks.astype(np.uint8).repeat(counts),
        doubt=doubt,
        steady=points.flags & STEADY > 0,
    )
    return earlier, unseen
