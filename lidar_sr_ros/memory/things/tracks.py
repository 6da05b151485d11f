"""The tracks: each thing's state, and the points that it has shown so far."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lidar_sr_ros.cloud.motion import moved
from lidar_sr_ros.memory.things.segments import Returns
from lidar_sr_ros.memory.things.terrain import rise_of
from lidar_sr_ros.support.jit import compiled

MOST_TRACKS, MOST_POINTS = 256, 24_000
SETTLED = 3  # scans in which a thing must be met before its velocity counts
# A point's rows: where it is now; where it was measured; the seconds from mid-sweep whose motion is
# still to be undone; two intensities; its seconds since a beam bore it out; and its age in seconds
# and in scans.
X, Y, Z, FIRST_X, FIRST_Y, OFFSET, INTENSITY, REFLECTIVITY, UNSEEN, AGE, SCANS = range(11)
HISTORY, _HISTORY_STANDING = 1.55, 0.45  # seconds of points that a track keeps
# The most points of one scan, and of all its scans, that a track keeps.
_LIMITS, _LIMITS_STANDING = (260, 2600), (32, 128)
_FEWEST_SCANS = 8  # among which a track divides its points
_SHARED_POINTS = 15_000  # of all the tracks that move


class Verdict(IntEnum):
    """What a scan says of a thing."""

    UNKNOWN = 0
    STANDING = 1
    DOUBTFUL = 2
    MOVING = 3


STATE = np.dtype(
    [
        ("centre", "f8", 2),  # of its last returns
        ("velocity", "f8", 2),  # over the ground
        ("acceleration", "f8", 2),
        ("covariance", "f8", (6, 6)),  # of the position, the velocity and the acceleration
        ("heading", "f8"),  # the direction of travel that its points were last turned to
        ("turn_rate", "f8"),
        ("hits", "i8"),  # scans in which it was met
        ("missed", "f8"),  # seconds since the last one
        ("evidence", "f8"),  # from free space, that it moves
        ("travelled", "f8"),  # metres since it last seemed to stand
        ("at_rest", "f8"),  # seconds since it last seemed to move
        (
            "anchor",
            "f8",
            2,
        ),  # a place at the range of its nearer side, fixed while the sensor rests
        ("anchor_size", "i8"),  # its number of returns then; 0 for no anchor
        ("adrift", "f8"),  # seconds for which it has been away from there
        (
            "jolted",
            "f8",
        ),  # the age from which a surprising match has left its points in doubt; or 0
        ("verdict", "u1"),
    ],
    align=True,
)


class Tracks(NamedTuple):
    """Track i has the points from `starts[i]` to `starts[i + 1]`, newest first.

    Those that move come first, and then the oldest.
    """

    state: np.ndarray  # records of `STATE`
    points: np.ndarray  # (11, N)
    starts: np.ndarray

    @classmethod
    def none(cls) -> "Tracks":
        """Return no tracks."""
        return cls(np.zeros(0, STATE), np.zeros((SCANS + 1, 0), np.float32), np.zeros(1, np.int64))

    def with_new(self, states: np.ndarray) -> "Tracks":
        """Return these tracks and some more, which have no points yet."""
        state = np.zeros(len(self.state) + len(states), STATE)
        state[: len(self.state)] = self.state
        state[len(self.state) :] = states
        starts = np.append(self.starts, np.full(len(states), self.starts[-1]))
        return Tracks(state, self.points, starts)


class Members(NamedTuple):
    """The indices of a scan's returns by track. Track i has those from `starts[i]` to `starts[i + 1]`."""

    returns: np.ndarray
    starts: np.ndarray


@compiled
def members_of(owner: np.ndarray, count: int) -> Members:
    """Group returns by their owners among so many tracks. An owner of -1 is none."""
    starts = np.zeros(count + 2, np.int64)
    for track in owner:
        starts[track + 2] += track >= 0
    starts = np.cumsum(starts)
    index = np.empty(starts[-1], np.int64)
    for i, track in enumerate(owner):
        if track >= 0:
            index[starts[track + 1]] = i
            starts[track + 1] += 1
    return Members(index, starts[:-1])


@compiled
def into_next_frame(points: np.ndarray, motion: np.ndarray, elapsed: float) -> np.ndarray:
    """Return the points one scan older, in the frame that the 4x4 `motion` leads into."""
    out = points.copy()
    pose = motion.astype(np.float32)
    for i in range(points.shape[1]):
        out[X, i], out[Y, i], out[Z, i] = moved(pose, points[X, i], points[Y, i], points[Z, i])
    for i in range(points.shape[1]):
        first = moved(pose, points[FIRST_X, i], points[FIRST_Y, i], points[Z, i])
        out[FIRST_X, i], out[FIRST_Y, i], _ = first
    for i in range(points.shape[1]):
        out[AGE, i] += np.float32(elapsed)
        out[SCANS, i] += np.float32(1)
    return out


