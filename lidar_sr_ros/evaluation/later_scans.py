"""A drive as its own truth: later scans measure what this one left out.

Points are in the sensor's frame, as skewed as the scan's own.
"""

import numpy as np
from scipy.ndimage import minimum_filter1d

from lidar_sr_ros.evaluation.replay import ReplayedScan, seen_by
from lidar_sr_ros.memory.earlier import Doubt, Source
from lidar_sr_ros.memory.scan_memory import Recall, from_later
from lidar_sr_ros.sensor.reproject import Located
from lidar_sr_ros.sensor.scan import Scan

REACH = 40.0  # metres
_ON_RAY = 0.35  # rows from a new ray, within which a later point stands for it
_LEAST_KNOWN = 0.05  # the share of new pixels that later points must reach
_CLEAR, _UNDER = 0.5, 0.25  # metres by which a ray must go past a point, and end below it
_LONGEST_PAST = 6.0  # metres that suffice, even for a level ray
_BESIDE = 0.08  # metres from a ray, within which it would have hit a surface
_OVER_GROUND = 0.15  # metres; a point that is no higher counts as ground
_FOLLOWED = 3  # later scans for which a moving point's place can be foretold


def in_plain_view(scan: Scan, surfaces: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Return which (3, N) points stand well before an image of `surfaces`, and over the ground.

    The image has the output's rows. Its ranges are 0 where nothing is known.
    """
    nearest = minimum_filter1d(surfaces, 3, axis=1, mode="wrap")
    nearest = np.minimum(nearest, np.append(nearest[1:], nearest[-1:], 0))
    clear = np.ones(xyz.shape[1], bool)
    for drop in (0, _OVER_GROUND):
        points = scan.locate(xyz - np.array([[0], [0], [drop]], np.float32), np.zeros(6))
        pixels = points.row.clip(0).astype(int), np.rint(points.column.clip(0)).astype(int)
        clear &= (points.row > -1) & (nearest[pixels] > points.range + _CLEAR)
    return clear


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
        self._now = replayed.recall
        self._later = replayed.later
        scan = replayed.scan
        points = from_later(self._now, replayed.later).earlier
        located = points.located
        row = np.rint(located.row).astype(int)
        column = np.rint(located.column).astype(int)
        off = np.abs(located.row - row)
        width = scan.range.shape[1]

        # One point stands for each pixel, as a withheld beam's would.
        between = (points.doubt == Doubt.NONE) & (row % scan.scale > 0) & (off < _ON_RAY)
        index = np.flatnonzero(between & (located.range < REACH))
        index = index[np.argsort(off[index], kind="stable")]
        index = index[np.unique(row[index] * width + column[index], return_index=True)[1]]
        self.wanted = located.xyz[:, index].T
        self.moves = points.source[index] == Source.MOVING
        new_pixels = np.count_nonzero(scan.range) * (scan.scale - 1)
        self.shows_what_stands = bool(np.count_nonzero(~self.moves) > _LEAST_KNOWN * new_pixels)

        there = points.doubt <= Doubt.HIDDEN
        self.surfaces = located.xyz[:, there].T
        self._image = np.full((scan.dense.altitude.size, width), np.inf, np.float32)
        self._image[:: scan.scale] = scan.range
        inside = there & (located.row > -1)
        np.minimum.at(self._image, (row[inside].clip(0), column[inside]), located.range[inside])

    def passed_through(
        self, xyz: np.ndarray, column: np.ndarray, velocity: np.ndarray
    ) -> np.ndarray:
        """Return which (3, N) points measured rays pass at least twice, while they go on at `velocity`."""
        now = self._now
        index = np.flatnonzero(in_plain_view(now.scan, self._image, xyz))
        stands = ~velocity[:, index].any(0)
        votes = np.zeros(len(xyz.T), int)
        for number, each in enumerate((now, *self._later)):
            seconds = np.float32((each.scan.time_ns - now.scan.time_ns) / 1e9)
            then = xyz[:, index] + seconds * velocity[:, index]
            rays = np.sum(_passed(each, seen_by(each, now, then, column[index])), 0)
            votes[index] += rays * (stands | (number <= _FOLLOWED))
        return votes >= 2
