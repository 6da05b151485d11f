"""The times of a cloud's points, in whatever unit and on whatever clock its driver wrote them."""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.cloud.fields import TIME, Records, first
from lidar_sr_ros.settings import PERIOD_NS

USUAL_TURN = PERIOD_NS / 1e9  # seconds
_UNITS = (1.0, 1e-3, 1e-6, 1e-9)  # seconds
_LONGEST_SWEEP = 0.3  # seconds; no lidar turns more slowly than five times a second
_SAME_TURN = 1.0  # seconds within which two times may belong to one turn, or to one clock
_LATEST = 1e12  # a time above it is too large to be in seconds
_FEWEST_TICKS = 8  # of its type's precision, that a sweep must span


def _unit(kind: np.dtype, early: float, late: float, turn: float) -> float:
    """Return the seconds that a time of 1 stands for: the most at which those times fit one sweep."""
    span = late - early
    if kind.kind == "f" and span > _LONGEST_SWEEP and early >= 0 and late <= 1:
        return turn
    if not span:
        return 1.0 if kind.kind == "f" and abs(late) < _LATEST else _UNITS[-1]
    return next((unit for unit in _UNITS if span * unit < _LONGEST_SWEEP), _UNITS[-1])


def point_times(
    points: Records, index: np.ndarray | slice = slice(None), turn: float = USUAL_TURN
) -> np.ndarray | None:
    """Return the times of flat points in seconds, on the driver's own clock, or None if they have none.

    Times from 0 to 1 are shares of a `turn`. A time that cannot belong to the same turn as the others
    is replaced by their median.
    """
    if (stored := first(points, *TIME)) is None or not len(stored := stored[index]):
        return None
    with np.errstate(invalid="ignore"):
        times = np.nan_to_num(stored.astype(float), posinf=0, neginf=0)
    sample = np.sort(times[:: len(times) // 251 + 1])
    early, middle, late = (float(sample[len(sample) * share // 8]) for share in (1, 4, 7))
    if stored.dtype.kind == "f" and late - early < _FEWEST_TICKS * np.spacing(
        stored.dtype.type(abs(middle))
    ):
        times[:] = early = late = middle
    unit = _unit(stored.dtype, early, late, turn)
    with np.errstate(over="ignore"):
        seconds: np.ndarray = (
            np.where(np.abs(times - middle) * unit < _SAME_TURN, times, middle) * unit
        )
    return seconds


@dataclass(frozen=True)
class Stamping:
    """What a cloud's own times do not say."""

    turn: float = USUAL_TURN  # seconds from one scan to the next
    latency: float = 0.0  # seconds from the stamp to the cloud's arrival; 0 if that is not known

    def after_stamp(
        self, points: Records, stamp_ns: int, index: np.ndarray | slice = slice(None)
    ) -> np.ndarray | None:
        """Return the points' seconds after the stamp, or None if they have no times.

        They may be relative already, or absolute on the stamp's clock or on another.
        """
        if (times := point_times(points, index, self.turn)) is None:
            return None
        earliest = times.min()
        if abs(earliest) <= _SAME_TURN:
            return times
        if abs(earliest - stamp_ns / 1e9) < _SAME_TURN:
            relative: np.ndarray = times - stamp_ns / 1e9
            return relative
        # A sweep cannot arrive before it is measured, so a stamp just before its arrival marks its end.
        at_the_end = 0 < self.latency < np.ptp(times) / 2
        since: np.ndarray = times - float(times.max() if at_the_end else earliest)
        return since
