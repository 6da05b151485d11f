"""Vehicles and people that move through a scene."""

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.simulation import objects
from lidar_sr_ros.simulation.cars import car
from lidar_sr_ros.simulation.lidar import RayCaster
from lidar_sr_ros.simulation.mesh import Mesh
from lidar_sr_ros.simulation.scenes import PATH_LENGTH, Builder, Terrain


class Traffic:
    """Things that each keep one velocity. They pass through whatever stands in their way."""

    def __init__(self, terrain: Terrain, random: Generator) -> None:
        self._terrain = terrain
        self._random = random
        self._movers: list[tuple[Mesh, np.ndarray, np.ndarray]] = []

    def add(self, build: Builder, start: tuple[float, float], heading: float, speed: float) -> None:
        """Add a thing that is at `start` at time 0."""
        build(mesh := Mesh(), self._random)
        velocity = speed * np.array([np.cos(heading), np.sin(heading)])
        self._movers.append((mesh, np.array(start), velocity))

    def fill(self, vehicles: int, people: int) -> None:
        """Add vehicles that mostly follow the path, both ways, and people who walk in every direction."""
        random = self._random
        for _ in range(vehicles):
            start = random.uniform(-25, PATH_LENGTH + 25), random.choice([0, 3, -3, 6, -6])
            heading = random.choice([0, 0, np.pi, np.pi, random.uniform(0, 2 * np.pi)])
            build = objects.truck if random.random() < 0.15 else car
            self.add(build, start, heading, random.triangular(0.3, 5, 16))
        for _ in range(people):
            start = random.uniform(-5, PATH_LENGTH + 5), random.normal(0, 5)
            self.add(objects.person, start, random.uniform(0, 2 * np.pi), random.uniform(0.3, 3))

    def at(self, seconds: float, sensor: np.ndarray) -> list[RayCaster]:
        """Return the moving things at one time, without any that would swallow the sensor.

        The list is empty if none is left.
        """
        scene = Mesh()
        filled = False
        for mesh, start, velocity in self._movers:
            place = start + velocity * seconds
            if (np.abs(place - sensor) > (4, 1.5)).any():
                heading = np.arctan2(velocity[1], velocity[0])
                scene.place((*place, self._terrain.height(place)), heading)
                scene.include(mesh)
                filled = True
        return [RayCaster(scene)] if filled else []
