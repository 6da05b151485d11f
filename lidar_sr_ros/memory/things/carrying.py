"""The earlier points that go with the things that move, as far as the current scan bears them out."""

from typing import Any

import numpy as np

from lidar_sr_ros.memory.beams import rays_through
from lidar_sr_ros.memory.earlier import Doubt, EarlierPoints, Source
from lidar_sr_ros.memory.things.judgement import WORST_MISFIT
from lidar_sr_ros.memory.things.levelled import LevelScan
from lidar_sr_ros.memory.things.segments import Returns
from lidar_sr_ros.memory.things.tracks import (
    AGE,
    HISTORY,
    INTENSITY,
    OFFSET,
    REFLECTIVITY,
    SCANS,
    SETTLED,
    UNSEEN,
    Members,
    Tracks,
    Verdict,
    X,
    Y,
    Z,
    discard,
    forget,
    forget_each,
)
from lidar_sr_ros.sensor.reproject import Located, Locator, column_of, nearest
from lidar_sr_ros.support.jit import compiled, inlined

_OWN_BODY = 2.0  # metres from the sensor, within which a thing may be the vehicle itself
# Metres between two beams: from which they may pass over and under a car, and miss it wholly.
WIDE_GAP, _CAR_GAP = 0.6, 0.7
_CLEARANCE = 0.4  # metres over the ground, under which a beam may pass beneath a vehicle
# Metres under a point, from which such a beam does not speak against its track.
_CLEARLY_UNDER = 0.1
_MOST_REFUTED = 0.3  # share of a thing's carried points, beyond which its track is wrong
_LONGEST_UNSEEN = 0.75  # seconds for which no beam need bear a point out
_LONGEST_LEVER = 3.5  # metres from the returns, beyond which a point must be in view
_OLDEST_REMOTE = 0.55  # seconds, there
_MOST_TURNED = 0.35  # radians by which a thing may have turned since a point was measured
_NEAR = 26.0  # metres
_PROTRUSION = 0.2  # metres by which a thing may stand out before its returns
# Metres by which a car's outline may recede for each metre of height: up to its waist, and over it.
_WAIST, _BODY_RUN, _CABIN_RUN = 1.0, 1.0, 3.5
_KEPT_OF_WRONG = 2  # scans of its points that a wrong track keeps