@compiled
def shift_points(
    tracks: Tracks, shifts: np.ndarray, turns: np.ndarray, terrain: np.ndarray
) -> None:
    """Turn each track's points about its centre, and shift them and the centre along the ground."""
    points = tracks.points
    for track, state in enumerate(tracks.state):
        if not (shifts[track, 0] or shifts[track, 1] or turns[track]):
            continue
        from_x, from_y = np.float32(state.centre[0]), np.float32(state.centre[1])
        state.centre[:] += shifts[track]
        state.heading += turns[track]
        to_x, to_y = np.float32(state.centre[0]), np.float32(state.centre[1])
        rise = np.float32(rise_of(terrain, state.centre, shifts[track]))
        cosine = np.float32(np.cos(turns[track]))
        sine = np.float32(np.sin(turns[track]))
        for i in range(np.uint64(tracks.starts[track]), np.uint64(tracks.starts[track + 1])):
            x = points[X, i] - from_x
            y = points[Y, i] - from_y
            points[X, i] = to_x + cosine * x - sine * y
            points[Y, i] = to_y + sine * x + cosine * y
            points[Z, i] += rise


@compiled
def undo_sweep(tracks: Tracks) -> None:
    """Move the points of each settled track to where their thing had them in mid-sweep."""
    points = tracks.points
    for track, state in enumerate(tracks.state):
        if state.hits >= SETTLED:
            along, across = np.float32(state.velocity[0]), np.float32(state.velocity[1])
            for i in range(np.uint64(tracks.starts[track]), np.uint64(tracks.starts[track + 1])):
                points[X, i] -= along * points[OFFSET, i]
                points[Y, i] -= across * points[OFFSET, i]
                points[OFFSET, i] = 0


@compiled
def forget(tracks: Tracks, track: int, scans: int) -> None:
    """Let a track's points that are over so many scans old take no further part."""
    for i in range(tracks.starts[track], tracks.starts[track + 1]):
        if tracks.points[SCANS, i] > scans:
            discard(tracks.points, i)


@compiled
def forget_each(tracks: Tracks, wanted: np.ndarray, scans: int) -> None:
    """Do that for each of the `wanted` tracks."""
    for track in np.flatnonzero(wanted):
        forget(tracks, int(track), scans)


@compiled
def discard(points: np.ndarray, i: int) -> None:
    """Make a point too old to be carried or kept, and too low to be matched."""
    points[AGE, i] = 2 * HISTORY
    points[Z, i] = -100


@compiled
def _add_returns(
    points: np.ndarray, returns: Returns, own: np.ndarray, intensity: np.ndarray
) -> None:
    """Fill `points` with an even sample of the returns whose indices are `own`."""
    for n in range(points.shape[1]):
        i = own[n * len(own) // points.shape[1]]
        points[X, n] = points[FIRST_X, n] = returns.xyz[0, i]
        points[Y, n] = points[FIRST_Y, n] = returns.xyz[1, i]
        points[Z, n] = returns.xyz[2, i]
        points[OFFSET, n] = returns.offset[i]
        points[INTENSITY, n] = intensity[0, returns.pixel[i]]
        points[REFLECTIVITY, n] = intensity[1, returns.pixel[i]]
        points[UNSEEN, n] = points[AGE, n] = points[SCANS, n] = 0


@compiled
def _fair_share(tracks: Tracks, members: Members) -> int:
    """Return the most points that each track may keep, so that those which move stay in bounds."""
    sizes = np.diff(tracks.starts) + np.minimum(np.diff(members.starts), _LIMITS[0])
    for track, state in enumerate(tracks.state):
        sizes[track] *= state.verdict == Verdict.MOVING.value
    share = _LIMITS[1]
    while np.minimum(sizes, share).sum() > _SHARED_POINTS:
        share -= share // 8
    return share


@compiled
def renew(
    tracks: Tracks, order: np.ndarray, returns: Returns, members: Members, intensity: np.ndarray
) -> Tracks:
    """Return the tracks in `order`, each with its new returns before its older points.

    One that is left without points ends.
    """
    share = _fair_share(tracks, members)
    room = min(tracks.points.shape[1] + len(members.returns), MOST_POINTS)
    points = np.empty((SCANS + 1, room), np.float32)
    state = tracks.state[order]
    starts = np.zeros(len(order) + 1, np.int64)
    young = np.empty(tracks.points.shape[1] + 1, np.uint32)
    count = 0
    for place, track in enumerate(order):
        stands = tracks.state[track].verdict == Verdict.STANDING.value
        most_new, most = _LIMITS_STANDING if stands else _LIMITS
        reserved = _LIMITS_STANDING[0] * (len(order) - place - 1)  # for the tracks after it
        most = min(most, share, MOST_POINTS - reserved - starts[count])
        own = members.returns[members.starts[track] : members.starts[track + 1]]
        new = min(len(own), most_new, max(most // _FEWEST_SCANS, _LIMITS_STANDING[0]), most)
        at = starts[count]
        state[count] = tracks.state[track]
        if new:
            _add_returns(points[:, at : at + new], returns, own, intensity)
            state[count].centre[0] = points[X, at : at + new].mean()
            state[count].centre[1] = points[Y, at : at + new].mean()

        history = _HISTORY_STANDING if stands else HISTORY
        old = 0
        for i in range(tracks.starts[track], tracks.starts[track + 1]):
            young[old] = i
            old += abs(tracks.points[AGE, i]) < history
        old = min(old, most - new)
        for row in range(SCANS + 1):
            values = tracks.points[row]
            out = points[row, at + new :]
            for n in range(old):
                out[n] = values[young[n]]
        if new + old:
            count += 1
            starts[count] = at + new + old
    return Tracks(state[:count], points[:, : starts[count]].copy(), starts[: count + 1])
