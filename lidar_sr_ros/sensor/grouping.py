"""Guesses at which points share a beam, for a cloud whose viewpoint is not known yet."""

from collections.abc import Iterator

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.sensor.rows import Returns, by_order
from lidar_sr_ros.support.jit import compiled

# Points in a row of the cloud; few such runs hold the end of one beam and the next's start.
_RUN = 128
_WINDOW = 400  # points, in order of azimuth, among which a neighbour is sought
_LINK = 0.015  # the longest step along a beam, as a share of range
_UPRIGHT_COST = 9  # a beam runs level, so a step up or down counts three times its length
_SHORTEST_CHAIN = 30  # points


@compiled
def _chains(xyz: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Label chains of points, which must come in order of azimuth.

    Each point continues the nearest chain that ends just before it.
    """
    count = len(ranges)
    label, open_end = np.arange(count), np.ones(count, np.bool_)
    for i in range(count):
        best, nearest = -1, (_LINK * ranges[i] + 0.02) ** 2
        for j in range(max(i - _WINDOW, 0), i):
            x, y, z = xyz[0, i] - xyz[0, j], xyz[1, i] - xyz[1, j], xyz[2, i] - xyz[2, j]
            distance = x * x + y * y + _UPRIGHT_COST * z * z
            if open_end[j] and distance < nearest:
                best, nearest = j, distance
        if best >= 0:
            label[i], open_end[best] = label[best], False
    return label


def by_nearness(xyz: np.ndarray) -> np.ndarray:
    """Label points by chains of neighbours, since they lie closer along a beam than between two."""
    around = xyz - np.median(xyz, 1)[:, None]
    order, label = np.argsort(np.arctan2(around[1], around[0])), np.empty(xyz.shape[1], int)
    label[order] = _chains(around[:, order].copy(), np.linalg.norm(around, axis=0)[order])
    return np.where(np.bincount(label)[label] >= _SHORTEST_CHAIN, label, -1)


def groupings(points: np.ndarray, index: np.ndarray, xyz: np.ndarray) -> Iterator[np.ndarray]:
    """Yield guesses at a beam label for each return.

    `index` has the returns' flat indices in `points`, and `xyz` their (3, N) coordinates. The
    guesses come from the rings, the cloud's shape, its order and its neighbours, in turn.
    """
    if (ring := fields.rings(points, index)) is not None and np.ptp(ring):
        yield ring
    if 1 < (beams := min(points.shape)) <= fields.MAX_BEAMS:
        yield index // (points.size // beams)
        yield index % beams
    if (label := by_order(Returns.of(xyz, np.ones(len(index), bool))))[-1] <= fields.MAX_BEAMS:
        yield label
    yield np.arange(len(index)) // _RUN
    yield by_nearness(xyz)