@compiled
def _during_sweep(
    tracks: Tracks, carries: np.ndarray, locator: Locator, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where the young points of some tracks are when the sweep reaches them.

    With those (3, N) places come each point's index, and the start of each track's points.
    """
    points = tracks.points
    xyz = np.empty((3, points.shape[1]), np.float32)
    index = np.empty(points.shape[1], np.int64)
    starts = np.zeros(len(carries) + 1, np.int64)
    count = 0
    for track, state in enumerate(tracks.state):
        for i in (
            range(tracks.starts[track], tracks.starts[track + 1]) if carries[track] else range(0)
        ):
            if abs(points[AGE, i]) < HISTORY:
                column = column_of(locator, points[X, i], points[Y, i])
                seconds = offsets[column] - points[OFFSET, i]
                xyz[0, count] = points[X, i] + state.velocity[0] * seconds
                xyz[1, count] = points[Y, i] + state.velocity[1] * seconds
                xyz[2, count] = points[Z, i]
                index[count] = i
                count += 1
        starts[track + 1] = count
    return xyz[:, :count].copy(), index[:count], starts


@compiled
def _spare_far_cars(doubt: np.ndarray, rows: np.ndarray, heights: np.ndarray, gap: float) -> None:
    """Take back a refutation by beams that may have passed over a car's roof and under its floor.

    `rows` are the points' places in beams, and `gap` is the metres between two.
    """
    for i in range(len(doubt)):
        lower_beam = heights[i] - (1 - rows[i] % 1) * gap
        beneath = lower_beam < min(_CLEARANCE, heights[i] - _CLEARLY_UNDER)
        if doubt[i] == Doubt.REFUTED.value and beneath:
            doubt[i] = Doubt.NONE.value


@inlined
def _setback(height: Any) -> Any:
    """Return how far behind its foot a thing may be at this height, as a windscreen is."""
    return _BODY_RUN * min(height, _WAIST) + _CABIN_RUN * max(height - _WAIST, 0)


@compiled
def _fronts(returns: Returns, own: np.ndarray, width: int) -> np.ndarray:
    """Return how near a thing may come in each column, by its `own` returns there and beside it.

    Row 0 is its nearest return. Row 1 is the nearest that its foot could be.
    """
    fronts = np.full((2, width), np.inf, np.float32)
    for i in own:
        reach = np.hypot(returns.xyz[0, i], returns.xyz[1, i])
        column = returns.pixel[i] % width
        for at in (column - 1, column, column + 1 - width):
            fronts[0, at] = min(fronts[0, at], reach)
            fronts[1, at] = min(fronts[1, at], reach - _setback(returns.xyz[2, i]))
    return fronts


@compiled
def _borne_out(
    tracks: Tracks,
    track: int,
    index: np.ndarray,
    xyz: np.ndarray,
    columns: np.ndarray,
    doubt: np.ndarray,
    fronts: np.ndarray,
    elapsed: float,
) -> np.ndarray:
    """Return which of one track's points, with these indices and places, may go out.

    A near thing shows its whole outline, so its points must lie behind its own returns. Only a
    track that has run smoothly since is believed to have a bumper before them.
    """
    kept = np.zeros(len(index), np.bool_)
    if np.count_nonzero(doubt == Doubt.REFUTED.value) > _MOST_REFUTED * len(index):
        forget(tracks, track, _KEPT_OF_WRONG)
        return kept
    points = tracks.points
    state = tracks.state[track]
    is_near = np.hypot(state.centre[0], state.centre[1]) < _NEAR
    for n, i in enumerate(index):
        if doubt[n] == Doubt.REFUTED.value:
            discard(points, i)
            continue
        x, y, z = xyz[0, n], xyz[1, n], xyz[2, n]
        column = nearest(max(columns[n], np.float32(0)))
        front = fronts[0, column]
        age = abs(points[AGE, i])
        if not 0 < state.jolted < age:
            front = min(front, fronts[1, column] + _setback(z))
        behind_own = np.sqrt(x * x + y * y) > front - _PROTRUSION
        in_view = doubt[n] == Doubt.NONE.value
        points[UNSEEN, i] = 0 if behind_own and in_view else points[UNSEEN, i] + elapsed
        # A small error of heading swings the far end of a bus aside.
        remote = (x - state.centre[0]) ** 2 + (y - state.centre[1]) ** 2 > _LONGEST_LEVER**2
        lately_seen = points[UNSEEN, i] <= (0 if remote else _LONGEST_UNSEEN)
        if (remote and age > _OLDEST_REMOTE) or age * abs(state.turn_rate) > _MOST_TURNED:
            continue
        if is_near:
            kept[n] = behind_own and lately_seen
        else:
            kept[n] = (behind_own or lately_seen) and (in_view or not state.missed)
    return kept


@compiled
def _check(
    tracks: Tracks,
    index: np.ndarray,
    starts: np.ndarray,
    xyz: np.ndarray,
    located: Located,
    doubt: np.ndarray,
    members: Members,
    returns: Returns,
    shape: tuple[int, int, int],
    gaps: np.ndarray,
    elapsed: float,
) -> np.ndarray:
    """Check each track's points against the scan, and return which may go out."""
    _, scale, width = shape
    kept = np.zeros(len(index), np.bool_)
    for track in range(len(gaps)):
        if starts[track] == starts[track + 1]:
            continue
        own = slice(starts[track], starts[track + 1])
        if gaps[track] > WIDE_GAP:
            _spare_far_cars(doubt[own], located.row[own] / scale, xyz[2, own], gaps[track])
        seen = members.returns[members.starts[track] : members.starts[track + 1]]
        fronts = _fronts(returns, seen, width)
        kept[own] = _borne_out(
            tracks, track, index[own], xyz[:, own], located.column[own], doubt[own], fronts, elapsed
        )
    return kept


def carry_along(
    tracks: Tracks, level: LevelScan, members: Members, misfits: np.ndarray, elapsed: float
) -> EarlierPoints:
    """Return the points of the tracks that move and fit. Those that the scan refutes are discarded."""
    scan = level.scan
    state = tracks.state
    distances = np.hypot(*state["centre"].T)
    gaps = distances * scan.dense.beam_spacing
    met = state["missed"] == 0
    moving = state["verdict"] == Verdict.MOVING
    forget_each(tracks, moving & met & (misfits >= WORST_MISFIT), _KEPT_OF_WRONG)
    # A far car can fall between the beams. One that is hidden may have stopped.
    coasts = ~met & (gaps > _CAR_GAP) & (state["hits"] > 2 * SETTLED)
    carries = moving & (distances > _OWN_BODY) & ((met & (misfits < WORST_MISFIT)) | coasts)

    xyz, index, starts = _during_sweep(tracks, carries, scan.dense.locator, scan.offsets)
    located = level.locate(xyz)
    doubt = level.doubts_of(located)
    kept = _check(
        tracks,
        index,
        starts,
        xyz,
        located,
        doubt,
        members,
        level.returns,
        scan.shape,
        gaps,
        abs(elapsed),
    )
    kept = np.flatnonzero(kept & ~rays_through(located, scan))

    points = tracks.points[INTENSITY:].take(index[kept], 1)
    owners = np.arange(len(state)).repeat(np.diff(starts))[kept]
    return EarlierPoints(
        Located(*(each.take(kept, -1) for each in located)),
        intensity=points[: REFLECTIVITY - INTENSITY + 1],
        age=points[AGE - INTENSITY],
        scans_ago=points[SCANS - INTENSITY].astype(np.uint8),
        source=np.full(len(kept), Source.MOVING, np.uint8),
        doubt=doubt[kept],
        steady=np.ones(len(kept), bool),
        velocity=level.turn_to_sensor(state["velocity"]).take(owners, 1),
    )
