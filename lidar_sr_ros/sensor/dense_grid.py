"""The rays of the output: the measured beams, and the new ones between them."""

from dataclasses import fields as dataclass_fields
from functools import cached_property

import numpy as np

from lidar_sr_ros.sensor.geometry import Beams, Rays
from lidar_sr_ros.sensor.grid import Grid
from lidar_sr_ros.sensor.reproject import Locator

_TRAFFIC_BELOW = np.radians(2)  # the horizon


class DenseGrid:
    """The rays and rows of the output.

    Measured beam i is row `first_row + i * scale`, counted from the last row if the grid is
    `inverted`.
    """

    def __init__(self, grid: Grid, scale: int) -> None:
        self.grid = grid
        self.scale = scale
        self.first_row = (scale - 1) * grid.inverted
        beams = grid.rays.beams.divided(scale)
        if grid.table is not None and len(grid.table) == len(beams):
            # Gaps start at the top measured beam, so the last one runs off the table's end.
            self.first_row = grid.first_row
            table = grid.table
            names = [each.name for each in dataclass_fields(Beams)]
            listed = table[self.first_row :]
            spare = beams[len(beams) - self.first_row :]
            beams = Beams(*(np.append(getattr(listed, n), getattr(spare, n)) for n in names))
        self.rays = Rays(beams, grid.rays.columns)
        self._rays = Rays(beams[np.arange(len(beams)) % scale > 0], grid.rays.columns)
        self.altitude = beams.altitude.reshape(-1, scale).astype(np.float32)  # (H, S)

    @cached_property
    def measured(self) -> "DenseGrid":
        """The grid of an output that has the measured rows alone."""
        return DenseGrid(self.grid, 1)

    @cached_property
    def beam_spacing(self) -> float:
        """The angle between the two measured beams just below the horizon, where traffic is seen."""
        measured = self.altitude[:, 0]
        lower = np.clip(np.searchsorted(-measured, _TRAFFIC_BELOW), 1, len(measured) - 1)
        return float(measured[lower - 1] - measured[lower])

    @cached_property
    def locator(self) -> Locator:
        """The tables that find a point's pixel."""
        return Locator.of(self.rays)

    def output_rows(self, rows: np.ndarray) -> np.ndarray:
        """Convert rows that count from the top measured beam into the output's row numbers."""
        last = self.altitude.size - 1
        rows = (self.first_row + rows).clip(max=last)
        numbers: np.ndarray = last - rows if self.grid.inverted else rows
        return numbers

    def points(self, ranges: np.ndarray) -> np.ndarray:
        """Return the x, y and z of generated ranges, as (3, H, S - 1, W)."""
        rows = ranges.reshape(-1, ranges.shape[2])
        return self._rays.points(rows).reshape(3, *ranges.shape)
