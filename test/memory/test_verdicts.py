"""What makes a thing's verdict, and what the verdict does to the map."""

import numpy as np
import pytest

from lidar_sr_ros.memory import free_space
from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.memory.local_map import STEADY
from lidar_sr_ros.memory.things import judgement
from lidar_sr_ros.memory.things.footprints import footprints_of
from lidar_sr_ros.memory.things.segments import returns_of
from lidar_sr_ros.memory.things.tracks import STATE, Tracks, Verdict


def states(**fields):
    state = np.zeros(1, STATE)
    usual = {"centre": (15, 0), "velocity": (8, 0), "hits": 5, "evidence": 2}
    for name, value in (usual | fields).items():
        state[name] = value
    return state


def verdict(misfit=0.1, sureness=5.0, length=4.0, **fields):
    (state,) = states(**fields)
    judgement._decide(state, misfit, sureness, False, length, 0.1)
    return state["verdict"]


@pytest.mark.parametrize(
    "doubt",
    [
        {"evidence": 1},
        {"misfit": 0.6},
        {"sureness": 2.0},
        {"hits": 2},
        {"length": 21.0},
        {"velocity": (2, 0)},
        {"velocity": (0.8, 0), "evidence": 3},
    ],
    ids=str,
)
def test_a_thing_moves_only_if_both_witnesses_are_sure(doubt):
    assert verdict() == Verdict.MOVING
    assert verdict(**doubt) in (Verdict.UNKNOWN, Verdict.DOUBTFUL)


@pytest.mark.parametrize(("kind", "longest"), [(Verdict.MOVING, 0.5), (Verdict.STANDING, 0.1)])
def test_a_track_that_is_not_met_ends(kind, longest):
    assert len(judgement.survivors(states(verdict=kind, missed=longest))) == 1
    assert len(judgement.survivors(states(verdict=kind, missed=longest + 0.1))) == 0


@pytest.mark.parametrize(("appeared", "lost"), [(5, False), (40, True)])
def test_a_track_at_rest_is_lost_if_its_thing_keeps_entering_free_space(appeared, lost):
    sighting = judgement.Sighting(*np.array([[100], [appeared], [15], [False], [4]]))
    assert judgement.lost_tracks(states(velocity=(0, 0)), sighting, np.zeros(1)) == lost


@pytest.mark.parametrize(
    ("kind", "unconfirmed", "goes_out", "stays"),
    [
        (Verdict.STANDING, 0.4, True, True),
        (Verdict.UNKNOWN, 0.3, True, True),
        (Verdict.UNKNOWN, 0.4, False, False),
        (Verdict.DOUBTFUL, 0.0, False, True),
        (Verdict.DOUBTFUL, 0.4, False, False),
        (Verdict.MOVING, 0.0, False, False),
    ],
)
def test_a_point_that_no_beam_refutes_shares_its_things_fate(kind, unconfirmed, goes_out, stays):
    doubt, verdicts, flags = np.array([[Doubt.NONE], [kind], [STEADY]], np.uint8)
    (seconds,) = free_space._weigh(doubt, verdicts, flags, np.float32([unconfirmed]), 0.1)
    assert (doubt[0] == Doubt.NONE, seconds >= 0) == (goes_out, stays)


@pytest.mark.parametrize(
    ("shift", "jolted"), [((-0.3, 0), True), ((-0.1, 0), False), ((0.3, 0), False)]
)
def test_a_match_that_pulls_a_track_nearer_is_a_jolt(shift, jolted):
    state = states(hits=20)
    judgement.note_jolts(state, np.array([shift]), 0.1)
    assert (state["jolted"] > 0) == jolted


def test_a_second_jolt_in_a_row_shows_a_wrong_track():
    state = states(hits=20)
    pulls = [-0.3, 0, -0.3, -0.3]
    wrong = [judgement.note_jolts(state, np.array([[each, 0]]), 0.1)[0] for each in pulls]
    assert wrong == [False, False, False, True]


def test_a_long_thing_that_seems_to_creep_is_not_believed():
    slow = {"velocity": (2, 0), "evidence": 3}
    assert verdict(**slow) == verdict(length=16.0) == Verdict.MOVING
    assert verdict(length=16.0, **slow) == Verdict.DOUBTFUL


@pytest.mark.parametrize(
    ("distance", "resting", "erases"), [(7, True, True), (7, False, False), (15, True, False)]
)
def test_only_a_near_thing_before_a_resting_lidar_leaves_the_map_at_once(distance, resting, erases):
    state = states(centre=(distance, 0), verdict=Verdict.MOVING, travelled=0.2)
    tracks = Tracks.none().with_new(state)
    no_returns = returns_of(
        np.zeros((3, 32), "f4"), np.zeros((4, 8), "f4"), np.zeros(8, "f4"), np.zeros((72, 72), "f4")
    )
    (found,) = footprints_of(tracks, no_returns, np.zeros(0, int), resting).verdicts
    assert found == (Verdict.MOVING if erases else Verdict.DOUBTFUL)
