"""Seeded worlds. In each, the x axis is a clear path of `PATH_LENGTH` metres from the origin."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from lidar_sr_ros.simulation import objects
from lidar_sr_ros.simulation.cars import car
from lidar_sr_ros.simulation.mesh import BOX, Material, Mesh

PATH_LENGTH = 40.0
Builder = Callable[[Mesh, Generator], None]


@dataclass(frozen=True)
class Terrain:
    """The ground's height, as a sum of plane waves."""

    frequencies: np.ndarray  # (waves, 2), radians per metre
    phases: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def random(cls, random: Generator, slope: float) -> "Terrain":
        """Draw a ground whose every wave is about as steep as `slope`."""
        length = np.geomspace(4, 300, 12)
        heading = random.uniform(0, 2 * np.pi, 12)
        frequencies = (2 * np.pi / length * [np.cos(heading), np.sin(heading)]).T
        amplitudes = slope * random.random(12) * length / (2 * np.pi)
        return cls(frequencies, random.uniform(0, 2 * np.pi, 12), amplitudes)

    def height(self, xy: ArrayLike) -> np.ndarray:
        """Return the ground's height at points (..., 2)."""
        heights: np.ndarray = (
            np.sin(np.asarray(xy) @ self.frequencies.T + self.phases) @ self.amplitudes
        )
        return heights


class Scene:
    """A mesh on a terrain."""

    def __init__(self, kind: str, random: Generator) -> None:
        self.mesh = Mesh()
        self.random = random
        lay_out, slope = KINDS[kind]
        self.terrain = Terrain.random(random, slope * random.choice([0, 0.3, 1, 1, 2]))
        lay_out(self)

    def ground(self, road: float, verge: Material, kerb: float = 0.0) -> None:
        """Lay a road of half-width `road` along x, with `verge` on either side."""
        spread = np.sinh(np.linspace(0, 4.6, 45)) * 5
        xs = np.concatenate([-spread[:0:-1], np.arange(0, PATH_LENGTH), PATH_LENGTH + spread])
        asphalt = Material(
            self.random.uniform(0.04, 0.3), self.random.choice(np.array([0, 0.003, 0.01]))
        )
        beside = road + np.concatenate([[0], 0.02 + spread])
        self.mesh.place((0, 0, 0))
        for ys, material in (
            (np.linspace(-road, road, 9), asphalt),
            (beside, verge),
            (-beside, verge),
        ):
            xy = np.stack(np.meshgrid(xs, ys), -1)
            z = self.terrain.height(xy) + kerb * (np.abs(xy[..., 1]) > road + 0.01)
            grid = np.dstack([xy, z]).astype(np.float32)
            a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
            self.mesh.add(np.stack([a, b, c, a, c, d], 2), (0, 0, 0), 1, material)

    def stand(self, x: float, y: float, yaw: float) -> None:
        """Put the mesh's frame on the ground."""
        self.mesh.place((x, y, float(self.terrain.height((x, y)))), yaw)

    def scatter(
        self, build: Builder, most: int, near: float, far: float, yaw: float | None = None
    ) -> None:
        """Add up to `most` things, from `near` to `far` metres beside the path, and more of them near."""
        random = self.random
        reach = min(15 + 1.5 * far, 90)
        for _ in range(random.integers(most + 1)):
            y = random.choice([-1, 1]) * near * (far / near) ** random.random()
            heading = random.uniform(0, 2 * np.pi) if yaw is None else yaw + random.normal(0, 0.03)
            self.stand(random.uniform(-reach, PATH_LENGTH + reach), y, heading)
            build(self.mesh, random)

    def horizon(self) -> None:
        """Add distant trees and buildings all round, the path's ends included."""
        for _ in range(self.random.integers(50)):
            angle, distance = self.random.uniform((0, 55), (2 * np.pi, 110))
            self.stand(PATH_LENGTH / 2 + distance * np.cos(angle), distance * np.sin(angle), angle)
            (objects.building if self.random.random() < 0.3 else objects.tree)(
                self.mesh, self.random
            )


def _grass(random: Generator) -> Material:
    return Material(random.uniform(0.2, 0.6), float(np.exp(random.uniform(-4.5, -1.6))))


