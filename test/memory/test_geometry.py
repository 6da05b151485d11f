import numpy as np
import pytest
from driving import last
from hypothesis import given
from hypothesis import strategies as st
from support import TABLES, moving_scan, planar_pose

from lidar_sr_ros.cloud.motion import advance, twist_between
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory import slots, voxels
from lidar_sr_ros.rig.trajectory import Trajectory
from lidar_sr_ros.sensor.geometry import Beams, Rays
from lidar_sr_ros.sensor.reproject import Locator, locate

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
    points = np.reshape(rays.points(ranges), (3, -1))
    found = locate(Locator.of(rays), points, np.zeros(width, "f4"), np.zeros(6))
    np.testing.assert_allclose(found.range, ranges.ravel(), atol=0.005)
    np.testing.assert_allclose(found.row, rows.repeat(width), atol=0.05)
    np.testing.assert_allclose(found.column, np.tile(np.arange(width), len(rows)), atol=0.05)


def test_directions_that_no_ray_has_are_outside():
    rays = Rays(Beams(np.radians(TABLES["VLP-16"]), *np.zeros((4, 16))), np.linspace(1, -1, 100))
    points = np.array(
        [(9, 0, 0), (-9, 0, 0), (9, 0, 9), (9, 0, -9), (0, 0, 9), (0, 0, -9)], "f4"
    ).T.copy()
    found = locate(Locator.of(rays), points, np.zeros(100, "f4"), np.zeros(6))
    assert list(found.row > -1) == [True] + [False] * 5


def test_sweep_motion_is_undone_in_the_map_and_applied_again_in_the_view():
    walls = [
        ((20, -50, -2), (21, 50, 9)),
        ((-21, -50, -2), (-20, 50, 9)),
        ((-20, 30, -2), (20, 31, 9)),
    ]
    altitude = np.linspace(16, -16, 64)
    scans = [
        moving_scan(lambda t: (15 * (t - 0.05), 0, 0.3 * (t - 0.05)), n / 10, altitude, walls)
        for n in range(4)
    ]
    recall = last(scans)[1]
    x, y, z = recall.map.seen_from(np.eye(4))
    ahead = (z > -1) & (x > 0) & (y < 29)
    assert (
        np.ptp(scans[0]["x"][(scans[0]["z"] > -1) & (scans[0]["x"] > 15) & (scans[0]["y"] < 25)])
        > 1.4
    )
    assert np.percentile(np.abs(x[ahead] - 20), 95) < 0.06
    located, true = recall.earlier.located, scans[-1]["range"] / 1000
    met = ahead & (located.row > 0)
    expected = true[np.rint(located.row[met]).astype(int), np.rint(located.column[met]).astype(int)]
    assert np.median(np.abs(located.range[met] - expected)) < 0.05


@given(st.integers(0, 999), st.sampled_from([0.03, 0.1]), st.integers(0, 3000))
def test_each_voxel_goes_to_its_first_point(seed, size, most):
    random = np.random.default_rng(seed)
    cells = random.integers(-9, 9, (3, 2000))
    points, wanted = (
        ((cells + random.uniform(0.1, 0.9, cells.shape)) * size).astype("f4"),
        random.random(2000) < 0.8,
    )
    taken = voxels.table(2000)
    first = np.flatnonzero(wanted)[
        np.sort(np.unique(cells[:, wanted], axis=1, return_index=True)[1])
    ][:most]
    np.testing.assert_array_equal(
        np.flatnonzero(voxels.claim(taken, points, size, wanted, most)), first
    )
    assert voxels.occupied(taken, points, size)[first].all()


def test_a_slot_says_where_its_point_is(drive):
    earlier = last(drive[:5])[1].earlier
    for side, sign in zip(slots.slots_of(earlier, (16, 4, 512), 4).points, (1, -1), strict=True):
        row, column = np.nonzero(side < slots.EMPTY)
        held = side[row, column]
        index = slots.index_of(held)
        np.testing.assert_allclose(slots.range_of(held), earlier.located.range[index], atol=0.002)
        np.testing.assert_allclose(slots.row_of(held), earlier.located.row[index], atol=0.04)
        np.testing.assert_array_equal(slots.age_of(held), earlier.scans_ago[index])
        assert (
            0
            <= (sign * (row - earlier.located.row[index])).min()
            < (sign * (row - earlier.located.row[index])).max()
            <= 2.5
        )
        assert np.abs(column - earlier.located.column[index]).max() <= 2.5


def on_circle(seconds):
    return planar_pose(20 * np.sin(seconds / 2), 20 - 20 * np.cos(seconds / 2), seconds / 2)


@given(st.floats(0, 1.49))
def test_odometry_is_interpolated_and_extrapolated(seconds):
    odometry = Trajectory()
    for tick in (*range(21), 19, 20):
        odometry.add(tick * 50_000_000, on_circle(tick / 20))
    odometry.add(1_010_000_000, np.full((4, 4), np.nan))
    np.testing.assert_allclose(odometry.at(round(seconds * 1e9)), on_circle(seconds), atol=1e-5)


def test_odometry_refuses_what_it_does_not_know_and_follows_a_clock_that_loops():
    odometry = Trajectory()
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
