"""From a network's score to the chance that a point is right."""

from functools import lru_cache

import numpy as np

BREAK_EVEN = 0.5  # the score at which a point's expected use equals its expected harm
_STEPS = 4095  # of the look-up table, which is faster than interpolating


@lru_cache(8)
def _table(knots: tuple[float, ...]) -> np.ndarray:
    scores = (np.arange(_STEPS + 1) + 0.5) / _STEPS
    return np.interp(scores, np.linspace(0, 1, len(knots)), knots).astype(np.float32)


def calibrated(scores: np.ndarray, knots: list[float]) -> np.ndarray:
    """Map scores to chances of being right.

    `knots` are the chances at evenly spaced scores. Without any, the scores stay as they are.
    """
    if not knots:
        return scores
    chances: np.ndarray = _table(tuple(knots)).take((scores * _STEPS).astype(np.intp), mode="clip")
    return chances
