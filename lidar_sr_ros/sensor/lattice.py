"""An organized cloud's own columns: whether they sweep round, and how their rows are staggered."""

import numpy as np

from lidar_sr_ros.sensor.geometry import SAME_DIRECTION, TURN, fit_lines, mean_angle, wrap
from lidar_sr_ros.sensor.rows import OFF_AXIS, Returns, Rows

_STAGGER = 2.5  # columns between neighbouring rows, beyond which they are shifted into line
# A turn is even if this share of its points lie within so many columns of their even places.
EVEN_SHARE, EVEN_WITHIN = 0.9, 0.25
_MOST_STALLED = 0.1  # share of the columns that may fail to advance, in a cloud that sweeps round
MOST_TURNS = 1.5  # columns that span more hold two sweeps
_FULL_TURN = 0.98  # share of a turn that a cloud must span for its rows to be shifted round


def _left_over(returns: Returns, rows: Rows, looks: np.ndarray) -> np.ndarray:
    """Return each return's azimuth from where it `looks`, less its row's mean of that."""
    offset = returns.azimuth - looks.astype(np.float32)
    mean = mean_angle(offset, rows.row, len(rows.altitude))
    return wrap(offset - mean.astype(np.float32)[rows.row])


def _even_turn(returns: Returns, rows: Rows, column: np.ndarray, width: int) -> np.ndarray | None:
    """Return the azimuths of columns that divide a turn evenly, if those fit."""
    row = rows.row
    nearness = 1 / returns.radius
    for direction in (-1, 1):
        even = direction * TURN / width * np.arange(width)
        error = _left_over(returns, rows, even[column])
        # A beam that starts beside the axis sees near things at a slightly other azimuth.
        offset, side = fit_lines(nearness, error, row, len(rows.altitude))
        error = error - offset[row] - side.clip(-OFF_AXIS, OFF_AXIS)[row] * nearness
        if np.mean(np.abs(error) < EVEN_WITHIN * TURN / width) > EVEN_SHARE:
            return even
    return None


def _uneven_sweep(
    returns: Returns, rows: Rows, column: np.ndarray, width: int
) -> np.ndarray | None:
    """Return each column's azimuth, or None if the columns do not advance."""
    seen = np.flatnonzero(np.bincount(column))
    if len(seen) < 3:
        return None
    azimuth = mean_angle(returns.azimuth, column, width)
    for _ in range(4):
        azimuth += mean_angle(_left_over(returns, rows, azimuth[column]), column, width)
    advance = wrap(np.diff(azimuth[seen]))
    two_steps = advance[1:] + advance[:-1]  # firings may come in pairs
    step = np.median(two_steps / (seen[2:] - seen[:-2]))
    # Second returns stall every other column, or follow all first ones in a second sweep.
    stalled = np.mean(advance * np.sign(step) < SAME_DIRECTION)
    if stalled > _MOST_STALLED or abs(step) * width > MOST_TURNS * TURN:
        return None
    every = np.arange(width)
    drift = np.unwrap(azimuth[seen] - step * seen)
    uneven: np.ndarray = step * every + np.interp(every, seen, drift)
    return uneven


def own_columns(
    returns: Returns, rows: Rows, size: int
) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Return each column's azimuth, each row's shift, and whether the turn is even.

    It is None unless the cloud of `size` points is organized, and its columns sweep round.
    """
    if rows.lattice is None:
        return None
    count, width = rows.lattice.shape
    position = np.zeros(size + 1, int)
    position[rows.lattice] = np.arange(width)
    column = position[returns.index]
    if not 1 / 3 < np.mean(column % 2) < 2 / 3:  # every other column is for second returns
        return None
    even = _even_turn(returns, rows, column, width)
    azimuth = _uneven_sweep(returns, rows, column, width) if even is None else even
    if azimuth is None:
        return None
    seen = np.flatnonzero(np.bincount(rows.row))
    offset = mean_angle(returns.azimuth - azimuth[column], rows.row, count)[seen]
    span = azimuth[-1] - azimuth[0]
    ahead = wrap(offset - offset[0]) * (width - 1) / span
    shift = np.zeros(count, int)
    if np.abs(np.diff(ahead)).max() > _STAGGER:
        if abs(span) < _FULL_TURN * TURN:
            return None
        shift[seen] = np.round(ahead) - np.round(ahead.mean())
    return azimuth, shift, even is not None
