"""The level frame of a scan, and the height of the ground in it."""

from typing import Any

import numpy as np

from lidar_sr_ros.cloud.motion import advance, moved
from lidar_sr_ros.sensor.ground import ground_plane
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled, inlined

_CELL, _CELLS = 2.0, 72  # metres; and along each side of the grid of heights
_PLANE_REACH, _ON_PLANE = 25.0, 0.15  # metres from the sensor, and from the last scan's plane
_FEWEST_ON_PLANE = 40  # points of every eighth column
_PLANE_PRIOR = np.diag([200.0, 200.0, 1.0])  # holds what a narrow view leaves open
_SLOPE_REACH = 6.0  # metres before and behind a thing, between which its slope is taken
_SMOOTHING = 12  # passes
_LOWEST_BEAMS, _WIDTHS = 3, (0.8, 0.4, 0.25, 0.15)  # of the fit where little ground shows; metres
# From one return to the next, the ground may rise by a kerb, by a ramp, and by a long slope.
_KERB, _RAMP, _RAMP_LENGTH, _SLOPE = 0.08, 0.08, 2.5, 0.02


@compiled
def _plane_moments(
    xyz: np.ndarray, ranges: np.ndarray, level: np.ndarray, width: float
) -> tuple[np.ndarray, int]:
    """Sum the products of x, y, 1 and z over the points within `width` of a level frame's ground.

    With them comes the number of points that lie lower.
    """
    moments = np.zeros((4, 4))
    below = 0
    for row in range(len(ranges)):
        for column in range(0, ranges.shape[1], 8):
            x, y, z = moved(level, xyz[0, row, column], xyz[1, row, column], xyz[2, row, column])
            if 0 < ranges[row, column] < _PLANE_REACH and z < width:
                below += z < -width
                terms = x, y, 1.0, z
                for a in range(4 if z >= -width else 0):
                    for b in range(4):
                        moments[a, b] += terms[a] * terms[b]
    return moments, below


def _frame_over(plane: np.ndarray) -> np.ndarray:
    """Return the 4x4 transform into the frame of a plane (a, b, c, d), turning as little as possible."""
    normal = plane[:3] / np.linalg.norm(plane[:3])
    axis = np.array([normal[1], -normal[0], 0])
    angle = np.arccos(min(normal[2], 1))
    level = advance(np.r_[0, 0, 0, axis * angle / (np.linalg.norm(axis) + 1e-12)], 1)
    level[2, 3] = plane[3] / np.linalg.norm(plane[:3])
    return level


