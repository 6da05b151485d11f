"""Where a cloud's points go in the range image, and that image."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.geometry import TURN, Beams, Rays
from lidar_sr_ros.cloud.intensity import continues_below
from lidar_sr_ros.cloud.viewpoint import HALF_ROLL, Viewpoint
from lidar_sr_ros.errors import SettingError

_LEVEL_RUN = 4  # a surface is level if it runs so many times as far as it rises
_LEVEL_STEP = 0.15  # share of its height; a larger step is a jump from one thing to another


@dataclass(frozen=True, eq=False)
class Grid:
    """Each pixel's point, and its ray in the sensor's frame."""

    cells: np.ndarray  # (H, W) indices into the flattened cloud; -1 for none
    rays: Rays
    extra: np.ndarray  # (2, N) index and row of points without a cell, such as second returns
    firing: np.ndarray  # (H,) by how many columns each row is shifted from the order of firing
    table: Beams | None = None  # every beam that trusted metadata lists
    first_row: int = 0  # the top measured beam's row in that table
    # Whether the rows run against the cloud's frame, so that the ground is below.
    inverted: bool = False

    @property
    def step(self) -> float:
        """The angle between columns."""
        return self.rays.step

    @property
    def closed(self) -> bool:
        """Whether the last column is next to the first."""
        closed: bool = abs(self.step * self.cells.shape[1] - TURN) < 1.5 * self.step
        return closed

    def thinned(self, beams: int) -> "Grid":
        """Return the grid with only so many beams, evenly picked from the top."""
        if (count := len(self.cells)) % beams:
            raise SettingError(
                f"cannot keep {beams} beams: that does not divide the cloud's {count}"
            )
        stride, (index, row) = count // beams, self.extra
        extra = np.array([index, row // stride])[:, row % stride == 0]
        rays = Rays(self.rays.beams[::stride], self.rays.columns)
        return Grid(self.cells[::stride], rays, extra, self.firing[::stride])

    def rolled(self) -> "Grid":
        """Return the grid in a frame that is turned over, for a sensor that hangs upside down."""
        (index, row), count, table = self.extra, len(self.cells), self.table
        first = 0 if table is None else len(table) // count - 1 - self.first_row
        extra, table = np.array([index, count - 1 - row]), None if table is None else table.rolled()
        return Grid(
            self.cells[::-1],
            self.rays.rolled,
            extra,
            self.firing[::-1],
            table,
            first,
            inverted=True,
        )


@dataclass(frozen=True)
class Scan:
    """A cloud and its range image."""

    points: np.ndarray  # the flattened input
    grid: Grid
    returned: np.ndarray  # (H, W)
    range: np.ndarray  # (H, W) metres; 0 for no return, and for a point that lies off its ray
    infinite: int
    xyz: np.ndarray  # (3, H, W) in the sensor's frame, and as skewed as it measured them
    viewpoint: Viewpoint | None = None  # none if that is the cloud's frame
    delays: np.ndarray | None = None  # (H, W), for a deskewed cloud

    @cached_property
    def intensity(self) -> np.ndarray:
        """Each pixel's strength and reflectivity, (2, H, W), on the driver's own scales."""
        return fields.intensities(self.points, self.grid.cells)

    @cached_property
    def column_delays(self) -> np.ndarray:
        """Each column's seconds from mid-sweep, (W,). They are 0 unless the cloud is deskewed."""
        width, seen = self.range.shape[1], np.flatnonzero(self.returned.any(0))
        if self.delays is None or not len(seen):
            return np.zeros(width, np.float32)
        delays = self.delays[self.returned.argmax(0)[seen], seen]
        filled: np.ndarray = np.interp(np.arange(width), seen, delays).astype(np.float32)
        return filled

    def lost(self) -> np.ndarray:
        """Return the (H, W) cells of the firings in which no beam returned, as in a lost packet."""
        width, firing = self.range.shape[1], self.grid.firing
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

    def rolled(self) -> "Scan":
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

    def level_shares(self) -> tuple[float, float]:
        """Return the shares of the returns that lie on level surfaces below the sensor, and above it."""
        xyz, ranges = self.xyz[:, :, ::16], self.range[:, ::16]
        x, y, z = np.diff(xyz, axis=1)
        level = (ranges[1:] * ranges[:-1] > 0) & (x * x + y * y > _LEVEL_RUN**2 * z * z)
        level &= np.abs(z) < _LEVEL_STEP * np.abs(xyz[2, 1:])
        below, total = (
            int(np.count_nonzero(level & (xyz[2, 1:] < 0))),
            np.count_nonzero(ranges) or 1,
        )
        return float(below / total), float((np.count_nonzero(level) - below) / total)
