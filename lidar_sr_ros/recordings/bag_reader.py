"""ROS 1 and ROS 2 bags, as topics and CDR messages."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mcap.reader import make_reader
from rosbags import rosbag1
from rosbags.convert.converter import LATCH, STATIC_MSGTYPE_RENAMES
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.recordings.events import TYPES, Message, Topic, reading
from lidar_sr_ros.recordings.storage import Reader

_HEADER = "std_msgs/msg/Header"


@dataclass(frozen=True)
class Bag:
    """An open bag. Each of its own connections maps to a topic; several may map to one."""

    path: Path
    format: str
    connections: dict[Hashable, Topic]
    _read: Callable[[list[Any]], Iterable[tuple[Hashable, int, bytes | memoryview]]]
    notes: Mapping[str, str] = field(default_factory=dict)

    @property
    def topics(self) -> list[Topic]:
        """The bag's topics, each listed once."""
        return list(dict.fromkeys(self.connections.values()))

    def messages(self, topics: list[Topic]) -> Iterator[Message]:
        """Yield every message of these topics.

        It is an error if there are fewer than the bag lists.
        """
        count = 0
        with reading(self.path):
            for key, time_ns, data in self._read(
                [k for k, t in self.connections.items() if t in topics]
            ):
                count += 1
                yield Message(self.connections[key], time_ns, data)
        if count < (listed := sum(topic.count for topic in topics)):
            raise RecordingError(
                f"{self.path} is damaged or cut off: it has {count} of {listed} messages"
            )


def _merged(connections: dict[Hashable, Topic]) -> dict[Hashable, Topic]:
    topics: dict[tuple[str, str], Topic] = {}
    for each in connections.values():
        known = topics.get((each.name, each.msgtype))
        topics[each.name, each.msgtype] = (
            replace(known, count=known.count + each.count) if known else each
        )
    return {key: topics[each.name, each.msgtype] for key, each in connections.items()}


def _ros2(path: Path, stack: ExitStack) -> Bag:
    reader = stack.enter_context(Reader(path))
    # Where metadata.yaml and the files disagree on QoS, only the files' own connections find messages.
    files = getattr(reader.storage, "storages", [reader.storage])
    connections: list[Any] = [each for file in files for each in file.connections]
    if other := {each.ext.serialization_format for each in connections} - {"cdr"}:
        raise RecordingError(f"{path} holds messages in {', '.join(other)}, not in CDR")
    listed: dict[str, Any] = {each.topic: each for each in reader.connections}
    topics: dict[Hashable, Topic] = {}
    for each in connections:
        about = listed.get(each.topic, each)
        qos = each.ext.offered_qos_profiles or about.ext.offered_qos_profiles
        topics[id(each)] = Topic(
            each.topic,
            each.msgtype,
            each.msgdef.data,
            each.digest or about.digest,
            qos,
            each.msgcount,
        )
    if (found := sum(each.msgcount for each in connections)) < reader.message_count:
        raise RecordingError(
            f"{path} is damaged or cut off: it has {found} of {reader.message_count} messages"
        )

    def read(keys: list[Any]) -> Iterator[tuple[Hashable, int, bytes]]:
        chosen = [each for each in connections if id(each) in keys]
        return (
            (id(each), time_ns, data) for each, time_ns, data in reader.storage.messages(chosen)
        )

    kind = "db3" if files and files[0].path.suffix == ".db3" else "mcap"
    return Bag(path, kind, _merged(topics), read, reader.storage.metadata.custom or {})


def _from_ros1(
    path: Path, topics: dict[Hashable, Topic], read: Callable[[list[Any]], Iterable[Any]]
) -> Bag:
    """Translate ROS 1 definitions and messages. Only a header's `seq` has no place in ROS 2."""
    store = get_typestore(Stores.EMPTY)
    store.register({_HEADER: TYPES.fielddefs[_HEADER]})
    for key, topic in topics.items():
        msgtype = STATIC_MSGTYPE_RENAMES.get(topic.msgtype, topic.msgtype)
        store.register(
            {k: v for k, v in get_types_from_msg(topic.definition, msgtype).items() if k != _HEADER}
        )
        topics[key] = replace(
            topic, msgtype=msgtype, definition=store.generate_msgdef(msgtype, ros_version=2)[0]
        )

    def translate(keys: list[Any]) -> Iterator[tuple[Hashable, int, memoryview]]:
        return (
            (key, time_ns, store.ros1_to_cdr(data, topics[key].msgtype))
            for key, time_ns, data in read(keys)
        )

    return Bag(path, "db3", _merged(topics), translate)


def _ros1(path: Path, stack: ExitStack) -> Bag:
    reader = stack.enter_context(rosbag1.Reader(path))
    connections: list[Any] = reader.connections
    topics: dict[Hashable, Topic] = {
        c.id: Topic(
            c.topic, c.msgtype, c.msgdef.data, "", LATCH if c.ext.latching else [], c.msgcount
        )
        for c in connections
    }

    def read(keys: list[Any]) -> Iterator[Any]:
        return (
            (c.id, time_ns, data)
            for c, time_ns, data in reader.messages([c for c in connections if c.id in keys])
        )

    return _from_ros1(path, topics, read)


def _mcap(path: Path, stack: ExitStack) -> Bag:
    reader = make_reader(stack.enter_context(path.open("rb")), validate_crcs=True)
    if reader.get_header().profile != "ros1":
        return _ros2(path, stack)
    if not (summary := reader.get_summary()) or not summary.statistics:
        raise RecordingError(f"{path} has no index: run `mcap recover` on it")
    topics: dict[Hashable, Topic] = {}
    for key, channel in summary.channels.items():
        schema = summary.schemas[channel.schema_id]
        count = summary.statistics.channel_message_counts.get(key, 0)
        qos = LATCH if channel.metadata.get("latching") == "1" else []
        topics[key] = Topic(
            channel.topic, normalize_msgtype(schema.name), schema.data.decode(), "", qos, count
        )

    def read(keys: list[Any]) -> Iterator[Any]:
        messages = reader.iter_messages({topics[key].name for key in keys})
        return ((channel.id, message.log_time, message.data) for _, channel, message in messages)

    return _from_ros1(path, topics, read)


def open_bag(path: Path, stack: ExitStack) -> Bag:
    """Open a ROS 2 bag's folder, or a .bag, .mcap or .db3 file. `stack` closes it."""
    opener = (
        _ros2 if path.is_dir() else {".bag": _ros1, ".mcap": _mcap}.get(path.suffix.lower(), _ros2)
    )
    with reading(path):
        return opener(path, stack)
