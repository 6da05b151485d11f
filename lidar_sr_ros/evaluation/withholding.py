"""A scan split into the beams that an upsampler gets, and the truth that it should give."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.inference.masks import Generated
from lidar_sr_ros.recordings.sampling import SampledScan, Source
from lidar_sr_ros.sensor.dense_grid import DenseGrid
from lidar_sr_ros.sensor.geometry import Beams
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.scan import Scan

MIN_RANGE, MAX_RANGE = 0.5, 100.0  # metres; returns outside are left out of the truth
KEPT_BEAMS = 16


def _within_reach(ranges: np.ndarray) -> np.ndarray:
    kept: np.ndarray = ranges * ((ranges >= MIN_RANGE - 1e-4) & (ranges <= MAX_RANGE + 1e-4))
    return kept


def _truth(xyz: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    return np.where(ranges[..., None] > 0, np.moveaxis(xyz, 0, -1), np.nan)


def _look_alike(dense: DenseGrid, true: Beams) -> bool:
    """Return whether each row of the output is within one mean spacing of its true beam."""
    apart = np.abs(dense.altitude.ravel() - true.altitude).max()
    return bool(apart <= np.ptp(true.altitude) / len(true))


@dataclass(frozen=True)
class Task:
    """One scan's input and truth."""

    scan: Scan  # with the kept beams
    truth: np.ndarray  # (rows, columns, 3), NaN for no return
    true_range: np.ndarray  # (rows, columns)

    @classmethod
    def beside(cls, scan: Scan, original: RangeImage) -> "Task | None":
        """Give a scan the truth that it was thinned from, if its output's pixels are the same."""
        beams, scale, width = scan.shape
        if original.range.shape != (beams * scale, width) or scan.dense.first_row:
            return None
        if original.grid.inverted or not _look_alike(scan.dense, original.grid.rays.beams):
            return None
        ranges = _within_reach(original.range)
        task = cls(scan, _truth(original.xyz, ranges), ranges)
        return task if ranges[task.withheld[:, 0]].any() else None

    @classmethod
    def of(cls, image: RangeImage, beams: int, *, aim: bool = False) -> "Task":
        """Withhold all but 16 of a scan's beams, or every other one if it has fewer than 32.

        With `aim`, the new rows always look where the withheld beams do.
        """
        count = len(image.range)
        rows = beams if count > beams and count % beams == 0 else count
        kept = KEPT_BEAMS if rows >= 2 * KEPT_BEAMS else rows // 2
        if kept < 4 or rows // kept not in (2, 4, 8, 16) or rows % kept:
            raise CloudError(f"its {count} beams cannot be thinned evenly to {kept}")
        scale = rows // kept
        ranges = _within_reach(image.range[:: count // rows])
        if not ranges[::scale].any() or not np.delete(ranges, np.s_[::scale], 0).any():
            raise CloudError("the kept or the withheld beams have no return")

        grid = image.grid.thinned(rows)
        sparse = grid.thinned(kept)
        dense = DenseGrid(sparse, scale)
        # Where the withheld beams are far from evenly spaced, aim at them, as metadata would.
        if aim or not _look_alike(dense, grid.rays.beams):
            dense = DenseGrid(replace(sparse, table=grid.rays.beams), scale)
        given = replace(
            image,
            grid=sparse,
            returned=ranges[::scale] > 0,
            range=ranges[::scale].copy(),
            xyz=image.xyz[:, :: count // kept].copy(),
            delays=None if image.delays is None else image.delays[:: count // kept],
        )
        return cls(Scan(given, dense), _truth(image.xyz[:, :: count // rows], ranges), ranges)

    @property
    def ranges(self) -> np.ndarray:
        """The input's ranges, as (kept beams, columns)."""
        return self.scan.range

    @property
    def dense(self) -> DenseGrid:
        """The rays of the output."""
        return self.scan.dense

    @property
    def withheld(self) -> np.ndarray:
        """Which rows are to be generated, as (rows, 1)."""
        return (np.arange(len(self.truth)) % self.dense.scale > 0)[:, None]

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """Reshape (H, G, W) values to (rows, columns), with 0 in the kept rows."""
        return np.pad(values, [(0, 0), (1, 0), (0, 0)]).reshape(self.truth.shape[:2])

    def cloud(self, generated: Generated | None) -> np.ndarray:
        """Return the coordinates of the kept and the generated points, shaped like `truth`."""
        output = np.where(self.withheld[..., None], np.nan, self.truth)
        if generated:
            points = self.dense.points(np.where(generated.range > 0, generated.range, np.nan))
            output[self.withheld[:, 0]] = np.moveaxis(points, 0, -1).reshape(-1, *output.shape[1:])
        return output


def tasks_of(
    source: Source, beams: int, chosen: Collection[int], *, aim: bool = False
) -> Iterator[tuple[SampledScan, Task]]:
    """Yield the scans with these indices, each with its task.

    Those that make none are noted and left out.
    """
    for sampled in source.take(chosen):
        try:
            task = Task.of(sampled.image, beams, aim=aim)
        except CloudError as error:
            source.skip(sampled.name, error)
        else:
            yield sampled, task