def _refit(level: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return the level frame of the plane that fits the moments of another one."""
    along, across, rise = np.linalg.solve(moments[:3, :3] + _PLANE_PRIOR, moments[:3, 3])
    return _frame_over(np.array([-along, -across, 1, -rise]) @ level)


def level_frame(scan: Scan, before: np.ndarray | None) -> np.ndarray:
    """Return the 4x4 transform from the sensor's frame into the level one, given the last scan's."""
    if before is not None:
        moments, below = _plane_moments(scan.xyz, scan.range, before, _ON_PLANE)
        if moments[2, 2] >= max(_FEWEST_ON_PLANE, below):
            return _refit(before, moments)
    if (plane := ground_plane(scan.image)) is not None:
        return _frame_over(plane)
    # Where little ground shows, as in a queue, the lowest beams mostly end on it.
    xyz = np.ascontiguousarray(scan.xyz[:, -_LOWEST_BEAMS:])
    ranges = scan.range[-_LOWEST_BEAMS:]
    heights = xyz[2][ranges > 0]
    level = _frame_over(np.array([0, 0, 1, -np.percentile(heights, 25) if len(heights) else 0]))
    for width in _WIDTHS:
        level = _refit(level, _plane_moments(xyz, ranges, level, width)[0])
    return level


@inlined
def _cell(coordinate: Any) -> Any:
    place = coordinate * np.float32(1 / _CELL) + np.float32(_CELLS / 2)
    return np.uint32(min(max(place, np.float32(0)), np.float32(_CELLS - 1)))


@inlined
def patch_of(x: Any, y: Any) -> Any:
    """Return a place's flat index in the grid of the ground's heights."""
    return np.uint32(_cell(x) * np.uint32(_CELLS) + _cell(y))


@inlined
def height_over(ground: np.ndarray, x: Any, y: Any, z: Any) -> Any:
    """Return a point's metres over the `ground`, which is the flat grid of its heights."""
    return z - ground[patch_of(x, y)]


@compiled
def heights_over(terrain: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Return the metres of (3, N) points of the level frame over the ground."""
    ground = terrain.ravel()
    heights = np.empty(xyz.shape[1], xyz.dtype)
    for i in range(len(heights)):
        heights[i] = height_over(ground, xyz[0, i], xyz[1, i], xyz[2, i])
    return heights


@compiled
def _fill(terrain: np.ndarray, known: np.ndarray) -> None:
    """Give each cell without a sample the height of the nearest one that has some."""
    distance = np.where(known, 0, 2 * _CELLS)
    for step in (1, -1):
        for x in range(1, _CELLS) if step > 0 else range(_CELLS - 2, -1, -1):
            for y in range(1, _CELLS) if step > 0 else range(_CELLS - 2, -1, -1):
                for near_x, near_y in ((x - step, y), (x, y - step)):
                    if distance[near_x, near_y] + 1 < distance[x, y]:
                        distance[x, y] = distance[near_x, near_y] + 1
                        terrain[x, y] = terrain[near_x, near_y]


@compiled
def terrain_of(xyz: np.ndarray, ranges: np.ndarray, traffic: np.ndarray) -> np.ndarray:
    """Return a grid of the ground's heights, from a scan's (3, H, W) points in the level frame.

    Each column is walked outwards, for as long as it rises no faster than a road does. A far
    bumper would pass for that, so nothing counts near the (3, N) places of `traffic`.
    """
    covered = np.zeros((_CELLS, _CELLS), np.bool_)
    for i in range(traffic.shape[1]):
        along, across = np.int64(_cell(traffic[0, i])), np.int64(_cell(traffic[1, i]))
        covered[max(along - 1, 0) : along + 2, max(across - 1, 0) : across + 2] = True
    sums = np.zeros((_CELLS, _CELLS), np.float32)
    counts = np.zeros((_CELLS, _CELLS), np.float32)
    for column in range(0, ranges.shape[1], 2):
        last_reach = last_z = 0.0
        for row in range(len(ranges) - 1, -1, -1):
            x, y, z = xyz[0, row, column], xyz[1, row, column], xyz[2, row, column]
            reach = np.sqrt(x * x + y * y)
            run = reach - last_reach
            allowed = _KERB + _RAMP * min(run, _RAMP_LENGTH) + _SLOPE * run
            if ranges[row, column] == 0 or run < 0 or abs(z - last_z) > allowed:
                continue
            if covered[_cell(x), _cell(y)]:
                continue
            if row and ranges[row - 1, column]:
                rise = xyz[2, row - 1, column] - z
                if abs(ranges[row - 1, column] - ranges[row, column]) < rise:
                    continue  # the foot of something upright
            sums[_cell(x), _cell(y)] += z
            counts[_cell(x), _cell(y)] += 1
            last_reach = reach
            last_z = z
    terrain = sums / np.maximum(counts, np.float32(1))
    known = counts > 1
    _fill(terrain, known)
    for _ in range(_SMOOTHING):  # slopes in place of steps, between the rings that the beams draw
        old = terrain.copy()
        for x in range(1, _CELLS - 1):
            for y in range(1, _CELLS - 1):
                around = old[x - 1, y] + old[x + 1, y] + old[x, y - 1] + old[x, y + 1]
                weight = min(counts[x, y], np.float32(8)) * known[x, y]
                own = sums[x, y] / max(counts[x, y], np.float32(1))
                terrain[x, y] = (around + weight * own) / (np.float32(4) + weight)
    return terrain


@compiled
def _ground_at(terrain: np.ndarray, x: float, y: float) -> float:
    """Return the ground's height at a place, interpolated between the cells' centres."""
    row = min(max(x / _CELL + _CELLS / 2 - 0.5, 0), _CELLS - 1.001)
    column = min(max(y / _CELL + _CELLS / 2 - 0.5, 0), _CELLS - 1.001)
    height = 0.0
    for a in (int(row), int(row) + 1):
        for b in (int(column), int(column) + 1):
            height += terrain[a, b] * (1 - abs(row - a)) * (1 - abs(column - b))
    return height


@compiled
def rise_of(terrain: np.ndarray, place: np.ndarray, shift: np.ndarray) -> float:
    """Return how far the ground rises along a short shift.

    Under a thing itself, its lowest returns may have passed for ground.
    """
    length = np.hypot(shift[0], shift[1])
    x = _SLOPE_REACH * shift[0] / (length + 1e-9)
    y = _SLOPE_REACH * shift[1] / (length + 1e-9)
    ahead = _ground_at(terrain, place[0] + x, place[1] + y)
    behind = _ground_at(terrain, place[0] - x, place[1] - y)
    rise: float = (ahead - behind) * length / (2 * _SLOPE_REACH)
    return rise
