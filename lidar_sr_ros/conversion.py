"""Conversion of a whole recording: reading, upsampling and writing."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from lidar_sr_ros.cloud.layouts import Cloud
from lidar_sr_ros.errors import (
    CloudError,
    GeometryError,
    LidarSrError,
    MountError,
    RecordingError,
    SettingError,
)
from lidar_sr_ros.memory.scan_memory import Localized, with_later
from lidar_sr_ros.recordings.destination import Destination, check_target, open_destination
from lidar_sr_ros.recordings.events import (
    TF,
    TYPES,
    Message,
    RecordedScan,
    Recording,
    Stamped,
    Topic,
    is_static,
    reading,
)
from lidar_sr_ros.recordings.source import open_recording
from lidar_sr_ros.rendering import Frame
from lidar_sr_ros.settings import MOST_SCANS, Settings
from lidar_sr_ros.upsampler import Upsampler

log = logging.getLogger(__name__)
_MOST_LOGGED = 20  # skipped scans that are named in the log
_PATIENCE = 10  # scans that the settings may fail to suit at the start, before the conversion ends
_BATCH_BYTES, _BATCH_MESSAGES = 2**24, 2000  # of other messages that wait to be written
_MOST_HELD_BYTES = 2**30  # of other messages, while a scan waits for later ones
Writes = list[Callable[[], None]]


@dataclass
class Summary:
    """What a conversion did."""

    converted: int = 0
    skipped: int = 0
    infinite: int = 0
    problem: str = "it holds no scans"  # the last one
    unfit: Counter[str] = field(default_factory=Counter)  # scans with nothing generated, by cause
    forgotten: Counter[str] = field(default_factory=Counter)  # scans without memory, by cause
    without_odometry: Counter[str] = field(default_factory=Counter)  # likewise


@dataclass(frozen=True)
class _Projected:
    recorded: RecordedScan
    scan: Stamped
    frame: Frame
    localized: Localized | None = None  # if that could not wait for the prediction


@dataclass(frozen=True)
class _Unfit:
    """A scan whose points fit no geometry, and so go out alone."""

    recorded: RecordedScan
    scan: Stamped
    clouds: dict[str, Cloud]


_Step = _Projected | _Unfit | Message | str


def _take_poses(message: Message, upsampler: Upsampler, odometry: Topic | None) -> None:
    topic = message.topic
    if topic is odometry or (topic.msgtype == TF and upsampler.reads_transforms):
        with reading(Path(topic.name)):
            decoded = TYPES.deserialize_cdr(message.data, topic.msgtype)
        if topic is odometry:
            upsampler.rig.take_odometry(decoded)
        else:
            upsampler.rig.take_transforms(decoded, static=is_static(topic))


def _projected(
    recorded: RecordedScan, upsampler: Upsampler, summary: Summary
) -> _Projected | _Unfit:
    scan = recorded.read()
    try:
        frame = upsampler.project(scan.points, scan.frame_id)
    except GeometryError as error:
        clouds = {
            each.output_topic: upsampler.pass_through(
                scan.points, each, scan.stamp_ns, scan.frame_id
            )
            for each in upsampler.settings.outputs
        }
        summary.problem = f"scan {recorded.name}: {error}"
        summary.unfit[str(error)] += 1
        return _Unfit(recorded, scan, clouds)
    if upsampler.settings.needs_mount and not frame.mount:
        raise MountError
    return _Projected(recorded, scan, frame)


def _read(recording: Recording, upsampler: Upsampler, summary: Summary) -> Iterator[_Step]:
    """Yield the recording's events, with the good scans projected.

    The pipeline is given metadata and poses on the way.
    """
    name, good = upsampler.settings.odometry_topic, False
    odometry = recording.odometry(name) if name and upsampler.memory else None
    for message in recording.static_transforms if upsampler.reads_transforms else ():
        _take_poses(message, upsampler, None)
    for event in recording.events:
        if isinstance(event, RecordedScan):
            try:
                step = _projected(event, upsampler, summary)
            except LidarSrError as error:
                summary.problem = f"scan {event.name}: {error}"
                summary.skipped = summary.skipped + 1
                # Settings that suit none of the first scans will suit none of the rest.
                if not isinstance(error, CloudError) and not good:
                    if summary.skipped >= _PATIENCE:
                        return
                elif summary.skipped <= _MOST_LOGGED and recording.scan_count != 1:
                    log.warning("skipped %s", summary.problem)
            else:
                good |= isinstance(step, _Projected)
                yield step
            continue
        if isinstance(event, str):
            upsampler.set_metadata(event)
        else:
            _take_poses(event, upsampler, odometry)
        yield event


def _looking_ahead(events: Iterator[_Step], upsampler: Upsampler, count: int) -> Iterator[_Step]:
    """Yield the same events in the same order, holding each scan back until `count` later ones are placed."""
    held, placed, size = deque[_Step](), deque[Localized | None](), 0

    def release() -> _Step:
        if isinstance(event := held.popleft(), _Projected) and (localized := placed.popleft()):
            return replace(event, localized=with_later(localized, list(filter(None, placed))))
        return event

    for event in events:
        held.append(event)
        size += len(event.data) if isinstance(event, Message) else 0
        if isinstance(event, _Projected):
            placed.append(upsampler.localize(event.frame, event.scan.stamp_ns))
            upsampler.remember(placed[-1])
        while held and (
            len(placed) > count or size > _MOST_HELD_BYTES or not isinstance(held[0], _Projected)
        ):
            size -= len(held[0].data) if isinstance(held[0], Message) else 0
            yield release()
    while held:
        yield release()


def _upsampled(event: _Projected, upsampler: Upsampler, summary: Summary) -> dict[str, Cloud]:
    frame, stamp_ns, prediction = event.frame, event.scan.stamp_ns, None
    if upsampler.generates:
        prediction = upsampler.predict(frame, stamp_ns, event.localized)
        if not event.localized:
            upsampler.remember(prediction)
        if localized := prediction.localized:
            summary.forgotten.update(filter(None, [localized.placement.problem]))
            summary.without_odometry.update(filter(None, [localized.placement.odometry_problem]))
    summary.converted += 1
    summary.infinite += frame.scan.infinite
    return upsampler.render_all(frame, prediction, stamp_ns)


def _work(
    recording: Recording,
    destination: Destination,
    settings: Settings,
    lookahead: int,
    summary: Summary,
) -> Iterator[Writes]:
    """Read and upsample, giving what is to be written in batches of at most one scan."""
    if settings.memory < 0 and (lookahead or not recording.stamped):
        settings = replace(settings, memory=MOST_SCANS if lookahead else 0)
    upsampler, writes, size = Upsampler(settings, warm_up=False), Writes(), 0
    upsampler.predictor.warm_up(settings)
    events = _read(recording, upsampler, summary)
    for event in _looking_ahead(events, upsampler, lookahead) if lookahead else events:
        if isinstance(event, _Projected):
            clouds = _upsampled(event, upsampler, summary)
            writes.append(partial(destination.write, event.recorded, event.scan, clouds))
        elif isinstance(event, _Unfit):
            writes.append(partial(destination.write, event.recorded, event.scan, event.clouds))
        else:
            writes.append(partial(destination.copy, event))
            size += len(event.data) if isinstance(event, Message) else 0
        if (
            isinstance(event, _Projected | _Unfit)
            or size > _BATCH_BYTES
            or len(writes) > _BATCH_MESSAGES
        ):
            yield writes
            writes, size = [], 0
    yield writes


def convert(
    source: Path,
    target: Path,
    settings: Settings,
    *,
    topic: str = "",
    metadata_topic: str = "",
    file_format: str = "",
    overwrite: bool = False,
    lookahead: int = 0,
) -> Summary:
    """Write `target` whole, or not at all. A malformed scan is logged, and has no output."""
    if not 0 <= lookahead <= MOST_SCANS:
        raise SettingError(f"--lookahead must be from 0 to {MOST_SCANS}, not {lookahead}")
    if lookahead and not settings.memory:
        raise SettingError("--lookahead draws on the memory, which --memory 0 turns off")
    check_target(source, target, overwrite=overwrite)
    summary, topics = Summary(), [output.output_topic for output in settings.outputs]
    with (
        open_recording(source, topic, metadata_topic, settings.metadata) as recording,
        open_destination(target, file_format, recording, topics) as destination,
        ThreadPoolExecutor(1) as worker,
    ):
        # Writing takes as long as upsampling, so the next batch is made meanwhile.
        batches = _work(recording, destination, settings, lookahead, summary)
        writes = worker.submit(next, batches, None).result()
        with tqdm(
            desc="upsampling",
            total=recording.scan_count,
            unit="scan",
            leave=recording.scan_count != 1,
        ) as bar:
            while writes is not None:
                bar.update(summary.converted + summary.skipped + summary.unfit.total() - bar.n)
                coming = worker.submit(next, batches, None)
                for write in writes:
                    write()
                writes = coming.result()
        if not summary.converted:
            raise RecordingError(f"nothing was written from {source}: {summary.problem}")
    return summary
