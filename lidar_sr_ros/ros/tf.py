"""/tf and /tf_static. tf2_ros would add a second buffer of transforms, and calls that wait."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from transforms3d.quaternions import mat2quat

from lidar_sr_ros.cloud.layouts import DETECTOR_FRAME
from lidar_sr_ros.rig.transforms import detector_pose

try:
    from geometry_msgs.msg import TransformStamped
    from tf2_msgs.msg import TFMessage
except ModuleNotFoundError:  # every ROS has it, but rclpy's wheels do not
    TFMessage = None

_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def _topics(node: Node, name: str) -> list[str]:
    """Return the names of a tf topic: at the root, and in each namespace down to the node's."""
    parts = list(filter(None, node.get_namespace().split("/")))
    names = ["/".join(["", *parts[:depth], name]) for depth in range(len(parts) + 1)]
    return list({node.resolve_topic_name(each): each for each in names}.values())


def subscribe(node: Node, take: Callable[..., None]) -> list[Any]:
    """Subscribe to tf. Each message goes to `take`, which is told whether it is `static`.

    In a namespace, the topics there count too, since Nav2 moves a robot's tf into its own.
    """
    if not TFMessage:
        return []
    lossy = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
    return [
        node.create_subscription(TFMessage, topic, partial(take, static=static), qos)
        for name, static, qos in (("tf", False, lossy), ("tf_static", True, _LATCHED))
        for topic in _topics(node, name)
    ]


class DetectorFrame:
    """The frame of the `pv-rcnn` layout. It bears the node's namespace, so that each lidar has its own."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._sent = ("", tuple[float, ...]())
        self.name = f"{node.get_namespace()}/{DETECTOR_FRAME}".lstrip("/")
        latest = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        topics = _topics(node, "tf_static") if TFMessage else []
        self.publishers = [node.create_publisher(TFMessage, each, latest) for each in topics]

    def announce(self, header: Any, mount: tuple[float, ...]) -> None:
        """Publish its transform from a cloud's frame, if that has changed."""
        if not self.publishers or self._sent == (header.frame_id, mount):
            return
        self._sent = (header.frame_id, mount)
        pose = np.linalg.inv(detector_pose(mount))
        link = TransformStamped(header=header, child_frame_id=self.name)
        at = link.transform.translation
        turn = link.transform.rotation
        at.x, at.y, at.z = map(float, pose[:3, 3])
        turn.w, turn.x, turn.y, turn.z = map(float, mat2quat(pose[:3, :3]))
        for publisher in self.publishers:
            publisher.publish(TFMessage(transforms=[link]))
