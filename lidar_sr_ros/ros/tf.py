"""/tf and /tf_static. tf2_ros would add a second buffer of transforms, and calls that wait."""

from collections.abc import Callable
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


def subscribe(node: Node, take: Callable[..., None]) -> list[Any]:
    """Subscribe to tf. Each message goes to `take`, which is told whether it is `static`."""
    if not TFMessage:
        return []
    lossy = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
    return [
        node.create_subscription(TFMessage, "/tf", lambda each: take(each, static=False), lossy),
        node.create_subscription(
            TFMessage, "/tf_static", lambda each: take(each, static=True), _LATCHED
        ),
    ]


class DetectorFrame:
    """The frame of the `pv-rcnn` layout. It bears the node's namespace, so that each lidar has its own."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._sent = ("", tuple[float, ...]())
        self.name = f"{node.get_namespace()}/{DETECTOR_FRAME}".lstrip("/")
        latest = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.publisher = TFMessage and node.create_publisher(TFMessage, "/tf_static", latest)

    def announce(self, header: Any, mount: tuple[float, ...]) -> None:
        """Publish its transform from a cloud's frame, if that has changed."""
        if not self.publisher or self._sent == (header.frame_id, mount):
            return
        self._sent = (header.frame_id, mount)
        pose = np.linalg.inv(detector_pose(mount))
        link = TransformStamped(header=header, child_frame_id=self.name)
        at = link.transform.translation
        turn = link.transform.rotation
        at.x, at.y, at.z = map(float, pose[:3, 3])
        turn.w, turn.x, turn.y, turn.z = map(float, mat2quat(pose[:3, :3]))
        self.publisher.publish(TFMessage(transforms=[link]))
