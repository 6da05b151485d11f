"""A recording's chosen scans, each with its place among the scans before and after it."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.errors import CloudError, SettingError
from lidar_sr_ros.evaluation.withholding import KEPT_BEAMS, Task
from lidar_sr_ros.memory.earlier import EarlierPoints
from lidar_sr_ros.memory.scan_memory import Recall, before_break
from lidar_sr_ros.recordings.events import RecordedScan
from lidar_sr_ros.recordings.playback import feed
from lidar_sr_ros.recordings.sampling import Source
from lidar_sr_ros.sensor.projection import Projector
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.reproject import Located, transformed
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import BEAMS, MOST_SCANS, Settings
from lidar_sr_ros.upsampler import Upsampler

PILED, LATER = 10, 8  # scans before each, and after it
_SURELY_MOVED = 1.0  # metres; a parked car can seem to move by less
_WAKE = 50  # scans for which the places of moving things are kept
DENSE = 64  # beams from which a recording stands in for a sparse lidar, and is its truth


def seen_by(viewer: Recall, source: Recall, xyz: np.ndarray, column: np.ndarray) -> Located:
    """Locate (3, N) points from those columns of the `source` scan as the `viewer` would measure them."""
    points = source.scan.deskew(source.pose.skew, xyz, column)
    motion = np.linalg.inv(viewer.pose.matrix) @ source.pose.matrix
    return viewer.scan.locate(transformed(points, motion), viewer.pose.skew)


def _moving_returns(recall: Recall) -> np.ndarray:
    """Return a scan's (3, N) returns on things that have surely moved, in the map's frame."""
    scan = recall.scan
    things = recall.things
    state = things.tracks.state
    sure = things.level.turn_to_sensor(state["velocity"][state["travelled"] > _SURELY_MOVED])
    # A return has the very velocity of its track.
    own = np.isclose(things.moving_velocities[:, :, None], sure[:, None]).all(0).any(1)
    row, column = np.divmod(things.moving_pixels[own], scan.range.shape[1])
    points = scan.deskew(recall.pose.skew, scan.xyz[:, row, column], column)
    return transformed(points, recall.pose.matrix)


@dataclass(frozen=True)
class ReplayedScan:
    """One scan as the pipeline gets it, with the earlier and later scans that share its map."""

    index: int
    stem: str  # its number, or its file's name
    name: str  # with the recording's
    recall: Recall
    original: RangeImage | None  # with all its beams, if it was thinned
    task: Task | None  # if its new rows look where withheld beams do
    earlier: Sequence[Recall]
    wake: Sequence[
        np.ndarray
    ]  # (3, N) in the map: the returns of earlier scans on things that moved
    later: Sequence[Recall] = ()

    @property
    def scan(self) -> Scan:
        """The pipeline's input."""
        return self.recall.scan

    @cached_property
    def pile(self) -> EarlierPoints:
        """Every point of the earlier scans, moved here and not filtered."""
        parts = [self.recall.earlier.take(np.arange(0))]
        for each in self.earlier:
            row, column = np.nonzero(each.scan.range)
            located = seen_by(self.recall, each, each.scan.xyz[:, row, column], column)
            age = np.full(len(row), (self.scan.time_ns - each.scan.time_ns) / 1e9, np.float32)
            parts.append(
                EarlierPoints.standing(located, each.scan.image.intensity[:, row, column], age)
            )
        return EarlierPoints.concatenate(parts)


class _Inputs:
    """Makes the pipeline's input of each cloud: as `upsample` does, or `aimed` as in `Task`."""

    def __init__(self, source: Source, settings: Settings, *, aimed: bool) -> None:
        self._aimed = aimed
        self._beams = settings.beams
        self._whole = None
        if aimed:
            self._whole = Projector(quiet=True, upright=False)
        elif source.beams >= DENSE:
            beams = max(each for each in BEAMS if each <= min(settings.beams, source.beams))
            settings = replace(settings, keep_beams=KEPT_BEAMS, beams=beams)
            self._whole = Projector(0 if source.beams % beams else beams, quiet=True)
        # The pile and the later scans need poses, also where no method has memory.
        memory = settings.memory if settings.memory > 0 else MOST_SCANS
        self.upsampler = Upsampler(settings, memory=memory, warm_up=False)

    def __call__(self, recorded: RecordedScan) -> tuple[Scan, RangeImage | None, Task | None]:
        cloud = recorded.read()
        header = cloud.stamp_ns, cloud.frame_id, recorded.time_ns
        original = self._whole(as_records(cloud.points)) if self._whole else None
        if not (self._aimed and original):
            scan = self.upsampler.project(cloud.points, *header)
            return scan, original, Task.beside(scan, original) if original else None
        task = Task.of(original, self._beams)
        return self.upsampler.placed(task.scan.image, task.dense, *header), original, task


def replay(
    source: Source, settings: Settings, chosen: Collection[int], *, aimed: bool = False
) -> Iterator[ReplayedScan]:
    """Yield the good scans with these indices. Every scan before them goes into the memory."""
    inputs = _Inputs(source, settings, aimed=aimed)
    earlier = deque[Recall](maxlen=PILED)
    wake = deque[np.ndarray](maxlen=_WAKE)
    waiting = deque[ReplayedScan]()

    def release() -> Iterator[ReplayedScan]:
        if (first := waiting.popleft()).index in chosen:
            yield replace(first, later=before_break([each.recall for each in waiting]))

    with source.open() as recording:
        events = feed(recording, inputs.upsampler)
        for index, recorded in source.numbered(events, range(max(chosen, default=0) + LATER + 1)):
            name = source.name_of(recorded)
            try:
                scan, original, task = inputs(recorded)
            except (CloudError, SettingError) as error:
                source.skip(name, error)
                continue
            recall = inputs.upsampler.remember(scan)
            assert recall
            if not recall.scans:
                earlier.clear()
                wake.clear()
            elif len(earlier) == 1:  # only now is the motion during the first sweep known
                earlier[0] = earlier[0].at(recall.map.keyframes[0].pose)
            past = list(earlier), list(wake)
            waiting.append(ReplayedScan(index, recorded.name, name, recall, original, task, *past))
            earlier.append(recall)
            wake.append(_moving_returns(recall))
            if len(waiting) > LATER:
                yield from release()
    while waiting:
        yield from release()
