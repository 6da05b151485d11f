"""What a cloud covers, and which of its points are false. docs/evaluate.md defines the figures.

Points are in the sensor's frame, as skewed as the scan's own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from lidar_sr_ros.evaluation.later_scans import REACH, LaterTruth, in_plain_view
from lidar_sr_ros.evaluation.metrics import tree_of
from lidar_sr_ros.evaluation.replay import ReplayedScan
from lidar_sr_ros.memory.things.terrain import heights_over
from lidar_sr_ros.sensor.reproject import transformed

FEWEST_EARLIER, FEWEST_LATER = 5, 3  # scans
ANKLE = 0.25  # metres over the ground, from which a point is no part of it
_NEAR, _NEAR_SHARE = 0.1, 0.005  # metres, and of range, within which a point covers another
_FINER = 0.5  # of that, on things that move, since those are small
_SUPPORTED = 0.25  # metres from a measured point; nearer, an error of the pose may be the cause
_SAME_PLACE = 0.1  # metres from a return that a moving thing once gave
_SAME_THING = 0.5  # metres from a moving thing's returns, seen from above
_FEWEST_WANTED = 15  # true points of a kind, from which their share means something


class Added(NamedTuple):
    """The points that a method adds to the measured ones."""

    xyz: np.ndarray  # (3, N)
    column: np.ndarray
    source: np.ndarray


class Wanted(NamedTuple):
    """True points between the beams."""

    xyz: np.ndarray  # (N, 3)
    moves: np.ndarray


@dataclass(frozen=True)
class Judged:
    """One method's cloud, and what is wrong with it."""

    added: Added
    false: np.ndarray  # for each added point
    left: np.ndarray  # those of the false ones that lie where a thing no longer is


def _within(tree: cKDTree, points: np.ndarray, metres: float) -> np.ndarray:
    near: np.ndarray = tree.query(points, distance_upper_bound=metres, workers=-1)[0] < metres
    return near


def _share(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) >= _FEWEST_WANTED else None


class Judge:
    """All that is known of one scan: from the scans before and after it, and from any withheld beams."""

    def __init__(self, replayed: ReplayedScan) -> None:
        self.replayed = replayed
        scan = replayed.scan
        self.measured = scan.xyz[:, scan.range > 0].T
        enough = len(replayed.earlier) >= FEWEST_EARLIER and len(replayed.later) >= FEWEST_LATER
        self.later = LaterTruth(replayed) if enough else None
        things = replayed.recall.things
        self._moving = scan.xyz.reshape(3, -1)[:, things.moving_pixels].T
        self._movers = cKDTree(np.vstack([self._moving, things.carried.located.xyz.T]))
        at_rest = np.zeros((3, 1), np.float32)
        self._velocities = np.hstack([things.moving_velocities, things.carried.velocity, at_rest])
        others = [self.later.surfaces] if self.later else []
        self._surfaces = tree_of(np.vstack([self.measured, *others]))

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Return the metres of (N, 3) points over the ground."""
        level = self.replayed.recall.things.level
        xyz = transformed(np.ascontiguousarray(points.T, np.float32), level.from_sensor)
        return heights_over(level.terrain, xyz)

    @cached_property
    def withheld(self) -> Wanted | None:
        """The returns of the withheld beams, if there are any."""
        if not (task := self.replayed.task):
            return None
        xyz = task.truth[task.withheld & (task.true_range > 0) & (task.true_range < REACH)]
        beside = _within(cKDTree(self._moving[:, :2]), xyz[:, :2], _SAME_THING)
        return Wanted(xyz, beside & (self.heights(xyz) > ANKLE))

    @cached_property
    def _uprights(self) -> cKDTree:
        """The places, seen from above, where this scan shows that something is."""
        return cKDTree(self.measured[self.heights(self.measured) > ANKLE, :2])

    @cached_property
    def _wake(self) -> cKDTree:
        now = self.replayed.recall
        places = np.hstack([np.zeros((3, 0), np.float32), *self.replayed.wake])
        here = now.scan.locate(transformed(places, np.linalg.inv(now.pose.matrix)), now.pose.skew)
        return tree_of(here.xyz.T)

    def judge(self, added: Added) -> Judged:
        """Find the false points among those that a method adds."""
        points = added.xyz.T
        near = np.linalg.norm(points, axis=1) < REACH
        index = np.flatnonzero(near & ~_within(self._surfaces, points, _SUPPORTED))
        xyz = np.ascontiguousarray(added.xyz[:, index])
        nearest_mover = self._movers.query(xyz.T, distance_upper_bound=_SUPPORTED)[1]
        velocity = self._velocities[:, nearest_mover]

        # No ray may ever reach the place that a thing has left, since the thing itself hides it.
        left = np.zeros(len(points), bool)
        left[index] = _within(self._wake, xyz.T, _SAME_PLACE) & ~velocity.any(0)
        left[left] = self.heights(points[left]) > ANKLE
        left[left] = ~_within(self._uprights, points[left, :2], _SUPPORTED)
        false = left.copy()
        if self.later:
            false[index] |= self.later.passed_through(xyz, added.column[index], velocity)
        if task := self.replayed.task:
            false[index] |= in_plain_view(self.replayed.scan, task.true_range, xyz)
        return Judged(added, false, left)

    def figures(self, judged: Judged, wanted: Wanted) -> dict[str, float | None]:
        """Return the shares of the wanted points that have a point of the cloud near them, and the counts."""
        cloud = tree_of(np.vstack([self.measured, judged.added.xyz.T]))
        gaps = cloud.query(
            wanted.xyz, distance_upper_bound=_NEAR + _NEAR_SHARE * REACH, workers=-1
        )[0]
        near = _NEAR + _NEAR_SHARE * np.linalg.norm(wanted.xyz, axis=1)
        covered = gaps < near * np.where(wanted.moves, _FINER, 1)
        return {
            "covered": _share(covered),
            "standing": _share(covered[~wanted.moves]),
            "moving": _share(covered[wanted.moves]),
            "added": len(judged.false),
            "false_points": int(judged.false.sum()),
            "left_behind": int(judged.left.sum()),
        }
