"""A cloud and its range image."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.brightness import Brightness
from lidar_sr_ros.sensor.geometry import TURN
from lidar_sr_ros.sensor.grid import Grid
from lidar_sr_ros.sensor.intensity import continues_below
from lidar_sr_ros.sensor.viewpoint import HALF_ROLL, Viewpoint

SECTORS = 24
_AT_REACH, _FEWEST_MISSES = 2e-4, 16  # share of the longest range; and cells
_SHORTEST_REACH = 8.0  # metres, of any spinning lidar


@dataclass(frozen=True)
class RangeImage:
    """A cloud's points, and the pixel that each one has."""

    points: np.ndarray  # the flattened input
    grid: Grid
    returned: np.ndarray  # (H, W)
    range: np.ndarray  # (H, W) metres; 0 for no return, and for a point that lies off its ray
    infinite: int
    xyz: np.ndarray  # (3, H, W) in the sensor's frame, and as skewed as it measured them
    viewpoint: Viewpoint | None = None  # none if that is the cloud's frame
    delays: np.ndarray | None = None  # (H, W), for a deskewed cloud
    brightness: Brightness = field(default_factory=Brightness)

    @cached_property
    def intensity(self) -> np.ndarray:
        """Each pixel's strength and reflectivity, (2, H, W), on the driver's own scales."""
        return fields.intensities(self.points, self.grid.cells)

    @cached_property
    def top_returns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that have a return, and the index of each one's highest."""
        seen = np.flatnonzero(self.returned.any(0))
        return seen, self.grid.cells[self.returned.argmax(0)[seen], seen]

    @cached_property
    def sectors(self) -> set[int]:
        """Those of a turn's `SECTORS` in which something returned."""
        azimuth = self.grid.rays.columns[self.top_returns[0]]
        return set(np.flatnonzero(np.bincount((azimuth / TURN % 1 * SECTORS).astype(int))).tolist())

    @cached_property
    def column_delays(self) -> np.ndarray:
        """Each column's seconds from mid-sweep, (W,). They are 0 unless the cloud is deskewed."""
        width = self.range.shape[1]
        seen = np.flatnonzero(self.returned.any(0))
        if self.delays is None or not len(seen):
            return np.zeros(width, np.float32)
        delays = self.delays[self.returned.argmax(0)[seen], seen]
        filled: np.ndarray = np.interp(np.arange(width), seen, delays).astype(np.float32)
        return filled

    def lost(self) -> np.ndarray:
        """Return the (H, W) cells of the firings in which no beam returned, as in a lost packet."""
        width = self.range.shape[1]
        firing = self.grid.firing
        if not firing.any():
            return np.broadcast_to(~self.returned.any(0), self.range.shape)
        moment = (np.arange(width) - firing[:, None]) % width
        silent: np.ndarray = np.bincount(moment[self.returned], minlength=width)[moment] == 0
        return silent

    def in_cloud_frame(self, xyz: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Move the (3, H, G, W) points of generated ranges from the sensor's frame into the cloud's.

        In a deskewed cloud, each takes the delay of the beam that it continues.
        """
        if not self.viewpoint:
            return xyz
        if self.delays is None:
            return self.viewpoint.to_cloud(xyz, self.column_delays)
        lower = np.append(self.delays[1:], self.delays[-1:], 0)
        below = continues_below(self.range, ranges)
        return self.viewpoint.to_cloud(
            xyz, self.delays[:, None] + (lower - self.delays)[:, None] * below
        )

    def without_misses(self) -> "RangeImage":
        """Return the image without the ranges of rays that met nothing, which a simulator ends at its reach.

        No real surface lies at the very longest range in many cells, one above the other.
        """
        x, y, z = self.xyz
        squares = (x * x + y * y + z * z) * self.returned
        at_reach = squares > squares.max() * (1 - _AT_REACH) ** 2
        stacked = np.count_nonzero(at_reach[1:] & at_reach[:-1])
        others = np.count_nonzero(self.returned & ~at_reach)
        if min(stacked, others) < _FEWEST_MISSES or squares.max() < _SHORTEST_REACH**2:
            return self
        return replace(self, range=self.range * ~at_reach)

    def rolled(self) -> "RangeImage":
        """Return the scan in a frame that is turned upside down."""
        return replace(
            self,
            grid=self.grid.rolled(),
            returned=self.returned[::-1],
            range=self.range[::-1].copy(),
            xyz=np.ascontiguousarray(self.xyz[:, ::-1] * HALF_ROLL[:, None, None]),
            viewpoint=(self.viewpoint or Viewpoint()).rolled(),
            delays=None if self.delays is None else self.delays[::-1],
        )
