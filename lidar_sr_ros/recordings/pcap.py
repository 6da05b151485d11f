"""What can be told of a pcap file without decoding its packets."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from lidar_sr_ros.errors import RecordingError

_PCAP_ORDERS: dict[bytes, Literal["little", "big"]] = {
    bytes.fromhex("d4c3b2a1"): "little",
    bytes.fromhex("4d3cb2a1"): "little",
    bytes.fromhex("a1b2c3d4"): "big",
    bytes.fromhex("a1b23c4d"): "big",
}
_FILE_HEADER, _RECORD_HEADER = 24, 16  # bytes
_VELODYNE_PACKET = 1206  # bytes, at the end of a record
_VELODYNE_FLAG = bytes.fromhex("ffee")  # with which it begins
_LOOKED_AT = 2000  # records


def _records(path: Path) -> Iterator[tuple[int, int]]:
    """Yield where each record's data begins and ends. A file of another format has none."""
    size = path.stat().st_size
    with path.open("rb") as file:
        order = _PCAP_ORDERS.get(file.read(4))
        end = _FILE_HEADER
        while order and end < size:
            file.seek(end + 8)
            start = end + _RECORD_HEADER
            end = start + int.from_bytes(file.read(4), order)
            yield start, end


def check_whole(path: Path) -> None:
    """Refuse a pcap whose last record is cut off, which a decoder would take for its end."""
    if max((end for _, end in _records(path)), default=0) > path.stat().st_size:
        raise RecordingError(
            f"{path} is cut off inside a packet: `editcap -F pcap` saves the whole ones"
        )


def is_velodynes(path: Path) -> bool:
    """Return whether one of the first records is a UDP packet of a Velodyne's size and start."""
    with path.open("rb") as file:
        for start, end in islice(_records(path), _LOOKED_AT):
            if end - start >= _VELODYNE_PACKET + 8:
                file.seek(end - _VELODYNE_PACKET - 4)
                length, _, flag = (file.read(2) for _ in range(3))
                if int.from_bytes(length, "big") == _VELODYNE_PACKET + 8 and flag == _VELODYNE_FLAG:
                    return True
    return False
