"""Conversion of a whole recording: its playback, and writing what that gives."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.recordings.destination import check_target, open_destination
from lidar_sr_ros.recordings.events import Message
from lidar_sr_ros.recordings.playback import Played, Summary, check_lookahead, play
from lidar_sr_ros.recordings.source import open_recording

if TYPE_CHECKING:
    from lidar_sr_ros.upsampler import Upsampler

_BATCH_BYTES, _BATCH_MESSAGES = 2**24, 2000  # of other messages that wait to be written


def _next_batch(events: Iterator[Played | Message | str]) -> list[Played | Message | str]:
    """Take the events up to the next scan's result, or as many as may wait."""
    batch = []
    size = 0
    for event in events:
        batch.append(event)
        size += len(event.data) if isinstance(event, Message) else 0
        if isinstance(event, Played) or size > _BATCH_BYTES or len(batch) > _BATCH_MESSAGES:
            break
    return batch


def convert(
    source: Path,
    target: Path,
    upsampler: "Upsampler",
    *,
    topic: str = "",
    metadata_topic: str = "",
    file_format: str = "",
    overwrite: bool = False,
    lookahead: int = 0,
) -> Summary:
    """Write `target` whole, or not at all. A malformed scan is logged, and has no output."""
    check_lookahead(upsampler, lookahead)
    check_target(source, target, overwrite=overwrite)
    summary = Summary()
    topics = [output.output_topic for output in upsampler.settings.outputs]
    with (
        open_recording(source, topic, metadata_topic, upsampler.settings.metadata) as recording,
        open_destination(target, file_format, recording, topics) as destination,
        ThreadPoolExecutor(1) as player,
    ):
        # Writing takes as long as upsampling, so the next batch is made meanwhile.
        events = play(recording, upsampler, lookahead, summary)
        batch = player.submit(_next_batch, events).result()
        total = recording.scan_count
        with tqdm(desc="upsampling", total=total, unit="scan", leave=total != 1) as bar:
            while batch:
                bar.update(summary.converted + summary.skipped + summary.unfit.total() - bar.n)
                coming = player.submit(_next_batch, events)
                for event in batch:
                    if isinstance(event, Played):
                        destination.write(event.recorded, event.cloud, event.result)
                    else:
                        destination.copy(event)
                batch = coming.result()
        if not summary.converted:
            raise RecordingError(f"nothing was written from {source}: {summary.problem}")
    return summary
