"""Which column each point belongs to, so that a column looks one way in every row."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lidar_sr_ros.errors import GeometryError
from lidar_sr_ros.sensor.geometry import TURN, fit_lines, mean_angle, wrap
from lidar_sr_ros.sensor.rows import NOT_SPINNING, Returns, Rows

MAX_COLUMNS = 16384
_STAGGER = 2.5  # columns between neighbouring rows, beyond which they are shifted into line
_SAME_RAY = 0.3  # columns within which two returns may lie on one ray
_REGULAR = 0.6  # the `_regularity` from which firings count as evenly spaced
_FILTERED = 2.5  # near points' step in azimuth, over far ones', that only a voxel filter makes
_FEWEST_COLUMNS = 8
_LARGEST_SIDE = 0.05  # metres by which a real laser may lie beside the axis
# A turn is even if this share of its points lie within so many columns of their even places.
_EVEN_SHARE, _EVEN_WITHIN = 0.9, 0.25
_SAME_DIRECTION = 1e-4  # radians within which two directions differ only by rounding
_MOST_STALLED = 0.1  # share of the columns that may fail to advance, in a cloud that sweeps round
_MOST_TURNS = 1.5  # columns that span more hold two sweeps
_FULL_TURN = 0.98  # share of a turn that a cloud must span for its rows to be shifted round
_NEARLY_POWER = 0.004  # relative error within which a width is taken for a power of two
_FOLLOWS = 0.5  # mean cosine from which azimuth follows the points' order or times
# A sweep overlaps itself where points within so many columns lie that share of the sweep apart.
_OVERLAP_COLUMNS, _OVERLAP_PROGRESS = 0.7, 0.8
_SAME_FIRING = 0.5  # columns' worth of time within which two returns come from one firing
_NARROWER = (1, 1.01, 1.02, 1.04, 1.08, 1.16, 1.3)  # factors of more columns, tried in turn
_MOST_DISPLACED = 0.01  # share of the rays that may end up over a column from their place
_FIRING_SPREAD = 0.9  # columns' worth of time over which the lasers of one firing are spread


@dataclass(frozen=True)
class Columns:
    """The column of each return, and the point in each cell of the image."""

    column: np.ndarray
    azimuth: np.ndarray  # of each column
    cells: np.ndarray  # (rows, columns) indices into the cloud; -1 for none
    extra: np.ndarray  # positions among the returns of those whose cell another has


def _check_width(width: float) -> None:
    if not _FEWEST_COLUMNS <= width <= MAX_COLUMNS:
        raise GeometryError(
            f"the scan has {width:.0f} columns; the limit is {_FEWEST_COLUMNS} to {MAX_COLUMNS}"
        )


def _azimuths(returns: Returns, rows: Rows, column: np.ndarray, width: int) -> np.ndarray | None:
    """Return each column's azimuth, or None if the columns do not advance steadily.

    An even full turn is preferred where it fits.
    """
    row, count, every = rows.row, len(rows.altitude), np.arange(width)

    def left_over(azimuth: np.ndarray) -> np.ndarray:
        offset = returns.azimuth - azimuth.astype(np.float32)[column]
        return wrap(offset - mean_angle(offset, row, count).astype(np.float32)[row])

    for direction in (-1, 1):
        even = direction * TURN / width * every
        # A beam that starts beside the axis sees near things at a slightly other azimuth.
        error, nearness = left_over(even), 1 / returns.radius
        offset, side = fit_lines(nearness, error, row, count)
        error = error - offset[row] - side.clip(-_LARGEST_SIDE, _LARGEST_SIDE)[row] * nearness
        if np.mean(np.abs(error) < _EVEN_WITHIN * TURN / width) > _EVEN_SHARE:
            return even
    seen = np.flatnonzero(np.bincount(column))
    if len(seen) < _FEWEST_COLUMNS:
        return None
    azimuth = mean_angle(returns.azimuth, column, width)
    for _ in range(4):
        azimuth += mean_angle(left_over(azimuth), column, width)
    advance = wrap(np.diff(azimuth[seen]))
    step = np.median(advance / np.diff(seen))
    if abs(step) < _SAME_DIRECTION or np.mean(advance / step < _SAME_RAY) > _MOST_STALLED:
        return None
    if abs(step) * width > _MOST_TURNS * TURN:  # all second returns follow all first ones
        return None
    drift = np.unwrap(azimuth[seen] - step * seen)
    uneven: np.ndarray = step * every + np.interp(every, seen, drift)
    return uneven


def keep_columns(returns: Returns, rows: Rows, size: int) -> Columns | None:
    """Return an organized cloud's own columns, destaggered, or None if they do not sweep round."""
    if rows.lattice is None:
        return None
    count, width = rows.lattice.shape
    _check_width(width)
    position = np.zeros(size + 1, int)
    position[rows.lattice] = np.arange(width)
    column = position[returns.index]
    if not 1 / 3 < np.mean(column % 2) < 2 / 3:  # every other column is for second returns
        return None
    if (azimuth := _azimuths(returns, rows, column, width)) is None:
        return None
    seen = np.flatnonzero(np.bincount(rows.row))
    offset = mean_angle(returns.azimuth - azimuth[column], rows.row, count)[seen]
    ahead = wrap(offset - offset[0]) / np.median(np.diff(azimuth))
    shift = np.zeros(count, int)
    if np.abs(np.diff(ahead)).max() > _STAGGER:
        if abs(azimuth[-1] - azimuth[0]) < _FULL_TURN * TURN:
            return None
        shift[seen] = np.round(ahead) - np.round(ahead.mean())
    cells = np.take_along_axis(rows.lattice, (np.arange(width) - shift[:, None]) % width, 1)
    return Columns((column + shift[rows.row]) % width, azimuth, cells, np.zeros(0, int))


