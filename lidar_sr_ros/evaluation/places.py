"""The scans that are kept for pictures, and the false obstacles in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from lidar_sr_ros.evaluation.judge import ANKLE, Judge, Judged
from lidar_sr_ros.memory.earlier import Source

_HIGHEST = 2.5  # metres over the ground, up to which a point is in a vehicle's way
_CLUSTER_GAP, _CLUSTER_POINTS = 0.3, 5  # an obstacle's false points: metres apart, and how many


@dataclass(frozen=True)
class Place:
    """One method's whole cloud, with the measured points first."""

    name: str
    xyz: np.ndarray  # (N, 3)
    heights: np.ndarray  # over the ground
    source: np.ndarray
    false: np.ndarray

    @classmethod
    def of(cls, judge: Judge, judged: Judged) -> "Place":
        """Join a method's points to the scan's own."""
        xyz = np.vstack([judge.measured, judged.added.xyz.T])
        own = len(judge.measured)
        source = np.append(np.full(own, Source.MEASURED), judged.added.source)
        false = np.append(np.zeros(own, bool), judged.false)
        return cls(judge.replayed.name, xyz, judge.heights(xyz), source, false)

    @cached_property
    def obstacles(self) -> list[dict[str, float]]:
        """The clusters of false points that a planner could take for an obstacle, largest first."""
        in_the_way = self.false & (self.heights > ANKLE) & (self.heights < _HIGHEST)
        if not in_the_way.any():
            return []
        points = self.xyz[in_the_way]
        heights = self.heights[in_the_way]
        pairs = cKDTree(points).query_pairs(_CLUSTER_GAP, output_type="ndarray").T
        links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(points),) * 2)
        labels = connected_components(links, directed=False)[1]
        large = np.flatnonzero(np.bincount(labels) >= _CLUSTER_POINTS)
        found = [
            {
                "points": int(each.sum()),
                "distance": float(np.linalg.norm(points[each], axis=1).min()),
                "x": float(points[each, 0].mean()),
                "y": float(points[each, 1].mean()),
                "above_ground": float(heights[each].mean()),
                "size": float(np.ptp(points[each], axis=0).max()),
            }
            for each in (labels == label for label in large)
        ]
        return sorted(found, key=lambda each: -each["points"])

    @property
    def harm(self) -> tuple[float, int]:
        """The points of its largest false obstacle, and then of all false ones, by which places rank."""
        return max((each["points"] for each in self.obstacles), default=0), int(self.false.sum())
