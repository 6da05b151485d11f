"""A drive as its own truth: later scans measure what this one left out.

Points are in the sensor's frame, as skewed as the scan's own. docs/evaluate.md defines the figures.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.spatial import cKDTree

from lidar_sr_ros.evaluation.replay import ReplayedScan, seen_by
from lidar_sr_ros.evaluation.totals import mean_of
from lidar_sr_ros.memory.earlier import Doubt, Source
from lidar_sr_ros.memory.scan_memory import Recall, from_later
from lidar_sr_ros.sensor.reproject import Located
from lidar_sr_ros.status import Status

REACH = 40.0  # metres
FEWEST_EARLIER, FEWEST_LATER, FEWEST_JUDGED = 5, 3, 3  # scans
_NEAR, _NEAR_SHARE = 0.1, 0.005  # metres, and of range, within which a point covers another
_ON_RAY = 0.35  # rows from a new ray, within which a later point stands for it
_LEAST_KNOWN = 0.05  # the share of new pixels that later points must reach
_CLEAR, _UNDER = 0.5, 0.25  # metres by which a ray must go past a point, and end below it
_LONGEST_PAST = 6.0  # metres that suffice, even for a level ray
_BESIDE = 0.08  # metres from a ray, within which it would have hit a surface
_SUPPORTED = 0.25  # metres from a measured point; nearer, pose error or motion may be the cause
_OVER_GROUND = 0.15  # metres; a point that is no higher counts as ground
_WORST = 3  # scans that are kept for pictures


class Added(NamedTuple):
    """The points that a method adds to the measured ones."""

    xyz: np.ndarray  # (3, N)
    column: np.ndarray


@dataclass(frozen=True)
class Place:
    """A scan that is kept for a picture. Points are (N, 3)."""

    name: str
    measured: np.ndarray
    added: np.ndarray
    trails: np.ndarray


def _passed(viewer: Recall, points: Located) -> tuple[np.ndarray, np.ndarray]:
    """Return whether the beams on both sides of each point pass it, and whether one goes through it."""
    scan = viewer.scan
    free = minimum_filter1d(scan.range, 3, axis=1, mode="wrap")
    altitude = scan.dense.altitude[:, 0]
    place = points.row / scan.scale
    column = np.rint(points.column.clip(0)).astype(int)
    inside = (place >= 0) & (place < len(free) - 1)
    upper = place.astype(int).clip(0, len(free) - 2)
    beam = np.rint(place).astype(int).clip(0, len(free) - 1)
    # A ray that skims the ground goes far past a point on it, but ends no lower.
    needed = (_UNDER / (-np.sin(altitude)).clip(_UNDER / _LONGEST_PAST)).clip(_CLEAR)
    both = np.minimum(free[upper, column], free[upper + 1, column]) > points.range + _CLEAR
    aside = np.abs(place - beam) * (altitude[upper] - altitude[upper + 1]) * points.range
    return inside & both, inside & (aside < _BESIDE) & (
        free[beam, column] > points.range + needed[beam]
    )


class LaterTruth:
    """What the later scans know of one scan."""

    def __init__(self, replayed: ReplayedScan) -> None:
        self._replayed = replayed
        now = replayed.recall
        later = from_later(now, replayed.later)
        located = later.earlier.located
        row = np.rint(later.earlier.located.row).astype(int)
        off = np.abs(located.row - row)
        width = now.scan.range.shape[1]
        # The map has left out what moves. One point stands for each pixel, as a withheld beam's would.
        index = np.flatnonzero(
            (later.earlier.doubt == Doubt.NONE)
            & (later.earlier.source == Source.STANDING)
            & (row % now.scan.scale > 0)
            & (off < _ON_RAY)
            & (located.range < REACH)
        )
        index = index[np.argsort(off[index], kind="stable")]
        index = index[
            np.unique(row[index] * width + np.rint(located.column[index]), return_index=True)[1]
        ]
        self._wanted = located.xyz[:, index].T
        self._near = _NEAR + _NEAR_SHARE * located.range[index]
        self.known = len(index) / (
            int(np.count_nonzero(now.scan.range)) * (now.scan.scale - 1) or 1
        )
        self.measured = now.scan.xyz[:, now.scan.range > 0].T
        nearest = np.full((now.scan.dense.altitude.size + 1, width), np.inf, np.float32)
        nearest[: -1 : now.scan.scale] = (
            now.scan.range
        )  # beside a ray without a return, nothing is known
        there = later.earlier.doubt <= Doubt.HIDDEN
        lasting = there & (located.row > -1)
        pixels = row[lasting].clip(0), np.rint(located.column[lasting]).astype(int)
        np.minimum.at(nearest, pixels, located.range[lasting])
        self._nearest = minimum_filter1d(nearest, 3, axis=1, mode="wrap")
        self._surfaces = cKDTree(np.vstack([self.measured, located.xyz[:, there].T]))

    def _in_plain_view(self, xyz: np.ndarray) -> np.ndarray:
        """Return whether no known surface stands before the (3, N) points, or just behind them."""
        points = self._replayed.recall.scan.locate(xyz, np.zeros(6))
        row = points.row.clip(0).astype(int)
        column = np.rint(points.column.clip(0)).astype(int)
        nearest = np.minimum(self._nearest[row, column], self._nearest[row + 1, column])
        clear: np.ndarray = (points.row > -1) & (nearest > points.range + _CLEAR)
        return clear

    def covered(self, added: Added) -> float:
        """Return the share of the later points between the beams that have a point of the cloud near them."""
        tree = cKDTree(np.vstack([self.measured, added.xyz.T]), balanced_tree=False)
        return float(np.mean(tree.query(self._wanted, distance_upper_bound=1)[0] < self._near))

    def trails(self, added: Added) -> np.ndarray:
        """Return the (N, 3) added points that stand in free space."""
        now = self._replayed.recall
        near = np.linalg.norm(added.xyz, axis=0) < REACH
        near &= self._in_plain_view(added.xyz)
        near &= self._in_plain_view(added.xyz - np.array([[0], [0], [_OVER_GROUND]], np.float32))
        xyz = added.xyz[:, near]
        column = added.column[near]
        alone = self._surfaces.query(xyz.T, distance_upper_bound=_SUPPORTED)[0] > _SUPPORTED
        xyz = xyz[:, alone]
        column = column[alone]
        votes = sum(
            sum(_passed(each, seen_by(each, now, xyz, column)), 0)
            for each in (now, *self._replayed.later)
        )
        return xyz[:, votes >= 2].T


class DriveTotals:
    """The figures of every drive so far."""

    def __init__(self, main: str) -> None:
        self._main = main
        self.worst = list[Place]()
        self._rows = defaultdict[str, dict[int, list[dict[str, float]]]](lambda: defaultdict(list))
        self.judged = 0
        self.too_slow = 0  # scans of which the later ones saw next to nothing new
        self.breaks = Counter[Status]()

    def truth_of(self, replayed: ReplayedScan) -> LaterTruth | None:
        """Return what later scans know of a scan.

        If that is too little, note the cause and return None.
        """
        if (status := replayed.recall.placement.status).is_break:
            self.breaks[status] += 1
        if len(replayed.earlier) < FEWEST_EARLIER or len(replayed.later) < FEWEST_LATER:
            return None
        if (truth := LaterTruth(replayed)).known < _LEAST_KNOWN:
            self.too_slow += 1
            return None
        return truth

    def add(self, source: int, name: str, truth: LaterTruth, clouds: dict[str, Added]) -> None:
        """Count one scan of each method."""
        self.judged += 1
        for method, added in clouds.items():
            trails = truth.trails(added)
            self._rows[method][source].append(
                {"covered": truth.covered(added), "trails": len(trails)}
            )
            if method == self._main:
                places = [*self.worst, Place(name, truth.measured, added.xyz.T, trails)]
                self.worst = sorted(places, key=lambda each: -len(each.trails))[:_WORST]

    def summary(self) -> dict[str, Any] | None:
        """Return means over each drive's scans and then over the drives, or None if too few were judged."""
        if self.judged < FEWEST_JUDGED:
            return None
        return {
            name: mean_of([mean_of(scans) for scans in drives.values()])
            for name, drives in self._rows.items()
        }
