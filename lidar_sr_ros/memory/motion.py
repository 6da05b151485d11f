"""Rigid motion. A twist is six numbers in the moving frame: velocity, then rate of turn."""

import numpy as np


def _cross_matrix(vector: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vector)


def _series(turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation by a rotation vector, and its mean along the way."""
    angle, cross = max(float(np.linalg.norm(turn)), 1e-4), _cross_matrix(turn)
    a, b = np.sin(angle) / angle, (1 - np.cos(angle)) / angle**2
    square = cross @ cross
    return np.eye(3) + a * cross + b * square, np.eye(3) + b * cross + (1 - a) / angle**2 * square


def advance(twist: np.ndarray, seconds: float) -> np.ndarray:
    """The 4x4 motion that a steady twist makes in that time."""
    pose = np.eye(4)
    pose[:3, :3], mean = _series(twist[3:] * seconds)
    pose[:3, 3] = mean @ twist[:3] * seconds
    return pose


def twist_between(start: np.ndarray, end: np.ndarray, seconds: float) -> np.ndarray:
    """The steady twist from one pose to another, less than half a turn apart."""
    step = np.linalg.inv(start) @ end
    axis = (step - step.T)[[2, 0, 1], [1, 2, 0]] / 2
    sine = float(np.linalg.norm(axis))
    turn = axis * np.arctan2(sine, (np.trace(step) - 2) / 2) / max(sine, 1e-12)
    return np.r_[np.linalg.solve(_series(turn)[1], step[:3, 3]), turn] / seconds


def moved(pose: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """(3, N) points through a 4x4 pose. A matrix product would wake BLAS's spinning threads."""
    rows = pose[:3].astype(np.float32)
    return np.array([a * xyz[0] + b * xyz[1] + c * xyz[2] + d for a, b, c, d in rows])


def deskewed(xyz: np.ndarray, seconds: np.ndarray, twist: np.ndarray) -> np.ndarray:
    """(3, N) points, each measured so long after a moment, in that moment's frame. First order."""
    velocity = np.zeros((4, 4))
    velocity[:3, :3], velocity[:3, 3] = _cross_matrix(twist[3:]), twist[:3]
    return xyz + seconds * moved(velocity, xyz)
