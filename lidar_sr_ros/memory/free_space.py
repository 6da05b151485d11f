"""The map as one scan sees it: which of its points can still be there."""

from dataclasses import replace

import numpy as np

from lidar_sr_ros.memory.earlier import Doubt, EarlierPoints
from lidar_sr_ros.memory.local_map import INTENSITY, JOINED, REFLECTIVITY, STEADY, UNSEEN, LocalMap
from lidar_sr_ros.memory.things.footprints import verdicts_on_map
from lidar_sr_ros.memory.things.tracker import Things
from lidar_sr_ros.memory.things.tracks import Verdict
from lidar_sr_ros.support.jit import compiled

_LONGEST_HIDDEN = 0.75  # seconds for which a point of a thing that stands may be out of sight
_LONGEST_UNCONFIRMED = 0.45  # seconds for which nothing may show that its thing stands
# A thing that creeps away shows against points of this age.
_CREEP_SECONDS = 0.35
_PASSER_SECONDS = 0.45  # within which some beam meets the place of a passer-by's point


@compiled
def _weigh(
    doubt: np.ndarray, verdicts: np.ndarray, flags: np.ndarray, unseen: np.ndarray, elapsed: float
) -> np.ndarray:
    """Join what the beams say of the map's points, in `doubt`, with the verdicts on their things.

    Return each one's seconds since it was confirmed, which are -1 if it is to be erased.
    """
    count = len(flags)
    through = np.zeros(count + 2, np.bool_)
    joined = np.zeros(count + 1, np.bool_)
    for i in range(count):
        through[i + 1] = doubt[i] == Doubt.REFUTED.value
        joined[i] = flags[i] & JOINED > 0
    seconds = np.empty(count, np.float32)
    for i in range(count):
        # What the beams see through has moved away, and so has whatever stood on it or under it.
        above = through[i] & joined[i]
        below = through[i + 2] & joined[i + 1]
        refuted = through[i + 1] | above | below | (verdicts[i] == Verdict.MOVING.value)
        hidden = doubt[i] == Doubt.HIDDEN.value
        stands = verdicts[i] == Verdict.STANDING.value
        waited = (unseen[i] + np.float32(elapsed)) * np.float32(hidden | ~stands)
        patience = np.float32(_LONGEST_HIDDEN if stands else _LONGEST_UNCONFIRMED)
        expired = (hidden & (flags[i] & STEADY == 0)) | (waited > patience)
        withheld = expired | (verdicts[i] == Verdict.DOUBTFUL.value)
        unrefuted = np.uint8(Doubt.EXPIRED.value) if withheld else np.uint8(hidden)
        doubt[i] = np.uint8(Doubt.REFUTED.value) if refuted else unrefuted
        seconds[i] = np.float32(-1) if refuted | expired else waited
    return seconds


def free_space_check(local_map: LocalMap, things: Things) -> tuple[EarlierPoints, np.ndarray]:
    """Return the map's points as a scan sees them, and each one's seconds since it was confirmed.

    Those are negative for a point that is to be erased.
    """
    level = things.level
    scan = level.scan
    points = local_map.points
    xyz = local_map.seen_from(level.pose.matrix)
    located = scan.locate(xyz, level.pose.skew)
    ages = np.array([(scan.time_ns - each.time_ns) / 1e9 for each in local_map.keyframes])
    elapsed = float(np.abs(ages).min()) if len(ages) else 0.0

    first_old = local_map.starts[np.count_nonzero(np.abs(ages) < _CREEP_SECONDS)]
    young = local_map.starts[np.count_nonzero(np.abs(ages) < _PASSER_SECONDS)]
    beams = scan.range, scan.dense.altitude
    ground = level.from_sensor, level.terrain
    # At rest, the same beam tests the point again in each scan, which may show its thing creeping.
    passed = Verdict.DOUBTFUL if level.is_resting else Verdict.MOVING
    steady = points.flags & STEADY > 0
    verdicts = verdicts_on_map(
        xyz, located, steady[:young], passed.value, first_old, *beams, *ground, things.footprints
    )
    doubt = level.doubts_of(located)
    unseen = _weigh(doubt, verdicts, points.flags, points.values[UNSEEN], elapsed)
    counts = np.diff(local_map.starts)
    ranks = np.argsort(np.argsort(np.abs(ages))) + 1
    intensity = points.values[INTENSITY : REFLECTIVITY + 1]
    earlier = replace(
        EarlierPoints.standing(located, intensity, ages.astype(np.float32).repeat(counts)),
        scans_ago=ranks.astype(np.uint8).repeat(counts),
        doubt=doubt,
        steady=steady,
    )
    return earlier, unseen
