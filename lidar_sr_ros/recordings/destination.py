"""Where a conversion's results go: a bag, a folder of cloud files, or one such file."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Protocol

import numpy as np
from rosbags.convert.converter import LATCH
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.errors import RecordingError, one_line
from lidar_sr_ros.recordings import cloud_files
from lidar_sr_ros.recordings.bag_writer import BagWriter, write_cloud, write_text
from lidar_sr_ros.recordings.events import (
    CLOUD,
    STRING,
    Message,
    RecordedScan,
    Recording,
    Stamped,
    Topic,
)
from lidar_sr_ros.recordings.file_times import TIMES
from lidar_sr_ros.results import Cloud, Result
from lidar_sr_ros.support.files import staged

POSES = "poses.txt"
FORMATS = ("bag", "mcap", "db3", *cloud_files.FORMATS)
_INPUT = Topic("/ouster/points", CLOUD)
_METADATA = Topic("/ouster/metadata", STRING, qos=LATCH)


class Destination(Protocol):
    """Takes a recording's events, and each scan's outputs."""

    def copy(self, event: Message | str) -> None:
        """Keep a message or metadata of the source, if this format can."""

    def write(self, recorded: RecordedScan, scan: Stamped, clouds: Result) -> None:
        """Add one scan's outputs, by topic."""


class _Bag:
    """Writes a bag.

    A source that is no bag gets topics for its scans and metadata, so that the node can replay it.
    """

    def __init__(self, writer: BagWriter, topics: dict[str, Topic], *, from_bag: bool) -> None:
        self._writer = writer
        self._topics = topics
        self._from_bag = from_bag
        self._metadata = ""

    def copy(self, event: Message | str) -> None:
        if isinstance(event, Message):
            self._writer.write(event)
        elif not self._from_bag:
            self._metadata = event

    def write(self, recorded: RecordedScan, scan: Stamped, clouds: Result) -> None:
        if self._metadata:
            self._writer.write(Message(_METADATA, recorded.time_ns, write_text(self._metadata)))
            self._metadata = ""
        if not self._from_bag:
            source = Stamped(as_records(scan.points), scan.stamp_ns, scan.frame_id)
            self._writer.write(Message(_INPUT, recorded.time_ns, write_cloud(source)))
        for name, cloud in clouds.items():
            stamped = Stamped(
                cloud.points, scan.stamp_ns + cloud.shift_ns, cloud.frame_id or scan.frame_id
            )
            self._writer.write(
                Message(
                    self._topics[name],
                    recorded.time_ns,
                    write_cloud(stamped, is_dense=cloud.is_dense),
                )
            )


def _add_time_and_pose(folder: Path, stamp_ns: int, cloud: Cloud) -> None:
    """Add a cloud's lines to the two lists beside its file, as KITTI has them."""
    seconds = Decimal(stamp_ns + cloud.shift_ns).scaleb(-9)
    pose = np.full((4, 4), np.nan) if cloud.pose is None else cloud.pose
    lines = {TIMES: f"{seconds:.9f}", POSES: " ".join(map(repr, pose[:3].ravel().tolist()))}
    for name, line in lines.items():
        with (folder / name).open("a") as file:
            print(line, file=file)


