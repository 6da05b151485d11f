"""A generated point's intensity, as a blend of the measured ones round its gap.

The blend is linear, so it suits every driver's scale. A network gives its three shares.
"""

from typing import Any

import numpy as np

from lidar_sr_ros.support.jit import compiled, inlined

SHARES = ("from_below", "from_darkest", "brightness")


@compiled
def neighbours(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return three values for each gap of an (H, W) image: above, below, and the darkest of six around."""
    beams, width = values.shape
    unlit = np.float32(3e38)
    lit = np.full((beams, width + 2), unlit)
    for row in range(beams):
        for i in range(width):
            lit[row, i + 1] = values[row, i] if ranges[row, i] > 0 else unlit
    found = np.empty((3, beams, width), np.float32)
    for row in range(beams):
        upper = lit[row]
        lower = lit[min(row + 1, beams - 1)]
        for i in range(width):
            darkest = min(
                upper[i], upper[i + 1], upper[i + 2], lower[i], lower[i + 1], lower[i + 2]
            )
            darkest = darkest if darkest < unlit else np.float32(0)
            found[0, row, i] = upper[i + 1] if upper[i + 1] < unlit else darkest
            found[1, row, i] = lower[i + 1] if lower[i + 1] < unlit else darkest
            found[2, row, i] = darkest
    return found


@inlined
def blended(
    above: Any, below: Any, darkest: Any, from_below: Any, from_darkest: Any, brightness: Any
) -> Any:
    """Mix the three `neighbours` by the three `SHARES`."""
    between = above + (below - above) * from_below
    return (between + (darkest - between) * from_darkest) * brightness


@compiled
def blend(
    measured: np.ndarray,
    ranges: np.ndarray,
    from_below: np.ndarray,
    from_darkest: np.ndarray,
    brightness: np.ndarray,
) -> np.ndarray:
    """Return the generated points' fields (F, H, G, W), from measured ones (F, H, W) and shares (H, G, W)."""
    beams, generated, width = brightness.shape
    out = np.empty((len(measured), beams, generated, width), np.float32)
    for field in range(len(measured)):
        around = neighbours(measured[field], ranges)
        for row in range(beams):
            for new in range(generated):
                for i in range(width):
                    out[field, row, new, i] = blended(
                        around[0, row, i],
                        around[1, row, i],
                        around[2, row, i],
                        from_below[row, new, i],
                        from_darkest[row, new, i],
                        brightness[row, new, i],
                    )
    return out


@inlined
def nearer_below(upper: Any, lower: Any, distance: Any) -> Any:
    """Return whether a range between two beams is nearer to the lower one's than to the upper one's."""
    # Halfway in inverse range; 0 beside a beam that saw nothing, so that the other one wins.
    halfway = np.float32(2) * upper * lower / (upper + lower + np.float32(1e-9))
    return (distance > halfway) == (lower > upper)


def continues_below(measured: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return whether each generated range (H, G, W) continues the beam below it."""
    lower = np.append(measured[1:], measured[-1:], 0)
    below: np.ndarray = nearer_below(measured[:, None], lower[:, None], ranges)
    return below


def plain_shares(measured: np.ndarray, ranges: np.ndarray) -> list[np.ndarray]:
    """Return `SHARES` that copy the beam which a point continues, for a model that gives none."""
    below = continues_below(measured, ranges).astype(np.float32)
    return [below, np.zeros_like(below), np.ones_like(below)]
