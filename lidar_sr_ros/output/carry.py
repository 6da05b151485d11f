"""The earlier points that a detector gets beside the current scan."""

import numpy as np

from lidar_sr_ros.memory import voxels
from lidar_sr_ros.memory.beams import beyond
from lidar_sr_ros.memory.earlier import Doubt, EarlierPoints, Source
from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled

_FINER = 0.5  # of the map's voxels, for things that move: a person fills few of those
_SAME_WALK = 0.012  # of range; Autoware's ring filter ends a walk at a step of 3%


@compiled
def _seen_through(located: Located, image: np.ndarray) -> np.ndarray:
    """Return whether the dense image's rows above and below each point both reach past it."""
    through = np.empty(len(located.row), np.bool_)
    rows, width = image.shape
    # A pixel without a point leaves the decision to the other.
    reached = np.empty(image.size, np.float32)
    for row in range(rows):
        for column in range(width):
            above = image[row, column]
            below = image[min(row + 1, rows - 1), column]
            reached[row * width + column] = min(above or below, below or above)
    cells = np.empty(len(through), np.uint32)
    for i in range(len(through)):
        column = nearest(max(located.column[i], np.float32(0)))
        cells[i] = np.uint32(max(located.row[i], np.float32(0))) * np.uint32(width) + column
    for i in range(len(through)):
        through[i] = (beyond(located.range[i]) < reached[cells[i]]) & (located.row[i] > -1)
    return through


def _newest_in_each_voxel(
    earlier: EarlierPoints, wanted: np.ndarray, taken: np.ndarray, size: float
) -> np.ndarray:
    """Let the wanted points occupy voxels, nearest in time first, and return the indices that got one."""
    xyz = earlier.located.xyz
    ages = earlier.scans_ago[wanted]
    if (ages[1:] >= ages[:-1]).all():
        return np.flatnonzero(voxels.claim(taken, xyz, size, wanted, len(wanted)))
    order = np.argsort(earlier.scans_ago, kind="stable")
    first = voxels.claim(taken, xyz.take(order, 1), size, wanted[order], len(order))
    index: np.ndarray = order[first]
    return index


def continues_ring(scan: Scan, earlier: EarlierPoints, generated: np.ndarray) -> np.ndarray:
    """Return which earlier points have about the range that was `generated` for their pixels."""
    row, column = earlier.generated_pixels(scan.shape)
    own = generated[row // scan.scale, row % scan.scale - 1, column]
    near: np.ndarray = np.abs(earlier.located.range - own) < _SAME_WALK * own
    return near


def carry(
    scan: Scan, earlier: EarlierPoints, allowed: np.ndarray, generated: np.ndarray
) -> tuple[EarlierPoints, np.ndarray]:
    """Choose which of the `allowed` earlier points go out, and which generated ones fill their gaps.

    `generated` holds the ranges (H, G, W). In all there are at most twice as many points as in the
    organized cloud, and the oldest of the map give way.
    """
    image = np.concatenate([scan.range[:, None], generated], 1).reshape(-1, generated.shape[2])
    wanted = (
        allowed & (earlier.doubt <= Doubt.HIDDEN.value) & ~_seen_through(earlier.located, image)
    )

    size = voxels.size_for(scan.size)
    taken = voxels.table(scan.range.size + len(wanted))
    measured = scan.range.ravel() > 0
    voxels.claim(taken, scan.xyz.reshape(3, -1), size, measured, len(measured))
    stands = earlier.source == Source.STANDING.value
    standing = _newest_in_each_voxel(earlier, wanted & stands, taken, size)

    xyz = scan.dense.points(generated).reshape(3, -1)
    gaps = (generated > 0) & ~voxels.occupied(taken, xyz, size).reshape(generated.shape)
    # A carried point is less exact than the map's, so no generated one gives way to it.
    carried = np.flatnonzero(wanted & ~stands)
    finer = voxels.table(len(carried)), _FINER * size
    carried = carried[_newest_in_each_voxel(earlier.take(carried), wanted[carried], *finer)]
    index = np.append(carried, standing)
    room = 2 * np.count_nonzero(image) - np.count_nonzero(measured) - np.count_nonzero(gaps)
    return earlier.take(index[:room]), gaps
