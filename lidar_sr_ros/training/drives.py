"""Simulated drives for the memory network, with traffic, sweep motion and wrong poses."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.cloud.geometry import Beams, Rays
from lidar_sr_ros.inference.model import MEMORY
from lidar_sr_ros.inference.predictor import Predictor, stacked
from lidar_sr_ros.memory.motion import advance, twist_between
from lidar_sr_ros.memory.recall import Locator, recall
from lidar_sr_ros.memory.sweeps import Sweep, gathered
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.simulation.drive import PERIOD_NS, Motion, World
from lidar_sr_ros.simulation.lidar import Lidar
from lidar_sr_ros.simulation.scenes import PATH_LENGTH
from lidar_sr_ros.simulation.traffic import Traffic
from lidar_sr_ros.training.data import INPUT_BEAMS, DenseScan
from lidar_sr_ros.training.synthetic import MIXED_KINDS, obstruct, random_lidar, simulate, weaken

_SCANS_A_DRIVE, _DRIVES_A_SCENE = 20, 2
_PERIOD = PERIOD_NS / 1e9
_POSE_ERROR = np.array([0.012, 0.012, 0.008, 5e-4, 5e-4, 4e-4])  # metres and radians a scan


def _rays(lidar: Lidar) -> Rays:
    x, y, _ = lidar.directions()[0].T
    return Rays(Beams(lidar.altitude, *np.zeros((4, len(lidar.altitude)))), np.arctan2(y, x))


def _drive(world: World, indoors: bool, base: Predictor, random: Generator) -> Iterator[DenseScan]:
    """Every other scan of one drive, with what the scans before it offer."""
    scale = int(random.choice([2, 4, 8, 16], p=[0.06, 0.74, 0.15, 0.05]))
    lidar = random_lidar(random, indoors, INPUT_BEAMS * scale)
    lidar = replace(lidar, columns=min(lidar.columns, 1024), dropout=min(lidar.dropout, 0.005))
    speed = random.triangular(0, 1, 3) if indoors else random.triangular(0, 9, 19)
    start = random.uniform(0, PATH_LENGTH - speed * _SCANS_A_DRIVE * _PERIOD)
    motion = Motion(start, speed, random.normal(0, 0.15), random.uniform(0, 0.008))
    traffic = Traffic(world.terrain, random)
    traffic.fill(0 if indoors else int(random.integers(16)), int(random.integers(25)))

    rays, altitude = _rays(lidar), lidar.altitude.reshape(-1, scale).astype(np.float32)
    locator, sweeps = Locator(rays), deque[Sweep](maxlen=int(random.choice([3, 6, 10, 10, 10, 15])))
    offsets = ((np.arange(lidar.columns) / lidar.columns - 0.5) * _PERIOD).astype(np.float32)
    offsets *= random.random() < 0.75  # some drivers give no times
    wrong, drift = _POSE_ERROR * np.exp(random.normal(0, 0.7)), np.eye(4)
    hidden, patchy = random.integers(2**31), random.random() < 0.2
    for index in range(_SCANS_A_DRIVE):
        image = world.sweep(lidar, motion, index, traffic).range.astype(np.float32)
        obstruct(image, lidar, np.random.default_rng(hidden))
        if patchy:
            weaken(image, random)
        measured = image[::scale]
        sweep = Sweep.of(np.array(rays.points(image))[:, ::scale], measured > 0, 0, offsets)
        (true,) = world.poses(lidar, motion, np.array([(index + 0.5) * _PERIOD]))
        slip = advance(random.standard_t(4, 6) * wrong, 1)
        sweep.pose = drift @ true @ slip
        drift = sweep.pose @ np.linalg.inv(true)
        if sweeps:
            sweep.twist = twist_between(sweeps[-1].pose, sweep.pose, _PERIOD)
            sweeps[-1].settle(sweep.twist)
            if index % 2:
                past = gathered(sweeps, sweep.pose)
                recalled = recall(past, locator, measured, offsets, sweep.twist)
                outputs = base.outputs(measured, altitude, Settings())
                yield DenseScan(image, lidar.altitude, stacked(measured, outputs, recalled.planes))
        sweeps.append(sweep)


def simulate_drives(
    count: int, seed: int, kinds: tuple[str, ...] = MIXED_KINDS
) -> Iterator[DenseScan]:
    """Scans with the planes that the memory network would get for them after `fast`."""
    random, base = np.random.default_rng(seed), Predictor(Settings(device="cpu"))
    for scene in range(count):
        kind = kinds[scene % len(kinds)]
        world = World(kind, [seed, scene])
        for _ in range(_DRIVES_A_SCENE):
            for scan in _drive(world, kind == "indoors", base, random):
                yield scan
                if not (count := count - 1):
                    return


def simulator_for(architecture: str) -> Callable[..., Iterator[DenseScan]]:
    """What makes that network's scans, from a count, a seed and perhaps kinds of place."""
    return simulate_drives if architecture == MEMORY else simulate
