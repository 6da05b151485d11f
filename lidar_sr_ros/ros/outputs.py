"""The publishers."""

import logging
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions, QoSPolicyKind
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from lidar_sr_ros.cloud.layouts import DETECTOR_FRAME
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.ros import messages
from lidar_sr_ros.ros.health import WARN, Health
from lidar_sr_ros.ros.inputs import OVERRIDABLE, events
from lidar_sr_ros.ros.settings import NodeSettings
from lidar_sr_ros.ros.tf import DetectorFrame

log = logging.getLogger(__name__)


class Outputs:
    """The publishers.

    They are reliable, which serves both kinds of subscriber, and shallow, so that a slow one loses
    old scans.
    """

    def __init__(self, node: Node, settings: NodeSettings, health: Health) -> None:
        self._node = node
        self._health = health
        self._lock = threading.Lock()
        self.active = False
        self.image_topic = settings.range_image_topic
        kinds = {each.output_topic: PointCloud2 for each in settings.outputs}
        self._publishers = {
            topic: node.create_publisher(
                kind,
                topic,
                QoSProfile(depth=2),
                event_callbacks=events.PublisherEventCallbacks(
                    incompatible_qos=partial(self._refused, node.resolve_topic_name(topic))
                ),
                qos_overriding_options=QoSOverridingOptions(
                    (*OVERRIDABLE, QoSPolicyKind.RELIABILITY)
                ),
            )
            for topic, kind in (kinds | {self.image_topic: Image}).items()
            if topic
        }
        self._detector = DetectorFrame(node) if settings.needs_mount else None

    def _refused(self, topic: str, event: Any) -> None:
        problem = f"a subscriber to {topic} has incompatible QoS"
        self._health.report("subscriber", WARN, problem, seconds=10)
        log.warning(
            "%s (%s), and gets nothing: change it, or use qos_overrides",
            problem,
            event.last_policy_kind,
        )

    def _send(self, topic: str, message: Any) -> None:
        with self._lock:
            if self.active:
                self._publishers[topic].publish(message)

    def send(self, topic: str, cloud: Cloud, header: Header, mount: tuple[float, ...]) -> None:
        """Publish a cloud, while the node is active; and before it, any frame that it was moved to."""
        if cloud.frame_id == DETECTOR_FRAME and self._detector:
            cloud = replace(cloud, frame_id=self._detector.name)
            with self._lock:
                if self.active:
                    self._detector.announce(header, mount)
        self._send(topic, messages.cloud_message(cloud, header))

    def wants_image(self) -> bool:
        """Return whether anyone listens to the range image."""
        with self._lock:
            return self.active and bool(
                self.image_topic and self._publishers[self.image_topic].get_subscription_count()
            )

    def send_image(self, points: np.ndarray, header: Header) -> None:
        """Publish an organized cloud's range image."""
        self._send(self.image_topic, messages.range_image(points, header))

    def close(self) -> None:
        """Remove the publishers, once no thread is using one."""
        with self._lock:
            self.active = False
            for publisher in self._publishers.values():
                self._node.destroy_publisher(publisher)
            for publisher in self._detector.publishers if self._detector else ():
                self._node.destroy_publisher(publisher)
