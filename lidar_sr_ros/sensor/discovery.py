"""Finding which lidar has measured a cloud. That is done once, and again only if a cloud disagrees."""

from dataclasses import replace

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.times import point_times
from lidar_sr_ros.sensor import columns, spacing
from lidar_sr_ros.sensor.geometry import TURN, Beams, fit_lines, mean_angle, wrap
from lidar_sr_ros.sensor.lattice import EVEN_SHARE, EVEN_WITHIN, own_columns
from lidar_sr_ros.sensor.model import Lattice, Order, SensorModel
from lidar_sr_ros.sensor.rows import APART, Returns, Rows
from lidar_sr_ros.sensor.searching import RawCloud, SensorCloud, as_its_sensor_saw


def _with_offsets(
    model: SensorModel, returns: Returns, among: np.ndarray, looks: np.ndarray
) -> SensorModel:
    """Fit each beam's azimuth and side to the returns in the cells, given the columns' azimuths."""
    row, column = np.nonzero(among >= 0)
    at = among[row, column]
    offset = returns.azimuth[at] - wrap(looks)[column]
    common = mean_angle(offset, np.zeros_like(row), 1)
    count = len(model.beams)
    fitted = fit_lines(1 / returns.radius[at], wrap(offset - common), row, count)
    used = np.unique(row)
    azimuth, side = (np.interp(np.arange(count), used, each[used]) for each in fitted)
    even = None if model.columns is None else looks + common
    return replace(model, beams=replace(model.beams, azimuth=azimuth, side=side), columns=even)


def _organized(
    model: SensorModel, points: np.ndarray, seen: SensorCloud
) -> tuple[SensorModel, np.ndarray, np.ndarray] | None:
    """Return a model that keeps the cloud's own columns, the returns in its cells, and their azimuths."""
    stored = seen.rows.lattice
    if stored is None or not (own := own_columns(seen.returns, seen.rows, points.size)):
        return None
    looks, shifts, even = own
    width = len(looks)
    columns.check_width(width)
    across = bool(np.diff(stored).max() > 1)
    first = np.where(stored[:, 0] < 0, -1, stored[:, 0] // (1 if across else width))
    step = float(looks[0] - looks[-1]) / (width - 1) / TURN
    lattice = Lattice(first, min(points.shape), across, shifts, step)
    position = np.full(points.size + 1, -1)
    position[seen.returns.index] = np.arange(len(seen.returns.index))
    model = replace(model, lattice=lattice, columns=looks if even else None)
    return model, position[lattice.cells(points.shape)], looks


def _order_of(points: np.ndarray, returns: Returns, turned: np.ndarray) -> Order | None:
    for order in (Order(by_time, way) for by_time in (False, True) for way in (1, -1)):
        positions = order.of(points, returns)
        if positions is not None and columns.sweeps_in(turned, positions):
            return order
    return None


def _waste(among: np.ndarray, returns: int) -> int:
    """Count the cells without a return, and twice the returns without a cell."""
    filled = int(np.count_nonzero(among >= 0))
    return among.size - filled + 2 * (returns - filled)


def _flat(
    model: SensorModel, points: np.ndarray, seen: SensorCloud
) -> tuple[SensorModel, np.ndarray, np.ndarray]:
    """Return the same for columns that come from the azimuths: an even turn, or else the firings."""
    returns = seen.returns
    row = seen.rows.row
    count = len(model.beams)
    turned = model.turned(returns, row)
    apart = spacing.spacing_of(row, turned, returns.radius)
    order = _order_of(points, returns, turned)
    model = replace(model, spacing=apart, order=order)

    def with_phases(phases: np.ndarray) -> SensorModel:
        return replace(model, beams=replace(model.beams, azimuth=-TURN * phases))

    width, phases = spacing.even_turn(row, turned, count, apart.step)
    places = (turned - phases[row]) * width
    positions = order.of(points, returns) if order else None
    start = np.round(places[0 if positions is None else positions[0]])
    even = replace(with_phases(phases), columns=-TURN / width * (start + np.arange(width)))
    fired = with_phases(spacing.phases_of(row, turned, count, apart.step))
    (on_turn, turn_rays), (on_firings, firing_rays) = (
        each.placed(points, returns, row) for each in (even, fired)
    )

    is_even = np.mean(np.abs(wrap(places, 1)) < EVEN_WITHIN) > EVEN_SHARE
    holds_as_many = np.count_nonzero(on_turn >= 0) >= np.count_nonzero(on_firings >= 0)
    if (is_even and holds_as_many) or _waste(on_turn, len(row)) < _waste(on_firings, len(row)):
        return even, on_turn, turn_rays.columns
    return fired, on_firings, firing_rays.columns


def _rings(points: np.ndarray, returns: Returns, rows: Rows) -> np.ndarray | None:
    """Return the row of each ring, if two beams lie too close to be told apart by their altitudes."""
    ring = fields.rings(points, returns.index)
    if ring is None or -np.diff(rows.altitude).max() > APART:
        return None
    table = np.full(fields.MAX_BEAMS + 1, -1)
    table[ring] = rows.row
    return table if (table[ring] == rows.row).all() else None


def discover(
    cloud: RawCloud, before: SensorModel | None = None, *, search: bool = True
) -> tuple[SensorModel, SensorCloud]:
    """Return a cloud's lidar, and the cloud as that saw it. A `GeometryError` says why it has none.

    The viewpoint of the model `before` is tried first, and without `search` no new one is sought.
    """
    known = (before.viewpoint, before.misfit) if before else (None, 0.0)
    seen = as_its_sensor_saw(cloud, *known, search=search)
    rows = seen.rows
    points = cloud.points
    none = np.zeros(len(rows.altitude))
    beams = Beams(rows.altitude, none, none, none, rows.height)
    rings = _rings(points, seen.returns, rows)
    model = SensorModel(seen.viewpoint, beams, rows.misfit, none.astype(int), rings=rings)
    model, among, looks = _organized(model, points, seen) or _flat(model, points, seen)
    firing = spacing.firing_shifts(among, point_times(points.reshape(-1), seen.returns.index))
    return replace(_with_offsets(model, seen.returns, among, looks), firing=firing), seen
