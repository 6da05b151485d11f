"""A recording through the pipeline."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from lidar_sr_ros.errors import CloudError, LidarSrError, RecordingError
from lidar_sr_ros.memory.odometry import pose_of
from lidar_sr_ros.recordings.destination import Destination, check_target, open_destination
from lidar_sr_ros.recordings.events import ODOMETRY, TYPES, Recording, Sweep, reading
from lidar_sr_ros.recordings.source import open_recording
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.upsampler import Upsampler

log = logging.getLogger(__name__)
_MOST_LOGGED, _PATIENCE = 20, 10  # scans
_BATCH_BYTES, _BATCH_MESSAGES = 2**24, 2000
Writes = list[Callable[[], None]]


@dataclass
class Summary:
    """What a conversion did."""

    converted: int = 0
    skipped: int = 0
    second_returns: int = 0
    infinite: int = 0
    problem: str = "it holds no scans"  # the last one
    forgotten: Counter[str] = field(default_factory=Counter)  # scans without memory, by cause


def _work(
    recording: Recording, destination: Destination, settings: Settings, summary: Summary
) -> Iterator[Writes]:
    """Read and upsample, giving what is to be written in batches of at most one scan."""
    upsampler, writes, size = Upsampler(settings), Writes(), 0
    memory = upsampler.memory
    odometry = recording.odometry(settings.odometry_topic) if memory and memory.odometry else None
    for event in recording.events:
        if isinstance(event, Sweep):
            try:
                scan = event.read()
                frame = upsampler.project(scan.points)
            except LidarSrError as error:
                summary.problem = f"scan {event.name}: {error}"
                summary.skipped = summary.skipped + 1
                # Settings that suit none of the first scans will suit none of the rest.
                if not isinstance(error, CloudError) and not summary.converted:
                    if summary.skipped >= _PATIENCE:
                        return
                elif summary.skipped <= _MOST_LOGGED and recording.sweeps != 1:
                    log.warning("skipped %s", summary.problem)
            else:
                clouds = upsampler.render_all(frame, scan.stamp_ns)
                writes.append(partial(destination.write, event, scan, clouds))
                summary.converted += 1
                if memory and memory.problem:
                    summary.forgotten[memory.problem] += 1
                summary.second_returns += frame.scan.grid.seconds.shape[1]
                summary.infinite += frame.scan.infinite
        else:
            writes.append(partial(destination.copy, event))
            if isinstance(event, str):
                upsampler.set_metadata(event)
            else:
                size += len(event.data)
                if event.topic is odometry:
                    with reading(Path(event.topic.name)):
                        upsampler.add_pose(*pose_of(TYPES.deserialize_cdr(event.data, ODOMETRY)))
        if isinstance(event, Sweep) or size > _BATCH_BYTES or len(writes) > _BATCH_MESSAGES:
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
) -> Summary:
    """Write `target` whole, or not at all. A bad scan is logged, and has no output."""
    check_target(source, target, overwrite=overwrite)
    summary, topics = Summary(), [output.output_topic for output in settings.outputs]
    with (
        open_recording(source, topic, metadata_topic, settings.metadata) as recording,
        open_destination(target, file_format, recording, topics) as destination,
        ThreadPoolExecutor(1) as worker,
    ):
        # Writing takes as long as upsampling, so the next batch is made meanwhile.
        batches = _work(recording, destination, settings, summary)
        writes = worker.submit(next, batches, None).result()
        with tqdm(
            desc="upsampling", total=recording.sweeps, unit="scan", leave=recording.sweeps != 1
        ) as bar:
            while writes is not None:
                bar.update(summary.converted + summary.skipped - bar.n)
                coming = worker.submit(next, batches, None)
                for write in writes:
                    write()
                writes = coming.result()
        if not summary.converted:
            raise RecordingError(f"nothing was written from {source}: {summary.problem}")
    return summary
