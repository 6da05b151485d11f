"""Velodyne's packets, from a bag or a pcap, as the clouds that its ROS driver would publish."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import velodyne_decoder
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from velodyne_decoder import Config, PacketVector, PointField, ScanDecoder, VelodynePacket

from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.errors import CloudError, one_line
from lidar_sr_ros.recordings.events import VELODYNE_SCAN, RecordedScan, Stamped, reading
from lidar_sr_ros.recordings.pcap import check_whole

_POINT = np.dtype(
    [*((name, "<f4") for name in ("x", "y", "z", "intensity")), ("ring", "<u2"), ("time", "<f4")]
)
# Bags from Humble hold no definitions.
_DEFINITIONS = {
    "velodyne_msgs/msg/VelodynePacket": "builtin_interfaces/Time stamp\nuint8[1206] data",
    VELODYNE_SCAN: "std_msgs/Header header\nVelodynePacket[] packets",
}


@cache
def _types() -> Any:
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in _DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store


def _records(decoded: np.ndarray, later: float = 0.0) -> np.ndarray:
    """Convert the decoder's floats, whose times count from `later` seconds after the cloud's stamp."""
    points = np.empty((1, len(decoded)), _POINT)
    for name in _POINT.names or ():
        points[name] = decoded[:, PointField[name]]
    points["time"] += later
    return points


class Decoder:
    """Decodes one lidar's VelodyneScan messages. It learns the model from the packets."""

    def __init__(self) -> None:
        self._decoder = ScanDecoder(Config())

    def __call__(self, data: bytes | memoryview) -> Stamped:
        """Return the cloud of a message in CDR, under that message's header."""
        try:
            message = _types().deserialize_cdr(data, VELODYNE_SCAN)
            stamp = stamp_ns(message.header)
            packets = [
                VelodynePacket(stamp_ns(each) / 1e9, each.data.tobytes())
                for each in message.packets
            ]
            if not packets:
                raise CloudError("it has no packets")
            time, decoded = self._decoder.decode(PacketVector(packets))
        except Exception as error:  # neither library has an error class of its own
            raise CloudError(f"the VelodyneScan cannot be decoded: {one_line(error)}") from error
        later = time.host - stamp / 1e9
        return Stamped(
            _records(decoded, later if abs(later) < 1 else 0), stamp, message.header.frame_id
        )


def read_pcap(path: Path) -> Iterator[RecordedScan]:
    """Yield a pcap's turns, stamped as they were captured."""
    with reading(path):
        check_whole(path)
        for index, (time, decoded) in enumerate(velodyne_decoder.read_pcap(str(path))):
            time_ns = round(time.host * 1e9)
            yield RecordedScan(
                f"{index:06d}", time_ns, partial(Stamped, _records(decoded), time_ns, "velodyne")
            )
