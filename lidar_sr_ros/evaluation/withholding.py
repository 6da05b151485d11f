"""A scan split into the beams that an upsampler gets, and the truth that it should give."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.dense import DenseGrid, Generated
from lidar_sr_ros.cloud.grid import Scan
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.recordings.sampling import SampledScan, Source
from lidar_sr_ros.rendering import Frame

MIN_RANGE, MAX_RANGE = 0.5, 100.0  # metres; returns outside are left out on both sides
KEPT_BEAMS = 16


@dataclass(frozen=True)
class Task:
    """One scan's input and truth."""

    truth: np.ndarray  # (rows, columns, 3), NaN for no return
    original: Scan  # with those rows
    scan: Scan  # with the kept beams
    dense: DenseGrid

    @classmethod
    def of(cls, scan: Scan, beams: int, *, aim: bool = False) -> "Task":
        """Withhold all but 16 of a scan's beams, or every other one if it has fewer than 32.

        With `aim`, the new rows always look where the withheld beams do.
        """
        count = len(scan.range)
        rows = beams if count > beams and count % beams == 0 else count
        kept = KEPT_BEAMS if rows >= 2 * KEPT_BEAMS else rows // 2
        if kept < 4 or rows // kept not in (2, 4, 8, 16) or rows % kept:
            raise CloudError(f"its {count} beams cannot be thinned evenly to {kept}")
        grid = scan.grid.thinned(rows)
        image = np.ascontiguousarray(scan.xyz[:, :: count // rows])
        ranges = scan.range[:: count // rows]
        ranges = ranges * ((ranges >= MIN_RANGE - 1e-4) & (ranges <= MAX_RANGE + 1e-4))
        scale, sparse = rows // kept, grid.thinned(kept)
        dense, true = DenseGrid(sparse, scale), grid.rays.beams
        # Where the withheld beams are far from evenly spaced, aim at them, as metadata would.
        if (
            aim
            or np.abs(dense.altitude.ravel() - true.altitude).max() > np.ptp(true.altitude) / rows
        ):
            dense = DenseGrid(replace(sparse, table=true), scale)
        if not ranges[::scale].any() or not np.delete(ranges, np.s_[::scale], 0).any():
            raise CloudError("the kept or the withheld beams have no return")
        original = replace(scan, grid=grid, returned=ranges > 0, range=ranges, xyz=image)
        given = replace(
            scan,
            grid=sparse,
            returned=ranges[::scale] > 0,
            range=ranges[::scale].copy(),
            xyz=image[:, ::scale].copy(),
        )
        xyz = np.moveaxis(image, 0, -1)
        return cls(np.where(ranges[..., None] > 0, xyz, np.nan), original, given, dense)

    @property
    def ranges(self) -> np.ndarray:
        """The input's ranges, as (kept beams, columns)."""
        return self.scan.range

    @property
    def frame(self) -> Frame:
        """The input, as the pipeline takes it."""
        return Frame(self.scan, self.dense, DenseGrid(self.scan.grid, 1))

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
            output[self.withheld[:, 0]] = np.stack(points, -1).reshape(-1, *output.shape[1:])
        return output


def tasks_of(
    source: Source, beams: int, chosen: Collection[int], *, aim: bool = False
) -> Iterator[tuple[SampledScan, Task]]:
    """Yield the scans with these indices, each with its task.

    Those that make none are noted and left out.
    """
    for sampled in source.take(chosen):
        try:
            task = Task.of(sampled.scan, beams, aim=aim)
        except CloudError as error:
            source.skip(sampled.name, error)
        else:
            yield sampled, task
