"""A placed scan in its level frame."""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.cloud.motion import Pose
from lidar_sr_ros.memory.beams import doubts_of
from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.memory.things.roofs import roofs_among
from lidar_sr_ros.memory.things.segments import Returns, returns_of
from lidar_sr_ros.memory.things.terrain import level_frame, terrain_of
from lidar_sr_ros.sensor.reproject import Located, transformed
from lidar_sr_ros.sensor.scan import Scan

_RESTING = 0.5  # metres a second


@dataclass(frozen=True, eq=False)
class LevelScan:
    """A scan, the ground under it, and its returns above that ground."""

    scan: Scan
    pose: Pose
    from_sensor: np.ndarray  # 4x4
    to_sensor: np.ndarray
    terrain: np.ndarray
    returns: Returns

    @classmethod
    def of(
        cls,
        scan: Scan,
        pose: Pose,
        xyz: np.ndarray,
        before: "LevelScan | None",
        traffic: np.ndarray,
    ) -> "LevelScan":
        """Level a scan, whose deskewed points are the (3, H * W) `xyz`.

        Vehicles may hide the ground at the (3, N) places of `traffic`, in the sensor's frame.
        """
        from_sensor = level_frame(scan, before.from_sensor if before else None)
        xyz = transformed(xyz, from_sensor)
        terrain = terrain_of(
            xyz.reshape(scan.xyz.shape), scan.range, transformed(traffic, from_sensor)
        )
        returns = returns_of(xyz, scan.range, scan.offsets, terrain)
        return cls(scan, pose, from_sensor, np.linalg.inv(from_sensor), terrain, returns)

    @property
    def is_resting(self) -> bool:
        """Whether the sensor stands still."""
        return bool(np.linalg.norm(self.pose.twist[:3]) < _RESTING)

    def motion_from(self, before: "LevelScan") -> np.ndarray:
        """Return the 4x4 transform from another scan's level frame into this one's."""
        of_sensor = np.linalg.inv(self.pose.matrix) @ before.pose.matrix
        motion: np.ndarray = self.from_sensor @ of_sensor @ before.to_sensor
        return motion

    def locate(self, xyz: np.ndarray) -> Located:
        """Find where (3, N) points of the level frame fall in the output's image."""
        return self.scan.locate(transformed(xyz, self.to_sensor), self.pose.skew)

    def doubts_of(self, located: Located) -> np.ndarray:
        """Return what the beams round each point say of it, as a `Doubt`. They refute no car's roof."""
        doubt = doubts_of(located, self.scan)
        passed = doubt == Doubt.REFUTED.value
        doubt[roofs_among(passed, located, self.scan, self.from_sensor, self.terrain)] = Doubt.NONE
        return doubt

    def turn_to_sensor(self, vectors: np.ndarray) -> np.ndarray:
        """Turn (T, 2) vectors along the ground to the sensor's axes, as (3, T)."""
        turned: np.ndarray = (self.to_sensor[:3, :2] @ vectors.T).astype(np.float32)
        return turned
