"""Which track each of a scan's returns belongs to."""

import numpy as np

from lidar_sr_ros.memory.things.segments import AROUND, CELLS, Returns, cell_of
from lidar_sr_ros.memory.things.tracks import OFFSET, SCANS, SETTLED, Tracks, Verdict, X, Y
from lidar_sr_ros.sensor.reproject import Locator, column_of
from lidar_sr_ros.support.jit import compiled

_FOOTPRINT_SCANS = 6  # of a track's newest points, that show where it is expected
LONGEST = 20.0  # metres; a longer segment is no road user
_WIDEST = 1.4  # metres of standard deviation across it, likewise
_HIGHEST_FOOT = 2.0  # metres over the ground; a segment that lies wholly above it hangs in the air
_OTHER_VELOCITY = 1.5  # metres a second, from which two things that touch stay two
_GATE, _GATE_DEVIATIONS = 0.7, 3.0  # metres and deviations within which a lost track is sought
_SIZE_RATIO = 5  # by which the number of a thing's returns may change, if its place is unsure
_MOVING = Verdict.MOVING.value
_LEAST_OVERLAP = 0.15  # share of a segment that must lie where its track is expected


@compiled
def _expected(tracks: Tracks, locator: Locator, offsets: np.ndarray) -> np.ndarray:
    """Return the view from above, with the track that is expected in each cell, or -1."""
    expected = np.full(CELLS * CELLS, -1, np.int16)
    points = tracks.points
    cells = np.empty(points.shape[1], np.int32)
    count = 0
    for track, state in enumerate(tracks.state):
        for i in range(tracks.starts[track], tracks.starts[track + 1]):
            if points[SCANS, i] > points[SCANS, tracks.starts[track]] + _FOOTPRINT_SCANS:
                break
            x, y = points[X, i], points[Y, i]
            if state.velocity[0] or state.velocity[1]:
                seconds = offsets[column_of(locator, x, y)] - points[OFFSET, i]
                x += np.float32(state.velocity[0] * seconds)
                y += np.float32(state.velocity[1] * seconds)
            cell = cell_of(x, y)
            if cell and expected[cell] < 0:  # the tracks come in order of precedence
                expected[cell] = track
                cells[count] = cell
                count += 1
    for cell in cells[:count]:
        for step in AROUND:
            if expected[cell + step] < 0:
                expected[cell + step] = expected[cell]
    return expected


