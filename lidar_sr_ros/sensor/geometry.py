"""Where each pixel of a range image looks from, and in which direction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lidar_sr_ros.support.jit import compiled

TURN = 2 * np.pi
SAME_DIRECTION = 1e-4  # radians within which two directions differ only by rounding
# Metres within which a return is from the lidar's own cover, or a missing one that deskewing moved.
COVER = 0.5
_STEEPEST = np.radians(85)  # rows that are continued past the known beams stay below it


def wrap(angle: np.ndarray, period: float = TURN) -> np.ndarray:
    """Return the equivalent angle that is nearest to 0."""
    wrapped: np.ndarray = angle - period * np.round(angle / period)
    return wrapped


def mean_angle(angle: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """Return the circular mean of each group of angles."""
    sine, cosine = (np.bincount(group, part(angle), groups) for part in (np.sin, np.cos))
    return np.arctan2(sine, cosine)


def fit_lines(
    x: np.ndarray, y: np.ndarray, group: np.ndarray, groups: int, noise: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a line to each group, and return the intercepts and the slopes.

    A group whose x hardly varies takes the slope of the others. An x within `noise` of its group's
    mean has no say in the slope.
    """
    count = np.bincount(group, minlength=groups).clip(1)
    mean_x, mean_y = (np.bincount(group, values, groups) / count for values in (x, y))
    dx = x - mean_x[group]
    dy = y - mean_y[group]
    dx *= np.abs(dx) > noise
    xx = np.bincount(group, dx * dx, groups)
    xy = np.bincount(group, dx * dy, groups)
    firmness = 1e-3
    slope = (xy + firmness * xy.sum() / (xx.sum() + firmness)) / (xx + firmness)
    return mean_y - slope * mean_x, slope


def extend(at: np.ndarray, known: np.ndarray, altitude: np.ndarray) -> np.ndarray:
    """Return the altitudes of rows `at`, from those of the `known` rows.

    They are evenly spaced between known rows, and continue the last spacing beyond them.
    """
    rates = np.diff(altitude) / np.diff(known)
    up = (known[0] - at).clip(0)
    down = (at - known[-1]).clip(0)
    rise = min(-rates[0], max(_STEEPEST - altitude[0], 1e-3) / max(up.max(), 1))
    fall = min(-rates[-1], max(_STEEPEST + altitude[-1], 1e-3) / max(down.max(), 1))
    extended: np.ndarray = np.interp(at, known, altitude) + up * rise - down * fall
    return extended


@dataclass(frozen=True)
class Beams:
    """A sensor's beams, top beam first, in radians and metres.

    Range counts from (forward, side, height), in a frame that turns with the beam.
    """

    altitude: np.ndarray
    azimuth: np.ndarray  # added to the column's
    forward: np.ndarray
    side: np.ndarray
    height: np.ndarray

    def __len__(self) -> int:
        return len(self.altitude)

    def __getitem__(self, rows: slice | np.ndarray) -> "Beams":
        return Beams(*(values[rows] for values in vars(self).values()))

    def rolled(self) -> "Beams":
        """Return the beams in a frame that is turned upside down about x."""
        return Beams(-self.altitude, -self.azimuth, self.forward, -self.side, -self.height)[::-1]

    def divided(self, scale: int) -> "Beams":
        """Return `scale` times as many beams, with beam i at row i * scale.

        Each gap is divided evenly, and one more gap follows below the last beam.
        """
        known = np.arange(len(self))
        at = np.arange(len(self) * scale) / scale
        others = (np.interp(at, known, values) for values in list(vars(self).values())[1:])
        return Beams(extend(at, known, self.altitude), *others)


@compiled
def _along_rays(ranges: np.ndarray, beams: np.ndarray, columns: np.ndarray) -> np.ndarray:
    xyz = np.empty((3, *ranges.shape), np.float32)
    for row in range(len(ranges)):
        level, rise, forward, side, height, cosine, sine = beams[row]
        for i in range(len(ranges[0])):
            ahead = ranges[row, i] * level + forward
            x = ahead * cosine - side * sine
            y = ahead * sine + side * cosine
            xyz[0, row, i] = x * columns[0, i] - y * columns[1, i]
            xyz[1, row, i] = x * columns[1, i] + y * columns[0, i]
        for i in range(len(ranges[0])):
            xyz[2, row, i] = ranges[row, i] * rise + height
    return xyz


@compiled
def _on_rays(
    xyz: np.ndarray, beams: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ranges = np.empty(xyz.shape[1:], np.float32)
    off = np.empty_like(ranges)
    for row in range(len(ranges)):
        level, rise, forward, side, height, cosine, sine = beams[row]
        for i in range(len(ranges[0])):
            x = xyz[0, row, i] * columns[0, i] + xyz[1, row, i] * columns[1, i]
            y = xyz[1, row, i] * columns[0, i] - xyz[0, row, i] * columns[1, i]
            ahead = x * cosine + y * sine - forward
            aside = y * cosine - x * sine - side
            up = xyz[2, row, i] - height
            above = up * level - ahead * rise
            ranges[row, i] = ahead * level + up * rise
            off[row, i] = np.sqrt(aside * aside + above * above)
    return ranges, off


class Rays:
    """The ray of each pixel, from the beams and the azimuths of the columns."""

    def __init__(self, beams: Beams, columns: np.ndarray) -> None:
        self.beams = beams
        self.columns = columns
        altitude = np.cos(beams.altitude), np.sin(beams.altitude)
        azimuth = np.cos(beams.azimuth), np.sin(beams.azimuth)
        table = *altitude, beams.forward, beams.side, beams.height, *azimuth
        self._beams = np.stack(table, 1).astype(np.float32)
        self._columns = np.array([np.cos(columns), np.sin(columns)], np.float32)

    @cached_property
    def step(self) -> float:
        """The mean angle between columns."""
        return abs(float(self.columns[-1] - self.columns[0])) / (len(self.columns) - 1)

    @cached_property
    def rolled(self) -> "Rays":
        """The same rays in a frame that is turned upside down about x."""
        return Rays(self.beams.rolled(), -self.columns)

    def points(self, ranges: np.ndarray) -> np.ndarray:
        """Return the x, y and z of a range image, as (3, rows, columns)."""
        return _along_rays(np.ascontiguousarray(ranges, np.float32), self._beams, self._columns)

    def locate(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the range of (3, rows, columns) points along their rays, and their distance from them."""
        return _on_rays(np.ascontiguousarray(xyz, np.float32), self._beams, self._columns)