def _street(scene: Scene) -> None:
    random = scene.random
    road = scene.random.uniform(3.5, 11)
    verge = _grass(random) if random.random() < 0.4 else Material(random.uniform(0.1, 0.5))
    scene.ground(road, verge, random.uniform(0.03, 0.2))
    for side in (-1, 1):
        x = -90.0
        setback = road + random.uniform(2, 14)
        built = random.uniform(0.4, 1)
        while x < 130:
            length = random.uniform(7, 40)
            if random.random() < built:
                y = side * (setback + random.exponential(2))
                scene.stand(x + length / 2, y, np.pi * (side < 0))
                objects.building(scene.mesh, random, length)
            x += length + random.choice([0, 0, 3, 12])
    scene.scatter(car, 45, 2.4, road, yaw=0)
    scene.scatter(car, 12, road + 2, 35)
    scene.scatter(objects.truck, 4, 3, road + 1, yaw=np.pi)
    scene.scatter(objects.person, 25, 1.5, road + 5)
    scene.scatter(objects.pole, 35, road, road + 3, yaw=0)
    scene.scatter(objects.tree, 45, road + 0.5, road + 15)
    scene.scatter(objects.bush, 25, road + 1.5, road + 10, yaw=0)
    scene.scatter(objects.thicket, 4, road + 4, road + 25, yaw=0)
    scene.scatter(objects.fence, 8, road + 0.5, road + 8, yaw=0)
    scene.scatter(objects.clutter, 25, road, road + 8)
    for x in (-random.uniform(4, 25), PATH_LENGTH + random.uniform(4, 25)):
        scene.stand(x, random.normal(0, 0.5), 0)
        car(scene.mesh, random)
    scene.horizon()


def _country(scene: Scene) -> None:
    scene.ground(scene.random.uniform(0.1, 4), _grass(scene.random))
    scene.scatter(objects.tree, 50, 6, 80)
    scene.scatter(objects.thicket, 14, 7, 60, yaw=0)
    scene.scatter(objects.bush, 70, 3.5, 50)
    scene.scatter(objects.fence, 5, 3, 20, yaw=0)
    scene.scatter(objects.building, 3, 30, 70)
    scene.scatter(objects.person, 20, 1, 6)
    scene.scatter(objects.clutter, 10, 3, 30)
    scene.scatter(objects.pole, 8, 3, 20)
    scene.horizon()


def _park(scene: Scene) -> None:
    road = scene.random.uniform(1, 6)
    scene.ground(road, _grass(scene.random), scene.random.uniform(0, 0.15))
    scene.scatter(objects.tree, 60, road + 1.5, 20)
    scene.scatter(objects.tree, 100, 15, 70)
    scene.scatter(objects.thicket, 12, road + 5, 45, yaw=0)
    scene.scatter(objects.bush, 60, road + 2.5, 35)
    scene.scatter(objects.building, 5, 28, 60)
    scene.scatter(objects.person, 12, 1.2, 10)
    scene.scatter(car, 6, 2.5, 10, yaw=0)
    scene.scatter(objects.pole, 15, road + 0.5, 15)
    scene.horizon()


def _yard(scene: Scene) -> None:
    scene.ground(scene.random.uniform(8, 40), _grass(scene.random))
    scene.scatter(objects.truck, 14, 2.6, 25, yaw=0)
    scene.scatter(objects.truck, 6, 7, 40)
    scene.scatter(car, 50, 3.5, 35, yaw=np.pi / 2)
    scene.scatter(objects.clutter, 70, 3, 25)
    scene.scatter(objects.furniture, 15, 2.5, 15)
    scene.scatter(objects.building, 8, 22, 50)
    scene.scatter(objects.fence, 8, 13, 30)
    scene.scatter(objects.person, 15, 1.2, 10)
    scene.scatter(objects.pole, 15, 2, 30)
    scene.scatter(objects.tree, 30, 14, 50)
    scene.horizon()


def _indoors(scene: Scene) -> None:
    random = scene.random
    mesh = scene.mesh
    half = np.exp(random.uniform(0.3, 2.7))
    height = 2.6 + random.exponential(1.5)
    wall = Material(random.uniform(0.3, 0.9))
    middle = PATH_LENGTH / 2
    length = PATH_LENGTH + random.uniform(3, 15)
    mesh.add(BOX, (middle, 0, height / 2), (length, 2 * half, height), wall)
    for x in np.arange(-2, PATH_LENGTH + 2, random.uniform(3, 9)):
        mesh.add(BOX, (x, 0, height), (0.3, 2 * half, random.uniform(0.1, 1)), wall)
        for side in (-1, 1):
            depth = random.choice([0.3, half / 2, half - 0.8])
            material = objects.glass(random) if random.random() < 0.1 else wall
            mesh.add(BOX, (x, side * half, height / 2), (0.2, 2 * depth, height), material)
            y = side * random.uniform(1, half)
            mesh.rod((-5, y, height - 0.3), (x, y, height - 0.3), 0.15, wall)
    scene.scatter(objects.furniture, int(40 + 14 * half), 1.2, half, yaw=0)
    scene.scatter(objects.furniture, int(5 * half), min(2, half), half + 1)
    scene.scatter(objects.clutter, int(10 * half), min(2.5, half + 1), half + 1.5)
    scene.scatter(objects.person, 20, 0.9, half)


# How each kind is laid out, and how steep its ground is.
KINDS: dict[str, tuple[Callable[[Scene], None], float]] = {
    "street": (_street, 0.006),
    "country": (_country, 0.03),
    "park": (_park, 0.015),
    "yard": (_yard, 0.005),
    "indoors": (_indoors, 0.0),
}
