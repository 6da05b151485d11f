"""Count the measured and the generated points of each cloud on /lidar_sr/points."""

import numpy as np
import rclpy
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points


def count(message: PointCloud2) -> tuple[int, int]:
    """Return the numbers of measured and of generated points."""
    # Reshape here: reshape_organized_cloud swaps height and width in some releases.
    points = read_points(message, ["x", "y", "z", "confidence"])
    confidence = points.reshape(message.height, message.width)["confidence"]
    return int(np.sum(confidence == 1)), int(np.sum((confidence > 0) & (confidence < 1)))


def main() -> None:
    """Log both numbers for each cloud, until interrupted."""
    rclpy.init()
    node = rclpy.create_node("count_points")

    def report(message: PointCloud2) -> None:
        node.get_logger().info("{} measured and {} generated points".format(*count(message)))

    node.create_subscription(PointCloud2, "/lidar_sr/points", report, 1)
    rclpy.spin(node)


if __name__ == "__main__":
    main()
