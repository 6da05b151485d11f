"""A lidar, as `discovery` has found it, and how the points of its clouds get their cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.times import point_times
from lidar_sr_ros.sensor import columns
from lidar_sr_ros.sensor.columns import Spacing
from lidar_sr_ros.sensor.geometry import TURN, Beams, Rays
from lidar_sr_ros.sensor.grid import Grid
from lidar_sr_ros.sensor.rows import Returns, nearest_beams
from lidar_sr_ros.sensor.viewpoint import Viewpoint

_NO_EXTRA = np.zeros((2, 0), int)


@dataclass(frozen=True, eq=False)
class Lattice:
    """Where an organized cloud keeps each row."""

    first: np.ndarray  # (H,) each row's number in the cloud, or -1 for a beam that it lacks
    stored: int  # the number of rows in the cloud
    across: bool  # whether the beams come one after another in each firing
    shifts: np.ndarray  # (H,) columns by which each row is moved into line
    step: float  # turns from one column to the next

    def cells(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the (H, W) indices into a cloud of this shape, or None if it has other beams."""
        beams, width = sorted(shape)
        if beams != self.stored or not columns.FEWEST_COLUMNS <= width <= columns.MAX_COLUMNS:
            return None
        column = (np.arange(width) - self.shifts[:, None]) % width
        first = self.first[:, None]
        cells = column * beams + first if self.across else first * width + column
        return np.where(first >= 0, cells, -1)


@dataclass(frozen=True)
class Order:
    """The order of firing that a flat cloud shows."""

    by_time: bool  # or else as stored
    way: int  # 1 for a clockwise sweep, and otherwise -1

    def of(self, points: np.ndarray, returns: Returns) -> np.ndarray | None:
        """Return the returns' positions in clockwise order, or None if they lack the times for it."""
        if not self.by_time:
            return np.arange(len(returns.index))[:: self.way].copy()
        times = point_times(points.reshape(-1), returns.index)
        return None if times is None else np.argsort(self.way * times, kind="stable")


@dataclass(frozen=True, eq=False)
class SensorModel:
    """What stays the same from one of a lidar's scans to the next."""

    viewpoint: Viewpoint | None  # none if that is the cloud's frame
    beams: Beams
    misfit: float  # as in `Rows`
    firing: np.ndarray  # as in `Grid`
    lattice: Lattice | None = None  # if the cloud's own columns are kept
    spacing: Spacing | None = None  # or else
    order: Order | None = None
    rings: np.ndarray | None = None  # the row of each ring, where only that tells two beams apart
    columns: np.ndarray | None = None  # their azimuths, if they divide a turn evenly

    @cached_property
    def _rays(self) -> Rays:
        assert self.columns is not None
        return Rays(self.beams, self.columns)

    def turned(self, returns: Returns, row: np.ndarray) -> np.ndarray:
        """Return each return's angle in turns, clockwise, with its beam's own offset taken off."""
        own = self.beams.azimuth[row] + self.beams.side[row] / returns.radius
        turned: np.ndarray = (own - returns.azimuth) / TURN
        return turned

    def rows(self, points: np.ndarray, returns: Returns) -> np.ndarray:
        """Return each return's row."""
        ring = None if self.rings is None else fields.rings(points, returns.index)
        if self.rings is not None and ring is not None and (known := self.rings[ring]).min() >= 0:
            return np.asarray(known)
        return nearest_beams(returns, (self.beams.altitude, self.beams.height))[0]

    def even_grid(self, shape: tuple[int, ...]) -> Grid | None:
        """Return the grid that every organized cloud of this shape has, if there is such a one."""
        if not self.lattice or self.columns is None or max(shape) != len(self.columns):
            return None
        cells = self.lattice.cells(shape)
        return None if cells is None else Grid(cells, self._rays, _NO_EXTRA, self.firing)

    def lattice_grid(self, shape: tuple[int, ...], returns: Returns) -> Grid | None:
        """Return an organized cloud's grid, or None if it has another shape."""
        assert self.lattice
        if self.columns is not None:
            return self.even_grid(shape)
        if (cells := self.lattice.cells(shape)) is None:
            return None
        position = np.full(np.prod(shape) + 1, -1)
        position[returns.index] = np.arange(len(returns.index))
        among = position[cells]
        row = np.zeros(len(returns.index) + 1, int)
        row[among] = np.arange(len(cells))[:, None]
        angles = columns.angles_of(among, self.turned(returns, row[:-1]), self.lattice.step)
        return Grid(cells, Rays(self.beams, -TURN * angles), _NO_EXTRA, self.firing)

    def placed(
        self, points: np.ndarray, returns: Returns, row: np.ndarray
    ) -> tuple[np.ndarray, Rays]:
        """Return the position among the returns of each cell's, or -1, and the cells' rays."""
        assert self.spacing
        turned = self.turned(returns, row)
        count = len(self.beams)
        if self.columns is not None:
            turned += self.columns[0] / TURN
            shape = count, len(self.columns)
            return columns.on_even_turn(
                row, turned, returns.radius, shape, self.spacing.same_ray
            ), self._rays
        order = self.order.of(points, returns) if self.order else None
        turned = columns.swept(row, turned, order, self.spacing.step)
        among = columns.by_firings(row, turned, returns.radius, count, self.spacing)
        return among, Rays(self.beams, -TURN * columns.angles_of(among, turned, self.spacing.step))

    def grid(
        self, points: np.ndarray, returns: Returns, row: np.ndarray | None = None
    ) -> Grid | None:
        """Return a cloud's grid, or None if it has another shape. Its returns' `row` may be known."""
        if self.lattice:
            return self.lattice_grid(points.shape, returns)
        row = self.rows(points, returns) if row is None else row
        among, rays = self.placed(points, returns, row)
        left = np.ones(len(row) + 1, bool)
        left[among] = False
        extra = np.flatnonzero(left[:-1])
        cells = np.append(returns.index, -1)[among]
        return Grid(cells, rays, np.array([returns.index[extra], row[extra]]), self.firing)
