"""What makes a thing's verdict, and what the verdict does to the map."""

import numpy as np
import pytest
from driving import START
from support import scan

from lidar_sr_ros import Upsampler
from lidar_sr_ros.memory import free_space
from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.memory.local_map import STEADY
from lidar_sr_ros.memory.things import judgement
from lidar_sr_ros.memory.things.footprints import Footprints, footprints_of, verdicts_on_map
from lidar_sr_ros.memory.things.segments import cell_of, returns_of
from lidar_sr_ros.memory.things.tracks import FIRST_X, SCANS, STATE, Tracks, Verdict, X


def states(**fields):
    state = np.zeros(1, STATE)
    usual = {"centre": (15, 0), "velocity": (8, 0), "hits": 5, "evidence": 2}
    for name, value in (usual | fields).items():
        state[name] = value
    return state


def footprints(tracks, *, resting):
    no_returns = returns_of(
        np.zeros((3, 32), "f4"), np.zeros((4, 8), "f4"), np.zeros(8, "f4"), np.zeros((72, 72), "f4")
    )
    return footprints_of(tracks, no_returns, np.zeros(0, int), resting)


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
    (found,) = footprints(tracks, resting=resting).verdicts
    assert found == (Verdict.MOVING if erases else Verdict.DOUBTFUL)


def test_the_place_that_a_thing_has_just_left_is_still_its_own():
    points = np.zeros((SCANS + 1, 2), "f4")
    points[X], points[FIRST_X], points[SCANS] = 15, (12, 5), (3, 12)
    tracks = Tracks(states(verdict=Verdict.MOVING, travelled=9), points, np.array([0, 2]))
    assert footprints(tracks, resting=False).cells.tolist() == [cell_of(12, 0)]


@pytest.mark.parametrize(("at_rest", "kind"), [(1.0, Verdict.MOVING), (1.5, Verdict.STANDING)])
def test_a_thing_that_has_stopped_goes_back_to_the_map(at_rest, kind):
    stopped = {"velocity": (0, 0), "travelled": 30, "at_rest": at_rest}
    assert verdict(sureness=0.0, verdict=Verdict.MOVING, **stopped) == kind


@pytest.mark.parametrize(
    ("flags", "hidden_for", "stays"), [(STEADY, 0.6, True), (STEADY, 0.7, False), (0, 0, False)]
)
def test_a_hidden_point_stays_only_briefly_and_if_it_was_seen_to_stand(flags, hidden_for, stays):
    doubt, verdicts, flags = np.array([[Doubt.HIDDEN], [Verdict.STANDING], [flags]], np.uint8)
    (seconds,) = free_space._weigh(doubt, verdicts, flags, np.float32([hidden_for]), 0.1)
    assert (seconds >= 0) == stays


def on_map(gap, *, old, steady):
    """The verdict on a map's point between two beams, and on those that a beam points at.

    All lie `gap` metres before a wall, and belong to a thing that seems to stand.
    """
    wall = scan(np.linspace(15, -15, 16), boxes=[((10, -9, -2), (11, 9, 5))], noise=0)
    seen = Upsampler().project(wall, START)
    on_beam = np.repeat(seen.xyz[:, 8, :1], 40, 1) * np.float32(1 - gap / 10)
    xyz = np.column_stack([on_beam, (*on_beam[:2, 0], 0.06)]).astype("f4", order="C")
    thing = Footprints(
        np.int32([cell_of(*xyz[:2, 0])]), np.int32([0]), np.uint8([Verdict.STANDING])
    )
    beams = seen.range, seen.dense.altitude
    ground = np.eye(4), np.full((72, 72), -1.8, "f4")
    ages = np.full(41 * (not old), steady), Verdict.MOVING.value, 41 * (not old)
    found = verdicts_on_map(xyz, seen.locate(xyz, np.zeros(6)), *ages, *beams, *ground, thing)
    return found[-1], found[0]


def test_a_thing_is_in_doubt_as_a_whole_if_beams_go_through_its_old_points():
    assert on_map(0.0, old=True, steady=True) == (Verdict.STANDING, Verdict.STANDING)
    assert on_map(0.2, old=True, steady=True) == (Verdict.DOUBTFUL, Verdict.DOUBTFUL)


def test_a_passer_bys_point_close_to_a_wall_leaves_once_a_beam_goes_through_it():
    assert on_map(0.2, old=False, steady=True) == (Verdict.STANDING, Verdict.STANDING)
    assert on_map(0.2, old=False, steady=False) == (Verdict.STANDING, Verdict.MOVING)
