"""How far each track's points must shift and turn to meet its new returns.

The cost of a shift sums each return's distance to the nearest point. A search from coarse to fine
weighs it against the prediction, as in Held et al., Combining 3D Shape, Color, and Motion for Robust
Anytime Tracking (2014).
"""

from typing import NamedTuple

import numpy as np

from lidar_sr_ros.memory.things.pairs import (
    FEW_RETURNS,
    MANY_RETURNS,
    Pairs,
    misfit,
    pair_up,
    sample,
)
from lidar_sr_ros.memory.things.segments import Returns
from lidar_sr_ros.memory.things.tracks import Members, Tracks, Verdict
from lidar_sr_ros.support.jit import compiled

_NOISE, _NOISE_SHARE = 0.07, 0.004  # metres, and of range: the width of the cost's kernel
_WORTH = 6.0  # the cost of a return that meets nothing, in units of log likelihood
_MOST_WORTH = 80.0  # of all of a track's returns, which do not err independently
_COARSEST, _FINEST = 0.5, 0.02  # metres of a step of the search
_DEVIATIONS, _WIDEST = 3.0, 3.5  # of the prediction, and metres, within which it searches
_TURN_STEP = 0.04  # radians
_TURN_DEVIATION = 0.025  # radians a scan, by which a thing may turn unexpectedly
# A beam may jump to a height that the track has not shown yet. So heights count less in the misfit
# that is reported, and its kernel is twice as wide.
_LENIENT_HEIGHT = 0.4
Size = tuple[int, int]


class Matches(NamedTuple):
    """What the returns say of each track."""

    shift: np.ndarray  # (T, 2)
    information: np.ndarray  # (T, 2, 2): the shift's inverse covariance, without the prediction
    turn: np.ndarray
    misfit: np.ndarray  # from 0, where every return meets a point, to about 1


@compiled
def _search(
    pairs: Pairs, size: Size, prior: np.ndarray, radius: float, width: float, worth: float
) -> tuple[float, float]:
    """Return the likeliest shift within `radius`. `prior` is the prediction's inverse covariance."""
    step = min(radius / 2, _COARSEST)
    reach = int(radius / step + 0.5)
    x = y = 0.0
    while True:
        blurred = np.hypot(width, step / 2)
        least = np.inf
        middle_x, middle_y = x, y
        # From the middle outwards, so that the prediction alone rules out most of the far shifts.
        for row in range(2 * reach + 1):
            for column in range(2 * reach + 1):
                a = middle_x + step * (row // 2 + 1 if row % 2 else -(row // 2))
                b = middle_y + step * (column // 2 + 1 if column % 2 else -(column // 2))
                cost = (prior[0, 0] * a * a + 2 * prior[0, 1] * a * b + prior[1, 1] * b * b) / 2
                if cost < least:
                    cost += worth * misfit(pairs, size, (a, b, 0.0), blurred, 1.0)
                if cost < least:
                    least, x, y = cost, a, b
        if step < 2 * _FINEST:
            return x, y
        step /= 2
        reach = 1


@compiled
def _curvature(
    pairs: Pairs, size: Size, x: float, y: float, width: float, middle: float, out: np.ndarray
) -> None:
    """Write into `out` the cost's second derivatives at a shift, where the cost is `middle`."""
    bends = np.empty(4)
    for n in range(4):
        a = width * np.cos(n * np.pi / 4)
        b = width * np.sin(n * np.pi / 4)
        ahead = misfit(pairs, size, (x + a, y + b, 0.0), width, 1.0)
        behind = misfit(pairs, size, (x - a, y - b, 0.0), width, 1.0)
        bends[n] = max(ahead + behind - 2 * middle, 0) / width**2
    limit = np.sqrt(bends[0] * bends[2])
    out[0, 0] = bends[0]
    out[1, 1] = bends[2]
    out[0, 1] = out[1, 0] = min(max((bends[1] - bends[3]) / 2, -limit), limit)


@compiled
def _best_turn(
    pairs: Pairs, size: Size, x: float, y: float, width: float, middle: float, worth: float
) -> float:
    """Return the likeliest turn at a shift whose cost is `middle`, from a parabola through three."""
    left = misfit(pairs, size, (x, y, _TURN_STEP), width, 1.0)
    right = misfit(pairs, size, (x, y, -_TURN_STEP), width, 1.0)
    slope = worth * (left - right) / (2 * _TURN_STEP)
    bend = worth * max(left + right - 2 * middle, 0) / _TURN_STEP**2
    return min(max(-slope / (bend + _TURN_DEVIATION**-2), -_TURN_STEP), _TURN_STEP)


@compiled
def match(
    tracks: Tracks,
    priors: np.ndarray,
    returns: Returns,
    members: Members,
    wanted: np.ndarray,
    appeared: np.ndarray,
    pairs: Pairs,
) -> Matches:
    """Match the `wanted` tracks, whose predicted positions have the inverse covariances `priors`."""
    count = len(wanted)
    found = Matches(np.zeros((count, 2)), np.zeros((count, 2, 2)), np.zeros(count), np.zeros(count))
    for track in range(count):
        if not wanted[track]:
            continue
        state = tracks.state[track]
        moving = state.verdict == Verdict.MOVING.value
        own = members.returns[members.starts[track] : members.starts[track + 1]]
        most = MANY_RETURNS if moving or state.evidence > 1 else FEW_RETURNS
        picked = sample(own, returns.xyz, appeared, most)
        width = _NOISE + _NOISE_SHARE * np.hypot(state.centre[0], state.centre[1])
        deviation = np.sqrt(max(state.covariance[0, 0], state.covariance[1, 1]))
        radius = min(_DEVIATIONS * deviation, _WIDEST)
        size = pair_up(tracks, track, returns, picked, radius + width, pairs), len(picked)

        worth = min(_WORTH * len(own), _MOST_WORTH)
        x, y = _search(pairs, size, priors[track], radius, width, worth)
        middle = misfit(pairs, size, (x, y, 0.0), width, 1.0)
        _curvature(pairs, size, x, y, width, middle, found.information[track])
        found.information[track] *= worth
        found.shift[track, 0] = x
        found.shift[track, 1] = y
        found.misfit[track] = misfit(pairs, size, (x, y, 0.0), 2 * width, _LENIENT_HEIGHT)
        if moving:
            found.turn[track] = _best_turn(pairs, size, x, y, width, middle, worth)
    return found
