"""From a cloud, however its driver wrote it, to a range image."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.brightness import Brightness
from lidar_sr_ros.errors import CloudError, GeometryError, MetadataError
from lidar_sr_ros.sensor.discovery import discover
from lidar_sr_ros.sensor.geometry import SAME_DIRECTION, Rays
from lidar_sr_ros.sensor.grid import Grid
from lidar_sr_ros.sensor.metadata import Metadata
from lidar_sr_ros.sensor.model import SensorModel
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.rows import NOT_SPINNING
from lidar_sr_ros.sensor.searching import UNITS, RawCloud, moved_on
from lidar_sr_ros.sensor.upright import Orientation
from lidar_sr_ros.sensor.viewpoint import Viewpoint

log = logging.getLogger(__name__)
_FROM_POINTS = "beam geometry comes from the points"
_ROUNDING = 1e-3  # metres by which a point may miss its ray in any case
_MORE_STRAYS = 0.02  # share of the points, beyond twice those of the scan that a model was found in
_FEWEST_ON_RAYS = 0.7  # share of the points
# A point has a range within so many metres, plus so many radians, of its ray.
_ON_RAY, _ON_RAY_ANGLE = 0.03, 0.012
_PAUSE = 16  # scans; after each failed search the wait for the next doubles, up to this


@dataclass(frozen=True)
class _Projected:
    """A cloud on a grid, before anything is checked."""

    image: RangeImage
    off: np.ndarray  # (H, W) metres from the rays; 0 for no return

    @classmethod
    def of(
        cls,
        cloud: RawCloud,
        grid: Grid,
        view: Viewpoint | None,
        xyz: np.ndarray,
        delays: np.ndarray | None,
    ) -> "_Projected":
        hit = np.append(cloud.returned, False)[grid.cells]
        image = xyz.take(grid.cells, 1)
        ranges, off = grid.rays.locate(image)
        delays = (
            delays[grid.cells] if view and view.twist is not None and delays is not None else None
        )
        points = cloud.points.reshape(-1)
        return cls(RangeImage(points, grid, hit, ranges * hit, 0, image, view, delays), off * hit)

    def strays(self, slack: float) -> float:
        """Return the share of the returns that miss their rays by more than that angle."""
        image = self.image
        astray = np.count_nonzero(self.off > _ROUNDING + slack * np.abs(image.range))
        return float(astray / (np.count_nonzero(image.returned) or 1))

    def slack(self) -> float:
        """Return an angle within which nearly all the returns lie from their rays."""
        hit = self.image.returned
        angles = (self.off[hit] - _ROUNDING) / np.abs(self.image.range[hit]).clip(_ROUNDING)
        return max(2 * float(np.percentile(angles, 90)), SAME_DIRECTION) if len(angles) else 0.0

    def on_rays(self) -> RangeImage:
        """Return the image, in which a point that lies off its ray has no range."""
        image = self.image
        on_ray = (self.off < _ON_RAY + _ON_RAY_ANGLE * image.range) & (image.range > 0)
        if np.count_nonzero(on_ray) < _FEWEST_ON_RAYS * np.count_nonzero(image.returned):
            raise GeometryError(NOT_SPINNING)
        return replace(image, range=image.range * on_ray)


@dataclass(frozen=True)
class _Known:
    """A model, and how well the next cloud must fit it."""

    model: SensorModel
    slack: float  # radians
    most_strays: float
    most_extra: float  # share of the returns without a cell
    # The grid of the last cloud, as the model gave it and as it was used, and that cloud's shape.
    given: Grid
    used: Grid
    shape: tuple[int, ...]


def _with_strays(grid: Grid, returned: np.ndarray) -> Grid:
    """Add to a grid's extra points those that took no part, and so belong to no beam."""
    left = np.append(returned, False)
    left[grid.cells] = left[grid.extra[0]] = False
    if not len(strays := np.flatnonzero(left)):
        return grid
    rows = np.arange(len(strays)) % len(grid.cells)
    return replace(grid, extra=np.hstack([grid.extra, [strays, rows]]))


