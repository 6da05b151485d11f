"""A car's roof, which the beams seem to pass: one goes over it, and the next through the windows."""

from typing import Any

import numpy as np

from lidar_sr_ros.cloud.motion import moved
from lidar_sr_ros.memory.beams import gap_of
from lidar_sr_ros.memory.things.segments import LOWEST
from lidar_sr_ros.memory.things.terrain import height_over
from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled, inlined

_LOWEST_ROOF, _HIGHEST_ROOF, _HIGHEST_BODY = 1.2, 1.8, 1.3  # metres over the ground
_LEAST_SETBACK, _MOST_SETBACK = 0.3, 2.5  # metres by which a roof lies behind a return on the body
_CLEAR_OF_BEAMS = 0.08  # metres; a beam that passes nearer would have met a roof


@inlined
def _is_between_beams(altitude: np.ndarray, row: Any, distance: Any) -> Any:
    """Return whether no beam has a point's own height. A walker's head stays at that of its beam."""
    beams, scale = altitude.shape
    gap = min(np.int64(gap_of(row, scale)), beams - 2)
    share = row / scale - gap
    metres_a_beam = (altitude[gap, 0] - altitude[gap + 1, 0]) * distance
    return min(share, 1 - share) * metres_a_beam > _CLEAR_OF_BEAMS


@inlined
def _height(pose: np.ndarray, ground: np.ndarray, xyz: np.ndarray, i: Any) -> Any:
    x, y, z = moved(pose, xyz[0, i], xyz[1, i], xyz[2, i])
    return height_over(ground, x, y, z)


@compiled
def _over_bodies(
    located: Located,
    passed: np.ndarray,
    ranges: np.ndarray,
    xyz: np.ndarray,
    altitude: np.ndarray,
    pose: np.ndarray,
    ground: np.ndarray,
) -> np.ndarray:
    beams, width = ranges.shape
    found = np.zeros(len(passed), np.bool_)
    for n, i in enumerate(passed):
        if not _LOWEST_ROOF < _height(pose, ground, located.xyz, i) < _HIGHEST_ROOF:
            continue
        if not _is_between_beams(altitude, located.row[i], located.range[i]):
            continue
        through_windows = np.int64(gap_of(located.row[i], altitude.shape[1])) + 1
        column = np.int64(nearest(located.column[i]))
        for beam in range(through_windows + 1, beams):
            for beside in range(column - 1, column + 2):
                at = beside % width
                if ranges[beam, at] and (
                    _LEAST_SETBACK < located.range[i] - ranges[beam, at] < _MOST_SETBACK
                ):
                    found[n] |= (
                        LOWEST < _height(pose, ground, xyz, beam * width + at) < _HIGHEST_BODY
                    )
    return passed[found]


def roofs_among(
    passed: np.ndarray, located: Located, scan: Scan, from_sensor: np.ndarray, terrain: np.ndarray
) -> np.ndarray:
    """Return the indices of those `passed` points under which a lower beam of the scan met a car's body.

    The 4x4 `from_sensor` leads from the scan's frame into the level frame of the `terrain`.
    """
    returns = scan.range, scan.xyz.reshape(3, -1), scan.dense.altitude
    ground = from_sensor.astype(np.float32), terrain.ravel()
    return _over_bodies(located, np.flatnonzero(passed), *returns, *ground)
