"""From a cloud, however its driver wrote it, to a range image."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.columns import assign_columns, firing_shifts, keep_columns
from lidar_sr_ros.cloud.geometry import TURN, Beams, Rays, fit_lines, mean_angle, wrap
from lidar_sr_ros.cloud.metadata import Metadata
from lidar_sr_ros.cloud.rows import NOT_SPINNING, Returns, Table, find_rows
from lidar_sr_ros.errors import CloudError, MetadataError, SettingError

log = logging.getLogger(__name__)
_FROM_POINTS = "beam geometry comes from the points"


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a cloud's points go in the image, and where each pixel looks."""

    cells: np.ndarray  # (H, W) indices into the flattened cloud; -1 for none
    rays: Rays
    seconds: np.ndarray  # (2, N) index and row of the returns that share a ray with a nearer one
    firing: np.ndarray  # (H,) by how many columns each row is shifted from the order of firing
    table: Beams | None = None  # every beam that trusted metadata lists
    first_row: int = 0  # the top measured beam's row in that table

    @cached_property
    def step(self) -> float:
        """The angle between columns."""
        return abs(float(np.median(np.diff(self.rays.columns))))

    @property
    def closed(self) -> bool:
        """Whether the last column is next to the first."""
        return abs(self.step * self.cells.shape[1] - TURN) < 1.5 * self.step

    def thinned(self, beams: int) -> "Grid":
        """So many beams, evenly picked from the top."""
        if (count := len(self.cells)) % beams:
            raise SettingError(
                f"cannot keep {beams} beams: that does not divide the cloud's {count}"
            )
        stride, (index, row) = count // beams, self.seconds
        seconds = np.array([index, row // stride])[:, row % stride == 0]
        return Grid(
            self.cells[::stride],
            Rays(self.rays.beams[::stride], self.rays.columns),
            seconds,
            self.firing[::stride],
        )


@dataclass(frozen=True)
class Scan:
    """A cloud and its range image."""

    points: np.ndarray  # the flattened input
    grid: Grid
    returned: np.ndarray  # (H, W)
    range: np.ndarray  # (H, W) metres; 0 for no return, and for a point that lies off its ray
    infinite: int

    def lost(self) -> np.ndarray:
        """(H, W): the cells of firings in which no beam returned, as in a lost packet."""
        width, firing = self.range.shape[1], self.grid.firing
        if not firing.any():
            return np.broadcast_to(~self.returned.any(0), self.range.shape)
        moment = (np.arange(width) - firing[:, None]) % width
        return np.bincount(moment[self.returned], minlength=width)[moment] == 0


def _fit(points: np.ndarray, returns: Returns, known: list[Table]) -> tuple[Grid, bool]:
    """The grid, and whether the next cloud of this shape may have the same one."""
    rows = find_rows(points, returns, known)
    columns = kept = keep_columns(returns, rows, points.size)
    times = fields.seconds(points.reshape(-1), returns.index)
    columns = columns or assign_columns(returns, rows, times)
    count, seen = len(rows.altitude), np.flatnonzero(np.bincount(rows.row))
    offset = returns.azimuth - wrap(columns.azimuth).astype(np.float32)[columns.column]
    common = mean_angle(offset, np.zeros_like(rows.row), 1)
    azimuth, side = fit_lines(1 / returns.radius, wrap(offset - common), rows.row, count)
    azimuth, side = (np.interp(np.arange(count), seen, each[seen]) for each in (azimuth, side))
    beams = Beams(rows.altitude, azimuth, np.zeros(count), side, rows.height)
    seconds = np.array([returns.index[columns.seconds], rows.row[columns.seconds]])
    rays, firing = Rays(beams, columns.azimuth + common), firing_shifts(columns, rows, times)
    return Grid(columns.cells, rays, seconds, firing), kept is not None


class Projector:
    """Finds a cloud's geometry in its points, and keeps it for as long as later clouds agree."""

    def __init__(self, keep_beams: int = 0, *, quiet: bool = False) -> None:
        self._keep_beams = keep_beams
        self._metadata: Metadata | None = None
        self._known: tuple[tuple[int, ...], Grid, np.ndarray] | None = None
        self._last_beams: list[Table] = []
        self._verdict = _FROM_POINTS if quiet else ""

    def use(self, metadata: Metadata | None) -> None:
        """Take the geometry from this metadata, whenever it agrees with the points."""
        self._metadata, self._known, self._verdict = metadata, None, ""

    def __call__(self, points: np.ndarray) -> Scan:
        """Project 2-D records, as `codec.as_records` gives them."""
        flat = points.reshape(-1)
        xyz, returned, infinite = fields.coordinates(flat)
        if not returned.any():
            raise CloudError(
                "no point returned" + (f": {infinite} are infinite" if infinite else "")
            )
        if self._known and self._known[0] == points.shape:
            _, grid, unseen = self._known
            hit = returned[grid.cells] & (grid.cells >= 0)
            ranges, off = grid.rays.locate(xyz.take(grid.cells, 1))
            if not returned[unseen].any() and not (hit & (off > 1e-3 + 1e-4 * ranges)).any():
                return Scan(flat, grid, hit, ranges * hit, infinite)

        # A flat cloud does not say which beams saw nothing; metadata and the last scan do.
        known = (self._metadata.cones() if self._metadata else []) + self._last_beams
        grid, lasting = _fit(points, Returns.of(xyz, returned), known)
        beams = grid.rays.beams
        unseen = np.ones(flat.size + 1, bool)
        unseen[grid.cells] = False
        if self._keep_beams:
            grid = grid.thinned(self._keep_beams)
        hit, image = returned[grid.cells] & (grid.cells >= 0), xyz.take(grid.cells, 1)
        grid = self._with_metadata(grid, image, hit)
        ranges, off = grid.rays.locate(image)
        on_ray = hit & (off < 0.03 + ranges * (0.003 + 1.5 * min(grid.step, 0.02))) & (ranges > 0)
        if on_ray.sum() < 0.7 * hit.sum():
            raise CloudError(NOT_SPINNING)
        self._last_beams = [(beams.altitude, beams.height)]
        self._known = (points.shape, grid, np.flatnonzero(unseen[:-1])) if lasting else None
        return Scan(flat, grid, hit, ranges * on_ray, infinite)

    def _with_metadata(self, grid: Grid, xyz: np.ndarray, returned: np.ndarray) -> Grid:
        level, verdict, detail = logging.INFO, _FROM_POINTS, ""
        if self._metadata and returned.any():
            try:
                table, rows = self._metadata.match(grid.rays, xyz, returned)
            except MetadataError as error:
                level, verdict = logging.WARNING, "the metadata is not trusted"
                detail = f": {error}"
            else:
                rays = Rays(table[rows], grid.rays.columns)
                grid = replace(grid, rays=rays, table=table, first_row=rows.start)
                verdict = "beam geometry comes from the metadata"
        if verdict != self._verdict:
            log.log(level, "%s%s", verdict, detail)
            self._verdict = verdict
        return grid
