"""A detector's boxes on each variant of a cloud, scored against labels or against the original's boxes."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.errors import RecordingError, SettingError
from lidar_sr_ros.evaluation import boxes, kitti
from lidar_sr_ros.evaluation.boxes import Box
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.evaluation.variants import LOOKAHEAD, ORIGINAL
from lidar_sr_ros.rig.transforms import detector_pose

Frames = dict[str, list[Box]]
_RECALL_POINTS = 40  # as in KITTI's benchmark
_TOUCHING = 0.1  # the IoU from which a box is meant for a label


def _matches(found: Frames, truth: Frames, kind: str, least: float) -> np.ndarray:
    """Return the score and the centre error of every box found, surest first.

    The error is NaN for a false box.
    """
    rows = []
    for name, wanted in truth.items():
        free = [each for each in wanted if each.kind == kind]
        for one in sorted((b for b in found[name] if b.kind == kind), key=lambda b: -b.score):
            best = max(free, key=one.iou, default=None)
            if best and one.iou(best) >= least:
                free.remove(best)
                rows.append((one.score, one.distance(best)))
            else:
                rows.append((one.score, np.nan))
    return np.reshape(sorted(rows, key=lambda row: -row[0]), (-1, 2))


def _average_precision(matches: np.ndarray, wanted: int) -> float:
    hits = np.cumsum(np.isfinite(matches[:, 1]))
    # No threshold separates boxes of one score.
    cuts = np.flatnonzero(np.diff(matches[:, 0], append=-np.inf))
    hits, precision = hits[cuts], hits[cuts] / (cuts + 1)
    needs = wanted * np.arange(1, _RECALL_POINTS + 1)
    return float(np.mean([precision[hits * _RECALL_POINTS >= n].max(initial=0) for n in needs]))


def figures(found: Frames, truth: Frames, kind: str, least_score: float) -> dict[str, Any]:
    """Compute the figures of one class. All but `ap_70` count a box as right from an IoU of 0.5."""
    wanted = sum(each.kind == kind for frame in truth.values() for each in frame)
    loose, strict = (_matches(found, truth, kind, least) for least in (0.5, 0.7))
    errors = loose[loose[:, 0] >= least_score, 1]
    hits = int(np.isfinite(errors).sum())
    return {
        "boxes": wanted,
        "precision": hits / max(len(errors), 1),
        "recall": hits / wanted,
        "f1": 2 * hits / (len(errors) + wanted),
        "ap_50": _average_precision(loose, wanted),
        "ap_70": _average_precision(strict, wanted),
        "centre_error": float(np.nanmean(errors)) if hits else None,
    }


def _only_labelled(
    found: list[Box], counted: list[Box], ignored: list[Box], camera: kitti.Camera
) -> list[Box]:
    """Leave out the boxes that KITTI's labels can call neither right nor wrong."""

    def overlap(box: Box, others: list[Box]) -> float:
        return max((box.iou(each) for each in others if each.kind == box.kind), default=0)

    def counts(box: Box) -> bool:
        right = overlap(box, counted)
        spared = overlap(box, ignored)
        return right >= spared if max(right, spared) > _TOUCHING else camera.could_label(box)

    return list(filter(counts, found))


class Detections:
    """Each variant's boxes, and the true ones, scan by scan."""

    def __init__(self, options: EvaluationOptions) -> None:
        self._options = options
        self._truth = Frames()
        self._found = defaultdict[str, Frames](dict)
        self._reference = ORIGINAL
        if options.labels and not Path(options.labels).is_dir():
            raise RecordingError(f"--labels {options.labels} is not a folder")

    def wants(self, name: str) -> bool:
        """Return whether a scan counts. With labels, only the labelled ones do."""
        return not self._options.labels or Path(self._options.labels, f"{name}.txt").exists()

    def add(
        self,
        name: str,
        found: dict[str, list[Box]],
        mount: tuple[float, ...],
        label: Path | None = None,
    ) -> None:
        """Add one scan's boxes, by variant. Its `label` file may lie outside the folder of labels."""
        options = self._options
        path = label or Path(options.labels, f"{name}.txt")
        if not (label or options.labels):
            self._reference = ORIGINAL if ORIGINAL in found else LOOKAHEAD
            truth = [
                each for each in found.pop(self._reference, []) if each.score >= options.box_score
            ]
        elif any(kitti.is_label(words) for _, words in boxes.lines_of(path)):
            if not mount:
                raise SettingError(
                    "KITTI's labels need the --mount with which the clouds were exported"
                )
            camera = kitti.Camera.beside(path, options.calibration, detector_pose(mount))
            truth, ignored = camera.labels(path)
            found = {k: _only_labelled(v, truth, ignored, camera) for k, v in found.items()}
        else:
            truth = boxes.read(path, scored=False)
        self._truth[name] = truth
        for variant, each in found.items():
            self._found[variant][name] = each

    def read(self, folder: Path) -> None:
        """Add the boxes that a detector has written into a folder of `--export`."""
        variants = sorted({each.parent for each in folder.glob("*/*.npy")})
        if not variants:
            raise RecordingError(f"{folder} has no */*.npy: give the folder of --export")
        for name in filter(self.wants, sorted(each.stem for each in variants[0].glob("*.npy"))):
            found = {each.name: boxes.read(each / f"{name}.txt", scored=True) for each in variants}
            self.add(name, found, self._options.mount)

    def summary(self) -> dict[str, Any]:
        """Return the figures of each class and variant."""
        labels = self._options.labels
        if not self._truth:
            raise RecordingError(f"{labels} has no .txt file that is named like an evaluated scan")
        kinds = sorted({each.kind for frame in self._truth.values() for each in frame})
        rows = [
            {"class": kind, "variant": name}
            | figures(frames, self._truth, kind, self._options.box_score)
            for kind in kinds
            for name, frames in self._found.items()
        ]
        against = {
            ORIGINAL: "the boxes found on the original",
            LOOKAHEAD: "the boxes found with later scans as well",
        }
        return {
            "against": "the labels" if labels else against[self._reference],
            "scans": len(self._truth),
            "rows": rows,
        }
