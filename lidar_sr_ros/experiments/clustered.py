"""What ground removal and clustering gain on people and cyclists, against settings tuned for few beams."""

import runpy
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.evaluation.boxes import Box
from lidar_sr_ros.evaluation.kitti import Camera
from lidar_sr_ros.evaluation.later_scans import REACH
from lidar_sr_ros.experiments.labelled import HEIGHT, SPACINGS, labels_of, scans_of
from lidar_sr_ros.settings import PERIOD_NS
from lidar_sr_ros.upsampler import Upsampler

# The settings that are tried. The first of each is the example's own.
_FEWEST_ON_PATCH, _GAPS, _UPRIGHTS, _FEWEST = (10, 3), (0.5, 0.3, 0.8), (1, 0.5, 0.25), (10, 5, 3)
_KINDS = "pedestrian", "cyclist"
_MARGIN = 0.3  # metres round a labelled box
_MOST = 0.5  # share of a cluster that lies on a thing, and of the thing in it, if it is its own
Setting = tuple[int, float, float, int]


def _clouds(folder: Path, chosen: set[int]) -> Iterator[tuple[int, str, np.ndarray]]:
    """Yield each chosen scan's index with the name and the (N, 3) points of each variant."""
    upsamplers = {degrees: Upsampler(warm_up=False) for degrees in SPACINGS}
    is_drive = (folder / "calib.txt").exists()
    for index, scan in enumerate(scans_of(folder)):
        clouds = {"64 beams": scan}
        for degrees, step in SPACINGS.items():
            result = upsamplers[degrees].process(scan[::step], (index + 1) * PERIOD_NS * is_drive)
            clouds[f"input_alone, {degrees}"] = scan[::step]
            clouds[f"upsampled, {degrees}"] = result.cloud.xyzi()
        for name, cloud in clouds.items() if index in chosen else ():
            points = cloud.reshape(-1, 4)[:, :3]
            yield index, name, points[np.isfinite(points[:, 0])]


def _on(box: Box, points: np.ndarray) -> int:
    """Count the points that lie on a labelled thing."""
    local = (points[:, 0] - box.x + 1j * (points[:, 1] - box.y)) * np.exp(-1j * box.heading)
    offsets = np.abs([local.real, local.imag, points[:, 2] - box.z]).T
    return int((offsets < np.divide([box.dx, box.dy, box.dz], 2) + _MARGIN).all(1).sum())


def _own_cluster(box: Box, clusters: list[np.ndarray]) -> int:
    """Return the points in a thing's own cluster, or 0 if it is split, or joined to something else."""
    counts = [_on(box, each) for each in clusters]
    if not any(counts):
        return 0
    size = len(clusters[int(np.argmax(counts))])
    return size * (max(counts) > _MOST * max(size, sum(counts)))


def _things(label: Path) -> list[Box]:
    counted, _ = Camera.beside(label, "", np.eye(4)).labels(label)
    return [each for each in counted if each.kind in _KINDS and np.hypot(each.x, each.y) < REACH]


def measure(folders: list[Path], example: str) -> dict[str, Any]:
    """Return the share of the labelled things that come out as clusters of their own, by variant.

    Each has it with the settings of the `example`, and with the best that were tried.
    """
    functions = runpy.run_path(example)
    found = defaultdict[str, dict[Setting, list[bool]]](lambda: defaultdict(list))
    for folder in folders:
        things = {index: _things(path) for index, path in labels_of(folder).items()}
        for index, variant, points in _clouds(folder, {k for k, v in things.items() if v}):
            for on_patch in _FEWEST_ON_PATCH:
                raised = functions["above_ground"](points, HEIGHT, on_patch)
                for box, gap, upright in product(things[index], _GAPS, _UPRIGHTS):
                    near = (
                        np.hypot(raised[:, 0] - box.x, raised[:, 1] - box.y) < 10 * _MARGIN + box.dx
                    )
                    size = _own_cluster(box, functions["clusters"](raised[near], gap, 1, upright))
                    for fewest in _FEWEST:
                        found[variant][on_patch, gap, upright, fewest].append(size >= fewest)
    figures = {}
    for variant, tried in found.items():
        shares = {setting: float(np.mean(each)) for setting, each in tried.items()}
        best = max(shares, key=shares.__getitem__)
        usual = next(iter(shares))
        figures[variant] = {"example": shares[usual], "tuned": shares[best], "settings": best}
    return {"things": len(tried[usual]), "found": figures}
