"""One scan, as the stages after its projection read it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud.motion import Base, deskewed
from lidar_sr_ros.cloud.times import Stamping
from lidar_sr_ros.sensor.dense_grid import DenseGrid
from lidar_sr_ros.sensor.planes import planes
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.reproject import Located, locate
from lidar_sr_ros.sensor.viewpoint import Viewpoint
from lidar_sr_ros.support.jit import compiled

_SAME_SURFACE = np.float32(1.12)  # the ratio of two neighbouring ranges along a slanted wall
_SKYWARD = -0.02  # radians; a higher beam need not meet the ground within its reach


def _timing(image: RangeImage, stamp_ns: int, stamping: Stamping) -> tuple[int, np.ndarray]:
    """Return the time of mid-sweep, and each column's seconds from it.

    Without point times, those are the stamp and 0.
    """
    width = image.range.shape[1]
    seen, top_returns = image.top_returns
    times = stamping.after_stamp(image.points, stamp_ns, top_returns)
    if times is None:
        return stamp_ns, np.zeros(width, np.float32)
    middle = (times.min() + times.max()) / 2
    offsets = np.interp(np.arange(width), seen, times - middle)
    return stamp_ns + round(middle * 1e9), offsets.astype(np.float32)


@compiled
def _bounds(ranges: np.ndarray, floor: float, skyward: np.ndarray) -> np.ndarray:
    beams, width = ranges.shape
    bounds = np.empty((beams, width, 2), np.float32)
    arrived = np.zeros(width, np.bool_)  # whether this row or a lower one has a return
    for row in range(beams - 1, -1, -1):
        lower, shrink = (row + 1, np.float32(1)) if row + 1 < beams else (row, np.float32(floor))
        for column in range(width):
            arrived[column] |= ranges[row, column] > 0
            near = np.float32(np.inf)
            far = np.float32(0)
            for beam, factor in ((row, np.float32(1)), (lower, shrink)):
                own = ranges[beam, column] or np.float32(np.inf)
                least = np.float32(np.inf)
                for beside in (column - 1, column, column + 1 - width):
                    other = ranges[beam, beside] or np.float32(np.inf)
                    least = min(least, other)
                    far = max(far, (other if other < own * _SAME_SURFACE else own) * factor)
                # A beam without a return was lost, or met glass or black paint; or else it saw sky.
                unknown = least == np.inf and not (skyward[beam] and arrived[column])
                near = min(near, np.float32(0) if unknown else least * factor)
            bounds[row, column, 0] = near
            bounds[row, column, 1] = far
    return bounds


@dataclass(frozen=True, eq=False)
class Scan:
    """A range image with its header and the rays of its output.

    Its points are in the sensor's frame, and still skewed by the sensor's motion.
    """

    image: RangeImage
    dense: DenseGrid
    stamp_ns: int = 0
    clock_ns: int = 0  # the stamp by which the memory orders it; 0 for none
    frame_id: str = ""
    mount: tuple[float, ...] = ()  # empty while it is unknown
    base: Base | None = None  # if an output goes to the vehicle's frame, and that is known
    stamping: Stamping = field(default_factory=Stamping)

    @property
    def range(self) -> np.ndarray:
        """The measured ranges, as (H, W) with 0 for no return."""
        return self.image.range

    @property
    def xyz(self) -> np.ndarray:
        """The measured points, as (3, H, W)."""
        return self.image.xyz

    @property
    def scale(self) -> int:
        """The number of output rows for each measured beam."""
        return self.dense.scale

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of measured beams, of output rows for each, and of columns."""
        beams, width = self.range.shape
        return beams, self.scale, width

    @property
    def viewpoint(self) -> Viewpoint:
        """Where the sensor was in the cloud's frame."""
        return self.image.viewpoint or Viewpoint()

    @cached_property
    def _timing(self) -> tuple[int, np.ndarray]:
        return _timing(self.image, self.clock_ns, self.stamping)

    @property
    def time_ns(self) -> int:
        """The time of mid-sweep."""
        return self._timing[0]

    @property
    def offsets(self) -> np.ndarray:
        """Each column's seconds from mid-sweep, as (W,)."""
        return self._timing[1] if self.image.delays is None else self.image.column_delays

    @cached_property
    def bounds(self) -> np.ndarray:
        """The shortest and the longest of the six rays round each gap, as (H, W, 2).

        Up to the first, the scan saw free space. Past the second, it saw nothing; a ray that
        passes beside an edge does not count for that. The first is 0 where nothing is known.
        """
        # Below the lowest beam there may be ground, which comes nearer.
        lowest, beyond = self.dense.altitude[-1, [0, -1]]
        floor = float(np.sin(lowest) / np.sin(beyond)) if lowest < 0 else 1.0
        return _bounds(self.range, floor, self.dense.altitude[:, 0] > _SKYWARD)

    @cached_property
    def planes(self) -> np.ndarray:
        """The normal and the weight of the surface across each gap, as (H, W, 4)."""
        return planes(self.range, self.xyz)

    @cached_property
    def size(self) -> float:
        """The median range, in metres, which tells a room from a street."""
        sample = self.range[:, ::8]
        return float(np.median(sample[sample > 0])) if sample.any() else 1.0

    def prepare(self) -> None:
        """Work out what the memory will read of this scan alone, while the last scan still enters the map."""
        _ = self.planes, self.bounds, self.image.intensity

    def deskew(self, twist: np.ndarray, xyz: np.ndarray, column: np.ndarray) -> np.ndarray:
        """Move (3, ...) points that those columns measured into the frame of mid-sweep."""
        return np.array(deskewed(twist.astype(np.float32), self.offsets[column], *xyz))

    def locate(self, xyz: np.ndarray, twist: np.ndarray) -> Located:
        """Find where (3, N) points in the frame of mid-sweep fall in the output's image."""
        return locate(self.dense.locator, xyz, self.offsets, twist)
