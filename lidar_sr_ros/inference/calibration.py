"""From a network's score to the chance that a point is right."""

from functools import lru_cache

import numpy as np

from lidar_sr_ros.support.jit import compiled

BREAK_EVEN = 0.5  # the score at which a point's expected use equals its expected harm
_STEPS = 4095  # of the look-up table, which is faster than interpolating


@lru_cache(8)
def _table(knots: tuple[float, ...]) -> np.ndarray:
    scores = (np.arange(_STEPS + 1) + 0.5) / _STEPS
    return np.interp(scores, np.linspace(0, 1, len(knots)), knots).astype(np.float32)


@compiled
def _look_up(table: np.ndarray, scores: np.ndarray) -> np.ndarray:
    chances = np.empty_like(scores)
    for i in range(len(scores)):
        step = int(scores[i] * np.float32(_STEPS))
        chances[i] = table[np.uint32(min(max(step, 0), _STEPS))]
    return chances


def calibrated(scores: np.ndarray, knots: list[float]) -> np.ndarray:
    """Map scores to chances of being right.

    `knots` are the chances at evenly spaced scores. Without any, the scores stay as they are.
    """
    if not knots:
        return scores
    return _look_up(_table(tuple(knots)), np.asarray(scores, np.float32).ravel()).reshape(
        scores.shape
    )
