"""Which of a scan's points may enter the map, and which of those are known to stand still.

A thing that moves away is erased when beams pass through its old points. One that comes nearer
hides them, so it is caught here: it stands where a scan of a moment ago saw free space.
"""

import numpy as np

from lidar_sr_ros.cloud.motion import Pose
from lidar_sr_ros.memory.free_space import beyond, gap_of
from lidar_sr_ros.memory.local_map import JOINED, RECENT, STEADY, UNSEEN, LocalMap, Points
from lidar_sr_ros.sensor.reproject import Located, nearest, transformed
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled

_SAME, _SAME_SHARE = 0.08, 0.004  # metres and share of range within which a surface has not moved
_OWN_BODY = 3.0  # metres within which an unchanging range may be the vehicle itself
_MOVING = 4  # a flag beside those of `local_map`


@compiled
def _compare_ranges(
    then: Located,
    ranges: np.ndarray,
    earlier: np.ndarray,
    bounds: np.ndarray,
    scale: int,
    span: float,
) -> np.ndarray:
    """Flag each pixel of `ranges` as moving or steady, by where it fell in an `earlier` image.

    `then` has those places. The image lies a `span` of the usual time back. In less time a walker
    covers less way, so less change counts as steady.
    """
    beams, width = ranges.shape
    last = len(earlier) - 1
    flags = np.zeros((beams, width), np.uint8)
    for row in range(beams):
        for column in range(width):
            i = row * width + column
            now = ranges[row, column]
            if now == 0 or then.row[i] < -1:
                continue
            gap = gap_of(then.row[i], scale)
            at = nearest(then.column[i])
            distance = then.range[i]
            above, below = earlier[gap, at], earlier[min(gap + 1, last), at]
            share = then.row[i] / scale - gap
            plane = above * below / (below + (above - below) * share + 1e-9)
            off = min(abs(distance - above), abs(distance - below), abs(distance - plane))
            attached = (
                now < _OWN_BODY
                and abs(now - earlier[min(row, last), column % earlier.shape[1]]) < _SAME
            )
            if beyond(distance) < bounds[gap, at, 0]:
                flags[row, column] = _MOVING
            elif off < span * (_SAME + _SAME_SHARE * distance) and not attached:
                flags[row, column] = STEADY
    return flags


@compiled
def _collect_standing(
    ranges: np.ndarray,
    xyz: np.ndarray,
    offsets: np.ndarray,
    intensity: np.ndarray,
    flags: np.ndarray,
) -> Points:
    """Collect the returns that are not moving, nor on one upright surface with a point that is."""
    beams, width = ranges.shape
    values = np.zeros((UNSEEN + 1, ranges.size), np.float32)
    kept = np.empty(ranges.size, np.uint8)
    count = 0
    upright = np.zeros(beams + 1, np.bool_)
    for column in range(width):
        for row in range(1, beams):
            x = xyz[0, row, column] - xyz[0, row - 1, column]
            y = xyz[1, row, column] - xyz[1, row - 1, column]
            z = xyz[2, row, column] - xyz[2, row - 1, column]
            both = (ranges[row, column] > 0) & (ranges[row - 1, column] > 0)
            upright[row] = both & (x * x + y * y < z * z)
        follows = False
        for row in range(beams):
            moving = flags[row, column] & _MOVING
            moving |= upright[row] * flags[row - 1, column] & _MOVING
            moving |= upright[row + 1] * flags[row + 1 - beams, column] & _MOVING
            if wanted := ranges[row, column] > 0 and not moving:
                for axis in range(3):
                    values[axis, count] = xyz[axis, row, column]
                values[3, count] = offsets[column]
                values[4, count] = intensity[0, row, column]
                values[5, count] = intensity[1, row, column]
                kept[count] = flags[row, column] | JOINED * (upright[row] and follows)
                count += 1
            follows = wanted
    return Points(values[:, :count].copy(), kept[:count])


def standing_points(local_map: LocalMap, scan: Scan, pose: Pose) -> Points:
    """Return the sweep's measured points, without those that have just moved there."""
    flags = np.zeros(scan.range.shape, np.uint8)
    if local_map.recent:
        earlier, then = local_map.recent[-1]
        xyz = scan.deskew(pose.skew, scan.xyz, np.arange(len(scan.offsets))).reshape(3, -1)
        located = earlier.locate(
            transformed(xyz, np.linalg.inv(then.matrix) @ pose.matrix), then.skew
        )
        flags = _compare_ranges(
            located,
            scan.range,
            earlier.range,
            earlier.bounds,
            earlier.scale,
            len(local_map.recent) / RECENT,
        )
    return _collect_standing(scan.range, scan.xyz, scan.offsets, scan.image.intensity, flags)
