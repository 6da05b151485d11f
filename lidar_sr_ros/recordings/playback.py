"""A recording through an `Upsampler`: its poses and metadata as they come, and each scan in turn."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lidar_sr_ros.errors import (
    CloudError,
    GeometryError,
    LidarSrError,
    MountError,
    RecordingError,
    SettingError,
)
from lidar_sr_ros.memory.scan_memory import Recall, with_later
from lidar_sr_ros.recordings.events import (
    TF,
    Event,
    Message,
    RecordedScan,
    Recording,
    Stamped,
    Topic,
    is_static,
)
from lidar_sr_ros.recordings.source import of_arrays, open_recording
from lidar_sr_ros.results import Result
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import MOST_SCANS, PERIOD_NS
from lidar_sr_ros.status import Status
from lidar_sr_ros.support.threads import Threads

if TYPE_CHECKING:
    from lidar_sr_ros.upsampler import Upsampler

log = logging.getLogger(__name__)
_MOST_LOGGED = 20  # skipped scans that are named in the log
_PATIENCE = 10  # scans that the settings may fail to suit at the start, before the playback ends
_MOST_HELD_BYTES = 2**30  # of other messages, while a scan waits for later ones


@dataclass
class Summary:
    """What became of a recording's scans."""

    converted: int = 0
    skipped: int = 0
    infinite: int = 0
    problem: str = "it holds no scans"  # the last one
    unfit: Counter[str] = field(default_factory=Counter)  # scans with nothing generated, by cause
    breaks: Counter[Status] = field(default_factory=Counter)
    without_odometry: Counter[str] = field(default_factory=Counter)  # by cause

    def warn(self) -> None:
        """Log whatever fell short."""
        for cause, count in self.unfit.items():
            log.warning("%d scans went out with their measured points alone: %s", count, cause)
        if self.infinite:
            log.warning("%d points had infinite coordinates, and count as no return", self.infinite)
        for status, count in self.breaks.items():
            log.warning("%d scans were upsampled without memory: %s", count, status)
        for cause, count in self.without_odometry.items():
            log.warning("%d scans were placed without the odometry: %s", count, cause)


@dataclass(frozen=True)
class Played:
    """A recorded scan, with its result."""

    recorded: RecordedScan
    cloud: Stamped
    result: Result


@dataclass(frozen=True)
class _Projected:
    recorded: RecordedScan
    cloud: Stamped
    scan: Scan
    recall: Recall | None = None  # if it was placed ahead of its turn


_Step = _Projected | Played | Message | str


def check_lookahead(upsampler: "Upsampler", lookahead: int) -> None:
    """Refuse a number of later scans that this pipeline cannot draw on."""
    if not 0 <= lookahead <= MOST_SCANS:
        raise SettingError(f"--lookahead must be from 0 to {MOST_SCANS}, not {lookahead}")
    if lookahead and not upsampler.settings.memory:
        raise SettingError("--lookahead draws on the memory, which --memory 0 turns off")
    if lookahead:
        upsampler.predictor.check_memory(upsampler.settings)


def _take_poses(message: Message, upsampler: "Upsampler", odometry: Topic | None) -> None:
    topic = message.topic
    if topic is odometry or (topic.msgtype == TF and upsampler.reads_transforms):
        if not (decoded := message.decoded()):
            return
        if topic is odometry:
            upsampler.rig.take_odometry(decoded)
        else:
            upsampler.rig.take_transforms(decoded, static=is_static(topic))


def feed(recording: Recording, upsampler: "Upsampler") -> Iterator[Event]:
    """Yield the recording's events, and give the pipeline its metadata and poses on the way."""
    name = upsampler.settings.odometry_topic
    # A program's arrays have no topics, and their odometry comes through `add_pose`.
    from_topic = name and upsampler.memory and recording.format
    odometry = recording.odometry(name) if from_topic else None
    for message in recording.static_transforms if upsampler.reads_transforms else ():
        _take_poses(message, upsampler, None)
    for event in recording.events:
        if isinstance(event, str):
            upsampler.set_metadata(event)
        elif isinstance(event, Message):
            _take_poses(event, upsampler, odometry)
        yield event


