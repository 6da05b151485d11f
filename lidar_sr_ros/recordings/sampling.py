"""Some of a recording's scans, read one at a time, so that its size does not matter."""

import logging
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.cloud.grid import Scan
from lidar_sr_ros.cloud.projection import Projector
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.recordings import cloud_files
from lidar_sr_ros.recordings.events import TF, TYPES, Recording, reading
from lidar_sr_ros.recordings.source import open_recording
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
    stem: str  # its number, or its file's name
    name: str  # with the recording's
    stamp_ns: int
    scan: Scan
    frame_id: str = ""


@dataclass(frozen=True)
class Source:
    """A recording that can be read again and again."""

    path: Path
    topic: str = ""
    metadata: str = ""
    files: tuple[Path, ...] = ()  # the cloud files in `path` to read, if not all of them
    skipped: list[str] = field(default_factory=list)  # why each bad scan was left out

    def _open(self) -> AbstractContextManager[Recording]:
        if self.files:
            return nullcontext(
                Recording("npy", cloud_files.as_scans(list(self.files)), len(self.files))
            )
        return open_recording(self.path, self.topic, "", self.metadata, copy=False)

    @cached_property
    def total(self) -> int:
        """The number of scans in the recording."""
        with self._open() as recording:
            return recording.scan_count or sum(1 for _ in recording.scans())

    @cached_property
    def beams(self) -> int:
        """The number of beams in the first good scan, or 0 if there is none."""
        with self._open() as recording:
            for recorded in recording.scans():
                with suppress(CloudError):
                    return len(Projector(quiet=True)(as_records(recorded.read().points)).range)
        return 0

    def static_transforms(self) -> list[Any]:
        """Return the tf2_msgs/TFMessages of a bag's /tf_static."""
        with self._open() as recording, reading(self.path):
            return [TYPES.deserialize_cdr(each.data, TF) for each in recording.static_transforms]

    def skip(self, name: str, error: CloudError) -> None:
        """Note a bad scan."""
        if (text := f"{name}: {error}") not in self.skipped:
            self.skipped.append(text)
            log.warning("skipped %s", text)

    def take(self, chosen: Collection[int], *, upright: bool = False) -> Iterator[SampledScan]:
        """Yield the good scans among those with these indices."""
        projector, wanted = Projector(quiet=True, upright=upright), set(chosen)
        with self._open() as recording:
            wanted_scans = (each for each in enumerate(recording.scans()) if each[0] in wanted)
            for index, recorded in tqdm(wanted_scans, self.path.name, len(wanted), unit="scan"):
                name = f"{self.path.name}, scan {recorded.name}"
                try:
                    cloud = recorded.read()
                    scan = projector(as_records(cloud.points))
                except CloudError as error:
                    self.skip(name, error)
                else:
                    yield SampledScan(
                        index,
                        recorded.name,
                        name,
                        cloud.stamp_ns or (index + 1) * PERIOD_NS,
                        scan,
                        cloud.frame_id,
                    )
