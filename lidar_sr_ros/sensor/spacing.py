"""How a flat cloud's firings are spaced. Angles here are in turns, clockwise."""

from itertools import pairwise

import numpy as np

from lidar_sr_ros.errors import GeometryError
from lidar_sr_ros.sensor.columns import MAX_COLUMNS, Spacing, check_width
from lidar_sr_ros.sensor.geometry import SAME_DIRECTION, TURN, mean_angle, wrap
from lidar_sr_ros.sensor.rows import NOT_SPINNING

_CLOSE = 0.35  # steps within which two returns may lie on one ray
_MOST_PAIRED = 0.05  # share of the steps that noise alone makes so short, on one surface
_SAME_SURFACE, _NEAR = 0.02, 3.0  # of range, or of so many metres
_FIRING_TIME = 0.9  # columns' worth of time over which the lasers of one firing are spread
_WIDTH_DOUBT = 12  # columns to either side
_FILTERED = 2.5  # near points' step in azimuth, over far ones', that only a voxel filter makes


def _check_unfiltered(steps: np.ndarray, radius: np.ndarray) -> None:
    """Refuse a cloud that has been through a voxel filter.

    A lidar's steps in azimuth are alike near and far, and such a filter widens the near ones.
    """
    near = np.percentile(steps[radius <= np.percentile(radius, 25)], 60)
    far = np.percentile(steps[radius >= np.median(radius)], 60)
    if near > _FILTERED * max(far, 1 / MAX_COLUMNS):
        raise GeometryError(
            "the near points are thinned, as by a voxel filter: upsample the scan before it is downsampled"
        )


def spacing_of(row: np.ndarray, turned: np.ndarray, radius: np.ndarray) -> Spacing:
    """Find the spacing from the angles between neighbours in a row."""
    key = row * 4 + turned % 1
    ranked = np.argsort(key)
    steps = np.diff(key[ranked])
    apart = (steps > SAME_DIRECTION / TURN) & (steps < 1)
    doubled = bool(np.mean(steps <= SAME_DIRECTION / TURN) > 2 * _MOST_PAIRED)
    if np.count_nonzero(apart) < 2:
        raise GeometryError(NOT_SPINNING)
    steps = steps[apart]
    before, after = radius[ranked[:-1][apart]], radius[ranked[1:][apart]]
    two_steps = steps[1:] + steps[:-1]
    _check_unfiltered(two_steps, after[1:])

    usual = np.percentile(two_steps, 40) / 2
    one_surface = np.abs(after - before) < _SAME_SURFACE * after.clip(_NEAR)
    if np.mean(one_surface & (steps < _CLOSE * usual)) > _MOST_PAIRED:
        widest = (2 + 2 * _CLOSE) * float(usual)
        step = float(steps[steps < widest].mean())
        check_width(1 / step)
        return Spacing(step, doubled * SAME_DIRECTION / TURN, widest)

    # A second return lies on another surface, and may seem to look a little aside.
    steps = steps[one_surface] if 4 * np.count_nonzero(one_surface) > len(steps) else steps
    steps = steps[steps > _CLOSE * np.percentile(steps, 60)]
    multiples = np.round(steps / np.percentile(steps, 33))
    near = (multiples >= 1) & (multiples <= 3)
    step = float(steps[near].sum() / multiples[near].sum())
    check_width(1 / step)
    return Spacing(step, _CLOSE * step, 1.5 * step)


def phases_of(row: np.ndarray, turned: np.ndarray, beams: int, step: float) -> np.ndarray:
    """Return by how much each row's points lie past the nearest of the fullest row's."""
    fullest = np.sort(turned[row == np.bincount(row).argmax()] % 1)
    around = np.r_[fullest[-1] - 1, fullest, fullest[0] + 1]
    past = turned % 1 - around[np.searchsorted((around[1:] + around[:-1]) / 2, turned % 1)]
    near = np.abs(past) < step
    phases: np.ndarray = mean_angle(past[near] / step * TURN, row[near], beams) * step / TURN
    return phases


def even_turn(
    row: np.ndarray, turned: np.ndarray, beams: int, step: float
) -> tuple[int, np.ndarray]:
    """Return the whole number of columns in a turn that fits best, and each row's phase on them."""
    fullest = turned[row == np.bincount(row).argmax()]
    doubt = min(_WIDTH_DOUBT, int(1 / step) // 4)
    widths = np.append(
        round(1 / step) + np.arange(-doubt, doubt + 1), 2 ** round(np.log2(1 / step))
    )
    regularity = np.abs(np.exp(1j * TURN * widths[:, None] * fullest).sum(1))
    # A narrow view fits many widths about as well, and most lidars have a power of two.
    width = int(
        widths[-1] if regularity[-1] > 0.99 * regularity.max() else widths[regularity.argmax()]
    )
    phases = mean_angle(wrap(turned * width, 1) * TURN, row, beams) / TURN
    return width, (phases[row[0]] + wrap(phases - phases[row[0]], 1)) / width


def firing_shifts(cells: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return by how many columns each row is shifted from the first row's firing of the same moment.

    `cells` are indices into the `times`, or -1.
    """
    count, width = cells.shape
    shifts = np.zeros(count, int)
    if times is None:
        return shifts
    image = np.where(cells >= 0, times[cells], np.nan)
    ticks = np.diff(image)
    ticks = ticks[np.isfinite(ticks)]
    if not len(ticks) or not (tick := np.median(ticks)):
        return shifts
    # Rows are compared with their neighbours, so that an uneven spin does not add up.
    for upper, lower in pairwise(np.flatnonzero((cells >= 0).any(1))):
        late = image[upper] - image[lower]
        late = late[np.abs(late) < abs(tick) * width / 4]
        behind = np.median(late) / tick if len(late) else 0
        shifts[lower:] += round(behind) if abs(behind) > _FIRING_TIME else 0
    return shifts
