"""The demo's drive: a street with moving traffic, and the clouds that upsampling is compared with."""

import numpy as np

from lidar_sr_ros.cloud.motion import moved
from lidar_sr_ros.evaluation.replay import PILED
from lidar_sr_ros.experiments.drive import OS1_16
from lidar_sr_ros.sensor.geometry import Beams
from lidar_sr_ros.simulation import objects
from lidar_sr_ros.simulation.cars import car
from lidar_sr_ros.simulation.drive import Motion, World
from lidar_sr_ros.simulation.lidar import Lidar
from lidar_sr_ros.simulation.traffic import Course, Traffic

_SEED, _SCANS = 6, 30
_MOTION = Motion(speed=5.0)
_MOVERS = (
    (car, Course((52.0, 3.0), np.pi, 8.0)),
    (car, Course((1.0, -3.0), 0.0, 9.0)),
    (objects.person, Course((23.0, -5.0), np.pi / 2, 1.6)),
)


class DemoDrive:
    """Three seconds of a 16-beam Ouster on a car."""

    def __init__(self) -> None:
        self._world = World("street", _SEED)
        self._traffic = Traffic(self._world.terrain, np.random.default_rng(_SEED))
        for mover in _MOVERS:
            self._traffic.add(*mover)
        self.scans = [
            self._world.sweep(Lidar(OS1_16), _MOTION, index, self._traffic)
            for index in range(_SCANS)
        ]

    def pile(self) -> np.ndarray:
        """Return the (3, N) points of the ten scans before the last, moved by their true poses."""
        to_last = np.linalg.inv(self.scans[-1].pose)
        parts = []
        for scan in self.scans[-1 - PILED : -1]:
            xyz = (scan.lidar.directions() * scan.range[..., None])[scan.range > 0]
            parts.append(np.array(moved(to_last @ scan.pose, *xyz.T)))
        return np.hstack(parts)

    def truth(self, beams: int) -> np.ndarray:
        """Return the last scan as a lidar with so many beams would have measured it."""
        measured = Beams(OS1_16, *np.zeros((4, len(OS1_16))))
        lidar = Lidar(measured.divided(beams // len(measured)).altitude)
        return self._world.sweep(lidar, _MOTION, _SCANS - 1, self._traffic).points()
