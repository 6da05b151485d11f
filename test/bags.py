"""Small bags of one scan."""

from rosbags.convert.converter import LATCH
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from support import scan

from lidar_sr_ros.recordings.bag_writer import write_cloud, write_text
from lidar_sr_ros.recordings.events import CLOUD, STRING, TYPES, Stamped

POINTS = scan(width=64)


def cloud(index, points=POINTS):
    return bytes(write_cloud(Stamped(points, 10**9 + index, "os_lidar")))


def make_bag(
    path, messages=None, storage=StoragePlugin.MCAP, compression=CompressionMode.NONE, opener=Writer
):
    if messages is None:
        messages = [
            ("/note", STRING, bytes(write_text("hello"))),
            *(("/lidar", CLOUD, cloud(i)) for i in range(3)),
        ]
    writer, topics = opener(path, version=9, storage_plugin=storage), {}
    writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        writer.add_connection("/silent", STRING, typestore=TYPES)
        for index, (topic, kind, data) in enumerate(messages):
            if topic not in topics:
                topics[topic] = writer.add_connection(
                    topic, kind, typestore=TYPES, offered_qos_profiles=LATCH * (kind == STRING)
                )
            writer.write(topics[topic], 1000 + index, data)
    return path
