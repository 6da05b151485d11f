"""A recording's chosen scans, each with its place among the scans before and after it."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud.dense import DenseGrid
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.evaluation.withholding import Task
from lidar_sr_ros.memory.reproject import Located, transformed
from lidar_sr_ros.memory.scan_memory import Localized, ScanMemory, unbroken
from lidar_sr_ros.recordings.sampling import SampledScan, Source
from lidar_sr_ros.rendering import Frame
from lidar_sr_ros.rig.rig import Rig
from lidar_sr_ros.settings import MOST_SCANS, Settings
from lidar_sr_ros.workers import Workers

PILED, LATER = 10, 8  # scans before each, and after it
DENSE = 64  # beams from which a recording stands in for a sparse lidar, and is its truth


def seen_by(viewer: Localized, source: Localized, xyz: np.ndarray, column: np.ndarray) -> Located:
    """Locate (3, N) points from those columns of the `source` sweep as the `viewer` would measure them."""
    ours, theirs = viewer.placement.pose, source.placement.pose
    points = source.sweep.unskewed(theirs.skew, xyz, column)
    return viewer.sweep.locate(
        transformed(points, np.linalg.inv(ours.matrix) @ theirs.matrix), ours.skew
    )


@dataclass(frozen=True)
class ReplayedScan:
    """One scan as the pipeline gets it, with the earlier and later scans that share its map."""

    sampled: SampledScan
    frame: Frame
    task: Task | None  # if beams were withheld
    localized: Localized
    earlier: Sequence[Localized]
    later: Sequence[Localized] = ()

    @cached_property
    def pile(self) -> tuple[Located, np.ndarray]:
        """Every point of the earlier scans, moved here and not filtered, with their (2, N) intensities."""
        parts, intensities = [], [np.zeros((2, 0), np.float32)]
        for each in (self.localized, *self.earlier):  # the first gives the empty pile its shapes
            row, column = np.nonzero(each.sweep.range * (each is not self.localized))
            parts.append(seen_by(self.localized, each, each.sweep.xyz[:, row, column], column))
            intensities.append(each.sweep.intensity[:, row, column])
        return Located(*(np.concatenate(each, -1) for each in zip(*parts, strict=True))), np.hstack(
            intensities
        )


def _inputs(
    source: Source, beams: int, needed: Collection[int], *, thinned: bool
) -> Iterator[tuple[SampledScan, Frame, Task | None]]:
    for sampled in source.take(needed, upright=not thinned):
        try:
            if thinned:
                yield sampled, (task := Task.of(sampled.scan, beams)).frame, task
            else:
                grid, scale = sampled.scan.grid, max(round(beams / len(sampled.scan.range)), 2)
                yield sampled, Frame(sampled.scan, DenseGrid(grid, scale), DenseGrid(grid, 1)), None
        except CloudError as error:
            source.skip(sampled.name, error)


def replay(
    source: Source, settings: Settings, chosen: Collection[int], *, thinned: bool
) -> Iterator[ReplayedScan]:
    """Yield the good scans with these indices, with their own beams or `thinned` as in `Task`."""
    memory, rig = (
        ScanMemory(settings.memory if settings.memory > 0 else MOST_SCANS, Workers()),
        Rig(settings),
    )
    for message in source.static_transforms():
        rig.take_transforms(message, static=True)
    lead = max(PILED, settings.memory)
    needed = {
        each
        for index in chosen
        for each in range(max(index - lead, 0), min(index + LATER + 1, source.total))
    }
    earlier, waiting = deque[Localized](maxlen=PILED), deque[ReplayedScan]()

    def release() -> Iterator[ReplayedScan]:
        if (first := waiting.popleft()).sampled.index in chosen:
            yield replace(first, later=unbroken([each.localized for each in waiting]))

    for sampled, frame, task in _inputs(source, settings.beams, needed, thinned=thinned):
        frame = replace(frame, mount=rig.mount(sampled.frame_id, frame.scan))
        memory.insert(localized := memory.localize(frame.scan, frame.dense, sampled.stamp_ns, None))
        rig.note_travel(localized)
        if not localized.scans:
            earlier.clear()
        elif len(earlier) == 1:  # only now is the motion during the first sweep known
            pose = localized.view.map.keyframes[0].pose
            earlier[0] = replace(earlier[0], placement=replace(earlier[0].placement, pose=pose))
        waiting.append(ReplayedScan(sampled, frame, task, localized, list(earlier)))
        earlier.append(localized)
        if len(waiting) > LATER:
            yield from release()
    while waiting:
        yield from release()
