"""One output against the truth. docs/evaluate.md defines each figure."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage.metrics import structural_similarity

from lidar_sr_ros.cloud.tolerances import PHANTOM_GAP, PHANTOM_REACH, RIGHT, RIGHT_SHARE

PEAK = 100.0  # metres: the full scale of PSNR and SSIM
VOXEL = 0.1  # metres
_GHOST, _GHOST_SHARE = 0.2, 0.02  # a ghost's metres, and share of range, from every true point


def tree_of(points: np.ndarray) -> cKDTree:
    """Return a tree of (N, 3) points that is quick to build, since each serves few searches."""
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def _voxels(points: np.ndarray) -> np.ndarray:
    return np.unique((np.floor(points / VOXEL).astype(np.int64) + 2**19) @ [1, 2**20, 2**40])


class Truth:
    """One scan's true points, prepared for any number of comparisons."""

    def __init__(self, xyz: np.ndarray, withheld: np.ndarray) -> None:
        self.xyz = xyz
        self.withheld = withheld
        self.range = np.nan_to_num(np.linalg.norm(xyz, axis=-1))
        self.points = xyz[self.range > 0]
        self.tree = tree_of(self.points)
        self.voxels = _voxels(self.points)

    def compare(self, xyz: np.ndarray) -> "Comparison":
        """Compare an output of the same shape, which is NaN where it has no point."""
        ranges = np.nan_to_num(np.linalg.norm(xyz, axis=-1))
        new = (ranges > 0) & self.withheld
        gap = np.zeros(ranges.shape)
        gap[new] = self.tree.query(xyz[new], workers=-1)[0]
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
        missed = tree_of(points).query(truth.xyz[self.wanted], workers=-1)[0]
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
