"""A dense scan to learn from, and random crops of it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.inference.backend import Images

INPUT_BEAMS = 16
_FULL_HEIGHT = 0.8  # share of the crops that span the scan's whole field of view
_HALF_WIDTH = 0.6  # share of a wide scan's crops that take every other column
_RESIZE = 0.25  # the most by which a crop's ranges are scaled, as a logarithm


@dataclass(frozen=True)
class DenseScan:
    """A destaggered range image, top beam first."""

    range: np.ndarray  # (beams, columns) metres, 0 for no return
    altitude: np.ndarray  # (beams,) radians
    intensity: np.ndarray  # (beams, columns) on any scale; all 0 if there is none
    # What the pipeline gave a memory network for 16 of these beams, by name; columns last.
    images: Images = field(default_factory=dict)

    def teaches(self, scale: int) -> bool:
        """Return whether crops of this scale can be cut from the scan."""
        spare = len(self.range) - INPUT_BEAMS * scale
        return spare == 0 if self.images else spare >= 0


def crop(scan: DenseScan, scale: int, width: int, random: Generator) -> DenseScan:
    """Cut `INPUT_BEAMS * scale` rows by `width` columns from a scan, mirrored and resized at random."""
    rows = INPUT_BEAMS * scale
    beams, columns = scan.range.shape
    if scan.images:
        across = (random.integers(columns) + random.choice([-1, 1]) * np.arange(width)) % columns
        images = {name: each.take(across, -1) for name, each in scan.images.items()}
        return DenseScan(scan.range[:, across], scan.altitude, scan.intensity[:, across], images)
    row_step = (
        beams // rows if random.random() < _FULL_HEIGHT else random.integers(beams // rows) + 1
    )
    first = random.integers(beams - (rows - 1) * row_step)
    kept = np.s_[first : first + rows * row_step : row_step]
    column_step = random.choice([-1, 1]) * (1 + (columns > 1024 and random.random() < _HALF_WIDTH))
    across = (random.integers(columns) + column_step * np.arange(width)) % columns
    size = np.float32(np.exp(random.uniform(-_RESIZE, _RESIZE)))
    ranges, intensity = (each[kept].take(across, 1) for each in (scan.range, scan.intensity))
    return DenseScan(ranges * size, scan.altitude[kept], intensity)
