"""Which way up a lidar is. The networks have learned scans with the ground at the bottom."""

import numpy as np

from lidar_sr_ros.support.jit import compiled

_LEVEL_RUN = 4  # a surface is level if it runs so many times as far as it rises
_LEVEL_STEP = 0.15  # share of its height; a larger step is a jump from one thing to another
_JUMP = 1.16  # the ratio of two ranges across an edge
_EDGE_VOTES = 4  # beside 1 for a level surface, which may be a ceiling too
_SURE = 0.1  # votes for each return, from which a verdict is changed


@compiled
def upright_vote(xyz: np.ndarray, ranges: np.ndarray) -> float:
    """Return the votes for each return that a scan is upright, less those that it hangs.

    Most level surfaces lie below a sensor. Most things stand, so the upper beam passes their edges.
    """
    votes = 0
    for row in range(len(ranges) - 1):
        x, y, z = xyz[0, row], xyz[1, row], xyz[2, row]
        low_x, low_y, low_z = xyz[0, row + 1], xyz[1, row + 1], xyz[2, row + 1]
        for i in range(len(z)):
            upper = np.sqrt(x[i] * x[i] + y[i] * y[i])
            lower = np.sqrt(low_x[i] * low_x[i] + low_y[i] * low_y[i])
            rise = abs(z[i] - low_z[i])
            one_height = rise < _LEVEL_STEP * abs(z[i] + low_z[i]) / 2
            level = int(upper - lower > _LEVEL_RUN * rise) - int(lower - upper > _LEVEL_RUN * rise)
            edge = int(upper > _JUMP * lower) - int(lower > _JUMP * upper)
            both = ranges[row, i] * ranges[row + 1, i] > 0
            votes += both * (level if one_height else _EDGE_VOTES * edge)
    return float(votes / (np.count_nonzero(ranges) or 1))


class Orientation:
    """Adds up the scans' votes. The first scan decides, and only clear evidence overrules it."""

    def __init__(self) -> None:
        self._votes: float | None = None
        self._inverted = False

    def is_inverted(self, xyz: np.ndarray, ranges: np.ndarray) -> bool:
        """Take the next scan's (3, H, W) points and its ranges, and return whether the lidar hangs."""
        votes = (self._votes or 0) + upright_vote(xyz, ranges)
        if self._votes is None or abs(votes) >= _SURE:
            self._inverted = votes < 0
        self._votes = min(max(votes, -_SURE), _SURE)
        return self._inverted
