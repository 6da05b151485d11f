"""The last scans, and when to forget them."""

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.dense import DenseGrid
from lidar_sr_ros.cloud.projection import Scan
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.motion import twist_between
from lidar_sr_ros.memory.odometry import Odometry
from lidar_sr_ros.memory.recall import Locator, Recalled, recall
from lidar_sr_ros.memory.sweeps import Sweep, gathered, timing
from lidar_sr_ros.optional import missing

if TYPE_CHECKING:
    from lidar_sr_ros.memory.registration import Registration

LONGEST_GAP = 0.55  # seconds between scans
_PERIOD_NS = 100_000_000  # of scans that have no stamps
_LEAST_AGREEMENT, _LEAST_COMPARED = 0.4, 100


def agreement(recalled: Recalled, measured: np.ndarray, scale: int) -> float:
    """The share of the scan before that lies on the upright surfaces of this one, where it meets them.

    The ground is left out, since it agrees with any pose that keeps the height.
    """
    (pixel, ranges), width = recalled.latest, measured.shape[1]
    below = np.append(measured[1:], np.zeros_like(measured[:1]), 0)
    upright = np.where(np.abs(measured - below) < 0.03 * measured, (measured + below) / 2, 0)
    expected = upright[pixel // width // scale, pixel % width]
    close = (np.abs(ranges - expected) < 0.1 + 0.015 * expected)[expected > 0]
    return float(close.mean()) if len(close) >= _LEAST_COMPARED else 1.0


def _registration() -> "Registration":
    try:
        from lidar_sr_ros.memory.registration import Registration
    except ModuleNotFoundError as error:
        raise missing(error) from error
    return Registration()


class ScanMemory:
    """Holds the measured points of up to `size` scans. Without `odometry`, it registers them."""

    def __init__(self, size: int, odometry: Odometry | None = None) -> None:
        self.odometry = odometry
        self.used = 0  # earlier scans offered for the last one
        self.problem = ""  # why the last scan cleared the memory, if it did
        self._registration = None if odometry else _registration()
        self._sweeps = deque[Sweep](maxlen=size)
        self._locator: Locator | None = None
        self._stamp_ns = 0

    def clear(self) -> None:
        """Forget every scan."""
        self._sweeps.clear()
        if self._registration:
            self._registration.restart()

    def _place(
        self, sweep: Sweep, dense: DenseGrid, offsets: np.ndarray, generated: np.ndarray
    ) -> None:
        if self.odometry:
            for each in (*self._sweeps, sweep):  # earlier guesses may have been overtaken
                each.pose = self.odometry.at(each.time_ns)
        elif self._registration:
            # Sixteen beams alone register badly, so the generated points help. They are not kept.
            new = generated > 0
            xyz = np.append(sweep.xyz, [axis[new] for axis in dense.points(generated)], 1)
            seconds = np.append(sweep.offsets, np.broadcast_to(offsets, new.shape)[new])
            elapsed = (sweep.time_ns - self._sweeps[-1].time_ns) / 1e9 if self._sweeps else 0
            sweep.pose = self._registration(xyz, seconds, elapsed)

    def _recall(self, sweep: Sweep, scan: Scan, dense: DenseGrid, offsets: np.ndarray) -> Recalled:
        last = self._sweeps[-1]
        sweep.twist = twist_between(last.pose, sweep.pose, (sweep.time_ns - last.time_ns) / 1e9)
        last.settle(sweep.twist)
        if not self._locator or self._locator.rays is not dense.rays:
            self._locator = Locator(dense.rays)
        past = gathered(self._sweeps, sweep.pose)
        recalled = recall(past, self._locator, scan.range, offsets, sweep.twist)
        if agreement(recalled, scan.range, dense.scale) < _LEAST_AGREEMENT:
            cause = (
                "the odometry or its mount is wrong" if self.odometry else "the registration failed"
            )
            raise PoseError(f"the last two scans do not fit together: {cause}")
        return recalled

    def __call__(
        self, scan: Scan, dense: DenseGrid, generated: np.ndarray, stamp_ns: int
    ) -> Recalled | None:
        """What earlier scans offer for this one, which is then remembered.

        `generated` holds the ranges (H, G, W) that one scan alone gives. A stamp of 0 is none.
        """
        stamp_ns = stamp_ns or self._stamp_ns + _PERIOD_NS * bool(
            self._sweeps and not self.odometry
        )
        elapsed, self._stamp_ns = (stamp_ns - self._stamp_ns) / 1e9, stamp_ns
        time_ns, offsets = timing(scan, stamp_ns)
        xyz = fields.coordinates(scan.points)[0].take(scan.grid.cells, 1)
        sweep = Sweep.of(xyz, scan.range > 0, time_ns, offsets)
        self.used, self.problem, recalled = 0, "", None
        try:
            if self._sweeps and (elapsed <= 0 or time_ns <= self._sweeps[-1].time_ns):
                raise PoseError("time jumped back, or stood still")
            if self._sweeps and elapsed > LONGEST_GAP:
                raise PoseError(f"there was a gap of more than {LONGEST_GAP} s")
            self._place(sweep, dense, offsets, generated)
            if self._sweeps:
                recalled, self.used = self._recall(sweep, scan, dense, offsets), len(self._sweeps)
        except PoseError as error:
            self.problem, sweep.twist = str(error), None
            self.clear()
            try:
                self._place(sweep, dense, offsets, generated)
            except PoseError:
                return None
        self._sweeps.append(sweep)
        return recalled
