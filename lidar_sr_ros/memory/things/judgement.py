"""Whether a thing moves. That takes two witnesses: its matched velocity, and free space.

The match alone is fooled by a beam that slides over a roof, and free space alone by foliage.
"""

from typing import Any, NamedTuple

import numpy as np

from lidar_sr_ros.memory.beams import rays_through
from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.memory.local_map import STEADY
from lidar_sr_ros.memory.moving import APPEARED
from lidar_sr_ros.memory.things.association import LONGEST
from lidar_sr_ros.memory.things.levelled import LevelScan
from lidar_sr_ros.memory.things.tracks import (
    FIRST_X,
    FIRST_Y,
    SCANS,
    SETTLED,
    Members,
    Tracks,
    Verdict,
    Z,
)
from lidar_sr_ros.support.jit import compiled

WORST_MISFIT = 0.5  # of a match that is believed
_STILL_SHARE = 0.75  # of a thing's returns must be steady, for it to stand without a match
_LOST_SHARE = 0.1  # of a thing's returns that have just appeared, from which rest is no answer
_CREEPING, _SLOWEST = 0.3, 0.5  # metres a second, from which a thing is suspect, and moves
_BLUR = 0.03  # metres a second of false speed, for each metre of range
_LONG_WAY = 0.6  # metres, after which a slow speed is clear of that
_SUSPECT, _SURE = 1.5, 2.5  # standard deviations of the velocity, likewise
_WITNESS_SHARE, _FEWEST_WITNESSES, _MOST_WITNESSES = 0.15, 3, 20  # rays that make 1 of evidence
_EVIDENCE_KEPT, _MOST_EVIDENCE = 0.6, 2.0  # from scan to scan, and from one scan
_NO_EVIDENCE, _PROOF = 0.2, 1.5
# Beams through a parked car's windows give some evidence too, so a slow thing needs more.
_BRISK, _SLOW_PROOF = 3.0, 2.6  # metres a second; and the evidence below that
_VACATED_SCANS, _MOST_TESTED = 3, 64  # the age and the number of the points whose places are tested
_LONGEST_SLIDE = 2.5  # metres that a beam can slide over a parked car
_LONGEST_SLOW = 13.0  # metres; a longer thing that seems to creep is rather a wall
_LONGEST_REST = 1.5  # seconds after which a thing that has stopped goes back to the map
_REST_A_METRE = 0.5  # seconds of that, which each metre of travel earns
_JOLT, _JOLT_SHARE = 0.1, 0.005  # metres, and of range, by which a match comes unexpectedly nearer
_LONGEST_MISSED, _LONGEST_MISSED_OTHERS = 0.55, 0.15  # seconds, for a thing that moves and others


@compiled
def _lengths(members: Members, xyz: np.ndarray) -> np.ndarray:
    lengths = np.zeros(len(members.starts) - 1)
    for track in range(len(lengths)):
        west = south = np.inf
        east = north = -np.inf
        for i in members.returns[members.starts[track] : members.starts[track + 1]]:
            west, east = min(west, xyz[0, i]), max(east, xyz[0, i])
            south, north = min(south, xyz[1, i]), max(north, xyz[1, i])
        lengths[track] = np.hypot(max(east - west, 0), max(north - south, 0))
    return lengths


class Sighting(NamedTuple):
    """What one scan shows of each track, before any match."""

    sizes: np.ndarray  # its number of returns
    appeared: np.ndarray  # those that stand where an earlier scan saw free space
    witnesses: np.ndarray  # rays that make 1 of evidence
    still: np.ndarray  # whether it plainly stands
    lengths: np.ndarray  # of its returns, in metres

    @classmethod
    def of(
        cls,
        state: np.ndarray,
        members: Members,
        owner: np.ndarray,
        flags: np.ndarray,
        xyz: np.ndarray,
    ) -> "Sighting":
        """Sum up the `flags` and the places of the returns, by their `owner`."""
        sizes = np.diff(members.starts)
        steady = np.bincount(owner + 1, flags & STEADY > 0, len(state) + 1)[1:]
        appeared = np.bincount(owner + 1, flags & APPEARED > 0, len(state) + 1)[1:]
        witnesses = (_WITNESS_SHARE * sizes).clip(_FEWEST_WITNESSES, _MOST_WITNESSES)
        unchanged = (sizes > 0) & (steady >= _STILL_SHARE * sizes) & (appeared < witnesses / 2)
        still = unchanged & (state["verdict"] != Verdict.MOVING)
        return cls(sizes, appeared, witnesses, still, _lengths(members, xyz))


def lost_tracks(state: np.ndarray, sighting: Sighting, sureness: np.ndarray) -> np.ndarray:
    """Return which things keep appearing in free space, though their tracks have them at rest."""
    many = np.maximum(_MOST_EVIDENCE * sighting.witnesses, _LOST_SHARE * sighting.sizes)
    appearing = (sighting.appeared >= many) & (state["evidence"] > _PROOF)
    lost: np.ndarray = appearing & (sureness < _SURE) & (state["hits"] >= SETTLED)
    return lost


