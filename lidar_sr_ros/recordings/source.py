"""Opening any recording: guess its format, and find the scans in it."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.recordings import cloud_files
from lidar_sr_ros.recordings.bag_reader import Bag, open_bag
from lidar_sr_ros.recordings.events import (
    CLOUD,
    ODOMETRY,
    OTHER_PACKETS,
    STRING,
    TF,
    VELODYNE_SCAN,
    Event,
    Message,
    RecordedScan,
    Recording,
    Stamped,
    Topic,
    is_static,
    read_cloud,
)
from lidar_sr_ros.recordings.pcap import is_velodynes
from lidar_sr_ros.sensor.metadata import read_text

log = logging.getLogger(__name__)
_BAG_FILES = (".bag", ".mcap", ".db3")
_KITTI_FOLDERS = ("velodyne_points/data", "velodyne", "data")
_MOST_STATIC = 100  # messages; some tools repeat /tf_static all through a bag
_PACKET_START = 8  # a PacketMsg is CDR's header, a length, and the packet


def _advice(topics: list[Topic]) -> str:
    """Say what to run for scans in a form that is not read."""
    for topic in topics:
        if "CompressedPointCloud" in topic.msgtype:
            base, _, transport = topic.name.rpartition("/")
            return (
                ". Play the bag, and record the output of `ros2 run point_cloud_transport republish "
                f"--ros-args -p in_transport:={transport} -p out_transport:=raw "
                f"-r in/{transport}:={topic.name} -r out:={base}`"
            )
    packets = any(re.search("Packet|(?<!Laser)Scan$|UdpFrame", each.msgtype) for each in topics)
    return f". {OTHER_PACKETS}" if packets else ""


def _pick(bag: Bag, name: str) -> Topic:
    """Return the topic of the scans: the one named, or else the only one with clouds or packets."""
    filled = [topic for topic in bag.topics if topic.count]
    clouds = [topic for topic in filled if topic.msgtype == CLOUD]
    packets = [
        t for t in filled if t.msgtype.endswith("/PacketMsg") and t.name.endswith("lidar_packets")
    ]
    packets += [topic for topic in filled if topic.msgtype == VELODYNE_SCAN]
    found = (
        [t for t in clouds + packets if t.name.lstrip("/") == name.lstrip("/")]
        if name
        else clouds or packets
    )
    if len(found) == 1:
        return found[0]
    if found:
        raise RecordingError(
            f"{bag.path} has several cloud topics; choose with --topic: {', '.join(t.name for t in found)}"
        )
    listing = (
        ", ".join(f"{t.name} ({t.msgtype}, {t.count} messages)" for t in bag.topics) or "no topics"
    )
    raise RecordingError(
        f"{bag.path} has no PointCloud2 or lidar packets{' on ' + name if name else ''}; it has {listing}"
        + _advice(filled)
    )


def _metadata_topics(bag: Bag, scans: Topic, name: str) -> list[Topic]:
    texts = [topic for topic in bag.topics if topic.msgtype == STRING]
    wanted = name or scans.name.rpartition("/")[0] + "/metadata"
    found = [topic for topic in texts if topic.name.lstrip("/") == wanted.lstrip("/")]
    if name and not found:
        raise RecordingError(
            f"{bag.path} has no String topic {name}; it has {[t.name for t in texts]}"
        )
    return found


def _text(message: Message) -> str:
    decoded = message.decoded()
    return str(decoded.data) if decoded else ""


def _reader(scans: Topic) -> Callable[[bytes | memoryview], Stamped] | None:
    """Return what decodes the topic's messages, if each of them is a whole scan."""
    if scans.msgtype == VELODYNE_SCAN:
        from lidar_sr_ros.recordings.velodyne_packets import Decoder

        return Decoder()
    return read_cloud if scans.msgtype == CLOUD else None


def _batcher(bag: Bag, metadata: str) -> Any:
    if not metadata:
        raise RecordingError(
            f"{bag.path} has Ouster packets and no metadata topic: give --metadata FILE"
        )
    from lidar_sr_ros.recordings.ouster_packets import Batcher

    return Batcher(metadata)


def _imu_decoder(bag: Bag, scans: Topic, metadata: str) -> tuple[Topic | None, Any]:
    """Return the topic of the IMU's packets, unless the bag has them decoded, and their decoder."""
    from lidar_sr_ros.recordings.ouster_imu import ImuDecoder

    topics = {each.name: each for each in bag.topics}
    sensor = scans.name.rpartition("/")[0]
    packets = None if f"{sensor}/imu" in topics else topics.get(f"{sensor}/imu_packets")
    return packets, ImuDecoder(metadata, f"{sensor}/imu", frames="/tf_static" not in topics)


def _packet(message: Message) -> bytes | memoryview:
    size = int.from_bytes(message.data[4:_PACKET_START], "little" if message.data[1] else "big")
    return message.data[_PACKET_START : _PACKET_START + size]


