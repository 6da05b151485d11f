"""A simulated drive, and playing one to the node or into a bag."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lidar_sr_ros.cloud.codec import as_records, stamp_ns
from lidar_sr_ros.recordings.bag_writer import BagWriter, write_cloud
from lidar_sr_ros.recordings.events import CLOUD, Message, Stamped, Topic
from lidar_sr_ros.sensor.geometry import TURN, Beams, Rays
from lidar_sr_ros.settings import PERIOD_NS

if TYPE_CHECKING:
    from lidar_sr_ros.experiments.probe import Probe

_SEED = 6
OS1_16, _HEIGHT = np.radians(np.linspace(16.6, -15, 16)), 1.8  # its beams, and its height on a car


def street_drive(count: int, columns: int = 1024) -> list[np.ndarray]:
    """Simulate the clouds of a 16-beam Ouster on a car."""
    from lidar_sr_ros.simulation.drive import World
    from lidar_sr_ros.simulation.lidar import Lidar

    lidar = Lidar(OS1_16, columns)
    return [scan.points() for scan in World("street", _SEED).drive(lidar, count)]


def endless_avenue(count: int = 100, step: float = 0.4) -> list[np.ndarray]:
    """Simulate clouds `step` metres apart, among boxes that repeat, and through traffic.

    Played in a loop, they lead ever on.
    """
    random = np.random.default_rng(_SEED)
    period = count * step
    low = random.uniform((0, 4, -2), (period, 20, -2), (30, 3)) * np.resize(
        [(1, 1, 1), (1, -1, 1)], (30, 3)
    )
    boxes = np.stack([low, low + random.uniform(0.5, (5, 3, 9), low.shape)], 1)
    boxes = np.concatenate([boxes + np.array([period * each, 0, 0]) for each in range(-2, 3)])
    # Cars come the other way, and drive ahead, at speeds that let the loop close.
    cars = np.array(
        [[(x, y, -1.6), (x + 4.3, y + 1.8, -0.3)] for x in (0, 13, 27) for y in (1.6, -3.4)]
    )
    cars = np.concatenate([cars + np.array([period * each, 0, 0]) for each in range(-3, 4)])
    speeds = np.where(cars[:, :1, 1:2] > 0, -1, 2) * np.array([step, 0, 0])
    grid = Rays(Beams(OS1_16, *np.zeros((4, 16))), -TURN * (np.arange(1024) + 0.5) / 1024)
    rays = np.array(grid.points(np.ones((16, 1024), np.float32)))
    clouds = []
    for index in range(count):
        ranges = np.where(rays[2] < 0, -_HEIGHT / rays[2], np.inf)
        for box in (np.vstack([boxes, cars + speeds * index]) - (step * index, 0, 0)).astype("f4"):
            ends = box[:, :, None, None] / rays
            enter = ends.min(0).max(0)
            leave = ends.max(0).min(0)
            ranges = np.where((enter > 0) & (enter < leave), np.minimum(ranges, enter), ranges)
        clouds.append(
            as_records(np.moveaxis(rays * np.where(ranges < 1.5 * period, ranges, np.nan), 0, -1))
        )
    return clouds


def write_drive(path: Path, scans: Iterable[np.ndarray]) -> None:
    """Write a bag of these clouds at 10 Hz."""
    topic = Topic("/ouster/points", CLOUD)
    with ExitStack() as stack:
        writer = BagWriter(path, "mcap", [topic], stack)
        for index, points in enumerate(scans, 1):
            stamp = index * PERIOD_NS
            writer.write(Message(topic, stamp, write_cloud(Stamped(points, stamp, "os_lidar"))))


def play(
    probe: "Probe", scans: Iterable[np.ndarray], rate: float | None = None
) -> tuple[list[float], Any]:
    """Publish the scans, and return the seconds until each answer came, and the last answer.

    They go out at `rate` a second. Without one, each waits for the answer to the one before.
    """
    from lidar_sr_ros.experiments.probe import LONGEST_WAIT, scan_message

    got = probe.listen()
    sent = dict[int, float]()
    latencies = list[float]()
    probe.connect()

    def collect() -> None:
        latencies.extend(at - sent[stamp_ns(message.header)] for at, message in got[:-1])
        del got[:-1]

    def answered() -> bool:
        return bool(got) and stamp_ns(got[-1][1].header) == max(sent)

    start = time.monotonic()
    for index, points in enumerate(scans, 1):
        message = scan_message(points, index * PERIOD_NS)
        sent[index * PERIOD_NS] = time.monotonic()
        probe.publisher.publish(message)
        if rate:
            probe.spin(start + index / rate - time.monotonic())
        else:
            probe.until(answered, LONGEST_WAIT)
        collect()
    probe.until(answered, LONGEST_WAIT)
    collect()
    return [*latencies, got[0][0] - sent[max(sent)]], got[0][1]