class _Files:
    """Writes cloud files.

    The first output's lie in the folder, and each other's in a folder named for its topic.
    """

    def __init__(self, path: Path, kind: str, *, single: bool) -> None:
        self._path = path
        self._kind = kind
        self._single = single

    def copy(self, event: Message | str) -> None:
        """Keep nothing, since cloud files hold points alone."""

    def write(self, recorded: RecordedScan, scan: Stamped, clouds: Result) -> None:
        for index, (topic, cloud) in enumerate(clouds.items()):
            path = (
                self._path / (topic.strip("~/") if index else "") / f"{recorded.name}.{self._kind}"
            )
            path = self._path if self._single else path
            if path.exists():
                raise RecordingError(
                    f"a .{self._kind} file holds one cloud, and there are more: "
                    f"name a folder, with --format {self._kind}"
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            cloud_files.write(path, cloud.points)
            if not self._single:
                _add_time_and_pose(path.parent, clouds.stamp_ns, cloud)


def _is_one_bag(folder: Path) -> bool:
    """Return whether a folder holds nothing but metadata.yaml and the files that it lists."""
    try:
        about = YAML(typ="safe").load(folder / "metadata.yaml")["rosbag2_bagfile_information"]
        own = {"metadata.yaml", *(Path(each).name for each in about["relative_file_paths"])}
    except (YAMLError, LookupError, TypeError):
        return False
    return all(each.name in own and each.is_file() for each in folder.iterdir())


def _is_one_result(target: Path, kind: str, topics: list[str]) -> bool:
    """Return whether the target is what such a conversion writes: one bag, or cloud files of one kind."""
    if not target.is_dir():
        return target.suffix.lower()[1:] in FORMATS
    if (target / "metadata.yaml").is_file():
        return _is_one_bag(target)
    files = {each for each in target.rglob("*") if not each.is_dir()}
    folders = {target, *(target / topic.strip("~/") for topic in topics[1:])}
    folders |= {
        each.parent for each in files if each.name == POSES and each.with_name(TIMES) in files
    }
    clouds = {each for each in files if each.suffix == f".{kind}" and each.parent in folders}
    lists = {each.with_name(name) for each in clouds for name in (TIMES, POSES)}
    return kind in cloud_files.FORMATS and files <= clouds | lists


def check_target(source: Path, target: Path, *, overwrite: bool) -> None:
    """Refuse a target that would cost the user the source, or anything unasked."""
    here = source.resolve()
    there = target.resolve()
    if here.suffix in (".mcap", ".db3", ".yaml") and (here.parent / "metadata.yaml").is_file():
        here = here.parent
    if there.is_relative_to(here) or here.is_relative_to(there):
        raise RecordingError(f"{target} is, holds or lies in the source: choose another place")
    if source.is_dir() and any(each.resolve().is_relative_to(there) for each in source.iterdir()):
        raise RecordingError(f"the source has links into {target}: choose another place")
    if Path.cwd().is_relative_to(there):
        raise RecordingError(f"{target} is or holds the working folder: name a new one")
    if _occupied(target) and not overwrite:
        raise RecordingError(f"{target} exists already: choose another name, or give --overwrite")


def _occupied(target: Path) -> bool:
    return any(target.iterdir()) if target.is_dir() else target.exists()


@contextmanager
def _writing(target: Path) -> Iterator[Path]:
    try:
        with staged(target) as draft:
            yield draft
    except (OSError, sqlite3.Error) as error:
        raise RecordingError(f"cannot write {target}: {one_line(error)}") from error


@contextmanager
def open_destination(
    target: Path, kind: str, source: Recording, topics: list[str]
) -> Iterator[Destination]:
    """Open the target for writing, in the format of its suffix, or else `kind`, or else the source's."""
    suffix = target.suffix.lower()[1:]
    if suffix == "bag":
        raise RecordingError(
            f"{target}: only ROS 2 bags are written; name a folder, or a .mcap file"
        )
    single = suffix in FORMATS
    if (
        single
        and kind not in ("", suffix)
        and not (kind == "bag" and suffix not in cloud_files.FORMATS)
    ):
        raise RecordingError(f"{target} does not end in .{kind}, which --format asks for")
    kind = suffix if single else kind or source.format
    if _occupied(target) and not _is_one_result(target, kind, topics):
        raise RecordingError(
            f"--overwrite replaces one bag, or .{kind} files, and {target} holds something else"
        )
    with _writing(target) as draft:
        if kind in cloud_files.FORMATS:
            yield _Files(draft, kind, single=single)
            return
        added = {name: Topic("/" + name.lstrip("~/"), CLOUD) for name in topics}
        taken = {"/" + topic.name.lstrip("/") for topic in source.topics or [_INPUT, _METADATA]}
        if clash := taken & {topic.name for topic in added.values()}:
            raise RecordingError(
                f"the source already has {clash.pop()}: choose another --output-topic"
            )
        folder = draft.with_suffix("") if single else draft
        with ExitStack() as stack:
            writer = BagWriter(
                folder, source.format if kind == "bag" else kind, source.topics, stack, source.notes
            )
            yield _Bag(writer, added, from_bag=bool(source.topics))
        if single:
            next(folder.glob(f"*.{kind}")).rename(draft)
