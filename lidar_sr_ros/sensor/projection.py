"""From a cloud, however its driver wrote it, to a range image."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.brightness import Brightness
from lidar_sr_ros.cloud.times import point_times
from lidar_sr_ros.errors import CloudError, GeometryError, MetadataError
from lidar_sr_ros.sensor.columns import assign_columns, firing_shifts, keep_columns
from lidar_sr_ros.sensor.following import UNITS, RawCloud, SensorCloud, ViewpointFollower
from lidar_sr_ros.sensor.geometry import TURN, Beams, Rays, fit_lines, mean_angle, wrap
from lidar_sr_ros.sensor.grid import Grid
from lidar_sr_ros.sensor.metadata import Metadata
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.rows import NOT_SPINNING, Table
from lidar_sr_ros.support.jit import compiled

log = logging.getLogger(__name__)
_FROM_POINTS = "beam geometry comes from the points"
# A known grid holds while each point is within so many metres, plus that share of range, of its ray.
_SAME_RAY, _SAME_RAY_SHARE = 1e-3, 1e-4
_FEWEST_ON_RAYS = 0.7  # share of the points
# A point is on its ray within so many metres, plus that share of range, plus that many columns.
_ON_RAY, _ON_RAY_SHARE, _ON_RAY_COLUMNS = 0.03, 0.003, 1.5
_WIDEST_COLUMN = 0.02  # radians; a wider column earns no more tolerance
# Level points show which way is down if they are this share of all, and outweigh the other side so.
_CLEAR_GROUND, _OUTWEIGHS = 0.04, 5


def _fit(points: np.ndarray, seen: SensorCloud, returned: np.ndarray) -> tuple[Grid, bool]:
    """Return the cloud's grid, and whether its cells follow from the cloud's shape."""
    returns = seen.returns
    rows = seen.rows
    columns = kept = keep_columns(returns, rows, points.size)
    times = point_times(points.reshape(-1), returns.index)
    columns = columns or assign_columns(returns, rows, times)
    count = len(rows.altitude)
    used = np.flatnonzero(np.bincount(rows.row))
    offset = returns.azimuth - wrap(columns.azimuth).astype(np.float32)[columns.column]
    common = mean_angle(offset, np.zeros_like(rows.row), 1)
    azimuth, side = fit_lines(1 / returns.radius, wrap(offset - common), rows.row, count)
    azimuth, side = (np.interp(np.arange(count), used, each[used]) for each in (azimuth, side))
    beams = Beams(rows.altitude, azimuth, np.zeros(count), side, rows.height)
    left = np.append(returned, False)  # points that took no part, and belong to no beam
    left[columns.cells] = left[returns.index] = False
    strays = np.flatnonzero(left)
    index = np.append(returns.index[columns.extra], strays)
    extra = np.array(
        [index, np.append(rows.row[columns.extra], used[np.arange(len(strays)) % len(used)])]
    )
    rays = Rays(beams, columns.azimuth + common)
    firing = firing_shifts(columns, rows, times)
    return Grid(columns.cells, rays, extra, firing), kept is not None


@compiled
def _cells(
    xyz: np.ndarray, turns: np.ndarray, returned: np.ndarray, cones: np.ndarray, width: int
) -> np.ndarray:
    """Find a flat cloud's cells on known rays.

    `cones` has each row's slope and height, and in turns its first column's azimuth and its side.
    """
    cells = np.full((len(cones), width), -1)
    row = 0
    for i in np.flatnonzero(returned):
        level = np.sqrt(xyz[0, i] * xyz[0, i] + xyz[1, i] * xyz[1, i])
        while (
            row > 0
            and 2 * xyz[2, i]
            > level * (cones[row - 1, 0] + cones[row, 0]) + cones[row - 1, 1] + cones[row, 1]
        ):
            row -= 1
        while (
            row + 1 < len(cones)
            and 2 * xyz[2, i]
            < level * (cones[row + 1, 0] + cones[row, 0]) + cones[row + 1, 1] + cones[row, 1]
        ):
            row += 1
        cells[
            row, int((cones[row, 2] + cones[row, 3] / level - turns[i] + 4) * width + 0.5) % width
        ] = i
    return cells


@dataclass(frozen=True)
class _Known:
    """A grid that the next cloud may have too."""

    grid: Grid
    shape: tuple[int, ...] | None  # of an organized cloud; a flat one keeps only the rays
    unseen: np.ndarray  # indices of the points that would have no cell

    def for_cloud(
        self, shape: tuple[int, ...], xyz: np.ndarray, returned: np.ndarray
    ) -> Grid | None:
        """Return the grid if every point has a cell in it.

        The caller still has to check that they lie on their rays.
        """
        if self.shape:
            return self.grid if shape == self.shape and not returned[self.unseen].any() else None
        if min(shape) > 1:
            return None
        beams = self.grid.rays.beams
        columns = self.grid.rays.columns
        cones = np.c_[
            np.tan(beams.altitude),
            beams.height,
            wrap(beams.azimuth + columns[0]) / TURN,
            beams.side / TURN,
        ]
        cells = _cells(
            xyz, np.arctan2(xyz[1], xyz[0]) / np.float32(TURN), returned, cones, len(columns)
        )
        whole = np.count_nonzero(cells >= 0) == np.count_nonzero(returned)
        return replace(self.grid, cells=cells) if whole else None


class Projector:
    """Finds a cloud's geometry in its points, and keeps it for as long as later clouds agree."""

    def __init__(self, keep_beams: int = 0, *, quiet: bool = False, upright: bool = True) -> None:
        """Make a projector.

        With `upright`, a sensor that hangs upside down gets the ground at the bottom of its image.
        """
        self._keep_beams = keep_beams
        self._upright = upright
        self._inverted = False
        self._brightness = Brightness()
        self._metadata: Metadata | None = None
        self._known: _Known | None = None
        self._follower = ViewpointFollower()
        self._last_beams = list[Table]()
        self._logged_origin = _FROM_POINTS if quiet else ""

    def fresh(self) -> "Projector":
        """Return a projector that has this one's settings and metadata, and has seen no cloud."""
        fresh = Projector(self._keep_beams, upright=self._upright)
        fresh._metadata = self._metadata
        fresh._logged_origin = self._logged_origin
        return fresh

    def use(self, metadata: Metadata | None) -> None:
        """Take the geometry from this metadata, whenever it agrees with the points."""
        self._metadata = metadata
        self._known = None
        self._logged_origin = ""

    def __call__(self, points: np.ndarray) -> RangeImage:
        """Project 2-D records, as `codec.as_records` gives them."""
        xyz, returned, infinite = fields.coordinates(points.reshape(-1))
        if not returned.any():
            raise CloudError(
                "no point returned" + (f": {infinite} are infinite, or {UNITS}" if infinite else "")
            )
        scan = self._as_known(points, xyz, returned) or self._fitted(points, xyz, returned)
        self._brightness = Brightness.of(scan.points, np.flatnonzero(returned), self._brightness)
        scan = replace(scan, infinite=infinite, brightness=self._brightness)
        below, above = scan.level_shares() if self._upright else (0, 0)
        if max(below, above) > max(_CLEAR_GROUND, _OUTWEIGHS * min(below, above)):
            self._inverted = above > below
        return scan.rolled() if self._inverted else scan

    def _as_known(
        self, points: np.ndarray, xyz: np.ndarray, returned: np.ndarray
    ) -> RangeImage | None:
        if not self._known:
            return None
        if view := self._follower.viewpoint:
            xyz = view.to_sensor(xyz, None)[0] * returned
        if not (grid := self._known.for_cloud(points.shape, xyz, returned)):
            return None
        hit = returned[grid.cells] & (grid.cells >= 0)
        ranges, off = grid.rays.locate(image := xyz.take(grid.cells, 1))
        if (hit & (off > _SAME_RAY + _SAME_RAY_SHARE * ranges)).any():
            return None
        return RangeImage(points.reshape(-1), grid, hit, ranges * hit, 0, image, view)

    def _fitted(self, points: np.ndarray, xyz: np.ndarray, returned: np.ndarray) -> RangeImage:
        # A flat cloud does not say which beams saw nothing; metadata and the last scan do.
        known = (self._metadata.cones() if self._metadata else []) + self._last_beams
        self._known = None
        seen = self._follower(RawCloud(points, xyz, returned, known))
        grid, organized = _fit(points, seen, returned)
        view = seen.viewpoint
        self._last_beams = [(grid.rays.beams.altitude, grid.rays.beams.height)]
        unseen = np.ones(points.size + 1, bool)
        unseen[grid.cells] = False
        if np.count_nonzero(unseen[:-1] & returned) != grid.extra.shape[1]:
            raise GeometryError(NOT_SPINNING)  # a point would be lost
        if self._keep_beams:
            grid = grid.thinned(self._keep_beams)
        hit = returned[grid.cells] & (grid.cells >= 0)
        image = seen.xyz.take(grid.cells, 1)
        grid = self._with_metadata(grid, image, hit)
        ranges, off = grid.rays.locate(image)
        share = _ON_RAY_SHARE + _ON_RAY_COLUMNS * min(grid.step, _WIDEST_COLUMN)
        on_ray = hit & (off < _ON_RAY + ranges * share) & (ranges > 0)
        if on_ray.sum() < _FEWEST_ON_RAYS * hit.sum():
            raise GeometryError(NOT_SPINNING)
        deskewed = view is not None and view.twist is not None
        if not (deskewed or grid.extra.size) and (
            organized or (grid.closed and not self._keep_beams)
        ):
            self._known = _Known(
                grid, points.shape if organized else None, np.flatnonzero(unseen[:-1])
            )
        delays = seen.delays[grid.cells] if deskewed and seen.delays is not None else None
        return RangeImage(points.reshape(-1), grid, hit, ranges * on_ray, 0, image, view, delays)

    def _with_metadata(self, grid: Grid, xyz: np.ndarray, returned: np.ndarray) -> Grid:
        level = logging.INFO
        origin = _FROM_POINTS
        detail = ""
        if self._metadata and returned.any():
            try:
                table, rows = self._metadata.match(grid.rays, xyz, returned)
            except MetadataError as error:
                level = logging.WARNING
                origin = "the metadata is not trusted"
                detail = f": {error}"
            else:
                rays = Rays(table[rows], grid.rays.columns)
                grid = replace(grid, rays=rays, table=table, first_row=rows.start)
                origin = "beam geometry comes from the metadata"
        if origin != self._logged_origin:
            log.log(level, "%s%s", origin, detail)
            self._logged_origin = origin
        return grid