@compiled
def _outlines(returns: Returns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each segment's number of returns, its centre, and whether it could be a road user."""
    count = returns.segment.max() + 1 if len(returns.segment) else 0
    sizes = np.zeros(count, np.int64)
    centres = np.zeros((count, 2))
    squares = np.zeros((count, 3))
    low = np.full((count, 3), np.inf, np.float32)
    high = np.full((count, 2), -np.inf, np.float32)
    for i, segment in enumerate(returns.segment):
        sizes[segment] += 1
        low[segment, 2] = min(low[segment, 2], returns.height[i])
        x, y = float(returns.xyz[0, i]), float(returns.xyz[1, i])
        squares[segment, 0] += x * x
        squares[segment, 1] += y * y
        squares[segment, 2] += x * y
        for axis in range(2):
            centres[segment, axis] += returns.xyz[axis, i]
            low[segment, axis] = min(low[segment, axis], returns.xyz[axis, i])
            high[segment, axis] = max(high[segment, axis], returns.xyz[axis, i])
    possible = np.empty(count, np.bool_)
    for segment in range(count):
        centres[segment] /= sizes[segment]
        length = np.hypot(high[segment, 0] - low[segment, 0], high[segment, 1] - low[segment, 1])
        x, y = centres[segment]
        xx, yy, xy = squares[segment] / sizes[segment]
        across = (xx + yy - x * x - y * y) / 2 - np.hypot((xx - x * x - yy + y * y) / 2, xy - x * y)
        fits_a_road = length < LONGEST and across < _WIDEST**2
        possible[segment] = fits_a_road and low[segment, 2] < _HIGHEST_FOOT
    return sizes, centres, possible


@compiled
def _last_size(tracks: Tracks, track: int) -> int:
    """Return the number of points that a track has of its last scan."""
    scans = tracks.points[SCANS, tracks.starts[track] : tracks.starts[track + 1]]
    return int(np.searchsorted(scans, scans[0], "right"))


@compiled
def _by_overlap(
    returns: Returns, overlapped: np.ndarray, sizes: np.ndarray, all_tracks: Tracks
) -> np.ndarray:
    """Return the track that each segment mostly lies on, or -1. One that moves counts double.

    A scrap, such as a van's side at a glancing angle, does not take over what drives onto it.
    """
    state = all_tracks.state
    votes = np.zeros((len(sizes), len(state)), np.int32)
    tracks = np.full(len(sizes), -1)
    most = _LEAST_OVERLAP * sizes
    for segment, track in zip(returns.segment, overlapped):  # noqa: B905  Numba has no `strict`
        if track >= 0:
            votes[segment, track] += 1 + (state[track].verdict == _MOVING)
            if votes[segment, track] > most[segment]:
                most[segment] = votes[segment, track]
                tracks[segment] = track
    for segment, track in enumerate(tracks):
        if track >= 0 and 2 * most[segment] < sizes[segment]:
            is_scrap = sizes[segment] > _SIZE_RATIO * (_last_size(all_tracks, track) + 1)
            tracks[segment] = -1 if is_scrap and state[track].hits < SETTLED else track
    return tracks


@compiled
def _gaps(
    tracks: Tracks, track: int, free: np.ndarray, sizes: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Return a track's distance from each `free` segment, or infinity for one that cannot be its thing."""
    state = tracks.state[track]
    size = _last_size(tracks, track)
    gate = _GATE + _GATE_DEVIATIONS * np.sqrt(max(state.covariance[0, 0], state.covariance[1, 1]))
    gaps = np.empty(len(free))
    for n, segment in enumerate(free):
        gap = np.hypot(centres[segment, 0] - state.centre[0], centres[segment, 1] - state.centre[1])
        alike = max(size, sizes[segment]) <= _SIZE_RATIO * (min(size, sizes[segment]) + 1)
        gaps[n] = gap if alike and gap < gate else np.inf
    return gaps


@compiled
def _by_nearness(
    tracks: Tracks, owners: np.ndarray, sizes: np.ndarray, centres: np.ndarray, possible: np.ndarray
) -> None:
    """Pair the tracks that met nothing with the segments that have no track, the nearest pair first."""
    met = np.zeros(len(tracks.state) + 1, np.bool_)
    met[owners] = True
    unmet = np.flatnonzero(~met[:-1])
    free = np.flatnonzero(possible & (owners < 0))
    gaps = np.empty((len(unmet), len(free)))
    for row, track in enumerate(unmet):
        gaps[row] = _gaps(tracks, int(track), free, sizes, centres)
    pairs = np.flatnonzero(gaps.ravel() < np.inf)
    for pair in pairs[np.argsort(gaps.ravel()[pairs])]:
        track, segment = unmet[pair // len(free)], free[pair % len(free)]
        if not met[track] and owners[segment] < 0:
            met[track] = True
            owners[segment] = track


@compiled
def _are_two(state: np.ndarray, first: int, second: int) -> bool:
    """Return whether two tracks that share a segment are things of their own."""
    one, other = state[first], state[second]
    apart = np.hypot(one.velocity[0] - other.velocity[0], one.velocity[1] - other.velocity[1])
    settled = min(one.hits, other.hits) >= SETTLED
    two: bool = settled and _MOVING in (one.verdict, other.verdict) and apart > _OTHER_VELOCITY
    return two


@compiled
def associate(
    tracks: Tracks, returns: Returns, locator: Locator, offsets: np.ndarray, room: int
) -> tuple[np.ndarray, int]:
    """Return each return's track, or -1, and the number of new tracks, which is at most `room`."""
    state = tracks.state
    overlapped = _expected(tracks, locator, offsets)[returns.cell]
    sizes, centres, possible = _outlines(returns)
    owners = np.where(possible, _by_overlap(returns, overlapped, sizes, tracks), -1)
    _by_nearness(tracks, owners, sizes, centres, possible)

    count = len(state)
    new = np.flatnonzero(possible & (owners < 0) & (sizes > 1))
    for segment in new[np.argsort(np.hypot(centres[new, 0], centres[new, 1]))][:room]:
        owners[segment] = count
        count += 1

    owner = owners[returns.segment]
    for i, track in enumerate(overlapped):
        if track >= 0 and track != owner[i]:
            of_known = 0 <= owner[i] < len(state)
            if _are_two(state, track, owner[i]) if of_known else (state[track].verdict == _MOVING):
                owner[i] = track
    return owner, count - len(state)
