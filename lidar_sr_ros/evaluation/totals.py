"""Running totals over scans, in memory that does not grow with the points."""

from collections import defaultdict
from typing import Any

import numpy as np

from lidar_sr_ros.evaluation.metrics import Comparison

DISTANCES = (0, 5, 10, 20, 40, 100)  # metres
THRESHOLDS = np.arange(20) / 20


def _shares(part: np.ndarray, whole: np.ndarray) -> list[float | None]:
    return [float(a / b) if b else None for a, b in zip(part, whole, strict=True)]


def mean_of(rows: list[dict[str, float]]) -> dict[str, float]:
    """Return each figure's mean over the rows."""
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


class Totals:
    """One method's figures."""

    def __init__(self) -> None:
        self._by_source: dict[int, list[dict[str, float]]] = defaultdict(list)
        self._counts = np.zeros((6, len(DISTANCES) - 1))

    def add(self, source: int, comparison: Comparison) -> dict[str, float]:
        """Count a scan, and return its figures."""
        true = comparison.truth.range
        ours = comparison.range
        compared = comparison.new & comparison.wanted
        groups = (
            true[comparison.wanted],
            true[comparison.right],
            ours[comparison.new],
            ours[comparison.ghosts],
            ours[compared],
        )
        self._counts[:5] += [np.histogram(each, DISTANCES)[0] for each in groups]
        self._counts[5] += np.histogram(
            ours[compared], DISTANCES, weights=comparison.error[compared]
        )[0]
        self._by_source[source].append(figures := comparison.figures())
        return figures

    def summary(self) -> dict[str, Any]:
        """Return means over each source's scans and then over the sources, with the figures by distance."""
        means = mean_of([mean_of(scans) for scans in self._by_source.values()])
        wanted, right, new, ghosts, compared, error = self._counts
        by_distance = {
            "recovered": _shares(right, wanted),
            "ghosts": _shares(ghosts, new),
            "error": _shares(error, compared),
        }
        return {"mean": means, "by_distance": {"edges": DISTANCES} | by_distance}


class ThresholdCurve:
    """What each confidence threshold would keep, averaged as a method's figures are."""

    def __init__(self) -> None:
        self._counts = np.zeros((3, len(THRESHOLDS)))
        self._by_source: dict[int, list[np.ndarray]] = defaultdict(list)

    def add(self, source: int, unmasked: Comparison, confidence: np.ndarray) -> None:
        """Count a scan at threshold 0."""
        groups = unmasked.new, unmasked.right, unmasked.ghosts, unmasked.phantoms
        counts = np.array([np.histogram(confidence[each], [*THRESHOLDS, 1])[0] for each in groups])
        self._counts += counts[:3]
        points, right, ghosts, phantoms = np.cumsum(counts[:, ::-1], 1)[:, ::-1]
        curves = [right / unmasked.wanted.sum(), ghosts / points.clip(1), phantoms]
        self._by_source[source].append(np.array(curves))

    def summary(self, ghost_limit: float) -> dict[str, Any]:
        """Return what each threshold gives, the calibration, and the lowest threshold within the limit."""
        recovered, ghosts, phantoms = np.mean(
            [np.mean(each, 0) for each in self._by_source.values()], 0
        )
        within = THRESHOLDS[(ghosts <= ghost_limit) & (recovered > 0)]
        points = self._counts[0]
        return {
            "thresholds": THRESHOLDS.tolist(),
            "recovered": recovered.tolist(),
            "ghosts": ghosts.tolist(),
            "phantoms": phantoms.tolist(),
            "calibration": {
                "points": points.tolist(),
                "right": _shares(self._counts[1], points),
                "ghosts": _shares(self._counts[2], points),
            },
            "suggested": float(within[0]) if len(within) else None,
        }
