"""Where a cloud's points go in the range image."""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.sensor.geometry import TURN, Beams, Rays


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
        stride = count // beams
        index, row = self.extra
        extra = np.array([index, row // stride])[:, row % stride == 0]
        rays = Rays(self.rays.beams[::stride], self.rays.columns)
        return Grid(self.cells[::stride], rays, extra, self.firing[::stride])

    def rolled(self) -> "Grid":
        """Return the grid in a frame that is turned over, for a sensor that hangs upside down."""
        index, row = self.extra
        count = len(self.cells)
        table = self.table
        first = 0 if table is None else len(table) // count - 1 - self.first_row
        extra = np.array([index, count - 1 - row])
        table = None if table is None else table.rolled()
        return Grid(
            self.cells[::-1],
            self.rays.rolled,
            extra,
            self.firing[::-1],
            table,
            first,
            inverted=True,
        )
