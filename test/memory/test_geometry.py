import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TABLES, moving_scan, planar_pose, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud.geometry import Beams, Rays
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.motion import advance, twist_between
from lidar_sr_ros.memory.odometry import Odometry
from lidar_sr_ros.memory.recall import Locator
from lidar_sr_ros.memory.sweeps import Sweep, timing

twists = st.tuples(*[st.floats(-30, 30)] * 3, *[st.floats(-1.5, 1.5)] * 3).map(np.array)


@given(twists, twists, st.floats(0.01, 1))
def test_a_twist_is_found_again_and_its_motions_compose(twist, other, seconds):
    start = advance(other, 1)
    end = start @ advance(twist, seconds)
    np.testing.assert_allclose(twist_between(start, end, seconds), twist, atol=1e-4)
    half = advance(twist, seconds / 2)
    np.testing.assert_allclose(start @ half @ half, end, atol=1e-5)


@given(st.sampled_from(list(TABLES)), st.floats(-4, 4), st.sampled_from([1, -1]), st.booleans())
def test_a_point_on_a_ray_is_located_in_its_pixel(table, start, direction, apart):
    altitude, width = np.radians(TABLES[table]), 200
    rows = np.arange(len(altitude))
    height = 0.2 - 0.08 * apart * (rows >= len(rows) // 2)
    beams = Beams(altitude, 0.05 * (rows % 4), 0 * rows + 0.015, 0.02 * (rows % 2), height)
    rays = Rays(beams, start + direction * 2 * np.pi * np.arange(width) / width)
    ranges = np.random.default_rng(0).uniform(15, 80, (len(rows), width)).astype("f4")
    slot, column, (distance, up, aside) = Locator(rays)(np.reshape(rays.points(ranges), (3, -1)))
    np.testing.assert_array_equal(slot // 2 * width + column, np.arange(ranges.size))
    np.testing.assert_allclose(distance, ranges.ravel(), atol=0.005)
    assert np.abs([up, aside]).max() < 1e-3


def test_sweep_motion_is_undone():
    wall = [((20, -50, -2), (21, 50, 9))]
    points = moving_scan(lambda t: (15 * (t - 0.05), 0, 0.3 * (t - 0.05)), 0, boxes=wall)
    scan = Upsampler(model="bilinear").project(points).scan
    middle, offsets = timing(scan, 10**9)
    sweep = Sweep.of(np.moveaxis(xyz(points), -1, 0), scan.returned, middle, offsets)
    on_wall = sweep.xyz[2] > -1
    assert middle == pytest.approx(1.05e9, abs=1e6)
    assert np.ptp(sweep.xyz[0, on_wall]) > 1.4
    sweep.settle(np.array([15, 0, 0, 0, 0, 0.3]))
    assert np.abs(sweep.xyz[0, on_wall] - 20).max() < 0.04


def on_circle(seconds):
    return planar_pose(20 * np.sin(seconds / 2), 20 - 20 * np.cos(seconds / 2), seconds / 2)


@given(st.floats(0, 1.49))
def test_odometry_is_interpolated_extrapolated_and_moved_to_the_lidar(seconds):
    odometry = Odometry((1, 0.5, 0, 0, 0, np.pi))
    for tick in (*range(21), 19, 20):
        odometry.add(tick * 50_000_000, on_circle(tick / 20))
    odometry.add(1_010_000_000, np.full((4, 4), np.nan))
    expected = on_circle(seconds) @ planar_pose(1, 0.5, np.pi)
    np.testing.assert_allclose(odometry.at(round(seconds * 1e9)), expected, atol=1e-5)


def test_odometry_refuses_what_it_does_not_know_and_follows_a_clock_that_loops():
    odometry = Odometry((0,) * 6)
    with pytest.raises(PoseError, match="no odometry"):
        odometry.at(0)
    for seconds in (5, 5.1, 7, 7.1):
        odometry.add(round(seconds * 1e9), on_circle(seconds))
    for seconds, cause in ((7.61, "old"), (6, "no pose near"), (1, "no pose near")):
        with pytest.raises(PoseError, match=cause):
            odometry.at(round(seconds * 1e9))
    for seconds in (0.9, 1):
        odometry.add(round(seconds * 1e9), on_circle(seconds))
    np.testing.assert_allclose(odometry.at(10**9), on_circle(1), atol=1e-6)