def note_jolts(state: np.ndarray, shifts: np.ndarray, elapsed: float) -> np.ndarray:
    """Mark the settled tracks that a match has pulled towards the sensor.

    A beam that drops from a windscreen to a bumper does that, and leaves the old bumper in the air.
    Return which tracks have been pulled twice in a row, and so had a wrong velocity.
    """
    distances = np.hypot(*state["centre"].T)
    pull = -(shifts * state["centre"]).sum(1) / (distances + 1e-9)
    jolted = (pull > _JOLT + _JOLT_SHARE * distances) & (state["hits"] > SETTLED + 1)
    again: np.ndarray = jolted & (state["jolted"] > 0) & (state["jolted"] < elapsed)
    state["jolted"] = np.where(
        jolted, elapsed / 2, state["jolted"] + elapsed * (state["jolted"] > 0)
    )
    return again


@compiled
def _first_places(tracks: Tracks, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where some points of the `wanted` tracks were measured, their tracks, and their weights."""
    places = np.empty((3, _MOST_TESTED * np.count_nonzero(wanted)), np.float32)
    owners = np.empty(places.shape[1], np.int64)
    weights = np.empty(places.shape[1])
    count = 0
    for track in np.flatnonzero(wanted):
        start = tracks.starts[track]
        scans = tracks.points[SCANS, start : tracks.starts[track + 1]]
        age = min(tracks.state[track].hits, _VACATED_SCANS)
        first = np.searchsorted(scans, age)
        total = np.searchsorted(scans, age, "right") - first
        tested = min(total, _MOST_TESTED)
        for n in range(tested):
            for axis, row in enumerate((FIRST_X, FIRST_Y, Z)):
                places[axis, count] = tracks.points[row, start + first + n * total // tested]
            owners[count] = track
            weights[count] = total / tested
            count += 1
    return places[:, :count].copy(), owners[:count], weights[:count]


@compiled
def _is_proven(state: Any, speed: float, blur: float, misfit: float, sureness: float) -> bool:
    """Return whether both witnesses show that a thing moves. `blur` is its false speed."""
    matched = state.hits >= SETTLED and misfit < WORST_MISFIT and sureness > _SURE
    clear = speed > _SLOWEST + 2 * blur or (speed > _SLOWEST and state.travelled > _LONG_WAY)
    proven: bool = (
        matched and clear and state.evidence > (_PROOF if speed > _BRISK else _SLOW_PROOF)
    )
    return proven


@compiled
def _decide(
    state: Any, misfit: float, sureness: float, still: bool, length: float, elapsed: float
) -> None:
    """Give a track that was met its verdict."""
    speed = np.hypot(state.velocity[0], state.velocity[1])
    blur = _BLUR * np.hypot(state.centre[0], state.centre[1])
    witnessed = state.evidence > (_NO_EVIDENCE if speed > _BRISK else _SLOW_PROOF)
    resting = speed < _SLOWEST or sureness < _SUSPECT or not witnessed
    state.at_rest = state.at_rest + elapsed if resting else 0

    was_moving = state.verdict == Verdict.MOVING.value
    goes_on = was_moving and state.at_rest <= min(_REST_A_METRE * state.travelled, _LONGEST_REST)
    if goes_on or _is_proven(state, speed, blur, misfit, sureness):
        state.travelled = state.travelled if was_moving else 0
        state.travelled += 0 if resting else speed * elapsed
        fits_a_road = length < (LONGEST if was_moving or speed > _BRISK else _LONGEST_SLOW)
        state.verdict = Verdict.MOVING.value if fits_a_road else Verdict.DOUBTFUL.value
        return

    suspect = speed > _CREEPING + blur / 2 and sureness > _SUSPECT
    state.travelled = state.travelled + speed * elapsed if suspect else 0
    if suspect and (state.evidence > _PROOF or state.travelled > _LONGEST_SLIDE):
        state.verdict = Verdict.DOUBTFUL.value
    elif suspect or (state.hits <= SETTLED and not still):
        state.verdict = Verdict.UNKNOWN.value
    else:
        state.verdict = Verdict.STANDING.value


@compiled
def _decide_all(
    states: np.ndarray,
    sighting: Sighting,
    vacated: np.ndarray,
    misfits: np.ndarray,
    sureness: np.ndarray,
    elapsed: float,
) -> None:
    for track, state in enumerate(states):
        if not sighting.sizes[track]:
            state.missed += elapsed
            continue
        state.missed = 0
        state.hits += 1
        rays = (sighting.appeared[track] + vacated[track]) / sighting.witnesses[track]
        state.evidence = _EVIDENCE_KEPT * state.evidence + min(rays, _MOST_EVIDENCE)
        seen = sighting.still[track], sighting.lengths[track]
        _decide(state, misfits[track], sureness[track], *seen, elapsed)


def judge(
    tracks: Tracks,
    level: LevelScan,
    sighting: Sighting,
    misfits: np.ndarray,
    sureness: np.ndarray,
    elapsed: float,
) -> None:
    """Give each matched track its verdict. `sureness` is the significance of its velocity."""
    places, owners, weights = _first_places(tracks, (sureness > _SUSPECT) & (sighting.sizes > 0))
    located = level.locate(places)
    through = rays_through(located, level.scan) | (level.doubts_of(located) == Doubt.REFUTED)
    vacated = np.bincount(owners, weights * through, len(tracks.state)).astype(float)
    _decide_all(tracks.state, sighting, vacated, misfits, sureness, abs(elapsed))


def survivors(state: np.ndarray) -> np.ndarray:
    """Return the indices of the tracks that go on: those that move, and then the others by age."""
    moving = state["verdict"] == Verdict.MOVING
    alive = state["missed"] < np.where(moving, _LONGEST_MISSED, _LONGEST_MISSED_OTHERS)
    order = np.lexsort((-state["hits"], ~moving))
    kept: np.ndarray = order[alive[order]]
    return kept
