"""Which generated ranges become points."""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.inference.backend import Arrays
from lidar_sr_ros.inference.calibration import BREAK_EVEN, calibrated
from lidar_sr_ros.settings import AUTO

MOST_CONFIDENT = 0.999  # for a generated point; 1 marks the measured ones
_NO_ESTIMATE = 0.5  # the confidence of a method that has none
_HALF_CONFIDENT_SPREAD = 0.03  # the dropout passes' relative deviation at a confidence of 0.5
_LIKELY = 0.5  # the chance of a return from which a ray gets a point
_NEAREST_SHARE = 0.75  # of the nearer measured neighbour's range; no masked point is nearer
_BODY_REACH = 3.5  # metres within which a return may be the vehicle's own roof or bonnet
# Times the range of such a return: up to which a point lies on it, and from which a beam passed it.
_ON_BODY, _PAST_BODY = 1.1, 1.6


def _clear_beside_body(
    keep: np.ndarray, ranges: np.ndarray, measured: np.ndarray, nearer: np.ndarray
) -> None:
    """Keep nothing between a beam that may have hit the vehicle and a neighbour that went past it."""
    farther = np.maximum(measured, np.append(measured[1:], measured[-1:], 0))
    row, column = np.nonzero((nearer < _BODY_REACH) & (farther > _PAST_BODY * nearer))
    found = ranges[row, :, column]
    low, high = (each[row, column, None] for each in (nearer, farther))
    keep[row, :, column] &= (found < _ON_BODY * low) | (found > _NEAREST_SHARE * high)


def choose(mask: str, model: str, possible: tuple[str, ...]) -> str:
    """Return the mask to use. `possible` lists those that the model can do, best first."""
    if mask != "auto" and mask not in possible:
        raise SettingError(f"model {model} cannot do mask {mask}; use {' or '.join(possible)}")
    return possible[0] if mask == "auto" else mask


@dataclass(frozen=True)
class Generated:
    """The new pixels, each (H, S - 1, W)."""

    range: np.ndarray  # metres; 0 for no point
    confidence: np.ndarray
    # (2, H, S - 1, W), as `fields.intensities`; without it, a point copies the beam that it continues
    intensity: np.ndarray | None = None


@dataclass(frozen=True)
class Prediction:
    """The result of one inference, before any output's threshold. Each array is (H, G, W)."""

    mask: str
    range: np.ndarray  # 0 where no threshold would give a point
    confidence: np.ndarray
    spread: np.ndarray | None  # of the dropout passes, as a share of range
    proposed: int  # points without any mask
    threshold: float  # the model's own
    intensity: np.ndarray | None = None  # as in `Generated`

    @classmethod
    def of(
        cls,
        mask: str,
        outputs: Arrays,
        measured: np.ndarray,
        limits: tuple[float, float],
        calibration: list[float] | None = None,
    ) -> "Prediction":
        """Apply the rules that no threshold lifts."""
        ranges = outputs["range"]
        seen = np.where(measured > 0, measured, np.float32(np.inf))
        seen[:-1] = np.minimum(seen[:-1], seen[1:])
        # Between two beams that saw nothing lies sky, a blind sector or a lost packet.
        keep = (seen < np.inf)[:, None] & (ranges >= limits[0]) & (ranges <= limits[1])
        if "returns" in outputs:
            keep &= outputs["returns"] > _LIKELY
        proposed = int(np.count_nonzero(keep))
        if mask != "none":
            keep &= ranges >= _NEAREST_SHARE * seen[:, None]
            _clear_beside_body(keep, ranges, measured, seen)
        spread = outputs["spread"] / ranges.clip(limits[0]) if "spread" in outputs else None
        if "confidence" in outputs:
            confidence = calibrated(outputs["confidence"], calibration or [])
        elif spread is not None:
            confidence = 1 / (1 + spread / _HALF_CONFIDENT_SPREAD)
        else:
            confidence = np.full_like(ranges, _NO_ESTIMATE)
        threshold = float(calibrated(np.array(BREAK_EVEN), calibration or []))
        return cls(mask, ranges * keep, confidence, spread, proposed, threshold)

    def masked(self, threshold: float = AUTO, mc_threshold: float = 1) -> Generated:
        """Return the generated points that pass one output's thresholds."""
        threshold = self.threshold if threshold == AUTO else threshold
        ranges = self.range
        if self.spread is not None:
            ranges = ranges * (self.spread <= mc_threshold)
        elif self.mask == "confidence":
            ranges = ranges * (self.confidence.clip(max=MOST_CONFIDENT) >= threshold)
        return Generated(ranges, self.confidence, self.intensity)
