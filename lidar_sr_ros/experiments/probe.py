"""The node in a process of its own, with a publisher and subscribers round it.

The demo, the benchmark and the tests all drive it this way. Traffic stays on this machine.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from lidar_sr_ros.errors import LidarSrError
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.ros import dds
from lidar_sr_ros.ros.messages import cloud_message

COMMAND = (sys.executable, "-m", "lidar_sr_ros.ros.main")
LONGEST_WAIT = (
    600  # seconds; the first start compiles, which takes minutes on a slow or busy machine
)


def confine() -> None:
    """Keep this process and its children off the network, and apart from any real robot's topics."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY", *dds.VARIABLES):
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    domains = [each for each in range(40, 100) if str(each) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = str(domains[os.getpid() % len(domains)])
    os.environ.update(dds.environment(os.environ))


def unprepared() -> dict[str, str]:
    """Return this environment without any set-up of DDS, as a user's shell has it."""
    return {name: value for name, value in os.environ.items() if name not in dds.VARIABLES}


def scan_message(points: np.ndarray, stamp_ns: int) -> PointCloud2:
    """Make the message that a driver would publish for 2-D records."""
    return cloud_message(Cloud(points, shift_ns=stamp_ns), Header(frame_id="os_lidar"))


class Probe:
    """A running node, as a context manager.

    `received` holds (time.monotonic(), message) pairs by topic.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        reliable: bool = False,
        command: Sequence[str] = COMMAND,
    ) -> None:
        confine()
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        file = Path(self._folder.name, "parameters.yaml")
        file.write_text(
            yaml.safe_dump(
                {"/**/lidar_sr": {"ros__parameters": {"use_sim_time": False, **(parameters or {})}}}
            )
        )
        os.environ["ROS_LOG_DIR"] = self._folder.name
        with self._log.open("w") as log:
            arguments = [*command, "--ros-args", "--params-file", str(file)]
            self.process = subprocess.Popen(arguments, stdout=log, stderr=log, env=unprepared())
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node("lidar_sr_probe", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self.publisher = self.node.create_publisher(
            PointCloud2, "/ouster/points", QoSProfile(depth=5, reliability=reliability)
        )
        self.received: dict[str, list[tuple[float, Any]]] = {}

    def listen(
        self, topic: str = "/lidar_sr/points", kind: Any = PointCloud2, qos: Any = 10
    ) -> list[tuple[float, Any]]:
        """Collect a topic's messages."""
        got = self.received[topic] = []
        self.node.create_subscription(
            kind, topic, lambda each: got.append((time.monotonic(), each)), qos
        )
        return got

    def log(self) -> str:
        """Return what the node has printed."""
        return self._log.read_text()

    def spin(self, seconds: float) -> None:
        """Receive for so long."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def until(self, condition: Callable[[], object], seconds: float = 60) -> None:
        """Receive until the condition holds."""
        end = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > end or self.process.poll() is not None:
                raise LidarSrError(f"the node did not answer; its log ends: {self.log()[-1500:]}")
            self._executor.spin_once(timeout_sec=0.01)

    def connect(self) -> None:
        """Wait until the node is ready, and both sides have found each other."""
        self.until(
            lambda: "ready:" in self.log() and self.publisher.get_subscription_count(), LONGEST_WAIT
        )
        self.until(lambda: all(self.node.count_publishers(topic) for topic in self.received))
        self.spin(0.5)

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self._executor.shutdown()
            self.node.destroy_node()
            self._context.try_shutdown()
            self._folder.cleanup()
