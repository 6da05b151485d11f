"""The subscriptions, and noticing what does not reach them."""

import logging
import os
import time
from collections.abc import Callable
from importlib import import_module, util
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions, QoSPolicyKind
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.ros import dds, parameters, tf
from lidar_sr_ros.ros.health import ERROR, WARN, Health, LossDetector
from lidar_sr_ros.ros.parameter_files import QOS_PREFIX
from lidar_sr_ros.ros.settings import NodeSettings
from lidar_sr_ros.upsampler import Upsampler

# Humble has the module under its old name.
events: Any = import_module(
    "rclpy.event_handler" if util.find_spec("rclpy.event_handler") else "rclpy.qos_event"
)
log = logging.getLogger(__name__)
OVERRIDABLE = (QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, QoSPolicyKind.DURABILITY)
_SILENCE = 2.0  # seconds without a scan that count as no input
_PATIENCE = 5.0  # before that is logged


def _reliability(offers: list[Any]) -> ReliabilityPolicy:
    lossy = any(each.reliability == ReliabilityPolicy.BEST_EFFORT for each in offers)
    return ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE


class Inputs:
    """Subscribes as reliably as the publishers allow, unless a QoS override says otherwise."""

    def __init__(
        self,
        node: Node,
        settings: NodeSettings,
        health: Health,
        on_cloud: Callable[[PointCloud2], None],
        upsampler: Upsampler,
    ) -> None:
        self._node = node
        self._name = settings.input_topic
        self._health = health
        self._on_cloud = on_cloud
        self._topic = node.resolve_topic_name(settings.input_topic)
        self._forced = f"{QOS_PREFIX}{self._topic}.subscription.reliability" in parameters.given(
            node
        )
        self._losses = LossDetector()
        self._heard = time.monotonic()
        self._complaint = ""
        # With no publisher yet, this is reliable; a best-effort one raises an event at once.
        self._clouds = self._subscribe(_reliability(self._offers()))
        # The driver latches its metadata; a bag player may not.
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        plain = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        quiet = events.SubscriptionEventCallbacks(use_default_callbacks=False)
        self._others = [
            node.create_subscription(
                String,
                settings.metadata_topic,
                lambda text: upsampler.set_metadata(text.data),
                qos,
                event_callbacks=quiet,
            )
            for qos in (latched, plain)
            if settings.metadata_topic
        ]
        if upsampler.reads_transforms:
            self._others += tf.subscribe(node, upsampler.rig.take_transforms)
        if upsampler.memory and settings.odometry_topic:
            from nav_msgs.msg import Odometry

            poses = node.create_subscription(
                Odometry,
                settings.odometry_topic,
                upsampler.rig.take_odometry,
                QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
            )
            self._others.append(poses)

    def _subscribe(self, reliability: ReliabilityPolicy) -> Any:
        policies = (*OVERRIDABLE, QoSPolicyKind.RELIABILITY) if self._forced else OVERRIDABLE
        return self._node.create_subscription(
            PointCloud2,
            self._name,
            self._receive,
            QoSProfile(depth=5, reliability=reliability),
            event_callbacks=events.SubscriptionEventCallbacks(
                incompatible_qos=lambda _: self._match(refused=True)
            ),
            qos_overriding_options=QoSOverridingOptions(policies),
        )

    def _offers(self) -> list[Any]:
        return [each.qos_profile for each in self._node.get_publishers_info_by_topic(self._topic)]

    def _match(self, *, refused: bool = False) -> list[Any]:
        """Follow the publishers' reliability, and return their QoS."""
        offers = self._offers()
        wanted = ReliabilityPolicy.BEST_EFFORT if refused else _reliability(offers)
        if (
            (offers or refused)
            and not self._forced
            and wanted != self._clouds.qos_profile.reliability
        ):
            self._node.destroy_subscription(self._clouds)
            self._clouds = self._subscribe(wanted)
            log.info("subscribing to %s as %s, like its publisher", self._topic, wanted.short_key)
        return offers

    def _receive(self, message: PointCloud2) -> None:
        self._heard = time.monotonic()
        self._complaint = ""
        self._health.count("received")
        self._health.clear("input")
        self._on_cloud(message)
        if lost := self._losses(stamp_ns(message.header)):
            self._health.count("lost", lost)
            self._health.report("lost", WARN, "scans are lost before they arrive")
            log.warning(
                "the stamps show %d scans lost on %s. %s", lost, self._topic, dds.remedy(os.environ)
            )

    def check(self) -> None:
        """Follow the publishers, and say why nothing arrives. The node calls this once a second."""
        offers = self._match()
        silent = time.monotonic() - self._heard
        ours = self._clouds.qos_profile
        if silent < _SILENCE:
            return
        lossy = ReliabilityPolicy.BEST_EFFORT
        volatile = DurabilityPolicy.VOLATILE
        problem = f"no input: nothing publishes {self._topic}"
        advice = "Start the driver, or set input_topic"
        if any(
            o.reliability == lossy != ours.reliability
            or o.durability == volatile != ours.durability
            for o in offers
        ):
            problem = f"no input: incompatible QoS on {self._topic}"
            advice = "Remove the qos_overrides for it"
        elif offers:
            problem = f"no input: {self._topic} has a publisher, but no scan arrives"
            advice = dds.remedy(os.environ)
        self._health.report("input", ERROR, problem)
        if silent > _PATIENCE and problem != self._complaint:
            log.warning("%s. %s", problem, advice)
            self._complaint = problem

    def close(self) -> None:
        """Unsubscribe from every input."""
        for subscription in (self._clouds, *self._others):
            self._node.destroy_subscription(subscription)
        self._health.clear("input")
