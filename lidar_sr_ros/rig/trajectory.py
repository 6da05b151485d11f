"""A frame's poses over time, which may lag behind the scans."""

import threading
from bisect import bisect_left
from collections import deque

import numpy as np

from lidar_sr_ros.cloud.motion import advance, twist_between
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.status import MOST_EXTRAPOLATED, OdometryFault

_BASELINE = 0.08  # seconds over which a velocity is taken, so that a fast topic's noise averages
KEPT = 10.0  # seconds of poses, as in tf2
_OTHER_CLOCK = 3600.0  # seconds between a scan and the newest pose
_MISSED = 2.5  # times its interval, for which a link that does not move may stay silent
_MOST_POSES = 20_000


class Trajectory:
    """Gives a frame's pose at any recent time. It never waits, and threads may share it."""

    def __init__(self, longest_gap: float = MOST_EXTRAPOLATED + _BASELINE) -> None:
        """Make an empty one, which interpolates between poses that are up to so many seconds apart."""
        self._longest_gap = longest_gap
        self._stamps = deque[int]()
        self._poses = deque[np.ndarray]()
        self._lock = threading.Lock()

    def __getstate__(self) -> tuple[float, deque[int], deque[np.ndarray]]:
        with self._lock:
            return self._longest_gap, self._stamps.copy(), self._poses.copy()

    def __setstate__(self, state: tuple[float, deque[int], deque[np.ndarray]]) -> None:
        self._longest_gap, self._stamps, self._poses = state
        self._lock = threading.Lock()

    def add(self, stamp_ns: int, pose: np.ndarray) -> None:
        """Take a 4x4 pose. One that is not finite, or is overtaken, is left out."""
        if not np.isfinite(pose).all():
            return
        with self._lock:
            if self._stamps and stamp_ns <= self._stamps[-1]:
                if self._stamps[-1] - stamp_ns < MOST_EXTRAPOLATED * 1e9:
                    return
                self._stamps.clear()  # the clock jumped back
                self._poses.clear()
            self._stamps.append(stamp_ns)
            self._poses.append(pose)
            while len(self._stamps) > _MOST_POSES or self._stamps[0] < stamp_ns - int(KEPT * 1e9):
                self._stamps.popleft()
                self._poses.popleft()

    def newest(self) -> np.ndarray:
        """Return the last pose that was taken."""
        with self._lock:
            return self._poses[-1]

    def newest_ns(self) -> int:
        """Return the stamp of the last pose, or 0 before any."""
        with self._lock:
            return self._stamps[-1] if self._stamps else 0

    def at(self, stamp_ns: int) -> np.ndarray:
        """Return the pose at a stamp, interpolated or extrapolated at a steady twist."""
        with self._lock:
            stamps = self._stamps
            if len(stamps) < 2:
                raise PoseError(OdometryFault.SILENT)
            last = min(max(bisect_left(stamps, stamp_ns), 1), len(stamps) - 1)
            first = last - 1
            if stamp_ns > stamps[last]:
                first = max(bisect_left(stamps, stamps[last] - int(_BASELINE * 1e9)) - 1, 0)
            span = (stamps[last] - stamps[first]) / 1e9
            ahead = (stamp_ns - stamps[last]) / 1e9
            start, end = self._poses[first], self._poses[last]
        if abs(ahead) > _OTHER_CLOCK:
            raise PoseError(OdometryFault.OTHER_CLOCK)
        is_fixed = span <= self._longest_gap and np.array_equal(start, end)
        if ahead > max(MOST_EXTRAPOLATED, _MISSED * span * is_fixed):
            raise PoseError(OdometryFault.STALE)
        if span > self._longest_gap or -ahead > span + MOST_EXTRAPOLATED:
            raise PoseError(OdometryFault.NO_POSE_NEAR)
        pose: np.ndarray = end @ advance(twist_between(start, end, span), ahead)
        return pose