def _bag_events(
    bag: Bag, scans: Topic, texts: list[Topic], given: str, *, copy: bool
) -> Iterator[Event]:
    # A recorder may get the latched metadata after the first scans.
    metadata = given or next(filter(None, map(_text, bag.messages(texts) if texts else ())), "")
    if metadata:
        yield metadata
    read = _reader(scans)
    batcher = None if read else _batcher(bag, metadata)
    count = 0
    imu_packets, imu = _imu_decoder(bag, scans, metadata) if batcher else (None, None)
    poses = [each for each in bag.topics if each.msgtype in (TF, ODOMETRY)]
    for message in bag.messages(bag.topics if copy else [scans, *texts, *poses]):
        yield message
        if message.topic in texts and not given and (text := _text(message)) not in ("", metadata):
            if batcher:
                yield from batcher.flush()
                batcher = _batcher(bag, text)
            yield (metadata := text)
        elif message.topic is imu_packets and imu:
            yield from imu.add(_packet(message), message.time_ns)
        elif message.topic is scans and batcher:
            yield from batcher.add(_packet(message), message.time_ns)
        elif message.topic is scans and read:
            yield RecordedScan(f"{count:06d}", message.time_ns, partial(read, message.data))
            count += 1
    if batcher:
        yield from batcher.flush()


def _first_transforms(bag: Bag) -> Iterator[Message]:
    """Yield the static transforms, of which a recorder may get some after the first scans."""
    static = [each for each in bag.topics if each.msgtype == TF and is_static(each) and each.count]
    if static:
        yield from islice(bag.messages(static), _MOST_STATIC)


def _pcap(path: Path, metadata: str) -> Recording:
    if is_velodynes(path):
        from lidar_sr_ros.recordings import velodyne_packets

        return Recording("db3", velodyne_packets.read_pcap(path))
    beside = [each for each in path.parent.glob("*.json") if path.stem.startswith(each.stem)]
    if not metadata and not beside:
        raise RecordingError(
            f"{path} needs its sensor's metadata: put {path.stem}.json beside it, or give --metadata. "
            + OTHER_PACKETS
        )
    from lidar_sr_ros.recordings.ouster_packets import read_pcap

    return Recording(
        "db3", read_pcap(path, metadata or read_text(max(beside, key=lambda each: len(each.stem))))
    )


def _files(path: Path) -> Recording:
    if path.is_dir() and not cloud_files.in_folder(path):
        path = next((path / each for each in _KITTI_FOLDERS if (path / each).is_dir()), path)
    paths = cloud_files.in_folder(path) if path.is_dir() else [path]
    formats = {each.suffix.lower()[1:] for each in paths}
    if len(formats) > 1 or len({each.stem for each in paths}) < len(paths):
        raise RecordingError(
            f"{path} mixes {' and '.join(sorted(formats))} files: keep one kind in a folder"
        )
    if not formats and any(each.suffix in _BAG_FILES for each in path.iterdir()):
        raise RecordingError(
            f"{path} has no metadata.yaml: run `ros2 bag reindex` on it, or name one of its files"
        )
    if not formats & set(cloud_files.READABLE):
        raise RecordingError(
            f"{path} is not a bag, a .pcap, a .pcd, .ply, .bin, .npy or .npz file, or a folder of those"
        )
    return Recording(
        formats.pop().replace("npz", "npy").replace("ply", "pcd"),
        cloud_files.as_scans(paths),
        len(paths),
    )


def _array_events(scans: Iterable[tuple[np.ndarray, int]]) -> Iterator[Event]:
    for index, item in enumerate(scans):
        if isinstance(item, np.ndarray) or len(item) not in (2, 3):
            raise RecordingError("each scan must come as (points, stamp_ns), perhaps with frame_id")
        points, stamp_ns, frame_id = (*item, "")[:3]
        # The scan may wait for later ones, while its program fills the same buffer again.
        cloud = partial(Stamped, np.array(points), int(stamp_ns), frame_id)
        yield RecordedScan(f"{index:06d}", int(stamp_ns), cloud)


def of_arrays(scans: Iterable[tuple[np.ndarray, int]]) -> Recording:
    """Make a recording of a program's points and stamps."""
    return Recording("", _array_events(scans))


@contextmanager
def open_recording(
    path: Path,
    topic: str = "",
    metadata_topic: str = "",
    metadata_file: str = "",
    *,
    copy: bool = True,
) -> Iterator[Recording]:
    """Open a recording of any format.

    With `copy`, a bag's events include the messages of all its topics, and not only
    those that the pipeline reads.
    """
    if not path.exists():
        raise RecordingError(f"{path} does not exist")
    path = path.parent if path.name == "metadata.yaml" else path
    given = read_text(Path(metadata_file).expanduser()) if metadata_file else ""
    with ExitStack() as stack:
        if (path / "metadata.yaml").is_file() or (
            path.is_file() and path.suffix.lower() in _BAG_FILES
        ):
            bag = open_bag(path, stack)
            scans = _pick(bag, topic)
            log.log(logging.INFO if copy else logging.DEBUG, "reading %s", scans.name)
            events = _bag_events(
                bag, scans, _metadata_topics(bag, scans, metadata_topic), given, copy=copy
            )
            yield Recording(
                bag.format,
                events,
                scans.count if scans.msgtype in (CLOUD, VELODYNE_SCAN) else None,
                bag.topics,
                bag.notes,
                static_transforms=_first_transforms(bag),
            )
        else:
            yield _pcap(path, given) if path.suffix.lower() == ".pcap" else _files(path)
