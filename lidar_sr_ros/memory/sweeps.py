"""One scan, as the stages of the memory read it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.dense import DenseGrid
from lidar_sr_ros.cloud.grid import Scan
from lidar_sr_ros.cloud.motion import deskewed
from lidar_sr_ros.cloud.viewpoint import Viewpoint
from lidar_sr_ros.jit import compiled
from lidar_sr_ros.memory.reproject import Located, Locator, locate

_SAME_SURFACE = np.float32(1.12)  # the ratio of two neighbouring ranges along a slanted wall


@dataclass(frozen=True)
class Pose:
    """Where the sensor was in the middle of a sweep, and how it moved during it."""

    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))  # into the map's frame
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    # The twist with which a deskewed cloud's points were skewed again.
    undone: np.ndarray | None = None

    @property
    def skew(self) -> np.ndarray:
        """The twist that puts the sweep's points in their places."""
        return self.twist if self.undone is None else self.undone


def timing(scan: Scan, stamp_ns: int) -> tuple[int, np.ndarray]:
    """Return the time of mid-sweep, and each column's seconds from it.

    Without point times, those are the stamp and 0.
    """
    width, seen = scan.range.shape[1], np.flatnonzero(scan.returned.any(0))
    times = fields.point_times(scan.points, scan.grid.cells[scan.returned.argmax(0)[seen], seen])
    if times is None:
        return stamp_ns, np.zeros(width, np.float32)
    times = fields.after_stamp(times, stamp_ns)
    middle = (times.min() + times.max()) / 2
    offsets = np.interp(np.arange(width), seen, times - middle)
    return stamp_ns + round(middle * 1e9), offsets.astype(np.float32)


@compiled
def _bounds(ranges: np.ndarray, floor: float) -> np.ndarray:
    beams, width = ranges.shape
    bounds = np.empty((beams, width, 2), np.float32)
    for row in range(beams):
        lower, shrink = (row + 1, np.float32(1)) if row + 1 < beams else (row, np.float32(floor))
        for column in range(width):
            near, far = np.float32(np.inf), np.float32(0)
            for beam, factor in ((row, np.float32(1)), (lower, shrink)):
                own = ranges[beam, column] or np.float32(np.inf)
                for beside in (column - 1, column, column + 1 - width):
                    other = ranges[beam, beside] or np.float32(np.inf)
                    near = min(near, other * factor)
                    far = max(far, (other if other < own * _SAME_SURFACE else own) * factor)
            bounds[row, column, 0], bounds[row, column, 1] = near, far
    return bounds


@dataclass(frozen=True, eq=False)
class Sweep:
    """Measured points in the sensor's frame, still skewed by its motion."""

    time_ns: int  # of mid-sweep
    offsets: np.ndarray  # (W,) seconds from mid-sweep
    range: np.ndarray  # (H, W); 0 for no return
    xyz: np.ndarray  # (3, H, W)
    intensity: np.ndarray  # (2, H, W), as `fields.intensities` gives them
    altitude: np.ndarray  # (H, S) of the output's rows
    locator: Locator  # of the output's rays
    viewpoint: Viewpoint

    @classmethod
    def of(cls, scan: Scan, dense: DenseGrid, locator: Locator, stamp_ns: int) -> "Sweep":
        """Make the sweep of a projected scan."""
        time_ns, offsets = timing(scan, stamp_ns)
        offsets, view = (
            offsets if scan.delays is None else scan.column_delays,
            scan.viewpoint or Viewpoint(),
        )
        return cls(
            time_ns, offsets, scan.range, scan.xyz, scan.intensity, dense.altitude, locator, view
        )

    @property
    def scale(self) -> int:
        """The number of output rows for each measured beam."""
        return int(self.altitude.shape[1])

    @cached_property
    def bounds(self) -> np.ndarray:
        """The shortest and the longest of the six rays round each gap, as (H, W, 2).

        Up to the first, the scan saw free space. Past the second, it saw nothing; a ray that
        passes beside an edge does not count for that.
        """
        # Below the lowest beam there may be ground, which comes nearer.
        lowest, beyond = self.altitude[-1, [0, -1]]
        return _bounds(self.range, float(np.sin(lowest) / np.sin(beyond)) if lowest < 0 else 1.0)

    @cached_property
    def size(self) -> float:
        """The median range, in metres, which tells a room from a street."""
        sample = self.range[:, ::8]
        return float(np.median(sample[sample > 0])) if sample.any() else 1.0

    def unskewed(self, twist: np.ndarray, xyz: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Move (3, ...) points that those columns measured into the frame of mid-sweep."""
        return np.array(deskewed(twist.astype(np.float32), self.offsets[column], *xyz))

    def locate(self, xyz: np.ndarray, twist: np.ndarray) -> Located:
        """Find where (3, N) points in the frame of mid-sweep fall in the output's image."""
        return locate(self.locator, xyz, self.offsets, twist)
