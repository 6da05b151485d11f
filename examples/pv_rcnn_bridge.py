"""Run OpenPCDet's PV-RCNN on the `pv-rcnn` layout, and publish its boxes for RViz.

From OpenPCDet's tools folder:
    python3 pv_rcnn_bridge.py cfgs/kitti_models/pv_rcnn.yaml pv_rcnn_8369.pth /lidar_sr/points
"""

import math
import sys
from contextlib import suppress

import numpy as np
import rclpy
from pv_rcnn import PvRcnn
from rclpy.executors import ExternalShutdownException
from rclpy.qos import QoSProfile
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker, MarkerArray


def box_marker(index: int, box: list[float], name: str, cloud: PointCloud2) -> Marker:
    """Make a green marker of a box, in the cloud's frame."""
    marker = Marker(header=cloud.header, ns=name, id=index, type=Marker.CUBE)
    centre, size, turn = marker.pose.position, marker.scale, marker.pose.orientation
    centre.x, centre.y, centre.z, size.x, size.y, size.z, heading = box
    turn.z, turn.w = math.sin(heading / 2), math.cos(heading / 2)
    marker.color.g, marker.color.a = 1.0, 0.4
    return marker


def main(config: str, weights: str, topic: str) -> None:
    """Detect in each cloud on the topic, until interrupted."""
    detector = PvRcnn(config, weights)
    rclpy.init()
    node = rclpy.create_node("pv_rcnn")
    boxes = node.create_publisher(MarkerArray, "~/boxes", 1)

    def detect(cloud: PointCloud2) -> None:
        found = detector(np.frombuffer(cloud.data, np.float32).reshape(-1, 4).copy())
        markers = [box_marker(i, box, name, cloud) for i, (*box, name, _) in enumerate(found, 1)]
        boxes.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers]))

    node.create_subscription(PointCloud2, topic, detect, QoSProfile(depth=1))
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main(*sys.argv[1:])
