"""Writing ROS 2 bags."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.recordings.events import CLOUD, STRING, TYPES, Message, Stamped, Topic
from lidar_sr_ros.recordings.storage import NO_HASH, Writer

_VERSION: Final = 8  # the last whose metadata.yaml holds QoS as text, as Humble expects


def header_of(stamp_ns: int, frame_id: str) -> Any:
    """Make a std_msgs/Header."""
    stamp = TYPES.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    return TYPES.types["std_msgs/msg/Header"](stamp, frame_id)


def write_cloud(cloud: Stamped, *, is_dense: bool = False) -> memoryview:
    """Serialize a cloud as a PointCloud2 in CDR."""
    types = TYPES.types
    points = np.ascontiguousarray(cloud.points)
    message = types[CLOUD](
        header=header_of(cloud.stamp_ns, cloud.frame_id),
        data=codec.as_bytes(points),
        is_dense=is_dense,
        **codec.describe(points, types["sensor_msgs/msg/PointField"]),
    )
    return TYPES.serialize_cdr(message, CLOUD)


def write_text(text: str) -> memoryview:
    """Serialize text as a String in CDR."""
    return TYPES.serialize_cdr(TYPES.types[STRING](text), STRING)


class BagWriter:
    """A new bag in a folder, with `mcap` or `db3` storage. `stack` closes it."""

    def __init__(
        self,
        path: Path,
        storage: str,
        topics: list[Topic],
        stack: ExitStack,
        notes: Mapping[str, str] | None = None,
    ) -> None:
        # Humble plays MCAP only with a plugin that it does not come with.
        plugin = StoragePlugin.MCAP if storage == "mcap" else StoragePlugin.SQLITE3
        self._writer = stack.enter_context(Writer(path, version=_VERSION, storage_plugin=plugin))
        for key, value in (notes or {}).items():
            self._writer.set_custom_data(key, str(value))
        self._connections = {topic: self._connect(topic) for topic in topics}

    def _connect(self, topic: Topic) -> Connection:
        definition = topic.definition
        digest = topic.digest
        if not definition and topic.msgtype in TYPES.types:
            definition = TYPES.generate_msgdef(topic.msgtype, ros_version=2)[0]
            digest = TYPES.hash_rihs01(topic.msgtype)
        return self._writer.add_connection(
            topic.name,
            topic.msgtype,
            msgdef=definition,
            rihs01=digest or NO_HASH,
            offered_qos_profiles=topic.qos,
        )

    def write(self, message: Message) -> None:
        """Add a message, and its topic if that is new."""
        if message.topic not in self._connections:
            self._connections[message.topic] = self._connect(message.topic)
        self._writer.write(self._connections[message.topic], message.time_ns, message.data)
