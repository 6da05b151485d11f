"""Poses from a nav_msgs/Odometry topic, which may lag behind the scans."""

import threading
from bisect import bisect_left
from collections import deque
from typing import Any

import numpy as np
from transforms3d.affines import compose
from transforms3d.euler import euler2mat
from transforms3d.quaternions import quat2mat

from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.motion import advance, twist_between

MOST_EXTRAPOLATED = 0.5  # seconds; also the longest gap that is interpolated
_BASELINE = 0.08  # seconds over which a velocity is taken, so that a fast topic's noise averages
_KEPT = 20_000  # poses


def pose_of(message: Any) -> tuple[int, np.ndarray]:
    """An Odometry's stamp and 4x4 pose; not finite if the message holds no valid one."""
    stamp, at, turn = (
        message.header.stamp,
        message.pose.pose.position,
        message.pose.pose.orientation,
    )
    quaternion, pose = np.array([turn.w, turn.x, turn.y, turn.z]), np.full((4, 4), np.nan)
    if abs(np.linalg.norm(quaternion) - 1) < 0.1:
        pose = compose((at.x, at.y, at.z), quat2mat(quaternion), np.ones(3))
    return stamp.sec * 10**9 + stamp.nanosec, pose


class Odometry:
    """The lidar's pose at any recent time. It never waits, and threads may share it."""

    def __init__(self, mount: tuple[float, ...]) -> None:
        self._mount = compose(mount[:3], euler2mat(*mount[3:]), np.ones(3))
        self._stamps, self._poses = deque[int](maxlen=_KEPT), deque[np.ndarray](maxlen=_KEPT)
        self._lock = threading.Lock()

    def add(self, stamp_ns: int, pose: np.ndarray) -> None:
        """Take the vehicle's pose. One that is not finite, or is overtaken, is left out."""
        if not np.isfinite(pose).all():
            return
        with self._lock:
            if self._stamps and stamp_ns <= self._stamps[-1]:
                if self._stamps[-1] - stamp_ns < MOST_EXTRAPOLATED * 1e9:
                    return
                self._stamps.clear()  # the clock jumped back
                self._poses.clear()
            self._stamps.append(stamp_ns)
            self._poses.append(pose @ self._mount)

    def at(self, stamp_ns: int) -> np.ndarray:
        """Interpolated, or extrapolated at a steady twist."""
        with self._lock:
            stamps = self._stamps
            if len(stamps) < 2:
                raise PoseError("no odometry has arrived")
            last = min(max(bisect_left(stamps, stamp_ns), 1), len(stamps) - 1)
            first = last - 1
            if stamp_ns > stamps[last]:
                first = max(bisect_left(stamps, stamps[last] - int(_BASELINE * 1e9)) - 1, 0)
            span, ahead = (stamps[last] - stamps[first]) / 1e9, (stamp_ns - stamps[last]) / 1e9
            start, end = self._poses[first], self._poses[last]
        if ahead > MOST_EXTRAPOLATED:
            raise PoseError(f"the newest pose is more than {MOST_EXTRAPOLATED} s old")
        if span > MOST_EXTRAPOLATED + _BASELINE or -ahead > span + MOST_EXTRAPOLATED:
            raise PoseError("the odometry has no pose near the scan's time")
        return end @ advance(twist_between(start, end, span), ahead)
