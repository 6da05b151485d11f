"""Which column each point of a flat cloud belongs to, so that a column looks one way in every row.

Angles here are in turns, clockwise, with each beam's own offset taken off.
"""

from typing import NamedTuple

import numpy as np

from lidar_sr_ros.errors import GeometryError
from lidar_sr_ros.sensor.geometry import COVER
from lidar_sr_ros.sensor.lattice import MOST_TURNS
from lidar_sr_ros.support.jit import compiled, inlined

FEWEST_COLUMNS, MAX_COLUMNS = 8, 16384
_FIRING_SPREAD = 0.7  # steps within which the returns of one firing lie
_FARTHEST_BACK = 1 / 8  # by which a laser may look behind the one that fired before it


class Spacing(NamedTuple):
    """How a lidar's firings follow each other."""

    step: float  # the mean angle between two
    same_ray: float  # within which two returns of a beam come from one firing
    widest: float  # a wider gap has lost some


def check_width(width: float) -> None:
    """Refuse a number of columns that no lidar has."""
    if not FEWEST_COLUMNS <= width <= MAX_COLUMNS:
        raise GeometryError(
            f"the scan has {width:.0f} columns; the limit is {FEWEST_COLUMNS} to {MAX_COLUMNS}"
        )


@inlined
def _keep_nearer(cells: np.ndarray, row: int, column: int, i: int, radius: np.ndarray) -> None:
    other = cells[row, column]
    on_cover = radius[i] < COVER, radius[other] < COVER
    if other < 0 or (radius[i] < radius[other] if on_cover[0] == on_cover[1] else on_cover[1]):
        cells[row, column] = i


@compiled
def on_even_turn(
    row: np.ndarray, turned: np.ndarray, radius: np.ndarray, shape: tuple[int, int], same_ray: float
) -> np.ndarray:
    """Return the return in each cell of evenly spaced columns, or -1.

    Of two on one ray, the nearer gets the cell. One that noise has moved into another's takes the
    next.
    """
    width = shape[1]
    cells = np.full(shape, -1)
    displaced = np.empty(len(row), np.int64)
    count = 0
    for i in range(len(row)):
        column = int((turned[i] - np.floor(turned[i])) * width + 0.5)
        column *= column < width
        other = cells[row[i], column]
        apart = turned[i] - turned[other]
        if other < 0 or abs(apart - np.rint(apart)) < same_ray:
            _keep_nearer(cells, row[i], column, i, radius)
        else:
            displaced[count] = i
            count += 1
    for i in displaced[:count]:
        column = int(np.floor(turned[i] * width + 0.5)) % width
        other = cells[row[i], column]
        apart = turned[i] - turned[other]
        way = 1 if apart > np.rint(apart) else -1
        if cells[row[i], (column + way) % width] < 0:
            cells[row[i], (column + way) % width] = i
        elif cells[row[i], (column - way) % width] < 0:
            cells[row[i], (column - way) % width] = other
            cells[row[i], column] = i
    return cells


@compiled
def _unwound(turned: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the angles as they add up in this order of firing, from the first."""
    out = np.empty(len(turned))
    reached = turned[order[0]]
    for i in order:
        ahead = turned[i] - reached + _FARTHEST_BACK
        out[i] = reached + ahead - np.floor(ahead) - _FARTHEST_BACK
        reached = max(reached, out[i])
    return out


@compiled
def _longest_row(row: np.ndarray, turned: np.ndarray) -> float:
    low = np.full(row.max() + 1, np.inf)
    high = np.full(len(low), -np.inf)
    for i in range(len(row)):
        low[row[i]] = min(low[row[i]], turned[i])
        high[row[i]] = max(high[row[i]], turned[i])
    return float((high - low).max())


def swept(row: np.ndarray, turned: np.ndarray, order: np.ndarray | None, step: float) -> np.ndarray:
    """Return the angles from the sweep's start. They pass a turn only if it does.

    `order` is that of firing, if the cloud shows one in which the angles rise.
    """
    start = turned[0 if order is None else order[0]] - step / 2
    if order is not None:
        unwound = _unwound(turned, order)
        if 1 - step / 2 < _longest_row(row, unwound) < MOST_TURNS:
            return unwound
    past = turned - start
    within: np.ndarray = start + (past - np.floor(past))
    return within


def sweeps_in(turned: np.ndarray, order: np.ndarray) -> bool:
    """Return whether the angles make one sweep in this order."""
    return bool(np.ptp(_unwound(turned, order)) < MOST_TURNS)


@compiled
def _firings(
    row: np.ndarray,
    turned: np.ndarray,
    ranked: np.ndarray,
    step: float,
    same_ray: float,
    widest: float,
) -> np.ndarray:
    """Return each return's firing: the first that looked about its way, and still lacks its beam."""
    column = np.empty(len(row), np.int64)
    last_firing = np.full(row.max() + 1, -1)
    last_angle = np.zeros(len(last_firing))
    # The firings so far, of which those from `first` on are near enough to take more returns.
    starts = np.empty(len(row))
    numbers = np.empty(len(row), np.int64)
    first = 0
    count = 0
    for i in ranked:
        beam = row[i]
        if last_firing[beam] < 0 or turned[i] - last_angle[beam] >= same_ray:
            while first < count and turned[i] - starts[first] > _FIRING_SPREAD * step:
                first += 1
            last_firing[beam] = max(first, last_firing[beam] + 1)
            last_angle[beam] = turned[i]
        if last_firing[beam] == count:
            gap = turned[i] - starts[count - 1] if count else 0.0
            skip = int(gap / step + 0.5) if gap > widest else 1
            starts[count] = turned[i]
            numbers[count] = numbers[count - 1] + skip if count else 0
            count += 1
        column[i] = numbers[last_firing[beam]]
    return column


@compiled
def _cells(
    row: np.ndarray, column: np.ndarray, radius: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    cells = np.full(shape, -1)
    for i in range(len(row)):
        _keep_nearer(cells, row[i], column[i], i, radius)
    return cells


def by_firings(
    row: np.ndarray, turned: np.ndarray, radius: np.ndarray, beams: int, spacing: Spacing
) -> np.ndarray:
    """Return the return in each cell, or -1, with a column for each firing and a whole turn in all."""
    ranked = np.argsort(turned, kind="stable")
    column = _firings(row, turned, ranked, *spacing)
    unswept = 1 - (turned[ranked[-1]] - turned[ranked[0]])
    width = int(column.max()) + (round(unswept / spacing.step) if unswept > spacing.widest else 1)
    check_width(width)
    return _cells(row, column, radius, (beams, width))


@compiled
def angles_of(cells: np.ndarray, turned: np.ndarray, step: float) -> np.ndarray:
    """Return each column's angle: the mean of its returns', or else in step with its neighbours'."""
    width = cells.shape[1]
    angles = np.empty(width)
    last = -1
    for column in range(width):
        expected = angles[last] + (column - last) * step if last >= 0 else np.nan
        total = 0.0
        count = 0
        for i in cells[:, column]:
            if i >= 0:
                expected = turned[i] if np.isnan(expected) else expected
                total += turned[i] - np.rint(turned[i] - expected)
                count += 1
        if count:
            angles[column] = total / count
            pace = (angles[column] - angles[last]) / (column - last) if last >= 0 else step
            for empty in range(last + 1, column):
                angles[empty] = angles[column] - (column - empty) * pace
            last = column
    for empty in range(last + 1, width):
        angles[empty] = angles[last] + (empty - last) * step
    return angles
