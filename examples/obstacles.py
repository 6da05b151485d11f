"""Publish a box round each obstacle in the dense cloud, on /obstacles/boxes.

Give the lidar's height over the ground, in metres:
    python3 obstacles.py 1.8
"""

import sys
from contextlib import suppress

import numpy as np
import rclpy
from clustering import VOXEL, above_ground, clusters
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker, MarkerArray


def returns_of(cloud: PointCloud2) -> np.ndarray:
    """Return a cloud's (N, 3) points. Its x, y and z must be float32, as drivers give them."""
    offsets = {each.name: each.offset for each in cloud.fields}
    count = cloud.width * cloud.height
    axes = [np.ndarray(count, "<f4", cloud.data, offsets[axis], cloud.point_step) for axis in "xyz"]
    points: np.ndarray = np.stack(axes, 1)[np.isfinite(axes[0])]
    return points


def box_marker(index: int, points: np.ndarray, cloud: PointCloud2) -> Marker:
    """Make an orange box round some points, along the cloud's axes."""
    marker = Marker(header=cloud.header, id=index, type=Marker.CUBE)
    centre, size = marker.pose.position, marker.scale
    centre.x, centre.y, centre.z = ((points.min(0) + points.max(0)) / 2).tolist()
    size.x, size.y, size.z = (np.ptp(points, axis=0) + VOXEL).tolist()
    marker.color.r, marker.color.g, marker.color.a = 1.0, 0.6, 0.4
    return marker


def main(height: float) -> None:
    """Find the obstacles in each cloud, until interrupted."""
    rclpy.init()
    node = rclpy.create_node("obstacles")
    boxes = node.create_publisher(MarkerArray, "~/boxes", 1)

    def find(cloud: PointCloud2) -> None:
        found = clusters(above_ground(returns_of(cloud), height))
        markers = [box_marker(index, each, cloud) for index, each in enumerate(found, 1)]
        boxes.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers]))

    node.create_subscription(PointCloud2, "/lidar_sr/points", find, 1)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main(float(sys.argv[1]))
