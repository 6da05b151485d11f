"""One output against the truth. docs/evaluate.md defines each figure."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from skimage.metrics import structural_similarity

from lidar_sr_ros.cloud.tolerances import PHANTOM_GAP, PHANTOM_REACH, RIGHT, RIGHT_SHARE

PEAK = 100.0  # metres: the full scale of PSNR and SSIM
VOXEL = 0.1  # metres
_GHOST, _GHOST_SHARE = 0.2, 0.02  # a ghost's metres, and share of range, from every true point
OBSTACLE_HEIGHTS = 0.3, 2.5  # metres above the ground
_CLUSTER_GAP, _CLUSTER_POINTS = 0.3, 5  # an obstacle's phantoms: metres apart, and how many


def _voxels(points: np.ndarray) -> np.ndarray:
    return np.unique((np.floor(points / VOXEL).astype(np.int64) + 2**19) @ [1, 2**20, 2**40])


class Truth:
    """One scan's true points, prepared for any number of comparisons."""

    def __init__(self, xyz: np.ndarray, withheld: np.ndarray) -> None:
        self.xyz = xyz
        self.withheld = withheld
        self.range = np.nan_to_num(np.linalg.norm(xyz, axis=-1))
        self.points = xyz[self.range > 0]
        self.tree = cKDTree(self.points)
        self.voxels = _voxels(self.points)

    def compare(self, xyz: np.ndarray) -> "Comparison":
        """Compare an output of the same shape, which is NaN where it has no point."""
        ranges = np.nan_to_num(np.linalg.norm(xyz, axis=-1))
        new = (ranges > 0) & self.withheld
        gap = np.zeros(ranges.shape)
        gap[new] = self.tree.query(xyz[new])[0]
        return Comparison(self, xyz, ranges, new, gap)


@dataclass(frozen=True)
class Comparison:
    """One output beside the truth. Its arrays are (rows, columns)."""

    truth: Truth
    xyz: np.ndarray
    range: np.ndarray
    new: np.ndarray  # generated points
    gap: np.ndarray  # from each of them to the nearest true point

    @property
    def error(self) -> np.ndarray:
        """The error of each pixel's range, where a missing return counts as 0."""
        metres: np.ndarray = np.abs(self.range - self.truth.range)
        return metres

    @property
    def wanted(self) -> np.ndarray:
        """The withheld returns."""
        pixels: np.ndarray = self.truth.withheld & (self.truth.range > 0)
        return pixels

    @property
    def right(self) -> np.ndarray:
        """The withheld returns that were recovered."""
        pixels: np.ndarray = (
            self.new & self.wanted & (self.error < RIGHT + RIGHT_SHARE * self.truth.range)
        )
        return pixels

    @property
    def ghosts(self) -> np.ndarray:
        """Generated points that touch no surface."""
        pixels: np.ndarray = self.gap > _GHOST + _GHOST_SHARE * self.range
        return pixels

    @property
    def phantoms(self) -> np.ndarray:
        """Generated points well into free space, near the sensor."""
        return (self.gap > PHANTOM_GAP) & (self.range < PHANTOM_REACH)

    def figures(self) -> dict[str, float]:
        """Compute every metric of this scan."""
        truth = self.truth
        points = self.xyz[self.range > 0]
        voxels = _voxels(points)
        mse = float(np.mean(self.error**2, dtype=float))
        common = len(np.intersect1d(voxels, truth.voxels, assume_unique=True))
        both = len(voxels) + len(truth.voxels)
        missed = cKDTree(points).query(truth.xyz[self.wanted])[0]
        edges = [ndimage.laplace(each).ravel() for each in (self.range, truth.range)]
        figures = {
            "recovered": self.right.sum() / self.wanted.sum(),
            "ghosts": self.ghosts.sum() / max(self.new.sum(), 1),
            "phantoms": self.phantoms.sum(),
            "iou": common / (both - common),
            "precision": common / len(voxels),
            "recall": common / len(truth.voxels),
            "f1": 2 * common / both,
            "chamfer": np.sum(self.gap**2) / len(points) + np.sum(missed**2) / len(truth.points),
            "mae": self.error.mean(dtype=float),
            "mse": mse,
            "psnr": 10 * np.log10(PEAK**2 / max(mse, 1e-12)),
            "ssim": structural_similarity(self.range, truth.range, data_range=PEAK),
            "epi": np.corrcoef(edges)[0, 1],
        }
        return {name: float(value) for name, value in figures.items()}

    def obstacles(self) -> list[dict[str, float]]:
        """Find clusters of phantoms that a planner could take for an obstacle, nearest first."""
        points = self.xyz[self.phantoms]
        if not len(points):
            return []
        # The ground is the lowest of the true points round a phantom, so that slopes do not count.
        true = self.truth.points
        around = cKDTree(true[:, :2]).query(points[:, :2], k=range(1, min(len(true), 200) + 1))[1]
        above = points[:, 2] - np.percentile(true[around, 2], 10, axis=1)
        raised = (above > OBSTACLE_HEIGHTS[0]) & (above < OBSTACLE_HEIGHTS[1])
        if not raised.any():
            return []
        points = points[raised]
        above = above[raised]
        pairs = cKDTree(points).query_pairs(_CLUSTER_GAP, output_type="ndarray").T
        count, labels = connected_components(
            coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(points),) * 2), directed=False
        )
        clusters = [labels == label for label in range(count)]
        found = [
            {
                "points": int(each.sum()),
                "distance": float(np.linalg.norm(points[each], axis=1).min()),
                "x": float(points[each, 0].mean()),
                "y": float(points[each, 1].mean()),
                "above_ground": float(above[each].mean()),
                "size": float(np.ptp(points[each], axis=0).max()),
            }
            for each in clusters
            if each.sum() >= _CLUSTER_POINTS
        ]
        return sorted(found, key=lambda each: each["distance"])
