"""Remove the ground with Patchwork++, and group what is left into obstacles."""

import numpy as np
import pypatchworkpp
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

VOXEL = 0.1  # metres


def above_ground(points: np.ndarray, height: float, fewest_on_patch: int = 10) -> np.ndarray:
    """Return those of (N, 3) points that are not ground, for a level lidar `height` metres over it."""
    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height = height
    parameters.num_min_pts = fewest_on_patch
    parameters.enable_RNR = False  # its filter of reflections needs KITTI's intensities
    patchwork = pypatchworkpp.patchworkpp(parameters)
    patchwork.estimateGround(points)
    raised: np.ndarray = points[patchwork.getNongroundIndices().ravel()]
    return raised


def clusters(
    points: np.ndarray, gap: float = 0.5, fewest: int = 10, upright: float = 1.0
) -> list[np.ndarray]:
    """Group (N, 3) points that lie within `gap` of one another, into clusters of `fewest` or more.

    Differences in height count `upright` times, so that less than 1 bridges the gaps between beams.
    """
    if not len(points):
        return []
    voxels, voxel_of = np.unique(np.floor(points / VOXEL), axis=0, return_inverse=True)
    pairs = cKDTree(voxels * VOXEL * (1, 1, upright)).query_pairs(gap, output_type="ndarray").T
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(voxels),) * 2)
    labels = connected_components(links, directed=False)[1][voxel_of.ravel()]
    groups = np.split(points[np.argsort(labels)], np.cumsum(np.bincount(labels))[:-1])
    return [each for each in groups if len(each) >= fewest]
