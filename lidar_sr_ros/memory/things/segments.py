"""A scan's returns above the ground, and which of them hang together."""

from typing import Any, NamedTuple

import numpy as np

from lidar_sr_ros.memory.things.terrain import height_over
from lidar_sr_ros.support.jit import compiled, inlined

LOWEST, HIGHEST = 0.25, 3.2  # metres over the ground, between which a return belongs to a thing
CELL, CELLS = 0.35, 384  # metres; and along each side of the view from above
_REACH = CELL * (CELLS / 2 - 3)  # metres; each cell in use has neighbours
_ALONG_SHARE, _LONGEST_LINK = 0.05, 1.6  # of range, and metres: a step along a flank or a bonnet
_BONNET, _ROOF = 1.4, 2.0  # metres; the highest that lower and upper beams are linked across a gap


class Returns(NamedTuple):
    """The returns that belong to things, beam by beam. N is each array's last axis."""

    xyz: np.ndarray  # (3, N) in the level frame, with the sensor's own motion undone
    height: np.ndarray  # over the ground
    offset: np.ndarray  # seconds from mid-sweep
    pixel: np.ndarray  # flat index in the range image
    cell: np.ndarray  # flat index in the view from above
    segment: np.ndarray  # numbered from 0


@inlined
def cell_of(x: Any, y: Any) -> Any:
    """Return a place's flat index in the view from above, or 0 if it is out of reach."""
    row = np.int32(x * np.float32(1 / CELL) + np.float32(CELLS / 2))
    column = np.int32(y * np.float32(1 / CELL) + np.float32(CELLS / 2))
    return np.int32(row * CELLS + column) * (max(abs(x), abs(y)) < np.float32(_REACH))


AROUND = (-CELLS - 1, -CELLS, -CELLS + 1, -1, 1, CELLS - 1, CELLS, CELLS + 1)


@inlined
def _root(parent: np.ndarray, i: Any) -> Any:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inlined
def _join(parent: np.ndarray, first: Any, second: Any) -> None:
    first, second = _root(parent, first), _root(parent, second)
    parent[max(first, second)] = min(first, second)


@inlined
def _apart(xyz: np.ndarray, first: Any, second: Any) -> Any:
    x = xyz[0, first] - xyz[0, second]
    y = xyz[1, first] - xyz[1, second]
    return np.sqrt(x * x + y * y)


@compiled
def _segments(
    xyz: np.ndarray, height: np.ndarray, pixel: np.ndarray, cell: np.ndarray, ranges: np.ndarray
) -> np.ndarray:
    """Return numbers for the groups of returns that touch from above, or lie on one surface."""
    width = ranges.shape[1]
    distance = ranges.ravel()
    parent = np.arange(len(pixel))
    first_in_cell = np.full(CELLS * CELLS, -1, np.int32)
    in_pixel = np.full(ranges.size, -1, np.int32)
    for i in range(len(pixel)):
        in_pixel[pixel[i]] = i
        if first_in_cell[cell[i]] >= 0:
            _join(parent, i, np.int64(first_in_cell[cell[i]]))
        else:
            first_in_cell[cell[i]] = i
            for step in AROUND:
                if first_in_cell[cell[i] + step] >= 0:
                    _join(parent, i, np.int64(first_in_cell[cell[i] + step]))
        link = min(_ALONG_SHARE * distance[pixel[i]], _LONGEST_LINK)
        if i and pixel[i] - pixel[i - 1] <= 2 and _apart(xyz, i, i - 1) < link:
            _join(parent, i, i - 1)
        above = np.int64(in_pixel[pixel[i] - width]) if pixel[i] >= width else -1
        if above >= 0 and height[i] < min(height[above], _BONNET) and height[above] < _ROOF:
            behind = distance[pixel[above]] - distance[pixel[i]]
            if 0 < behind < min(3 * link, _LONGEST_LINK):
                _join(parent, i, above)
    segment = np.empty(len(pixel), np.int32)
    count = 0
    for i in range(len(pixel)):
        root = _root(parent, i)
        segment[i] = count if root == i else segment[root]
        count += root == i
    return segment


@compiled
def returns_of(
    xyz: np.ndarray, ranges: np.ndarray, offsets: np.ndarray, terrain: np.ndarray
) -> Returns:
    """Pick the returns of things from a scan's (3, H * W) points in the level frame."""
    heights = np.empty(ranges.size, np.float32)
    cells = np.empty(ranges.size, np.int32)
    pixel = np.empty(ranges.size, np.int64)
    distance = ranges.ravel()
    ground = terrain.ravel()
    count = 0
    for i in range(ranges.size):
        heights[count] = height_over(ground, xyz[0, i], xyz[1, i], xyz[2, i])
        cells[count] = cell_of(xyz[0, i], xyz[1, i])
        pixel[count] = i
        count += (distance[i] > 0) & (cells[count] > 0) & (LOWEST < heights[count] < HIGHEST)
    points = np.empty((3, count), np.float32)
    offset = np.empty(count, np.float32)
    for i in range(count):
        offset[i] = offsets[pixel[i] % len(offsets)]
        for axis in range(3):
            points[axis, i] = xyz[axis, pixel[i]]
    segment = _segments(points, heights[:count], pixel[:count], cells[:count], ranges)
    return Returns(points, heights[:count], offset, pixel[:count], cells[:count], segment)
