"""Simulated scans to learn from, each by another sensor on another vehicle."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.random import Generator
from scipy.ndimage import zoom

from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.evaluation.withholding import Task
from lidar_sr_ros.recordings.range_images import StoredImage
from lidar_sr_ros.sensor.projection import Projector
from lidar_sr_ros.simulation.drive import Motion, World
from lidar_sr_ros.simulation.lidar import Lidar
from lidar_sr_ros.simulation.scenes import PATH_LENGTH
from lidar_sr_ros.training.data import DenseScan

MIXED_KINDS = ("street", "park", "yard", "street", "country", "indoors", "street", "park")
_SCANS_A_SCENE = 8


def random_lidar(random: Generator, indoors: bool, beams: int = 0) -> Lidar:
    """Draw a likely sensor and mounting."""
    beams = beams or int(random.choice([64, 128, 256], p=[0.5, 0.35, 0.15]))
    fields = [(16.6, -16.6), (17.5, -16), (22, -22), (21, -22), (15, -17), (45, -45), (11, -11)]
    top, bottom = [*fields, (2, -25), (15, -25), (10, -31)][random.integers(10)]
    steps = np.ones(beams)
    if random.random() < 0.2:  # beams crowd round the horizon
        from_horizon = np.abs(np.linspace(top, bottom, beams)) / max(top, -bottom)
        steps += random.uniform(1, 8) * from_horizon**2
    position = np.cumsum(steps * random.uniform(0.97, 1.03, beams))
    altitude = np.interp(position, position[[0, -1]], [top, bottom]) + random.normal(0, 0.5)
    tilt = random.normal(0, random.choice([0, 0.01, 0.02, 0.1], p=[0.15, 0.45, 0.3, 0.1]), 2)
    return Lidar(
        np.radians(altitude),
        columns=int(random.choice([512, 1024, 2048], p=[0.1, 0.8, 0.1])),
        height=random.uniform(0.3, 1.7) if indoors else random.triangular(0.4, 1.9, 2.7),
        tilt=(tilt[0], tilt[1]),
        noise=random.choice(np.array([0, 0.005, 0.01, 0.015, 0.025])),
        reach=float(np.exp(random.uniform(np.log(35), np.log(180)))),
        dropout=random.choice(np.array([0, 0, 0.001, 0.005, 0.03])),
        min_range=random.uniform(0.3, 1),
        mixing=random.choice(np.array([0, 0.1, 0.2, 0.4])),
        flaws=random.choice(np.array([0, 0.5, 1, 1])),
        serial=int(random.integers(2**31)),
    )


def obstruct(image: np.ndarray, lidar: Lidar, random: Generator) -> None:
    """Blank what a vehicle hides: its roof, masts, a blind sector, a lost packet."""
    x, y, z = np.moveaxis(lidar.directions(), -1, 0)
    if random.random() < 0.4:
        drop, ahead, behind, side = random.uniform((0.25, 0.3, 0.3, 0.3), (0.8, 2.5, 2.5, 1))
        to_roof = drop / (-z).clip(1e-3)
        on = (x * to_roof < ahead) & (-x * to_roof < behind) & (np.abs(y) * to_roof < side)
        image[on] = to_roof[on] * (random.random() < 0.3)
    for _ in range(random.poisson(0.7)):
        columns = random.integers(lidar.columns) + np.arange(int(np.exp(random.uniform(1.5, 5))))
        top = random.integers(len(image)) * (random.random() < 0.6)
        rows = np.arange(top, len(image))[:, None]
        # Staggered beams pass a mast beside the sensor at other moments, which frays its shadow.
        fray = np.round(rows % 4 * random.choice([0, 0, 1, 3, -2]) + rows * random.normal(0, 0.1))
        image[rows, (columns + fray.astype(int)) % lidar.columns] = 0


def weaken(image: np.ndarray, random: Generator) -> None:
    """Lose patches of returns, with ragged edges, as on wet, glossy or glazed surfaces."""
    coarse = random.normal(size=(random.integers(3, 12), random.integers(15, 90)))
    patches = zoom(coarse, np.divide(image.shape, coarse.shape), order=1)
    layers = np.sin(np.log(image + 0.1) * random.uniform(2, 8) + random.uniform(0, 6))
    ragged = random.normal(0, random.uniform(0.05, 0.4), image.shape)
    image[patches + 0.7 * layers + ragged > random.uniform(1.2, 2.2)] = 0


def simulate(
    count: int, seed: int, kinds: tuple[str, ...] = MIXED_KINDS, beams: int = 0
) -> Iterator[DenseScan]:
    """Simulate scans of varied scenes, each by another sensor."""
    random = np.random.default_rng(seed)
    for scene, first in enumerate(range(0, count, _SCANS_A_SCENE)):
        kind = kinds[scene % len(kinds)]
        world = World(kind, [seed, scene])
        for _ in range(min(_SCANS_A_SCENE, count - first)):
            lidar = random_lidar(random, kind == "indoors", beams)
            speed = random.uniform(0, 2 if kind == "indoors" else 15)
            motion = Motion(random.uniform(0, PATH_LENGTH), speed, random.normal(0, 0.2), 0.003)
            sweep = world.sweep(lidar, motion)
            image = sweep.range
            obstruct(image, lidar, random)
            if random.random() < 0.35:
                weaken(image, random)
            yield DenseScan(
                image.astype(np.float32), lidar.altitude, sweep.reflectivity.astype(np.float16)
            )


def simulated_tasks(count: int, seed: int, beams: int = 64) -> list[Task]:
    """Simulate scans, and withhold all but 16 of their beams."""
    tasks = []
    for scan in simulate(count, seed, beams=beams):
        flat = np.zeros(len(scan.range))
        image = StoredImage(scan.range, scan.altitude, flat, np.zeros_like(scan.range))
        with suppress(CloudError):  # a sensor that saw next to nothing
            tasks.append(
                Task.of(Projector(quiet=True, upright=False)(as_records(image.points())), beams)
            )
    return tasks
