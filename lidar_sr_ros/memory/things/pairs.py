"""A sample of a track's new returns, each with the track's points near it, and how well they fit."""

from typing import NamedTuple

import numpy as np

from lidar_sr_ros.memory.things.segments import Returns
from lidar_sr_ros.memory.things.tracks import OFFSET, Tracks, X, Y, Z
from lidar_sr_ros.support.jit import compiled

_F = np.float32
FEW_RETURNS, MANY_RETURNS = 16, 48  # that are matched: of any thing, and of one that may move
_MOST_POINTS = 640  # of a track, that they are matched with
_FARTHEST = 0.5  # metres beyond the reach of a search, from which no point is paired
_FIXED_POINT = _F(1e6)
_NOTHING = _F(100)  # metres; the offset of a pair that is not there
# A point that the return's own ray would have hit first costs too, with this weight.
_IN_THE_WAY = _F(0.25)
_BESIDE = _F(0.08)  # metres from the ray, within which it would have
_SKIM = _F(0.1)  # metres over the ray for each metre before the return; lower, the ray skims a roof
_OFFSET_X, _OFFSET_Y, _OFFSET_Z = range(3)
_LEVER_X, _LEVER_Y, _RAY_X, _RAY_Y, _SHIFT_X, _SHIFT_Y, _NEAREST, _FOREMOST = range(8)


class Pairs(NamedTuple):
    """The returns are the last axis, so that one instruction serves many of them."""

    offsets: np.ndarray  # (3, points, returns), from each return to a point
    # (8, returns): its place from the track's centre, its ray's direction, and room to work in
    returns: np.ndarray

    @classmethod
    def room(cls) -> "Pairs":
        """Return buffers that are large enough for any track."""
        offsets = np.empty((3, _MOST_POINTS, MANY_RETURNS), np.float32)
        return cls(offsets, np.zeros((_FOREMOST + 1, MANY_RETURNS), np.float32))


@compiled
def sample(own: np.ndarray, xyz: np.ndarray, appeared: np.ndarray, most: int) -> np.ndarray:
    """Pick at most so many of a track's returns: both ends, and up to half that have just appeared.

    The others may lie on a surface that slides along itself, which looks like rest.
    """
    if len(own) <= most:
        return own
    picked = np.empty(most, np.int64)
    x, y = xyz[0, own[0]], xyz[1, own[0]]
    bearing = np.empty(len(own), np.float32)
    for n, i in enumerate(own):
        bearing[n] = (x * xyz[1, i] - y * xyz[0, i]) / (x * xyz[0, i] + y * xyz[1, i])
    picked[-1] = own[bearing.argmin()]
    picked[-2] = own[bearing.argmax()]
    new = own[appeared[own]]
    of_new = min(len(new), most // 2)
    for n in range(of_new):
        picked[n] = new[(2 * n + 1) * len(new) // (2 * of_new)]
    others = most - 2 - of_new
    for n in range(others):
        picked[of_new + n] = own[(2 * n + 1) * len(own) // (2 * others)]
    return picked


@compiled
def pair_up(
    tracks: Tracks, track: int, returns: Returns, picked: np.ndarray, reach: float, pairs: Pairs
) -> int:
    """Pair each picked return with the track's points, all as in mid-sweep.

    They may be `reach` farther than its nearest. Return the most points that one of them has.
    """
    state = tracks.state[track]
    points = tracks.points
    along, across = _F(state.velocity[0]), _F(state.velocity[1])
    total = tracks.starts[track + 1] - tracks.starts[track]
    size = min(total, _MOST_POINTS)
    model = np.empty((4, size), np.float32)
    for j in range(size):
        at = np.uint64(tracks.starts[track] + j * (total / size))
        model[0, j] = points[X, at] - along * points[OFFSET, at]
        model[1, j] = points[Y, at] - across * points[OFFSET, at]
        model[2, j] = points[Z, at]

    offsets = pairs.offsets
    near = np.empty(size + 1, np.uint32)
    depth = 0
    farthest = _F((reach + _FARTHEST) ** 2)
    for n, i in enumerate(picked):
        x = returns.xyz[0, i] - along * returns.offset[i]
        y = returns.xyz[1, i] - across * returns.offset[i]
        z = returns.xyz[2, i]
        distance = np.hypot(returns.xyz[0, i], returns.xyz[1, i])
        pairs.returns[_RAY_X, n] = returns.xyz[0, i] / distance
        pairs.returns[_RAY_Y, n] = returns.xyz[1, i] / distance
        pairs.returns[_LEVER_X, n] = x - state.centre[0]
        pairs.returns[_LEVER_Y, n] = y - state.centre[1]
        for j in range(size):
            model[3, j] = (model[0, j] - x) ** 2 + (model[1, j] - y) ** 2 + (model[2, j] - z) ** 2
        least = np.int32(2**30)  # unlike that of floats, this minimum takes vector instructions
        for j in range(size):
            least = min(least, np.int32(min(model[3, j], _NOTHING) * _FIXED_POINT))
        limit = _F((np.sqrt(least / _FIXED_POINT) + reach) ** 2)
        count = np.uint64(0)
        for j in range(size):
            near[count] = j
            count += np.uint64(model[3, j] < min(limit, farthest))
        while depth < count:
            offsets[:, depth] = _NOTHING
            depth += 1
        for k in range(count):
            offsets[_OFFSET_X, k, n] = model[0, near[k]] - x
            offsets[_OFFSET_Y, k, n] = model[1, near[k]] - y
            offsets[_OFFSET_Z, k, n] = model[2, near[k]] - z
    return depth


@compiled
def misfit(
    pairs: Pairs,
    size: tuple[int, int],
    move: tuple[float, float, float],
    width: float,
    height_weight: float,
) -> float:
    """Return the returns' mean cost, from 0 to about 1, if the track's points shift and turn so.

    `size` is the number of points and of returns, and `width` is the kernel's, in metres.
    """
    depth, count = size
    offsets, own = pairs
    lanes = -(-count // FEW_RETURNS) * FEW_RETURNS  # whole vectors; the rest is ignored
    x, y, turn = _F(move[0]), _F(move[1]), _F(move[2])
    for n in range(lanes):
        own[_SHIFT_X, n] = x - turn * own[_LEVER_Y, n]
        own[_SHIFT_Y, n] = y + turn * own[_LEVER_X, n]
        own[_NEAREST, n] = _NOTHING
        own[_FOREMOST, n] = 0
    for k in range(depth):
        for n in range(lanes):
            a = offsets[_OFFSET_X, k, n] + own[_SHIFT_X, n]
            b = offsets[_OFFSET_Y, k, n] + own[_SHIFT_Y, n]
            over = offsets[_OFFSET_Z, k, n] * _F(height_weight)
            square = a * a + b * b + over * over
            before = max(-(a * own[_RAY_X, n] + b * own[_RAY_Y, n]), _F(0))
            in_the_way = (square - before * before < _BESIDE * _BESIDE) & (over > before * _SKIM)
            own[_NEAREST, n] = min(own[_NEAREST, n], square)
            own[_FOREMOST, n] = max(own[_FOREMOST, n], before * before * _F(in_the_way))
    scale = _F(width * width)
    total = _F(0)
    for n in range(count):
        total += own[_NEAREST, n] / (own[_NEAREST, n] + scale)
        total += _IN_THE_WAY * own[_FOREMOST, n] / (own[_FOREMOST, n] + scale)
    return float(total / (count * (1 + _IN_THE_WAY / 2)))
