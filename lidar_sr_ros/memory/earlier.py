"""Points that other scans measured, as the current scan would have measured them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.support.jit import compiled


class Source(IntEnum):
    """Where a point of the output comes from."""

    MEASURED = 0
    GENERATED = 1
    STANDING = 2  # another scan measured it, on something that stands
    MOVING = 3  # another scan measured it, and it was carried along with its thing


class Doubt(IntEnum):
    """What the current scan says against an earlier point, from least to most."""

    NONE = 0
    HIDDEN = 1  # no beam can reach it, and it may still be there
    REFUTED = 2  # the beams pass through it
    EXPIRED = 3  # nothing has confirmed it for too long


_CONFIDENCE = np.array([0.95, 0.5, 0, 0], np.float32)  # by doubt


@compiled
def _generated_pixels(located: Located, rows: int, scale: int) -> tuple[np.ndarray, np.ndarray]:
    row = np.empty(len(located.row), np.intp)
    column = np.empty(len(row), np.intp)
    lowered = np.arange(rows) + (np.arange(rows) % scale == 0)
    for i in range(len(row)):
        below = (located.row[i] < -1) & (located.xyz[2, i] < 0)
        row[i] = rows - 1 if below else lowered[nearest(max(located.row[i], np.float32(0)))]
        column[i] = nearest(max(located.column[i], np.float32(0)))
    return row, column


@dataclass(frozen=True, eq=False)
class EarlierPoints:
    """N points in the sensor's frame, as skewed as the current sweep. N is the arrays' last axis."""

    located: Located
    intensity: np.ndarray  # (2, N), as `fields.intensities` gives them
    age: np.ndarray  # seconds from its sweep to the current one; negative for a later scan's
    scans_ago: np.ndarray  # 1 for the scan that is nearest in time
    source: np.ndarray  # a `Source`
    doubt: np.ndarray  # a `Doubt`
    steady: np.ndarray  # whether its surface had been seen there before
    velocity: np.ndarray  # (3, M) of those that move: over the ground, along the sensor's axes

    @classmethod
    def standing(cls, located: Located, intensity: np.ndarray, age: np.ndarray) -> "EarlierPoints":
        """Make points that stand, and that nothing speaks for or against."""
        count = len(age)
        return cls(
            located,
            intensity,
            age,
            scans_ago=np.ones(count, np.uint8),
            source=np.full(count, Source.STANDING, np.uint8),
            doubt=np.zeros(count, np.uint8),
            steady=np.zeros(count, bool),
            velocity=np.zeros((3, 0), np.float32),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["EarlierPoints"]) -> "EarlierPoints":
        """Return the points of all the parts, in their order."""
        located = zip(*(each.located for each in parts), strict=True)
        columns = zip(*(each._columns() for each in parts), strict=True)
        return cls(
            Located(*(np.concatenate(each, -1) for each in located)),
            *(np.concatenate(each, -1) for each in columns),
        )

    def __len__(self) -> int:
        return len(self.age)

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, each.name) for each in fields(self)[1:]]

    def take(self, index: np.ndarray) -> "EarlierPoints":
        """Return the points with these indices."""
        located = Located(*(each.take(index, -1) for each in self.located))
        moves = self.source == Source.MOVING.value
        among_moving = np.searchsorted(np.flatnonzero(moves), index[moves.take(index)])
        columns = [each.take(index, -1) for each in self._columns()[:-1]]
        columns.append(self.velocity[:, among_moving])
        return EarlierPoints(located, *columns)

    def within(self, max_age: float) -> "EarlierPoints":
        """Return the points that were measured at most so many seconds from the current scan."""
        young = np.abs(self.age) <= np.float32(max_age)
        return self if young.all() else self.take(np.flatnonzero(young))

    @property
    def confidence(self) -> np.ndarray:
        """How far each point can be believed, from 0 to below 1."""
        return _CONFIDENCE.take(self.doubt)

    def generated_pixels(self, shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's row and column in an output of (H, S, W): the nearest, or the one below.

        It is never a measured row. A point outside gets the top or the bottom one.
        """
        return _generated_pixels(self.located, shape[0] * shape[1], shape[1])
