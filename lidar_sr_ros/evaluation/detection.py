"""Does upsampling help a detector? Its boxes on each variant, against labels or the original's."""

from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.evaluation import boxes
from lidar_sr_ros.evaluation.boxes import Box
from lidar_sr_ros.evaluation.variants import ORIGINAL

Frames = dict[str, list[Box]]
_RECALL_POINTS = 40


def _matches(found: Frames, truth: Frames, kind: str, least: float) -> np.ndarray:
    """(score, centre error) of every box found, surest first; the error is NaN for a false one."""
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
    """For one class. All but the second AP count a box at an IoU of 0.5."""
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


def _frames(folder: Path, names: list[str], *, scored: bool) -> Frames:
    return {name: boxes.read(folder / f"{name}.txt", scored=scored) for name in names}


def score(folder: Path, labels: Path | None, least_score: float) -> dict[str, Any]:
    """Every variant that was exported to `folder`. With labels, only the labelled scans count."""
    if not (names := sorted(each.stem for each in (folder / ORIGINAL).glob("*.npy"))):
        raise RecordingError(f"{folder} has no {ORIGINAL}/*.npy: give the folder of --export")
    if labels and not (names := [name for name in names if (labels / f"{name}.txt").exists()]):
        raise RecordingError(f"{labels} has no .txt file that is named like an exported scan")
    variants = sorted({each.parent for each in folder.glob("*/*.npy")})
    found = {each.name: _frames(each, names, scored=True) for each in variants}
    if labels:
        truth = _frames(labels, names, scored=False)
    else:
        truth = {
            k: [b for b in v if b.score >= least_score] for k, v in found.pop(ORIGINAL).items()
        }
    if not (kinds := sorted({each.kind for frame in truth.values() for each in frame})):
        raise RecordingError(f"{labels or folder / ORIGINAL} holds no box to compare with")
    rows = [
        {"class": kind, "variant": name} | figures(frames, truth, kind, least_score)
        for kind in kinds
        for name, frames in found.items()
    ]
    against = "the labels" if labels else "the boxes found on the original"
    return {"against": against, "scans": len(names), "rows": rows}
