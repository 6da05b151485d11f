"""Things that creep away from a sensor at rest.

Its beams never come back to the points that it gathered on the way, and a slow start hides in the
noise of a velocity. So each thing's range is compared with the one that it had at the stop.
"""

import numpy as np

from lidar_sr_ros.memory.things.segments import Returns
from lidar_sr_ros.memory.things.tracks import Members
from lidar_sr_ros.support.jit import compiled

_DRIFT, _DRIFT_SHARE = 0.12, 0.003  # metres, and of range, from which a thing has left its place
_FEWEST_RETURNS, _MOST_SAMPLED = 6, 32
_SAME_SIZE = 0.25  # by which its number of returns may change; more shows that something hides it
_LONGEST_ADRIFT = 0.6  # seconds, by which the map has forgotten it


@compiled
def watch_ranges(
    states: np.ndarray, returns: Returns, members: Members, elapsed: float, resting: bool
) -> None:
    """Count the seconds for which each thing has been `adrift` from its anchor."""
    reaches = np.empty(_MOST_SAMPLED, np.float32)
    for track, state in enumerate(states):
        first = members.starts[track]
        size = members.starts[track + 1] - first
        if not resting or size < _FEWEST_RETURNS:
            state.anchor_size = state.adrift = 0
            continue
        count = min(size, _MOST_SAMPLED)
        for n in range(count):
            i = members.returns[first + (2 * n + 1) * size // (2 * count)]
            reaches[n] = np.hypot(returns.xyz[0, i], returns.xyz[1, i])
        reaches[:count].sort()
        # Its nearer side leaves, while a beam on its roof may stay where it is.
        reach = reaches[count // 8 : count // 2].mean()
        same_view = abs(size - state.anchor_size) <= _SAME_SIZE * state.anchor_size
        if not same_view or state.adrift > _LONGEST_ADRIFT:
            state.anchor[:] = (
                state.centre * reach / (np.hypot(state.centre[0], state.centre[1]) + 1e-9)
            )
            state.anchor_size = size * (state.hits > 1)
            state.adrift = 0
            continue
        drift = reach - np.hypot(state.anchor[0], state.anchor[1])
        state.adrift = state.adrift + elapsed if drift > _DRIFT + _DRIFT_SHARE * reach else 0
