"""Some of a recording's scans, read one at a time, so that its size does not matter."""

import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.errors import CloudError, LidarSrError
from lidar_sr_ros.recordings import cloud_files
from lidar_sr_ros.recordings.events import Event, RecordedScan, Recording
from lidar_sr_ros.recordings.source import open_recording
from lidar_sr_ros.sensor.projection import Projector
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.settings import PERIOD_NS

log = logging.getLogger(__name__)


def spread(indices: range, most: int) -> list[int]:
    """Pick at most so many of the indices, evenly spread. 0 takes all."""
    count = min(most or len(indices), len(indices))
    return [indices[each * len(indices) // count] for each in range(count)]


@dataclass(frozen=True)
class SampledScan:
    """One projected scan."""

    index: int
    name: str  # with the recording's
    stamp_ns: int
    image: RangeImage


@dataclass(frozen=True)
class Source:
    """A recording that can be read again and again."""

    path: Path
    topic: str = ""
    metadata: str = ""
    files: tuple[Path, ...] = ()  # the cloud files in `path` to read, if not all of them
    skipped: list[str] = field(default_factory=list)  # why each bad scan was left out

    def open(self) -> AbstractContextManager[Recording]:
        """Open the recording, for one pass through it."""
        if self.files:
            return nullcontext(
                Recording("npy", cloud_files.as_scans(list(self.files)), len(self.files))
            )
        return open_recording(self.path, self.topic, "", self.metadata, copy=False)

    @cached_property
    def total(self) -> int:
        """The number of scans in the recording."""
        with self.open() as recording:
            return recording.scan_count or sum(1 for _ in recording.scans())

    @cached_property
    def beams(self) -> int:
        """The number of beams in the first good scan, or 0 if there is none."""
        with self.open() as recording:
            for recorded in recording.scans():
                with suppress(CloudError):
                    return len(Projector(quiet=True)(as_records(recorded.read().points)).range)
        return 0

    def skip(self, name: str, error: LidarSrError) -> None:
        """Note a bad scan."""
        if (text := f"{name}: {error}") not in self.skipped:
            self.skipped.append(text)
            log.warning("skipped %s", text)

    def name_of(self, recorded: RecordedScan) -> str:
        """Return a scan's name, with the recording's."""
        return f"{self.path.name}, scan {recorded.name}"

    def numbered(
        self, events: Iterable[Event], chosen: Collection[int]
    ) -> Iterator[tuple[int, RecordedScan]]:
        """Yield the scans with these indices, and show the progress."""
        scans = (each for each in events if isinstance(each, RecordedScan))
        reached = islice(enumerate(scans), max(chosen, default=-1) + 1)
        wanted = (each for each in reached if each[0] in chosen)
        yield from tqdm(wanted, self.path.name, min(len(chosen), self.total), unit="scan")

    def take(self, chosen: Collection[int]) -> Iterator[SampledScan]:
        """Yield the good scans among those with these indices."""
        projector = Projector(quiet=True, upright=False)
        with self.open() as recording:
            for index, recorded in self.numbered(recording.events, set(chosen)):
                name = self.name_of(recorded)
                try:
                    cloud = recorded.read()
                    image = projector(as_records(cloud.points))
                except CloudError as error:
                    self.skip(name, error)
                else:
                    yield SampledScan(index, name, cloud.stamp_ns or (index + 1) * PERIOD_NS, image)
