"""What a scan of a moment ago says of each new return, and which returns enter the map.

A thing that moves away is erased when beams pass through its old points. One that comes nearer
hides them, so it is caught here: it stands where that scan saw free space.
"""

import numpy as np

from lidar_sr_ros.memory.beams import THROUGH, beam_outcome, beyond, gap_of
from lidar_sr_ros.memory.local_map import (
    INTENSITY,
    JOINED,
    OFFSET,
    RECENT,
    REFLECTIVITY,
    STEADY,
    UNSEEN,
    LocalMap,
    Points,
)
from lidar_sr_ros.memory.things.levelled import LevelScan
from lidar_sr_ros.memory.things.roofs import roofs_among
from lidar_sr_ros.sensor.reproject import Located, columns_towards, nearest, transformed
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled, inlined

_SAME, _SAME_SHARE = 0.08, 0.004  # metres and share of range within which a surface has not moved
_OWN_BODY = 3.0  # metres within which an unchanging range may be the vehicle itself
_LEAST_TRAVEL = 0.25  # metres of the sensor, from which a range that stays the same means something
_KEEPS_PACE, _KEEPS_PACE_SHARE = 0.1, 0.25  # metres, and of that travel, within which it does
# Metres, and share of range, between two beams on an upright surface.
_UPRIGHT, _UPRIGHT_SHARE = 0.1, 0.04
# Flags beside those of `local_map`.
APPEARED = 4  # a beam of the earlier scan went through its place
_IN_FREE_SPACE = 8  # the beams on both sides did
_ON_ROOF = 16  # it lies on nothing upright, and has kept its range while the sensor moved
_LEFT_OUT = 32


@inlined
def _is_upright(ranges: np.ndarray, row: int, column: int) -> bool:
    """Return whether the beam above or below has about the same range."""
    now = ranges[row, column]
    over = ranges[row - 1, column] if row else 0
    under = ranges[row + 1, column] if row + 1 < len(ranges) else 0
    upright: bool = min(abs(over - now), abs(under - now)) <= _UPRIGHT + _UPRIGHT_SHARE * now
    return upright


@compiled
def _compare_ranges(
    then: Located,
    ranges: np.ndarray,
    earlier: np.ndarray,
    same_way: np.ndarray,
    bounds: np.ndarray,
    altitude: np.ndarray,
    span: float,
    travelled: float,
) -> np.ndarray:
    """Flag each pixel of `ranges`, by where it fell in an `earlier` image.

    `then` has those places, and `same_way` the earlier column that looked where each column now
    does, as seen from the sensor. The image lies a `span` of the usual time back. In less time a walker
    covers less way, so less change counts as steady.
    """
    beams, width = ranges.shape
    last = len(earlier) - 1
    scale = altitude.shape[1]
    same_pace = _KEEPS_PACE + _KEEPS_PACE_SHARE * travelled if travelled > _LEAST_TRAVEL else 0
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
            change = abs(now - earlier[min(row, last), same_way[column]])
            attached = now < _OWN_BODY and change < _SAME
            if beyond(distance) < bounds[gap, at, 0]:
                flags[row, column] = _IN_FREE_SPACE | APPEARED
            elif off < span * (_SAME + _SAME_SHARE * distance) and not attached:
                flags[row, column] = STEADY
            elif beam_outcome(earlier, altitude, then.row[i], then.column[i], distance) == THROUGH:
                flags[row, column] = APPEARED
            if change < same_pace and not _is_upright(ranges, row, column):
                flags[row, column] |= _ON_ROOF
    return flags


def compare_with_earlier(local_map: LocalMap, level: LevelScan, xyz: np.ndarray) -> np.ndarray:
    """Flag each pixel by what a scan of a moment ago saw in its place. `xyz` are its deskewed points."""
    scan = level.scan
    if not local_map.recent:
        return np.zeros(scan.range.shape, np.uint8)
    earlier, then = local_map.recent[-1]
    motion = np.linalg.inv(then.matrix) @ level.pose.matrix
    located = earlier.locate(transformed(xyz, motion), then.skew)
    flags = _compare_ranges(
        located,
        scan.range,
        earlier.range,
        columns_towards(earlier.dense.locator, scan.image.grid.rays.columns),
        earlier.bounds,
        earlier.dense.altitude,
        len(local_map.recent) / RECENT,
        float(np.linalg.norm(motion[:3, 3])),
    )
    from_earlier = level.from_sensor @ np.linalg.inv(motion)
    roofs = roofs_among(flags & _IN_FREE_SPACE > 0, located, earlier, from_earlier, level.terrain)
    flags.flat[roofs] &= ~np.uint8(APPEARED | _IN_FREE_SPACE)
    return flags


@compiled
def _collect_standing(
    ranges: np.ndarray,
    xyz: np.ndarray,
    offsets: np.ndarray,
    intensity: np.ndarray,
    flags: np.ndarray,
) -> Points:
    """Collect the returns, but none in free space, nor on one upright surface with one that is."""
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
            moving = flags[row, column] & (_IN_FREE_SPACE | _LEFT_OUT)
            moving |= upright[row] * flags[row - 1, column] & _IN_FREE_SPACE
            moving |= upright[row + 1] * flags[row + 1 - beams, column] & _IN_FREE_SPACE
            if wanted := ranges[row, column] > 0 and not moving:
                for axis in range(3):
                    values[axis, count] = xyz[axis, row, column]
                values[OFFSET, count] = offsets[column]
                values[INTENSITY, count] = intensity[0, row, column]
                values[REFLECTIVITY, count] = intensity[1, row, column]
                kept[count] = flags[row, column] & STEADY | JOINED * (upright[row] and follows)
                count += 1
            follows = wanted
    return Points(values[:, :count].copy(), kept[:count])


def standing_points(
    scan: Scan, flags: np.ndarray, thing_pixels: np.ndarray, moving_pixels: np.ndarray
) -> Points:
    """Return the scan's points, without those that move, or that have just moved there.

    A roof that keeps its range may drive along. If it stands, it shows no new height anyway.
    """
    flags = flags.copy()
    flat = flags.ravel()
    flat[thing_pixels[flat[thing_pixels] & _ON_ROOF > 0]] |= _LEFT_OUT
    flat[moving_pixels] |= _LEFT_OUT
    return _collect_standing(scan.range, scan.xyz, scan.offsets, scan.image.intensity, flags)