def _columns_a_turn(steps: np.ndarray, slack: float) -> float:
    """Estimate the columns in a turn from the angles between neighbours in a row.

    Up to half of the neighbours may be second returns. Only those angles count that are within
    `slack` of a whole number of usual steps.
    """
    steps = steps[steps > max(_SAME_RAY * np.percentile(steps, 60), 1e-5)]
    if not len(steps):
        raise GeometryError(NOT_SPINNING)
    ratios = steps / np.sort(steps)[len(steps) // 3]
    multiples = np.round(ratios)
    near = (multiples >= 1) & (multiples <= 3) & (np.abs(ratios - multiples) <= slack)
    width = TURN * multiples[near].sum() / steps[near].sum()
    _check_width(width)
    return float(width)


def _regularity(turned: np.ndarray, width: float) -> float:
    """Rate from 0 to 1 how well one row's points keep to a grid of `width` columns a turn."""
    return float(abs(np.exp(1j * TURN * width * turned).mean()))


def _whole(width: float, turned: np.ndarray) -> tuple[float, bool]:
    """Return the columns in a turn, and whether the firings are regular.

    The number is a whole one, unless deskewing has stretched the turn.
    """
    power = 2 ** round(np.log2(width))
    whole = power if abs(width / power - 1) < _NEARLY_POWER else round(width)
    if _regularity(turned, whole) > _REGULAR:
        return whole, True
    best = max(width + np.arange(-1.5, 1.5, 0.1), key=lambda each: _regularity(turned, each))
    return (float(best), True) if _regularity(turned, best) > _REGULAR else (whole, False)


def _check_unfiltered(steps: np.ndarray, radius: np.ndarray) -> None:
    """Refuse a cloud that has been through a voxel filter.

    A lidar's steps in azimuth are alike near and far, and such a filter widens the near ones.
    """
    sample = np.s_[:: len(steps) // 1000 + 1]
    steps, radius = steps[sample], radius[sample]
    near, far = (
        np.percentile(part, 60)
        for part in (steps[radius <= np.percentile(radius, 25)], steps[radius >= np.median(radius)])
    )
    if near > _FILTERED * max(far, TURN / MAX_COLUMNS) and far > 0:
        raise GeometryError(
            "the near points are thinned, as by a voxel filter: upsample the scan before it is downsampled"
        )


def _ranked(row: np.ndarray, turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the points by row and angle, and return the order and the turns between neighbours.

    The step from one row to the next is more than one turn.
    """
    key = row * 4 + turns
    ranked = np.argsort(key, kind="stable")
    return ranked, np.diff(key[ranked])


def _places(
    returns: Returns, row: np.ndarray, count: int, turned: np.ndarray
) -> tuple[np.ndarray, float, bool]:
    """Return each return's fractional column, then the two results of `_whole`.

    The columns are nearly whole numbers if the firings are regular.
    """
    ranked, apart = _ranked(row, turned)
    steps = apart[apart < 1] * TURN
    fullest = turned[row == np.bincount(row).argmax()]
    width, regular = _whole(_columns_a_turn(steps, 0.5), fullest)
    # Where a sweep overlaps itself, odd steps spoil the mean.
    if not regular and (even := _whole(_columns_a_turn(steps, 0.05), fullest))[1]:
        width, regular = even
    _check_unfiltered(steps, returns.radius[ranked[1:][apart < 1]])
    phase = mean_angle((wrap(turned * width, 1) * TURN).astype(np.float32), row, count) / TURN
    phase = phase[row[0]] + wrap(phase - phase[row[0]], 1)
    return turned * width - phase[row], width, regular


def _rays(
    returns: Returns, ranked: np.ndarray, close: np.ndarray, together: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Group the returns that share a ray, such as first and second returns.

    Those are `close` neighbours that fired `together`, or without times, that point exactly the
    same way. The results are `ranked` with each ray's nearest return first, and each return's ray.
    """
    if together is None:
        direction = (returns.azimuth[ranked], (returns.z / returns.radius)[ranked])
        together = np.abs(np.diff(direction)).max(0) < _SAME_DIRECTION
    ray = np.cumsum(np.append(True, ~(close & together))) - 1
    nearest_first = ray - 0.5 / (1 + returns.radius[ranked].astype(float))
    return ranked[np.argsort(nearest_first, kind="stable")], ray


def _queue(row: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, float]:
    """Give each sorted ray a whole column, moving it on to the next free one if its own is taken.

    Where firings are too irregular for that, the columns get narrower by the factor that is
    returned.
    """
    for narrower in _NARROWER:
        wanted = np.round(place * narrower).astype(int)
        ahead = np.arange(len(row)) - row * (8 * MAX_COLUMNS + len(row))
        column = np.maximum.accumulate(wanted - ahead) + ahead
        if np.mean(column - wanted > 1) < _MOST_DISPLACED:
            break
    return column, narrower


def assign_columns(returns: Returns, rows: Rows, times: np.ndarray | None) -> Columns:
    """Find columns from azimuth, clockwise from the first point, so that no two rays share a cell."""
    row, count = rows.row, len(rows.altitude)
    order = times if times is not None and np.ptp(times) > 0 else returns.index
    progress = (order - order.min()) / np.ptp(order)
    # How closely azimuth follows that order, clockwise and anticlockwise; neither, if it is shuffled.
    turn = (TURN * progress[::16]).astype(np.float32)
    follows = [abs(np.exp(1j * (returns.azimuth[::16] + way * turn)).mean()) for way in (1, -1)]
    progress = progress if follows[0] >= follows[1] or follows[1] < _FOLLOWS else 1 - progress
    start = float(returns.azimuth[progress.argmin()])
    turned = (start - returns.azimuth.astype(float)) / TURN
    turned -= np.floor(turned + 1e-4)

    place, width, regular = _places(returns, row, count, turned)
    place -= width * np.floor((place + 0.5) / width)

    ranked, apart = _ranked(row, place / width)
    overlap = (apart * width < _OVERLAP_COLUMNS) & (
        np.abs(np.diff(progress[ranked])) > _OVERLAP_PROGRESS
    )
    if max(follows) > _FOLLOWS and overlap.any():
        # The scan runs past a full turn: its end gets columns of its own.
        place, width, regular = _places(returns, row, count, turned + np.round(progress - turned))
        ranked, apart = _ranked(row, place / width)

    together = np.abs(np.diff(progress[ranked])) * width < _SAME_FIRING if order is times else None
    ranked, ray = _rays(returns, ranked, apart * width < _SAME_RAY, together)
    nearest = np.diff(ray, prepend=-1) > 0
    kept, column = ranked[nearest], np.empty_like(row)
    queued, narrower = _queue(row[kept], place[kept])
    # The sweep covers some directions twice, and the first rays keep them.
    if regular and narrower > 1:
        queued, narrower = np.round(place[kept]).astype(int), 1
    first = min(queued.min(), 0)
    column[ranked] = queued[ray] - first
    _check_width(total := max(round(width * narrower), column.max() + 1))
    cells = np.full((count, total), -1)
    kept = np.sort(kept)[::-1]
    cells[row[kept], column[kept]] = returns.index[kept]
    azimuth = start - TURN / (width * narrower) * (first + np.arange(total))
    return Columns(column, azimuth, cells, np.flatnonzero(cells[row, column] != returns.index))


def firing_shifts(columns: Columns, rows: Rows, times: np.ndarray | None) -> np.ndarray:
    """Return by how many columns each row is shifted from the first row's firing of the same moment."""
    (count, width), shifts = columns.cells.shape, np.zeros(len(columns.cells), int)
    if times is None:
        return shifts
    image = np.full((count, width), np.nan)
    image[rows.row, columns.column] = times
    ticks = np.diff(image)
    ticks = ticks[np.isfinite(ticks)]
    if not len(ticks) or not (tick := np.median(ticks)):
        return shifts
    # Rows are compared with their neighbours, so that an uneven spin does not add up.
    for upper, lower in pairwise(np.flatnonzero(np.bincount(rows.row))):
        late = image[upper] - image[lower]
        late = late[np.abs(late) < abs(tick) * width / 4]
        behind = np.median(late) / tick if len(late) else 0
        shifts[lower:] += round(behind) if abs(behind) > _FIRING_SPREAD else 0
    return shifts