def _project(
    recorded: RecordedScan, upsampler: "Upsampler", summary: Summary
) -> _Projected | Played:
    """Project a scan. One whose points fit no lidar gets its result at once."""
    cloud = recorded.read()
    header = cloud.stamp_ns, cloud.frame_id
    try:
        scan = upsampler.project(cloud.points, *header, recorded.time_ns)
    except GeometryError as error:
        clouds = {
            each.output_topic: upsampler.pass_through(cloud.points, each, *header)
            for each in upsampler.settings.outputs
        }
        summary.problem = f"scan {recorded.name}: {error}"
        summary.unfit[str(error)] += 1
        return Played(recorded, cloud, Result(clouds, cloud.stamp_ns, Status.UNFIT))
    if upsampler.settings.needs_mount and not scan.mount:
        raise MountError
    return _Projected(recorded, cloud, scan)


def _project_all(recording: Recording, upsampler: "Upsampler", summary: Summary) -> Iterator[_Step]:
    """Yield the recording's events, with the good scans projected and the bad ones left out."""
    any_good = False
    for event in feed(recording, upsampler):
        if not isinstance(event, RecordedScan):
            yield event
            continue
        try:
            step = _project(event, upsampler, summary)
        except LidarSrError as error:
            summary.problem = f"scan {event.name}: {error}"
            summary.skipped += 1
            # Settings that suit none of the first scans will suit none of the rest.
            if not isinstance(error, CloudError) and not any_good:
                if summary.skipped >= _PATIENCE:
                    return
            elif summary.skipped <= _MOST_LOGGED and recording.scan_count != 1:
                log.warning("skipped %s", summary.problem)
        else:
            any_good |= isinstance(step, _Projected)
            yield step


def _size(step: _Step) -> int:
    return len(step.data) if isinstance(step, Message) else 0


def _look_ahead(steps: Iterator[_Step], upsampler: "Upsampler", count: int) -> Iterator[_Step]:
    """Yield the same steps in the same order, holding each scan back until `count` later ones are placed.

    Those are tracked backwards for one scan, while the scan before it is upsampled.
    """
    held = deque[_Step]()
    placed = deque[Recall | None]()
    begun = deque[Future[Recall | None]]()  # for the held scans that have left `placed`
    threads = Threads(upsampler.settings.threads)
    held_bytes = 0
    clock_ns = 0

    def begin() -> None:
        recall = placed.popleft()
        later = list(filter(None, placed))
        begun.append(threads.submit(lambda: recall and with_later(recall, later)))

    def release() -> _Step:
        if not isinstance(step := held.popleft(), _Projected):
            return step
        if not begun:
            begin()
        return replace(step, recall=begun.popleft().result())

    for step in steps:
        held.append(step)
        held_bytes += _size(step)
        if isinstance(step, _Projected):
            clock_ns = step.scan.clock_ns or clock_ns + PERIOD_NS
            placed.append(upsampler.remember(replace(step.scan, clock_ns=clock_ns)))
        if len(placed) > count:
            begin()
        while held and (
            len(begun) > 1 or held_bytes > _MOST_HELD_BYTES or not isinstance(held[0], _Projected)
        ):
            held_bytes -= _size(held[0])
            yield release()
    while held:
        yield release()


def play(
    recording: Recording, upsampler: "Upsampler", lookahead: int, summary: Summary
) -> Iterator[Played | Message | str]:
    """Yield the recording's events in their order, with a result in place of each good scan."""
    upsampler.reset()
    upsampler.predictor.warm_up(upsampler.settings)
    steps = _project_all(recording, upsampler, summary)
    for step in _look_ahead(steps, upsampler, lookahead) if lookahead else steps:
        if not isinstance(step, _Projected):
            yield step
            continue
        scan = step.scan
        result = upsampler.finish(scan, step.recall)
        summary.converted += 1
        summary.infinite += scan.image.infinite
        if result.status.lacks_memory:
            summary.breaks[result.status] += 1
        if result.odometry_problem:
            summary.without_odometry[result.odometry_problem] += 1
        yield Played(step.recorded, step.cloud, result)


def results(
    source: str | PathLike[str] | Iterable[tuple[np.ndarray, int]],
    upsampler: "Upsampler",
    lookahead: int,
    topic: str,
    metadata_topic: str,
) -> Iterator[Result]:
    """Yield the result of each good scan of a recording, or of an iterable of points and stamps."""
    summary = Summary()
    metadata = upsampler.settings.metadata
    with (
        open_recording(Path(source).expanduser(), topic, metadata_topic, metadata, copy=False)
        if isinstance(source, str | PathLike)
        else nullcontext(of_arrays(source))
    ) as recording:
        for event in play(recording, upsampler, lookahead, summary):
            if isinstance(event, Played):
                yield event.result
    if not summary.converted and (recording.format or summary.skipped or summary.unfit):
        raise RecordingError(f"no scan could be upsampled: {summary.problem}")
    summary.warn()
