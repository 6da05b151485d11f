"""Scans along a path through a scene."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation
from transforms3d.euler import euler2mat

from lidar_sr_ros.cloud.fields import OUSTER_POINT
from lidar_sr_ros.settings import PERIOD_NS
from lidar_sr_ros.simulation.lidar import Caster, Lidar, RayCaster, scan
from lidar_sr_ros.simulation.scenes import PATH_LENGTH, Scene
from lidar_sr_ros.simulation.traffic import Traffic


@dataclass(frozen=True)
class SimulatedScan:
    """One turn of a lidar."""

    lidar: Lidar
    pose: np.ndarray  # 4x4, sensor to world, at the first column
    range: np.ndarray  # (beams, columns) metres, 0 for no return
    reflectivity: np.ndarray
    identity: np.ndarray  # of the moving thing that each pixel lies on, or -1

    def points(self, every: int = 1) -> np.ndarray:
        """Return every so-many beams as the organized cloud that an Ouster driver would publish."""
        distance = self.range[::every]
        xyz = self.lidar.directions()[::every] * np.where(distance > 0, distance, np.nan)[..., None]
        points = np.zeros(distance.shape, OUSTER_POINT)
        points["x"], points["y"], points["z"] = np.moveaxis(xyz, -1, 0)
        points["reflectivity"] = (100 * self.reflectivity[::every]).clip(0, 255)
        points["intensity"] = 1000 * self.reflectivity[::every]
        points["t"] = np.arange(self.lidar.columns) * (PERIOD_NS // self.lidar.columns)
        points["ring"] = np.arange(len(points))[:, None]
        points["range"] = np.round(distance * 1000)
        return points


@dataclass(frozen=True)
class Motion:
    """How the sensor moves along the path, which weaves, and reverses at its ends."""

    start: float = 0.0  # metres along the path
    speed: float = 0.0  # metres a second
    turn: float = 0.0  # radians a second, about the vertical
    rocking: float = 0.0  # amplitude of roll and pitch, radians


class World:
    """A scene of one of `scenes.KINDS`. The same seed gives the same scans."""

    def __init__(self, kind: str, seed: int | list[int]) -> None:
        self._random = np.random.default_rng(seed)
        scene = Scene(kind, self._random)
        self.terrain = scene.terrain
        self._caster = RayCaster(scene.mesh)

    def poses(self, lidar: Lidar, motion: Motion, seconds: np.ndarray) -> np.ndarray:
        """Return the sensor's pose in the world at each of those times, as (times, 4, 4)."""
        travelled = motion.start + motion.speed * seconds
        x = PATH_LENGTH - abs(travelled % (2 * PATH_LENGTH) - PATH_LENGTH)
        place = np.c_[x, 0.25 * np.sin(x / 5)]
        yaw = 0.05 * np.cos(x / 5) + motion.turn * seconds
        here, ahead, left = (self.terrain.height(place + d) for d in ((0, 0), (1, 0), (0, 1)))
        roll, pitch = motion.rocking * np.sin(np.outer((4.3, 6.1), seconds))
        vehicle = Rotation.from_euler("xyz", np.c_[left - here + roll, here - ahead + pitch, yaw])
        poses = np.tile(np.eye(4), (len(seconds), 1, 1))
        poses[:, :3, :3] = vehicle.as_matrix() @ euler2mat(*lidar.tilt, 0)
        poses[:, :3, 3] = np.c_[place, here + lidar.height]
        return poses

    def scan(self, lidar: Lidar, travelled: float) -> SimulatedScan:
        """Simulate the scan of a sensor that stands `travelled` metres along the path."""
        return self.sweep(lidar, Motion(travelled))

    def sweep(
        self, lidar: Lidar, motion: Motion, index: int = 0, traffic: Traffic | None = None
    ) -> SimulatedScan:
        """Simulate turn number `index` of a moving sensor.

        Each column is cast from its own pose.
        """
        seconds = (index + np.arange(lidar.columns) / lidar.columns) * PERIOD_NS / 1e9
        poses = self.poses(lidar, motion, seconds)
        moving = traffic.during(seconds, poses[0, :2, 3]) if traffic else []
        casters: list[Caster] = [self._caster, *moving]
        return SimulatedScan(lidar, poses[0], *scan(casters, lidar, poses, self._random))

    def drive(self, lidar: Lidar, count: int, speed: float = 5.0) -> Iterator[SimulatedScan]:
        """Simulate `count` scans at 10 Hz and `speed` metres a second, each cast from one pose."""
        for index in range(count):
            yield self.scan(lidar, index * speed * PERIOD_NS / 1e9)
