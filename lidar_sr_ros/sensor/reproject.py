"""From points to their places in a scan's image: the inverse of `Rays`, through tables."""

from typing import Any, NamedTuple

import numpy as np

from lidar_sr_ros.cloud.motion import deskewed, moved
from lidar_sr_ros.sensor.geometry import TURN, Rays, wrap
from lidar_sr_ros.support.jit import compiled, inlined

_BINS = 2**14  # of each table
_OUTSIDE = -9.0  # the row or column of a direction that no ray has
_EDGE = 0.499  # of a pixel, from its ray
_WIDEST_GAP = 1.1  # mean steps from a column, up to which it serves; firings may come in pairs
_DEPRESSIONS = -np.arcsin(2 * (np.arange(_BINS) + 0.5) / _BINS - 1)  # of the bins of the sine
# A polynomial for the arctangent on [0, 1] in turns, good to 0.001 degrees.
_ARCTAN = tuple(
    np.float32(c / TURN) for c in (0.999866, -0.3302995, 0.180141, -0.085133, 0.0208351)
)


@compiled
def _column_table(columns: np.ndarray, order: np.ndarray, step: float) -> np.ndarray:
    """Return the fractional column of each bin of azimuth. `order` sorts the columns' azimuths."""
    places = np.full(_BINS, _OUTSIDE, np.float32)
    per_bin = TURN / _BINS
    for rank in range(-1, len(order) + 1):
        turns, at = divmod(rank, len(order))
        own = columns[order[at]] + TURN * turns
        before = (columns[order[at]] - columns[order[at - 1]]) % TURN
        after = (columns[order[at + 1 - len(order)]] - columns[order[at]]) % TURN
        first = own - min(before / 2, _WIDEST_GAP * abs(step))
        last = own + min(after / 2, _WIDEST_GAP * abs(step))
        start = int(np.ceil(first / per_bin + _BINS / 2 - 0.5 - 1e-6))
        end = int(np.ceil(last / per_bin + _BINS / 2 - 0.5 + 1e-6))
        for i in range(max(start, 0), min(end, _BINS)):
            aside = ((i + 0.5 - _BINS / 2) * per_bin - own) / step
            places[i] = order[at] + min(max(aside, -_EDGE), _EDGE)
    return places


class Locator(NamedTuple):
    """Tables for one grid of rays. Rows and columns are fractional: a pixel's ray is a whole one."""

    rows: np.ndarray  # by the sine of the altitude
    columns: np.ndarray  # by azimuth
    beams: np.ndarray  # (rows, 4): azimuth and side in turns, forward and height in metres
    origin: np.ndarray  # the mean of the last two

    @classmethod
    def of(cls, rays: Rays) -> "Locator":
        """Build the tables of these rays."""
        beams = rays.beams
        altitude = beams.altitude
        count = len(beams)
        top = 1.5 * altitude[0] - 0.5 * altitude[1]
        bottom = 1.5 * altitude[-1] - 0.5 * altitude[-2]
        angles = -np.r_[top, altitude, bottom]
        numbers = np.r_[-_EDGE, np.arange(count), count - 1 + _EDGE]
        rows = np.interp(_DEPRESSIONS, angles, numbers, _OUTSIDE, _OUTSIDE)
        step = float(np.copysign(rays.step, rays.columns[-1] - rays.columns[0]))
        columns = wrap(rays.columns)
        places = _column_table(columns, np.argsort(columns), step)
        table = np.c_[beams.azimuth / TURN, beams.side / TURN, beams.forward, beams.height]
        return cls(*(each.astype(np.float32) for each in (rows, places, table, table.mean(0)[2:])))


class Located(NamedTuple):
    """Points as a sweep would have measured them. Each is (N,) but `xyz`."""

    xyz: np.ndarray  # (3, N)
    range: np.ndarray
    row: np.ndarray  # below -1 for a point outside the image
    column: np.ndarray


@inlined
def nearest(place: Any) -> Any:
    """Round a fractional row or column to its pixel."""
    return np.uint32(place + np.float32(0.5))


