"""An Ouster's IMU packets and its frames, as the messages that its ROS driver would publish."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ouster.sdk import core
from rosbags.convert.converter import LATCH
from transforms3d.quaternions import mat2quat

from lidar_sr_ros.recordings.bag_writer import header_of
from lidar_sr_ros.recordings.events import IMU, TF, TYPES, Message, Topic

_TURN_VARIANCE, _ACCELERATION_VARIANCE = 6e-4, 0.01  # as the driver states them
_VECTOR, _QUATERNION = (TYPES.types[f"geometry_msgs/msg/{n}"] for n in ("Vector3", "Quaternion"))


class ImuDecoder:
    """Decodes one sensor's IMU packets.

    With `frames`, its transforms go out before its first sample.
    """

    def __init__(self, metadata: str, topic: str = "/ouster/imu", *, frames: bool = True) -> None:
        self._info = core.SensorInfo(metadata)
        self._topic = Topic(topic, IMU)
        self._frames = frames
        self._format = core.PacketFormat(self._info)

    def _transforms(self, stamp_ns: int) -> Any:
        poses = {
            "os_lidar": self._info.lidar_to_sensor_transform,
            "os_imu": self._info.imu_to_sensor_transform,
        }
        links = [
            TYPES.types["geometry_msgs/msg/TransformStamped"](
                header_of(stamp_ns, "os_sensor"),
                child,
                TYPES.types["geometry_msgs/msg/Transform"](
                    _VECTOR(*pose[:3, 3] / 1000), _QUATERNION(*np.roll(mat2quat(pose[:3, :3]), -1))
                ),
            )
            for child, pose in poses.items()
        ]
        return TYPES.serialize_cdr(TYPES.types[TF](links), TF)

    def frames(self, time_ns: int, stamp_ns: int = 0) -> Iterator[Message]:
        """Yield the sensor's /tf_static, on the first call only."""
        if self._frames:
            self._frames = False
            yield Message(Topic("/tf_static", TF, qos=LATCH), time_ns, self._transforms(stamp_ns))

    def add(self, data: Any, time_ns: int) -> Iterator[Message]:
        """Yield a packet's samples in m/s² and rad/s, stamped by the sensor's clock as its scans are."""
        packet = core.ImuPacket(self._format)
        if len(data) - len(packet.buf) not in (0, 1):  # older ROS drivers append a byte
            return
        packet.buf[:] = np.frombuffer(data, np.uint8, len(packet.buf))
        valid = packet.status() & 1 > 0
        for stamp, turn, push in zip(
            packet.timestamp()[valid], packet.gyro()[valid], packet.accel()[valid], strict=True
        ):
            yield from self.frames(time_ns, int(stamp))
            sample = TYPES.types[IMU](
                header_of(int(stamp), "os_imu"),
                _QUATERNION(0.0, 0.0, 0.0, 1.0),
                np.full(9, -1.0),  # it has no orientation
                _VECTOR(*turn),
                np.eye(3).ravel() * _TURN_VARIANCE,
                _VECTOR(*push),
                np.eye(3).ravel() * _ACCELERATION_VARIANCE,
            )
            yield Message(self._topic, time_ns, TYPES.serialize_cdr(sample, IMU))
