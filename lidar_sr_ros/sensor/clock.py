"""When each scan was taken, from stamps that may be missing, or late by varying amounts.

A lidar turns steadily, so two of its scans lie a whole number of turns apart. Stamps that agree with
that, or that are steady in some other way, are taken as they are.
"""

from collections import deque
from statistics import median

import numpy as np

from lidar_sr_ros.cloud.times import Stamping, point_times
from lidar_sr_ros.sensor.geometry import TURN, wrap
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.settings import PERIOD_NS
from lidar_sr_ros.status import LONGEST_GAP

_TURNS_NS = (PERIOD_NS // 2, PERIOD_NS, PERIOD_NS * 2)  # that lidars are set to
_WINDOW = 16  # scans
_SLACK = 0.03  # share of a turn by which a stamp may be off, and still be right
_OVERLAP = 0.4  # share of a turn; two scans cannot lie closer
_NEAR_A_SETTING = 0.15  # share by which the mean of late stamps' gaps may miss one of `_TURNS_NS`


def _turn_of_points(image: RangeImage, usual: float) -> int | None:
    """Return the nanoseconds that a whole turn takes, as the points' times show it."""
    seen, top_returns = image.top_returns
    times = point_times(image.points, top_returns, usual)
    apart = len(seen) // 8
    if times is None or not apart:
        return None
    turned = wrap(image.grid.rays.columns[seen[apart:]] - image.grid.rays.columns[seen[:-apart]])
    rates = np.abs((times[apart:] - times[:-apart]) / (turned + 1e-12))
    turn = round(float(np.median(rates)) * TURN * 1e6) * 1000
    return (
        turn
        if _TURNS_NS[0] * (1 - _NEAR_A_SETTING) < turn < _TURNS_NS[-1] * (1 + _NEAR_A_SETTING)
        else None
    )


def _whole_turns(gap: int, turn: int) -> int:
    """Return the time of the whole turns that are nearest to a gap, which are at least one."""
    return max(round(gap / turn), 1) * turn


def _is_whole(gap: int, turn: int) -> bool:
    return abs(gap - _whole_turns(gap, turn)) <= _SLACK * turn


class Clock:
    """Follows one lidar's scans. All times are in nanoseconds, with 0 for none."""

    def __init__(self) -> None:
        self._stamp = 0
        self._arrival = 0
        self._time = 0
        self._gaps = deque[int](maxlen=_WINDOW)
        self._lateness = deque[int]([0], _WINDOW)

    def __call__(self, image: RangeImage, stamp: int, arrival: int) -> tuple[int, Stamping]:
        """Return the time by which the memory is to order a scan, and how to read its points' times."""
        told = stamp or arrival
        gap = told - (self._stamp if stamp else self._arrival)
        follows = told and self._time and bool(stamp) == bool(self._stamp)
        if not (follows and 0 < gap <= LONGEST_GAP * 1e9):
            self._lateness = deque([0], _WINDOW)
            self._time = told
        else:
            step = (
                self._step(image, gap, arrival - self._arrival)
                if stamp
                else _whole_turns(gap, self._turn(image))
            )
            self._gaps.append(gap)
            self._time += step
            self._lateness.append(told - self._time)
            if stamp:
                self._catch_up(step)
        self._stamp = stamp
        self._arrival = arrival
        latency = (arrival - stamp) / 1e9 if arrival and stamp else 0.0
        return self._time, Stamping(self._usual_turn() / 1e9, latency)

    def _usual_turn(self) -> int:
        """Return the lidar's setting that is nearest to the gaps so far."""
        usual = median(self._gaps) if len(self._gaps) > 2 else PERIOD_NS
        return min(_TURNS_NS, key=lambda each: abs(np.log(each / usual)))

    def _turn(self, image: RangeImage) -> int:
        usual = self._usual_turn()
        return _turn_of_points(image, usual / 1e9) or usual

    def _step(self, image: RangeImage, gap: int, between_arrivals: int) -> int:
        """Return the time that has truly passed during a gap between two stamps."""
        alike = sum(abs(each - gap) <= _SLACK * gap for each in self._gaps)
        if 2 * alike > len(self._gaps):
            return gap
        turn = self._turn(image)
        if _is_whole(gap, turn):
            # Among uneven stamps that is chance, and the gap's small error would add up.
            uneven = max(self._lateness) - min(self._lateness) > _SLACK * turn
            return _whole_turns(gap, turn) if uneven else gap
        if between_arrivals > 0 and _is_whole(between_arrivals, turn):
            return _whole_turns(between_arrivals, turn)
        if not self._gaps and gap > _OVERLAP * turn:
            return gap
        since_due = gap + self._lateness[-1] - min(self._lateness)
        return max(int(since_due / turn + 2 * _SLACK), 1) * turn

    def _catch_up(self, step: int) -> None:
        """Move the time gently towards the least late of the recent stamps."""
        most = int(_SLACK * step)
        change = min(max(min(self._lateness), -most), most)
        self._time += change
        self._lateness = deque((each - change for each in self._lateness), _WINDOW)
