"""Which generated ranges become points."""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.inference.backend import Arrays
from lidar_sr_ros.inference.calibration import BREAK_EVEN, calibrated
from lidar_sr_ros.settings import AUTO
from lidar_sr_ros.support.jit import compiled

_F = np.float32
MOST_CONFIDENT = 0.999  # for a generated point; 1 marks the measured ones
_NO_ESTIMATE = 0.5  # the confidence of a method that has none
_HALF_CONFIDENT_SPREAD = 0.03  # the dropout passes' relative deviation at a confidence of 0.5
_LIKELY = _F(0.5)  # the chance of a return from which a ray gets a point
_NEAREST_SHARE = _F(0.75)  # of the nearer measured neighbour's range; no masked point is nearer
_BODY_REACH = _F(3.5)  # metres within which a return may be the vehicle's own roof or bonnet
# Times the range of such a return: up to which a point lies on it, and from which a beam passed it.
_ON_BODY, _PAST_BODY = _F(1.1), _F(1.6)


@compiled
def _plausible(
    ranges: np.ndarray,
    returns: np.ndarray,
    measured: np.ndarray,
    limits: tuple[float, float],
    masked: bool,
) -> tuple[np.ndarray, int]:
    """Return the ranges that some threshold would keep, and how many there are without any mask."""
    beams, generated, width = ranges.shape
    kept = np.empty_like(ranges)
    nearest, farthest = np.float32(limits[0]), np.float32(limits[1])
    proposed = 0
    for beam in range(beams):
        upper = measured[beam]
        lower = measured[min(beam + 1, beams - 1)]
        for new in range(generated):
            for i in range(width):
                found = ranges[beam, new, i]
                high = max(upper[i], lower[i])
                low = min(upper[i], lower[i]) or high
                # Between two beams that saw nothing lies sky, a blind sector or a lost packet.
                keep = (high > 0) & (found >= nearest) & (found <= farthest)
                keep &= returns[beam, new, i] > _LIKELY
                proposed += keep
                before = found < _NEAREST_SHARE * low
                # One beam may have hit the vehicle, and its neighbour gone past it.
                at_body = (low < _BODY_REACH) & (high > _PAST_BODY * low)
                between = (found >= _ON_BODY * low) & (found <= _NEAREST_SHARE * high)
                keep &= not (masked & (before | at_body & between))
                kept[beam, new, i] = found if keep else 0
    return kept, proposed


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
        returns = outputs["returns"] if "returns" in outputs else np.ones_like(ranges)
        kept, proposed = _plausible(ranges, returns, measured, limits, mask != "none")
        spread = outputs["spread"] / ranges.clip(limits[0]) if "spread" in outputs else None
        if "confidence" in outputs:
            confidence = calibrated(outputs["confidence"], calibration or [])
        elif spread is not None:
            confidence = 1 / (1 + spread / _HALF_CONFIDENT_SPREAD)
        else:
            confidence = np.full_like(ranges, _NO_ESTIMATE)
        threshold = float(calibrated(np.array(BREAK_EVEN), calibration or []))
        return cls(mask, kept, confidence, spread, proposed, threshold)

    def masked(self, threshold: float = AUTO, mc_threshold: float = 1) -> Generated:
        """Return the generated points that pass one output's thresholds."""
        threshold = self.threshold if threshold == AUTO else threshold
        ranges = self.range
        if self.spread is not None:
            ranges = ranges * (self.spread <= mc_threshold)
        elif self.mask == "confidence":
            ranges = ranges * (self.confidence.clip(max=MOST_CONFIDENT) >= threshold)
        return Generated(ranges, self.confidence, self.intensity)