@inlined
def _turns(x: Any, y: Any) -> Any:
    """Return the azimuth in turns, from -0.5 to 0.5.

    Unlike the library's arctangent, this runs on several points at once.
    """
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + np.float32(1e-9))
    square = ratio * ratio
    a, b, c, d, e = _ARCTAN
    angle = ratio * (a + square * (b + square * (c + square * (d + square * e))))
    angle = np.float32(0.25) - angle if abs(y) > abs(x) else angle
    angle = np.float32(0.5) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@inlined
def _azimuth_bin(turns: Any) -> Any:
    return np.uint32(np.int32((turns + np.float32(2.5)) * np.float32(_BINS)) & (_BINS - 1))


@inlined
def _sine_bin(sine: Any) -> Any:
    return np.uint32(
        np.minimum(np.int32((sine + np.float32(1)) * np.float32(_BINS / 2)), _BINS - 1)
    )


@inlined
def column_of(locator: Locator, x: Any, y: Any) -> Any:
    """Return about which column looks towards a place, or 0 if none does."""
    return nearest(max(locator.columns[_azimuth_bin(_turns(x, y))], np.float32(0)))


@compiled
def columns_towards(locator: Locator, azimuth: np.ndarray) -> np.ndarray:
    """Return the column that is nearest to each azimuth, or 0 if none looks that way."""
    columns = np.empty(len(azimuth), np.uint32)
    for i in range(len(azimuth)):
        place = locator.columns[_azimuth_bin(np.float32(azimuth[i] / TURN % 1))]
        columns[i] = nearest(max(place, np.float32(0)))
    return columns


@compiled
def transformed(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Transform (3, N) points by a 4x4 pose.

    A matrix product would wake BLAS's spinning threads.
    """
    out = np.empty(xyz.shape, np.float32)
    pose = pose.astype(np.float32)
    for i in range(xyz.shape[1]):
        out[0, i], out[1, i], out[2, i] = moved(pose, xyz[0, i], xyz[1, i], xyz[2, i])
    return out


@compiled
def locate(locator: Locator, xyz: np.ndarray, offsets: np.ndarray, twist: np.ndarray) -> Located:
    """Find where (3, N) points in the frame of mid-sweep fall in the image.

    `offsets` are each column's seconds from mid-sweep.

    Table look-ups and arithmetic are in separate loops, so that the latter use vector instructions.
    """
    count = xyz.shape[1]
    twist = twist.astype(np.float32)
    forward, height = locator.origin
    bins = np.empty(count, np.uint32)
    seconds = np.empty(count, np.float32)
    for i in range(count):
        bins[i] = _azimuth_bin(_turns(xyz[0, i], xyz[1, i]))
    for i in range(count):
        seconds[i] = offsets[nearest(max(locator.columns[bins[i]], np.float32(0)))]
    out = np.empty((3, count), np.float32)
    for i in range(count):
        out[0, i], out[1, i], out[2, i] = deskewed(
            twist, -seconds[i], xyz[0, i], xyz[1, i], xyz[2, i]
        )
    ranges = np.empty(count, np.float32)
    rows = seconds
    columns = np.empty(count, np.float32)
    for i in range(count):
        x = out[0, i]
        y = out[1, i]
        up = out[2, i] - height
        level = max(np.sqrt(x * x + y * y) - forward, np.float32(0.05))
        bins[i] = _sine_bin(up / np.sqrt(level * level + up * up))
        ranges[i] = level
        columns[i] = _turns(x, y)
    beams = locator.beams
    for i in range(count):
        first = locator.rows[bins[i]]
        beam = nearest(max(first, np.float32(0)))
        rows[i] = out[2, i] - (beams[beam, 3] if first > -1 else height)
        columns[i] -= beams[beam, 0] + beams[beam, 1] / ranges[i]
    column_bins = np.empty(count, np.uint32)
    for i in range(count):
        up = rows[i]
        ranges[i] = np.sqrt(ranges[i] * ranges[i] + up * up)
        bins[i] = _sine_bin(up / ranges[i])
        column_bins[i] = _azimuth_bin(columns[i])
    for i in range(count):
        columns[i] = locator.columns[column_bins[i]]
        row = locator.rows[bins[i]]
        rows[i] = row if columns[i] > -1 else np.float32(_OUTSIDE)
    return Located(out, ranges, rows, columns)