class Projector:
    """Finds a cloud's lidar in its points, and keeps it for as long as later clouds agree."""

    def __init__(self, keep_beams: int = 0, *, quiet: bool = False, upright: bool = True) -> None:
        """Make a projector.

        With `upright`, a sensor that hangs upside down gets the ground at the bottom of its image.
        """
        self._keep_beams = keep_beams
        self._upright = upright
        self._orientation = Orientation()
        self._brightness = Brightness()
        self._metadata: Metadata | None = None
        self._model: SensorModel | None = None
        self._known: _Known | None = None
        self._failures = 0
        self._logged_origin = _FROM_POINTS if quiet else ""
        self.discoveries = 0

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
        cloud = RawCloud(points, xyz, returned, ())
        image = (self._as_known(cloud) or self._discovered(cloud)).on_rays().without_misses()
        self._brightness = Brightness.of(image.points, np.flatnonzero(returned), self._brightness)
        image = replace(image, infinite=infinite, brightness=self._brightness)
        hangs = self._upright and self._orientation.is_inverted(image.xyz, image.range)
        return image.rolled() if hangs else image

    def _as_known(self, cloud: RawCloud) -> _Projected | None:
        """Project a cloud by the known model, or return None if it does not fit that."""
        if not (known := self._known) or not self._model:
            return None
        model = known.model
        shape = cloud.points.shape
        view = moved_on(cloud, self._model.viewpoint, (model.beams.altitude, model.beams.height))
        xyz, delays = cloud.in_frame_of(view)
        grid: Grid | None = known.given
        if not (model.lattice and model.columns is not None and shape == known.shape):
            if not len((returns := cloud.returns_of(xyz, view)).index):
                return None
            grid = model.grid(cloud.points, returns)
        if not grid:
            return None
        returned = np.count_nonzero(cloud.returned)
        in_cells = np.count_nonzero(np.append(cloud.returned, False)[grid.cells])
        if returned - in_cells > known.most_extra * returned:
            return None
        grid = _with_strays(grid, cloud.returned) if in_cells < returned else grid
        projected = _Projected.of(cloud, self._as_used(grid, known), view, xyz, delays)
        if projected.strays(known.slack) > known.most_strays:
            return None
        if view is not self._model.viewpoint:
            self._model = replace(self._model, viewpoint=view)
        return projected

    def _as_used(self, grid: Grid, known: _Known) -> Grid:
        """Thin a grid, and give it what the metadata gave the known one."""
        if grid is known.given:
            return known.used
        same_rays = grid.rays is known.given.rays
        grid = grid.thinned(self._keep_beams) if self._keep_beams else grid
        rays = known.used.rays if same_rays else Rays(known.used.rays.beams, grid.rays.columns)
        return replace(known.used, cells=grid.cells, extra=grid.extra, rays=rays)

    def _discovered(self, cloud: RawCloud) -> _Projected:
        """Find a cloud's lidar anew, and project the cloud."""
        # A flat cloud does not say which beams saw nothing; metadata and the last model do.
        tables = self._metadata.cones() if self._metadata else []
        if before := self._model:
            tables.append((before.beams.altitude, before.beams.height))
        self.discoveries += 1
        search = self._failures.bit_count() <= 1 or not self._failures % _PAUSE
        self._failures += 1
        model, seen = discover(replace(cloud, known=tables), before, search=search)
        given = model.grid(cloud.points, seen.returns, seen.rows.row)
        assert given
        whole = _with_strays(given, cloud.returned)
        grid = whole.thinned(self._keep_beams) if self._keep_beams else whole
        grid = self._with_metadata(
            grid, seen.xyz.take(grid.cells, 1), np.append(cloud.returned, False)[grid.cells]
        )
        projected = _Projected.of(cloud, grid, seen.viewpoint, seen.xyz, seen.delays)
        projected.on_rays()

        slack = projected.slack()
        strays = projected.strays(slack)
        extra = whole.extra.shape[1] / np.count_nonzero(cloud.returned)
        exact = slack == SAME_DIRECTION and not strays
        limits = (
            slack,
            0 if exact else 2 * strays + _MORE_STRAYS,
            2 * extra + _MORE_STRAYS * bool(extra or not exact),
        )
        used = replace(grid, extra=given.extra) if model.lattice else grid
        self._known = _Known(model, *limits, given, used, cloud.points.shape)
        self._model = model
        self._failures = 0
        return projected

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
