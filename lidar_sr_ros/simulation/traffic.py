"""Vehicles, cyclists and people that move through a scene."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.simulation import objects
from lidar_sr_ros.simulation.cars import car
from lidar_sr_ros.simulation.lidar import RayCaster
from lidar_sr_ros.simulation.mesh import Mesh
from lidar_sr_ros.simulation.scenes import PATH_LENGTH, Builder, Terrain

_CLEARANCE = 4.0, 1.5  # metres along and across the path, within which a thing would hit the sensor


@dataclass(frozen=True)
class Course:
    """A thing's way over the ground. One that brakes stays where it has stopped."""

    start: tuple[float, float]  # at time 0
    heading: float
    speed: float  # metres a second
    acceleration: float = 0.0
    curvature: float = 0.0  # radians for each metre

    def at(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the place as x + iy, the heading and the speed at each of those times."""
        if self.acceleration < 0:
            seconds = np.minimum(seconds, -self.speed / self.acceleration)
        way = self.speed * seconds + self.acceleration * seconds**2 / 2
        turn = self.curvature * way
        chord = way * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (self.heading + turn / 2))
        return (
            complex(*self.start) + chord,
            self.heading + turn,
            self.speed + self.acceleration * seconds,
        )


@dataclass(frozen=True)
class MoverCaster:
    """One moving thing, which each column of a sweep meets where it is at that moment."""

    identity: int
    shape: RayCaster
    place: np.ndarray  # (columns,) as x + iy
    heading: np.ndarray
    floor: float

    def hits(self, origins: np.ndarray, rays: np.ndarray, random: Generator) -> np.ndarray:
        """Cast a sweep's rays, beam by beam, as `RayCaster.hits` does."""
        beams = len(rays) // len(self.place)
        start = origins[:, 0] + 1j * origins[:, 1] - np.tile(self.place, beams)
        along = rays[:, 0] + 1j * rays[:, 1]
        near = np.flatnonzero(
            np.abs((start * along.conj()).imag) < self.shape.radius * np.abs(along)
        )
        found = np.full((4, len(rays)), np.inf, np.float32)
        if len(near):
            undo = np.exp(-1j * self.heading)[near % len(self.place)]
            start = start[near] * undo
            along = along[near] * undo
            own_origins = np.c_[start.real, start.imag, origins[near, 2] - self.floor]
            own_rays = np.c_[along.real, along.imag, rays[near, 2]]
            found[:, near] = self.shape.hits(
                own_origins.astype("f4"), own_rays.astype("f4"), random
            )
        return found


class Traffic:
    """Things that each keep to a course. They pass through whatever stands in their way."""

    def __init__(self, terrain: Terrain, random: Generator) -> None:
        self._terrain = terrain
        self._random = random
        self._shapes = list[RayCaster]()
        self.courses = list[Course]()  # a thing's identity is its index here

    def add(self, build: Builder, course: Course) -> None:
        """Add a thing."""
        build(mesh := Mesh(), self._random)
        self._shapes.append(RayCaster(mesh))
        self.courses.append(course)

    def _course(
        self, start: tuple[float, float], heading: float, speed: float, agility: float
    ) -> Course:
        """Draw a course, which is often steady, and otherwise speeds up, brakes or turns."""
        random = self._random
        acceleration = random.choice([0, 0, 1, -1]) * random.uniform(0, agility)
        sharpest = min(agility / speed**2, 0.6 / agility)
        return Course(
            start,
            heading,
            speed,
            acceleration,
            random.choice([0, 0, 1]) * random.uniform(-1, 1) * sharpest,
        )

    def fill(self, vehicles: int, cyclists: int, people: int) -> None:
        """Add vehicles and cyclists that mostly follow the path, both ways, and people who go anywhere."""
        random = self._random
        for number in range(vehicles + cyclists):
            start = (
                random.uniform(-25, PATH_LENGTH + 25),
                random.choice(np.array([0, 3, -3, 6, -6])),
            )
            heading = random.choice(np.array([0, 0, np.pi, np.pi, random.uniform(0, 2 * np.pi)]))
            if number < vehicles:
                build = objects.truck if random.random() < 0.15 else car
                self.add(build, self._course(start, heading, random.triangular(0.3, 6, 16), 4))
            else:
                self.add(objects.cyclist, self._course(start, heading, random.uniform(2, 8), 1.5))
        for _ in range(people):
            start = random.uniform(-5, PATH_LENGTH + 5), random.normal(0, 5)
            heading = random.uniform(0, 2 * np.pi)
            self.add(objects.person, self._course(start, heading, random.uniform(0.3, 3), 0.8))

    def during(self, seconds: np.ndarray, sensor: np.ndarray) -> list[MoverCaster]:
        """Return the things during a sweep whose columns have these times, but none that hits the sensor."""
        casters = []
        for identity, (shape, course) in enumerate(zip(self._shapes, self.courses, strict=True)):
            place, heading, _ = course.at(seconds)
            middle = np.array([place.mean().real, place.mean().imag])
            if (np.abs(middle - sensor) > _CLEARANCE).any():
                floor = float(self._terrain.height(middle))
                casters.append(MoverCaster(identity, shape, place, heading, floor))
        return casters
