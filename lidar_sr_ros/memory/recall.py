"""Where earlier points fall in the current scan, as the planes that the memory network reads.

Each output row has two slots: for the nearest point just above its ray, and just below.
"""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.cloud.geometry import TURN, Rays, wrap
from lidar_sr_ros.memory.motion import deskewed

# For each slot: range, angle above the ray, angle beside it, and age in scans.
PLANES = 9  # those of both slots, then how many points were seen through
STACKED_PLANES = (
    3 + PLANES
)  # the network first reads one scan's range, chance of a return, and score
_TABLE = 2**14
_INDEX_BITS = 32
_EMPTY = np.int64(2**62)


@dataclass(frozen=True)
class Past:
    """Earlier measured points, in the frame of the current scan's mid-sweep."""

    xyz: np.ndarray  # (3, N)
    age: np.ndarray  # (N,) 1 for the scan before
    above: np.ndarray  # (N,) index of the next beam's point on the same upright surface, or its own


class Locator:
    """The inverse of `Rays`, through tables."""

    def __init__(self, rays: Rays) -> None:
        self.rays, altitude, bins = rays, rays.beams.altitude, np.arange(_TABLE) + 0.5
        rows = np.arange(len(altitude))
        outer = np.r_[2 * altitude[0] - altitude[1], altitude, 2 * altitude[-1] - altitude[-2]]
        place = np.interp(np.pi * (0.5 - bins / _TABLE), -outer, np.r_[-1, rows, len(rows)])
        self._slots = np.floor(2 * place + 1).astype(np.int32)
        columns = wrap(rays.columns)
        order = np.argsort(columns)
        around = np.r_[columns[order[-1]] - TURN, columns[order], columns[order[0]] + TURN]
        nearest = np.searchsorted((around[1:] + around[:-1]) / 2, TURN * (bins / _TABLE - 0.5))
        self._columns = np.r_[order[-1], order, order[0]][nearest].astype(np.int32)
        self._azimuth = columns.astype(np.float32)
        self._step = abs(float(np.median(wrap(np.diff(columns)))))

    def column(self, azimuth: np.ndarray) -> np.ndarray:
        """The nearest one."""
        return self._columns.take(((azimuth / TURN + 1.5) * _TABLE).astype(np.int32) & _TABLE - 1)

    def _slot(self, altitude: np.ndarray) -> np.ndarray:
        return self._slots.take(((altitude / np.pi + 0.5) * _TABLE).astype(np.int32), mode="clip")

    def __call__(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's slot (-1 outside the image) and column; and its range and both angles."""
        beams, (x, y, z) = self.rays.beams, xyz

        def of(values: np.ndarray, slot: np.ndarray) -> np.ndarray:
            return values.astype(np.float32).take(slot >> 1, mode="clip")

        level = np.sqrt(x * x + y * y).clip(0.1) - np.float32(beams.forward.mean())
        up = z - np.float32(beams.height.mean())
        if np.ptp(beams.height) > 0.005:  # the lasers do not share an origin
            up = z - of(beams.height, self._slot(np.arctan2(up, level)))
        altitude = np.arctan2(up, level)
        slot = self._slot(altitude)
        azimuth = np.arctan2(y, x) - of(beams.azimuth, slot) - of(beams.side, slot) / level
        column = self.column(azimuth)
        aside = wrap(azimuth - self._azimuth.take(column))
        inside = (slot >= 0) & (slot < 2 * len(beams)) & (np.abs(aside) < self._step)
        place = np.sqrt(level * level + up * up), altitude - of(beams.altitude, slot), aside
        return (slot + 1) * inside - 1, column, np.array(place)


def free_to(measured: np.ndarray, altitude: np.ndarray) -> np.ndarray:
    """For each gap and column, the range up to which the beams on both sides see nothing."""
    seen = np.where(measured > 0, measured, np.float32(np.inf))
    # Below the lowest beam there may be ground, which comes nearer.
    lowest, beyond = altitude[-1, 0], altitude[-1, -1]
    floor = seen[-1:] * np.float32(np.sin(lowest) / np.sin(beyond) if lowest < 0 else 1)
    gaps = np.minimum(seen, np.append(seen[1:], floor, 0))
    return np.minimum(gaps, np.minimum(np.roll(gaps, 1, 1), np.roll(gaps, -1, 1)))


def _nearby(winner: np.ndarray, slots: np.ndarray, direction: int) -> np.ndarray:
    """Those slots' points. An empty one takes the next farther from its ray, within a row."""
    chosen = winner[slots]
    for distance in (1, 2):
        farther = winner[(slots + direction * distance).clip(0, len(winner) - 1)]
        chosen = np.where(chosen < 0, farther, chosen)
    return chosen


@dataclass(frozen=True)
class Recalled:
    """What the memory offers for one scan."""

    planes: np.ndarray  # (PLANES, rows, columns)
    offered: np.ndarray  # (H, G, W): whether any earlier point fell in or beside a new pixel
    latest: tuple[np.ndarray, np.ndarray]  # pixel and range of each point of the scan before


def recall(
    past: Past, locator: Locator, measured: np.ndarray, offsets: np.ndarray, twist: np.ndarray
) -> Recalled:
    """`measured` is the current range image; `offsets` each column's seconds from mid-sweep."""
    (beams, width), altitude, xyz = measured.shape, locator.rays.beams.altitude, past.xyz
    rows, scale = len(altitude), len(altitude) // beams
    if offsets.any():  # the output stays as skewed as the measured points are
        xyz = deskewed(xyz, -offsets.take(locator.column(np.arctan2(xyz[1], xyz[0]))), twist)
    slot, column, place = locator(xyz)
    inside, ranges, pixel = slot >= 0, place[0], (slot >> 1) * width + column

    # What the current beams see through has moved away, and so has whatever stood on it or under it.
    gap = (slot - 1).clip(0) // (2 * scale) * width + column
    limit = free_to(measured, altitude.reshape(beams, scale)).take(gap)
    through = inside & (1.02 * ranges + 0.3 < limit)
    gone = through | through[past.above]
    gone[past.above[through]] = True

    kept = np.flatnonzero(inside & ~gone)
    keys = np.full(2 * rows * width, _EMPTY)
    millimetres = (ranges[kept] * 1000).astype(np.int64)
    np.minimum.at(keys, slot[kept] * width + column[kept], millimetres << _INDEX_BITS | kept)
    own = np.where(keys < _EMPTY, keys & 2**_INDEX_BITS - 1, -1).astype(np.int32).reshape(-1, width)
    winner = np.where(own < 0, np.maximum(np.roll(own, 1, 1), np.roll(own, -1, 1)), own)

    planes, lines = np.empty((PLANES, rows, width), np.float32), altitude.astype(np.float32)
    true_altitude = place[1] + lines.take(slot >> 1)
    for side, direction in enumerate((-1, 1)):
        chosen = _nearby(winner, np.arange(side, 2 * rows, 2), direction)
        borrowed = column.take(chosen) != np.arange(width)
        parts = (
            ranges.take(chosen),
            true_altitude.take(chosen) - lines[:, None],
            np.maximum(np.abs(place[2].take(chosen)), borrowed * np.float32(TURN / width)),
            past.age.take(chosen),
        )
        planes[4 * side : 4 * side + 4] = np.array(parts) * (chosen >= 0)
    planes[8] = np.bincount(pixel[inside & gone], minlength=rows * width).reshape(rows, width)

    filled = winner.reshape(beams, scale, 2, width).max(2)[:, 1:] >= 0
    offered = filled.copy()
    offered[:, 1:] |= filled[:, :-1]
    offered[:, :-1] |= filled[:, 1:]
    latest = inside & (past.age == 1)
    return Recalled(planes, offered, (pixel[latest], ranges[latest]))
