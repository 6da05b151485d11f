"""Outgoing messages. `data.frombytes` is a thousand times faster than assigning an array."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.results import Cloud


def cloud_message(cloud: Cloud, header: Header) -> PointCloud2:
    """Make the message of a cloud, under the input's header as the layout changes it."""
    message = PointCloud2(is_dense=cloud.is_dense, **codec.describe(cloud.points, PointField))
    message.header.frame_id = cloud.frame_id or header.frame_id
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(
        stamp_ns(header) + cloud.shift_ns, 10**9
    )
    message.data.frombytes(codec.as_bytes(cloud.points).data)
    return message


def range_image(points: np.ndarray, header: Header) -> Image:
    """Make an image of an organized cloud's distances, with NaN for no return."""
    height, width = points.shape
    message = Image(header=header, height=height, width=width, encoding="32FC1", step=4 * width)
    message.data.frombytes(
        np.sqrt(sum(points[axis] ** 2 for axis in "xyz")).astype("<f4").tobytes()
    )
    return message


def diagnostics(name: str, level: int, text: str, values: dict[str, str]) -> DiagnosticArray:
    """Make a message with one status, which is still to be stamped."""
    pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
    status = DiagnosticStatus(
        level=bytes([level]), name=name, message=text, hardware_id="lidar_sr", values=pairs
    )
    return DiagnosticArray(status=[status])
