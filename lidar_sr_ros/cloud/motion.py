"""Rigid motion. A twist is six numbers in the moving frame: velocity, then rate of turn."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lidar_sr_ros.support.jit import compiled, inlined


@dataclass(frozen=True)
class Pose:
    """Where the sensor was in the middle of a sweep, and how it moved during it."""

    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))  # into the map's frame
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    # The twist with which a deskewed cloud's points were skewed again.
    undone: np.ndarray | None = None

    @property
    def skew(self) -> np.ndarray:
        """The twist that puts the sweep's points in their places."""
        return self.twist if self.undone is None else self.undone


class Base(NamedTuple):
    """The vehicle's own frame."""

    frame_id: str
    from_cloud: np.ndarray  # 4x4


@compiled
def _advance(twist: np.ndarray, seconds: float) -> np.ndarray:
    x, y, z = twist[3] * seconds, twist[4] * seconds, twist[5] * seconds
    cross = ((0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0))
    angle = max(np.sqrt(x * x + y * y + z * z), 1e-4)
    a = np.sin(angle) / angle
    b = (1 - np.cos(angle)) / angle**2
    pose = np.eye(4)
    for row in range(3):
        for column in range(3):
            square = 0.0
            for k in range(3):
                square += cross[row][k] * cross[k][column]
            # The shift takes the rotation's mean along the way.
            mean = pose[row, column] + b * cross[row][column] + (1 - a) / angle**2 * square
            pose[row, 3] += mean * twist[column] * seconds
            pose[row, column] += a * cross[row][column] + b * square
    return pose


def advance(twist: np.ndarray, seconds: float) -> np.ndarray:
    """Return the 4x4 motion that a steady twist makes in so many seconds."""
    return _advance(np.array(twist, float), float(seconds))


@compiled
def _twist_of(step: np.ndarray) -> np.ndarray:
    axis = np.array([step[2, 1] - step[1, 2], step[0, 2] - step[2, 0], step[1, 0] - step[0, 1]]) / 2
    sine = np.sqrt((axis * axis).sum())
    angle = np.arctan2(sine, (step[0, 0] + step[1, 1] + step[2, 2] - 1) / 2)
    turn = axis * angle / max(sine, 1e-12)
    # This undoes the mean rotation of `_advance`.
    half = max(angle, 1e-4) / 2
    bend = (1 - half / np.tan(half)) / (2 * half) ** 2
    shift = step[:3, 3].copy()
    across = np.cross(turn, shift)
    return np.concatenate((shift - across / 2 + bend * np.cross(turn, across), turn))


def twist_between(start: np.ndarray, end: np.ndarray, seconds: float) -> np.ndarray:
    """Return the steady twist from one pose to another, which must be less than half a turn apart."""
    twist: np.ndarray = _twist_of(np.linalg.solve(start, end).astype(float, order="C")) / seconds
    return twist


@inlined
def moved(pose: np.ndarray, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """Transform a point by a 4x4 pose."""
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@inlined
def deskewed(twist: np.ndarray, seconds: Any, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """Move a point that was measured `seconds` after a moment into that moment's frame, to first order."""
    return (
        x + seconds * (twist[0] + twist[4] * z - twist[5] * y),
        y + seconds * (twist[1] + twist[5] * x - twist[3] * z),
        z + seconds * (twist[2] + twist[3] * y - twist[4] * x),
    )
