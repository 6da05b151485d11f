"""Real scans to learn from, and a separate stretch of each recording to check on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lidar_sr_ros.errors import CloudError, RecordingError
from lidar_sr_ros.evaluation.withholding import Task, tasks_of
from lidar_sr_ros.recordings import cloud_files, range_images
from lidar_sr_ros.recordings.sampling import Source, spread
from lidar_sr_ros.training.data import INPUT_BEAMS, DenseScan
from lidar_sr_ros.training.drives import DriveExamples
from lidar_sr_ros.training.recipe import Recipe

SHORTEST_SPLIT = 10  # scans
_MOST_CHECKED = 24
_GAP_SHARE, _LONGEST_GAP = 0.05, 50  # of scans that neither side gets, as neighbours look alike


@dataclass
class Recorded:
    """A bounded sample of the recordings."""

    scans: list[list[DenseScan]] = field(default_factory=list)  # by recording
    held_out: list[Task] = field(default_factory=list)
    held_drives: list[DenseScan] = field(default_factory=list)  # for a memory network
    seen: list[Task] = field(default_factory=list)  # of recordings with nothing held out


def split(total: int, holdout: float) -> tuple[range, range]:
    """Return the indices of the scans to learn from, and of those to check on."""
    if total < SHORTEST_SPLIT or not holdout:
        return range(total), range(0)
    first = total - math.ceil(total * holdout)
    return range(first - min(math.ceil(total * _GAP_SHARE), _LONGEST_GAP)), range(first, total)


def _images(path: Path) -> tuple[Path, ...]:
    files = cloud_files.in_folder(path) if path.is_dir() else [path]
    return tuple(each for each in files if each.suffix == ".npz" and each.is_file())


def _sources(recipe: Recipe) -> Iterator[Source]:
    """Yield the recordings.

    Each folder of range images in or below a named one counts, unless that is another recording.
    """
    for path in (Path(name).expanduser() for name in recipe.data):
        own = path.is_dir() and (cloud_files.in_folder(path) or (path / "metadata.yaml").exists())
        below = [] if own and not _images(path) else path.rglob("*.npz")
        for each in sorted({image.parent for image in below}) or [path]:
            yield Source(each, recipe.topic, recipe.metadata, _images(each))


def _load(source: Source, recipe: Recipe, share: float, into: Recorded) -> None:
    taught, held = split(source.total, recipe.holdout)
    learn = set(spread(taught, math.ceil(recipe.most_scans * share)))
    check = set(spread(held or taught, math.ceil(_MOST_CHECKED * share)))
    scans = []
    images = source.files
    for sampled in source.take(learn | check):
        ranges = sampled.image.range
        altitude = sampled.image.grid.rays.beams.altitude
        if len(ranges) < 2 * INPUT_BEAMS:
            raise RecordingError(
                f"{source.path} has {len(ranges)} beams, and training needs 32 or more: "
                "a sparser drive has not been found to improve a model (docs/train.md)"
            )
        if sampled.index in learn:
            intensity = sampled.image.brightness.reflectance(sampled.image.points)[
                sampled.image.grid.cells
            ]
            if images:  # as clouds, these come with fewer columns
                image = range_images.read(images[sampled.index])
                ranges = image.range
                intensity = np.nan_to_num(image.intensity).clip(0)
            scans.append(
                DenseScan(ranges.astype(np.float32), altitude, intensity.astype(np.float32))
            )
        if sampled.index in check:
            try:
                (into.held_out if held else into.seen).append(Task.of(sampled.image, 64))
            except CloudError as error:
                source.skip(f"checking on {sampled.name}", error)
    if not scans:
        cause = f": {source.skipped[0]}" if source.skipped else ""
        raise RecordingError(f"{source.path} has no scan to learn from{cause}")
    into.scans.append(scans)


def _load_drive(
    source: Source, recipe: Recipe, share: float, into: Recorded, evidence: int
) -> None:
    """Load a recording's first scans in a row, for a memory network."""
    chosen = range(min(source.total, math.ceil(recipe.most_scans * share)))
    drive = ((sampled.stamp_ns, task) for sampled, task in tasks_of(source, 64, chosen, aim=True))
    whole = (each for each in drive if len(each[1].ranges) == INPUT_BEAMS)
    if not (scans := list(DriveExamples(evidence).examples(whole))):
        raise RecordingError(
            f"{source.path} teaches a memory network nothing: that needs a drive with 32 or more beams"
        )
    into.scans.append(scans)


def load(recipe: Recipe, evidence: int = 0) -> Recorded:
    """Read the recipe's recordings one scan at a time, with this version of the evidence or none."""
    recorded = Recorded()
    sources = list(_sources(recipe))
    for source in sources:
        if evidence:
            _load_drive(source, recipe, 1 / len(sources), recorded, evidence)
        else:
            _load(source, recipe, 1 / len(sources), recorded)
    # Scans of one drive share their map, so only whole drives can be held out.
    if evidence and len(sources) > 1:
        for _ in range(math.ceil(len(sources) * recipe.holdout)):
            recorded.held_drives += recorded.scans.pop()
    return recorded
