"""A dense scan to learn from, and random crops of it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

INPUT_BEAMS = 16


@dataclass(frozen=True)
class DenseScan:
    """A destaggered range image, top beam first."""

    range: np.ndarray  # (beams, columns) metres, 0 for no return
    altitude: np.ndarray  # (beams,) radians
    planes: np.ndarray | None = None  # what the memory network reads: (planes, beams, columns)

    def teaches(self, scale: int) -> bool:
        """Whether crops of that scale can be cut from it."""
        spare = len(self.range) - INPUT_BEAMS * scale
        return spare >= 0 if self.planes is None else spare == 0


def crop(scan: DenseScan, scale: int, width: int, random: Generator) -> DenseScan:
    """`INPUT_BEAMS * scale` rows by `width` columns, mirrored and resized at random."""
    rows, (beams, columns) = INPUT_BEAMS * scale, scan.range.shape
    if scan.planes is not None:
        across = (random.integers(columns) + random.choice([-1, 1]) * np.arange(width)) % columns
        return DenseScan(scan.range[:, across], scan.altitude, scan.planes[..., across])
    row_step = beams // rows if random.random() < 0.8 else random.integers(beams // rows) + 1
    first = random.integers(beams - (rows - 1) * row_step)
    kept = np.s_[first : first + rows * row_step : row_step]
    column_step = random.choice([-1, 1]) * (1 + (columns > 1024 and random.random() < 0.6))
    across = (random.integers(columns) + column_step * np.arange(width)) % columns
    size = np.float32(np.exp(random.uniform(-0.25, 0.25)))
    return DenseScan(scan.range[kept][:, across] * size, scan.altitude[kept])
