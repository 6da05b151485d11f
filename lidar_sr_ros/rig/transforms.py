"""The tree of frames that tf describes, and the poses in its messages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from transforms3d.affines import compose
from transforms3d.euler import euler2mat, mat2euler
from transforms3d.quaternions import quat2mat

from lidar_sr_ros.cloud.layouts import KITTI_HEIGHT
from lidar_sr_ros.rig.trajectory import KEPT, Trajectory

_MOST_FRAMES = 1000  # bounds the memory, where a node keeps inventing frames
_UNIT_SLACK = 0.1  # by which a valid quaternion's length may differ from 1


def pose_of(position: Any, rotation: Any) -> np.ndarray:
    """Return the 4x4 pose of a message's vector and quaternion.

    It is NaN if the quaternion is not valid.
    """
    quaternion = np.array([rotation.w, rotation.x, rotation.y, rotation.z])
    if not abs(np.linalg.norm(quaternion) - 1) < _UNIT_SLACK:
        return np.full((4, 4), np.nan)
    pose: np.ndarray = compose(
        (position.x, position.y, position.z), quat2mat(quaternion), np.ones(3)
    )
    return pose


def matrix_of(mount: tuple[float, ...]) -> np.ndarray:
    """Return the 4x4 pose of x, y, z, roll, pitch and yaw."""
    pose: np.ndarray = compose(mount[:3], euler2mat(*mount[3:]), np.ones(3))
    return pose


def detector_pose(mount: tuple[float, ...]) -> np.ndarray:
    """Return the 4x4 matrix from the cloud's frame to a level, forward one at KITTI's height."""
    pose: np.ndarray = compose((0, 0, mount[2] - KITTI_HEIGHT), euler2mat(*mount[3:]), np.ones(3))
    return pose


def mount_of(pose: np.ndarray) -> tuple[float, ...]:
    """Return the x, y, z, roll, pitch and yaw of a 4x4 pose."""
    return tuple(map(float, (*pose[:3, 3], *mat2euler(pose[:3, :3]))))


class Transforms:
    """Each frame's parent, and its pose there. No call waits, and threads may share it."""

    def __init__(self) -> None:
        self._links: dict[str, tuple[str, np.ndarray | Trajectory]] = {}

    def add(self, parent: str, child: str, pose: np.ndarray, stamp_ns: int = 0) -> None:
        """Take the child's 4x4 pose in the parent. Without a stamp, it is static.

        Like tf2, it ignores a link that lacks a frame, or joins one to itself.
        """
        parent = parent.lstrip("/")
        child = child.lstrip("/")
        if not (parent and child) or parent == child:
            return
        known, link = self._links.get(child, ("", None))
        if not np.isfinite(pose).all() or (not known and len(self._links) >= _MOST_FRAMES):
            return
        if stamp_ns:
            link = link if known == parent and isinstance(link, Trajectory) else Trajectory(KEPT)
            link.add(stamp_ns, pose)
        self._links[child] = parent, link if isinstance(link, Trajectory) and stamp_ns else pose

    def _ancestry(self, frame: str) -> Iterator[tuple[str, np.ndarray | Trajectory | None]]:
        """Yield a frame and each one above it, with its link to the next. A loop ends the line."""
        seen = set[str]()
        frame = frame.lstrip("/")
        while frame and frame not in seen:
            seen.add(frame)
            parent, link = self._links.get(frame, ("", None))
            yield frame, link
            frame = parent

    def between(self, target: str, source: str, stamp_ns: int = 0) -> np.ndarray | None:
        """Return the source's pose in the target, or None if nothing joins them.

        Without a stamp, it is the newest pose. A `PoseError` says that a moving link has no pose
        near the stamp.
        """
        lines = [dict(self._ancestry(frame)) for frame in (target, source)]
        if not (shared := lines[0].keys() & lines[1].keys()):
            return None
        poses = [np.eye(4), np.eye(4)]
        for index, line in enumerate(lines):
            for frame, link in line.items():
                if frame in shared or link is None:
                    break
                if isinstance(link, Trajectory):
                    link = link.at(stamp_ns) if stamp_ns else link.newest()
                poses[index] = link @ poses[index]
        return np.linalg.inv(poses[0]) @ poses[1]
