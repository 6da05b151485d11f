"""Which returns get a track, and which track."""

import numpy as np
import pytest
from driving import START
from support import scan

from lidar_sr_ros import Upsampler
from lidar_sr_ros.memory.things import tracks
from lidar_sr_ros.memory.things.association import associate
from lidar_sr_ros.memory.things.segments import Returns, cell_of
from lidar_sr_ros.memory.things.tracks import Tracks, Verdict


def patch(x, y, length=0.5, width=0.5, height=1.0, side=8):
    """A square grid of places, as (3, side * side)."""
    along, across = np.meshgrid(*[np.linspace(-0.5, 0.5, side)] * 2)
    grid = x + length * along, y + width * across, np.full_like(along, height)
    return np.float32(grid).reshape(3, -1)


def track_of(places, velocity=(0, 0)):
    state = np.zeros(1, tracks.STATE)
    state["centre"] = places[:2].mean(1)
    state["velocity"] = velocity
    state["covariance"] = np.eye(6)
    state["hits"] = 9
    state["verdict"] = Verdict.MOVING
    points = np.zeros((tracks.SCANS + 1, places.shape[1]), "f4")
    points[:3] = places
    return state, points


def owners(segment, *known):
    """The track of each return of one segment. A new track comes after the `known` ones."""
    before = Tracks.none()
    if known:
        states, points = zip(*known, strict=True)
        starts = np.cumsum([0, *(each.shape[1] for each in points)])
        before = Tracks(np.concatenate(states, dtype=tracks.STATE), np.hstack(points), starts)
    count = segment.shape[1]
    cells = np.int32([cell_of(x, y) for x, y, _ in segment.T])
    at_once, one_segment = np.zeros(count, "f4"), np.zeros(count, "i4")
    returns = Returns(segment, segment[2].copy(), at_once, np.arange(count), cells, one_segment)
    locator = Upsampler().project(scan(), START).dense.locator
    return associate(before, returns, locator, np.zeros(512, "f4"), 9)[0]


@pytest.mark.parametrize(
    "shape", [{"height": 2.4}, {"length": 6, "width": 6}, {"length": 22}], ids=str
)
def test_what_cannot_be_a_road_user_gets_no_track(shape):
    assert set(owners(patch(15, 0, length=4, width=2))) == {0}
    assert set(owners(patch(15, 0, **shape))) == {-1}


def test_a_lost_track_takes_only_a_thing_of_about_its_size():
    lost = track_of(patch(10, 2, side=3))
    assert set(owners(patch(10, 0, side=4), lost)) == {0}
    assert set(owners(patch(10, 0, side=12), lost)) == {1}


@pytest.mark.parametrize(("speed", "things"), [(1.4, 1), (-1.4, 2)])
def test_two_who_touch_stay_two_if_their_velocities_differ(speed, things):
    left, right = patch(6, 0.4), patch(6, -0.4)
    found = owners(np.hstack([left, right]), track_of(left, (1.4, 0)), track_of(right, (speed, 0)))
    assert len(set(found)) == things
