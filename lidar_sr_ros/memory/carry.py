"""The earlier points that a detector gets beside the current scan."""

import numpy as np

from lidar_sr_ros.cloud.dense import Earlier
from lidar_sr_ros.jit import compiled
from lidar_sr_ros.memory import voxels
from lidar_sr_ros.memory.local_map import INTENSITY, REFLECTIVITY
from lidar_sr_ros.memory.reproject import Located, nearest
from lidar_sr_ros.memory.sweeps import Sweep
from lidar_sr_ros.memory.view import HIDDEN, View, beyond


@compiled
def _seen_through(located: Located, image: np.ndarray) -> np.ndarray:
    """Return whether the dense image's rows above and below each point both reach past it."""
    through, last = np.zeros(len(located.row), np.bool_), len(image) - 1
    for i in range(len(through)):
        if located.row[i] > -1:
            row, column = int(max(located.row[i], 0)), nearest(located.column[i])
            above, below = image[row, column], image[min(row + 1, last), column]
            # A pixel without a point leaves the decision to the other.
            through[i] = beyond(located.range[i]) < min(above or below, below or above)
    return through


def nearest_pixels(located: Located, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's row and column. One outside the image gets the top or the bottom row."""
    row, column = (np.rint(each.clip(0)).astype(np.intp) for each in (located.row, located.column))
    row[(located.row < -1) & (located.xyz[2] < 0)] = rows - 1
    return row, column


def carried(
    view: View, sweep: Sweep, generated: np.ndarray, xyz: np.ndarray, allowed: np.ndarray
) -> tuple[Earlier, np.ndarray]:
    """Choose which of the map's `allowed` points go out, and which generated ones fill their gaps.

    `generated` holds the ranges (H, G, W), and `xyz` their points. In all there are at most twice
    as many points as in the organized cloud, and the oldest give way.
    """
    image = np.concatenate([sweep.range[:, None], generated], 1).reshape(-1, generated.shape[2])
    located, size = view.located, voxels.size_for(sweep.size)
    wanted = allowed & (view.state <= HIDDEN) & ~_seen_through(located, image)
    taken, measured = voxels.table(sweep.range.size + len(wanted)), sweep.range.ravel() > 0
    voxels.claim(taken, sweep.xyz.reshape(3, -1), size, measured, len(measured))
    if (view.age[1:] >= view.age[:-1]).all():
        index = np.flatnonzero(voxels.claim(taken, located.xyz, size, wanted, len(wanted)))
    else:  # it holds later scans too
        order = np.argsort(view.age, kind="stable")
        first = voxels.claim(taken, located.xyz.take(order, 1), size, wanted[order], len(order))
        index = order[first]
    gaps = (generated > 0) & ~voxels.occupied(taken, xyz.reshape(3, -1), size).reshape(
        generated.shape
    )
    index = index[
        : 2 * np.count_nonzero(image) - np.count_nonzero(measured) - np.count_nonzero(gaps)
    ]
    intensity = view.map.points.values[INTENSITY : REFLECTIVITY + 1].take(index, 1)
    kept = Located(*(each.take(index, -1) for each in located))
    return Earlier(kept.xyz, intensity, *nearest_pixels(kept, len(image))), gaps
