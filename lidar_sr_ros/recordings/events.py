"""What a recording is to the rest of the package: a stream of events."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.errors import CloudError, LidarSrError, RecordingError, one_line

log = logging.getLogger(__name__)
CLOUD, STRING = "sensor_msgs/msg/PointCloud2", "std_msgs/msg/String"
ODOMETRY, IMU, TF = "nav_msgs/msg/Odometry", "sensor_msgs/msg/Imu", "tf2_msgs/msg/TFMessage"
TYPES = get_typestore(Stores.ROS2_HUMBLE)
VELODYNE_SCAN = "velodyne_msgs/msg/VelodyneScan"
OTHER_PACKETS = (
    "Only Ouster's and Velodyne's packets are read. For another lidar, play them through its "
    "ROS driver, such as nebula, rslidar_sdk or hesai_ros_driver, and `ros2 bag record` its PointCloud2"
)


@dataclass(frozen=True, eq=False)
class Topic:
    """A bag's topic. Its definition and digest are empty where the bag has none."""

    name: str
    msgtype: str
    definition: str = ""
    digest: str = ""
    qos: list[Any] = field(default_factory=list)
    count: int = 0


@dataclass(frozen=True)
class Message:
    """A message to copy, in CDR."""

    topic: Topic
    time_ns: int
    data: bytes | memoryview

    def decoded(self) -> Any:
        """Return the message of a standard type, or None if it is damaged, which is logged."""
        try:
            return TYPES.deserialize_cdr(self.data, self.topic.msgtype)
        except Exception as error:  # noqa: BLE001  rosbags lets struct, codec and assertion errors through
            log.warning(
                "a message on %s is damaged, and is not used: %s", self.topic.name, one_line(error)
            )
            return None


@dataclass(frozen=True)
class Stamped:
    """Points with their header."""

    points: np.ndarray
    stamp_ns: int
    frame_id: str


@dataclass(frozen=True)
class RecordedScan:
    """One scan. `read` raises `CloudError` for a bad one, which need not end the recording."""

    name: str
    time_ns: int
    read: Callable[[], Stamped]


Event = Message | RecordedScan | str  # text is Ouster metadata


@dataclass(frozen=True)
class Recording:
    """An open recording."""

    format: (
        str  # mcap, db3, pcd, bin or npy: what it is best written as; empty for a program's arrays
    )
    events: Iterator[Event]
    scan_count: int | None = None
    topics: list[Topic] = field(default_factory=list)  # empty unless it is a bag
    notes: Mapping[str, str] = field(default_factory=dict)  # a bag's custom_data
    static_transforms: Iterable[Message] = ()  # they are among the events too, but perhaps late

    def scans(self) -> Iterator[RecordedScan]:
        """Yield the scans among the events, which this uses up."""
        return (event for event in self.events if isinstance(event, RecordedScan))

    def odometry(self, name: str) -> Topic:
        """Return the odometry topic of that name, or raise an error that lists the others."""
        known = {each.name.lstrip("/"): each for each in self.topics if each.msgtype == ODOMETRY}
        if not (topic := known.get(name.lstrip("/"))) or not topic.count:
            others = ", ".join(each.name for each in known.values() if each.count) or "none"
            raise RecordingError(
                f"there is no nav_msgs/Odometry on {name}; the recording has {others}"
            )
        return topic


def is_static(topic: Topic) -> bool:
    """Return whether a topic of transforms is /tf_static, in any namespace."""
    return topic.name.endswith("tf_static")


def read_cloud(data: bytes | memoryview) -> Stamped:
    """Decode a PointCloud2 from CDR."""
    try:
        message: Any = TYPES.deserialize_cdr(data, CLOUD)
    except Exception as error:  # rosbags lets struct, codec and assertion errors through
        raise CloudError(f"the message is not a whole PointCloud2: {one_line(error)}") from error
    return Stamped(codec.decode(message), codec.stamp_ns(message.header), message.header.frame_id)


@contextmanager
def reading(path: Path, kind: type[LidarSrError] = RecordingError) -> Iterator[None]:
    """Turn a library's failure on a damaged file into an error that names the file."""
    try:
        yield
    except (LidarSrError, ModuleNotFoundError, MemoryError):
        raise
    except OSError as error:
        raise kind(f"cannot read {path}: {error.strerror or one_line(error)}") from error
    except Exception as error:
        raise kind(f"{path} is damaged or cut off: {one_line(error)}") from error
