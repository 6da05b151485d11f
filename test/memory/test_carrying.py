"""Each rule for carried points, on a track that is planted on the rear of a lorry."""

import numpy as np
import pytest
from driving import START
from support import directions, records

from lidar_sr_ros import Upsampler
from lidar_sr_ros.memory.things import tracks
from lidar_sr_ros.memory.things.carrying import carry_along
from lidar_sr_ros.sensor.reproject import transformed

HEIGHT = 1.8
GOOD = 20  # points on the rear, which keep the track from being wrong as a whole


def level_scan(distance, spacing):
    """The rear is 2 m wide and 3 m high. A wall, which is not the lorry's, adjoins it on the left."""
    azimuth = np.pi - 2 * np.pi * (np.arange(1024) + 0.5) / 1024
    rays = directions(np.linspace(7.5, -7.5, 16) * spacing, azimuth)
    ranges = np.minimum(np.where(rays[..., 2] < 0, -HEIGHT / rays[..., 2], np.inf), 70)
    to_rear = distance / rays[..., 0]
    _, y, z = np.moveaxis(rays * to_rear[..., None], -1, 0)
    hit = (to_rear > 0) & (y > -1) & (y < 3) & (z > -HEIGHT) & (z < 3 - HEIGHT)
    ranges = np.where(hit, to_rear, ranges)
    upsampler = Upsampler()
    scan = upsampler.project(records(rays * ranges[..., None], ranges), START)
    return upsampler.remember(scan).things.level


def carry(
    place, distance=15, spacing=2, misfit=0.0, missed=0.0, age=0.2, unseen=0.0, jolted=0.0, aside=0
):
    """Whether a point at this (depth, left, height) on the rear goes out, and whether it is kept."""
    level = level_scan(distance, spacing)
    places = np.array([place] + [(0, y, 1.5) for y in np.linspace(-0.5, 0.5, GOOD)])
    in_sensor = (places + np.array([distance, 0, -HEIGHT])).T.astype("f4").copy()
    points = np.zeros((tracks.SCANS + 1, GOOD + 1), "f4")
    points[:3] = transformed(in_sensor, level.from_sensor)
    points[tracks.AGE] = age
    points[tracks.UNSEEN, 0] = unseen
    points[tracks.INTENSITY, 0] = 1
    state = np.zeros(1, tracks.STATE)
    state["centre"] = points[:2, 1:].mean(1)
    state["verdict"] = tracks.Verdict.MOVING
    state["hits"] = 10
    state["missed"] = missed
    state["jolted"] = jolted

    x, y, _ = level.returns.xyz
    own = (np.hypot(x - state["centre"][0, 0], y) < 1) & (missed == 0)
    state["centre"][0, 1] += aside  # as if the rear were one end of a bus
    members = tracks.members_of(np.where(own, 0, -1), 1)
    track = tracks.Tracks(state, points, np.array([0, GOOD + 1]))
    carried = carry_along(track, level, members, np.array([misfit]), 0.1)
    return carried.intensity[0].any(), points[tracks.AGE, 0] < tracks.HISTORY


ON_REAR, INSIDE, ON_WALL = (0, 0, 1.2), (2, 0, 1.2), (0, 2, 1.2)
# For each rule, a case that goes out, and what to change so that it does not.
RULES = {
    "too old": ({"place": ON_REAR, "age": 1.5}, {"age": 1.6}),
    "a poor match": ({"place": ON_REAR}, {"misfit": 0.6}),
    "long out of view": ({"place": INSIDE, "unseen": 0.5}, {"unseen": 0.7}),
    "remote and out of view": ({"place": INSIDE}, {"place": (5, 0, 1.2)}),
    "remote and old": ({"place": ON_REAR, "distance": 30, "age": 0.5, "aside": 4}, {"age": 0.6}),
    "the vehicle's own body": ({"place": (0, 0, 1.7), "distance": 3}, {"distance": 1.8}),
    "out of view while its thing is missed": (
        {"place": INSIDE, "distance": 30},
        {"missed": 0.1},
    ),
    "near, and beside its own returns": ({"place": ON_WALL, "distance": 30}, {"distance": 15}),
    "one beam goes through it": ({"place": (-0.3, 0, 1.35)}, {"place": (-0.3, 0, 1.05)}),
    "before its returns after a jolt": ({"place": (-0.3, 0, 0.28)}, {"jolted": 0.15}),
    "missed by beams that no car fits between": (
        {"place": ON_REAR, "distance": 30, "missed": 0.1},
        {"spacing": 1},
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_point_that_breaks_a_rule_is_not_carried(rule):
    case, change = RULES[rule]
    assert carry(**case)[0]
    assert not carry(**case | change)[0]


def test_a_point_that_the_beams_pass_is_discarded():
    assert carry(ON_REAR) == (True, True)
    assert carry((0, -2, 1.35)) == (False, False)
