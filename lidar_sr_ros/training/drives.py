"""Drives for a memory network. The pipeline's stages give its inputs, and withheld beams its truth."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.cloud.motion import advance
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.evaluation.withholding import Task
from lidar_sr_ros.inference import migration
from lidar_sr_ros.memory.slots import slots_of
from lidar_sr_ros.sensor.projection import Projector
from lidar_sr_ros.settings import MOST_SCANS, PERIOD_NS
from lidar_sr_ros.simulation.drive import Motion, World
from lidar_sr_ros.simulation.scenes import PATH_LENGTH
from lidar_sr_ros.simulation.traffic import Traffic
from lidar_sr_ros.training.data import INPUT_BEAMS, DenseScan
from lidar_sr_ros.training.synthetic import MIXED_KINDS, obstruct, random_lidar, simulate, weaken
from lidar_sr_ros.upsampler import Upsampler

_SCANS_A_DRIVE, _DRIVES_A_SCENE = 22, 2
# Real lasers and real registration are less exact than simulated ones. In metres and radians.
_POSE_ERROR = np.array([0.006, 0.006, 0.004, 2e-4, 2e-4, 2e-4])


class DriveExamples:
    """Takes drives through `fast` and the memory, for one version of the evidence."""

    def __init__(self, evidence: int) -> None:
        self._fuser = migration.fuser(evidence)
        self._upsampler = Upsampler(device="cpu", threads=1, memory=MOST_SCANS, warm_up=False)

    def examples(
        self,
        drive: Iterable[tuple[int, Task]],
        every: int = 1,
        slip: Callable[[], np.ndarray] = lambda: np.eye(4),
    ) -> Iterator[DenseScan]:
        """Yield every so-many of the stamped scans, if the map offers them anything.

        `slip` spoils each pose.
        """
        upsampler = self._upsampler
        upsampler.reset()
        assert upsampler.memory
        for index, (stamp_ns, task) in enumerate(drive):
            scan = replace(task.scan, clock_ns=stamp_ns)
            recall = upsampler.recall(scan)
            assert recall
            recall = recall.at(replace(recall.pose, matrix=recall.pose.matrix @ slip()))
            upsampler.memory.insert(recall)
            if index % every < every - 1:
                continue
            stages = upsampler.upsample(scan, recall, outputs=())
            if stages.earlier and stages.slots:
                slots = slots_of(stages.earlier, scan.shape, self._fuser.reach(scan.scale))
                images = self._fuser.images(scan, stages.alone, slots)
                no_intensity = np.broadcast_to(np.float32(0), task.true_range.shape)
                yield DenseScan(task.true_range, scan.dense.altitude.ravel(), no_intensity, images)


def _drive(world: World, indoors: bool, random: Generator) -> Iterator[tuple[int, Task]]:
    scale = int(random.choice([2, 4, 8, 16], p=[0.06, 0.76, 0.14, 0.04]))
    lidar = random_lidar(random, indoors, INPUT_BEAMS * scale)
    lidar = replace(lidar, columns=min(lidar.columns, 1024), dropout=min(lidar.dropout, 0.005))
    lidar = replace(lidar, relief=random.choice(np.array([0, 0.01, 0.02, 0.04])) * (not indoors))
    speed = random.triangular(0, 1, 3) if indoors else random.triangular(0, 8, 18)
    speed *= random.random() > 0.15  # it waits at a junction
    start = random.uniform(0, PATH_LENGTH - speed * _SCANS_A_DRIVE * PERIOD_NS / 1e9)
    motion = Motion(start, speed, random.normal(0, 0.15), random.uniform(0, 0.008))
    traffic = Traffic(world.terrain, random)
    vehicles, cyclists = (0, 0) if indoors else map(int, random.integers((20, 6)))
    traffic.fill(vehicles, cyclists, int(random.integers(25)))
    hidden = random.integers(2**31)
    patchy = random.random() < 0.2
    timed = random.random() < 0.75
    projector = Projector(quiet=True, upright=False)
    for index in range(_SCANS_A_DRIVE):
        sweep = world.sweep(lidar, motion, index, traffic)
        obstruct(sweep.range, lidar, np.random.default_rng(hidden))
        if patchy:
            weaken(sweep.range, random)
        points = sweep.points()
        points["t"] *= timed  # some drivers give no times
        with suppress(CloudError):  # a sensor that saw next to nothing
            task = Task.of(projector(points), len(points), aim=True)
            if len(task.truth) == len(points):
                yield (index + 1) * PERIOD_NS, task


def simulate_for(
    evidence: int, count: int, seed: int, kinds: tuple[str, ...] = MIXED_KINDS
) -> Iterator[DenseScan]:
    """Simulate so many scans for a network that reads this version of the evidence, or none."""
    if not evidence:
        yield from simulate(count, seed, kinds)
        return
    random = np.random.default_rng(seed)
    drives = DriveExamples(evidence)
    scene = 0
    while count:
        kind = kinds[scene % len(kinds)]
        world = World(kind, [seed, scene])
        scene = scene + 1
        for _ in range(_DRIVES_A_SCENE):
            error = _POSE_ERROR * np.exp(random.normal(-0.3, 0.7))

            def slip(error: np.ndarray = error) -> np.ndarray:
                return advance(random.standard_t(4, 6) * error, 1)

            for scan in drives.examples(_drive(world, kind == "indoors", random), 2, slip):
                yield scan
                if not (count := count - 1):
                    return
