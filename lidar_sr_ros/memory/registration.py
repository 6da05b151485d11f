"""Poses from KISS-ICP. It runs on one thread, so that a result can be repeated."""

import numpy as np
from kiss_icp.config import KISSConfig, load_config
from kiss_icp.kiss_icp import KissICP

from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.motion import advance, deskewed, twist_between

_FASTEST, _FASTEST_TURN = 60.0, 4.0  # metres and radians a second
_MOST_POINTS, _MOST_KEYPOINTS = 40_000, 1500


def configuration(points: np.ndarray) -> KISSConfig:
    """Its defaults, with smaller voxels where (N, 3) points lie close. It undoes no sweep motion."""
    voxel = float(np.clip(np.percentile(np.linalg.norm(points, axis=1), 95) / 20, 0.2, 1))
    config = load_config(None)
    config.data.deskew, config.mapping.voxel_size = False, voxel
    config.data.min_range = 3 * voxel  # the vehicle's own body moves with the sensor
    config.registration.max_num_threads = 1
    return config


class _Quick(KissICP):
    """Bounded work for each scan. On real drives that takes a third of the time, and recovers as much."""

    def __init__(self, config: KISSConfig) -> None:
        config.registration.max_num_iterations = 100
        config.registration.convergence_criterion = 1e-3
        config.mapping.max_points_per_voxel = 10
        super().__init__(config)

    def voxelize(self, iframe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keypoints, for_map = super().voxelize(iframe)
        return keypoints[:: len(keypoints) // _MOST_KEYPOINTS + 1].copy(), for_map


class Registration:
    """Follows the sensor from scan to scan."""

    def __init__(self) -> None:
        self._icp: _Quick | None = None
        self._twist = np.zeros(6)

    def restart(self) -> None:
        """Forget the map. The last velocity stays, as the best guess at the next."""
        self._icp = None

    def __call__(self, xyz: np.ndarray, offsets: np.ndarray, elapsed: float) -> np.ndarray:
        """The pose at mid-sweep, for (3, N) points measured `offsets` seconds from then."""
        if not xyz.size:
            raise PoseError("the registration failed")
        every = xyz.shape[1] // _MOST_POINTS * 2 + 1
        points = deskewed(xyz[:, ::every], offsets[::every], self._twist).T.astype(float, order="C")
        if self._icp is None:
            self._icp, elapsed = _Quick(configuration(points)), 0
        icp, before = self._icp, self._icp.last_pose
        icp.last_delta = advance(self._twist, elapsed)  # scans may have been dropped
        icp.register_frame(points, np.empty(0))
        if elapsed:
            twist, self._twist = twist_between(before, icp.last_pose, elapsed), np.zeros(6)
            speed, rate = np.linalg.norm(twist.reshape(2, 3), axis=1)
            if not (speed < _FASTEST and rate < _FASTEST_TURN):
                raise PoseError("the registration failed")
            self._twist = twist
        return np.array(icp.last_pose)
