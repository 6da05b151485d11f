"""A lidar is found once, and its columns follow its firings."""

import numpy as np
import pytest
from driving import START, TICK, dense_scan
from hypothesis import given
from hypothesis import strategies as st
from support import XYZ, as_set, changed, directions, generated, relaid, returns, scan, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.recordings import cloud_files, range_images
from lidar_sr_ros.sensor.projection import Projector
from lidar_sr_ros.sensor.upright import Orientation

VLP_16 = np.linspace(15, -15, 16)
ROOM = [
    ((9, -20, -2), (10, 20, 9)),
    ((-13, -20, -2), (-12, 20, 9)),
    ((-20, 7, -2), (20, 8, 9)),
    ((-20, -9, -2), (20, -8, 9)),
]
STEP = np.radians(0.4)
FIRINGS = {
    "uneven": lambda n, random: np.cumsum(random.uniform(0.8, 1.2, n)),
    "in pairs": lambda n, random: np.arange(n) - np.arange(n) % 2 * 0.96,
    "with a drifting rate": lambda n, random: np.arange(n) * random.uniform(0.99, 1.01),
}


def placed(points, coordinates):
    return changed(points, **dict(zip("xyz", np.moveaxis(coordinates, -1, 0), strict=True)))


@pytest.mark.parametrize("firings", FIRINGS)
@pytest.mark.parametrize("organized", [False, True])
@given(seed=st.integers(0, 3))
def test_every_firing_is_a_column_wherever_the_turn_is_cut(firings, organized, seed):
    random = np.random.default_rng(seed)
    projector = Projector()
    for _ in range(4):
        count = int(random.integers(912, 930))
        azimuth = random.uniform(0, 7) - STEP * FIRINGS[firings](count, random)
        points = relaid(scan(VLP_16, boxes=ROOM, azimuth=azimuth, width=count).T, XYZ)
        image = projector(as_records(points if organized else points.ravel()))
        assert image.range.shape == (16, count)
        assert image.range.all()
    assert projector.discoveries == 1


@pytest.mark.parametrize("name", ["vlp16_car", "vlp16_paired_firings", "vlp16_two_lidars"])
def test_a_real_vlp_16_is_found_at_the_start_and_has_no_stripes(real_data, name):
    projector = Projector()
    for path in cloud_files.in_folder(real_data / "formats/recordings" / name):
        image = projector(cloud_files.read(path))
        seen = image.returned
        filled = seen.sum(0)
        beside = np.minimum(filled[2:], filled[:-2])
        assert np.mean((2 * filled[1:-1] < beside)[beside >= 10]) < 0.01
        assert len(seen) == 16
        assert not image.grid.extra.size
    assert projector.discoveries <= 2


def test_another_lidar_is_noticed():
    projector = Projector()
    for altitude in (VLP_16, VLP_16, VLP_16 + 0.2):
        image = projector(as_records(scan(altitude, boxes=ROOM).T.ravel()))
    np.testing.assert_allclose(np.degrees(image.grid.rays.beams.altitude), altitude, atol=1e-3)
    assert projector.discoveries == 2


@pytest.mark.parametrize(
    "form", [lambda p: p, lambda p: p.T.ravel(), lambda p: relaid(p.T.ravel(), XYZ)]
)
def test_beams_that_lie_very_close_together_keep_their_own_rows(form):
    altitude = np.linspace(6, -6.7, 128)
    altitude[[31, 60, 90]] = altitude[[30, 59, 89]] - [0.015, 0.03, 0.05]
    points = scan(altitude, 360, ROOM)
    upsampler = Upsampler(beams=256, memory=0)
    for _ in range(2):
        cloud = upsampler(form(points))
        assert cloud.shape == (256, 360)
        assert [as_set(row) for row in cloud[::2]] == [as_set(row) for row in points]
        assert generated(cloud).mean() > 0.4


@pytest.mark.parametrize("place", ["os0_128_city", "os1_128_field", "os1_64_workshop"])
def test_a_scan_without_clear_ground_is_still_turned_upright(real_data, place):
    for path in sorted((real_data / "train" / place).glob("*.npz")):
        dense = range_images.read_points(path)
        points = dense[:: len(dense) // 16]
        hanging = (points * [1, -1, -1, 1])[::-1, ::-1]
        assert [Upsampler().project(each).image.grid.inverted for each in (points, hanging)] == [
            False,
            True,
        ]


@pytest.mark.parametrize("name", ["hdl32.ply", "helios16.pcd", "vlp16_hires.pcd"])
def test_a_real_lidar_indoors_hangs_only_when_it_is_turned_over(real_data, name):
    points = returns(cloud_files.read(real_data / "formats/clouds" / name))
    assert not Projector()(as_records(points)).grid.inverted
    assert Projector()(as_records(points * np.float32([1, -1, -1]))).grid.inverted


@pytest.mark.parametrize("heading", range(0, 360, 90))
def test_a_field_of_90_degrees_is_turned_upright(heading):
    points = returns(scan(azimuth=np.radians(heading - np.arange(256) * 90 / 256), width=256))
    assert not Projector()(as_records(points)).grid.inverted
    assert Projector()(as_records(points * np.float32([1, -1, -1]))).grid.inverted


def test_one_scan_under_a_ceiling_does_not_turn_the_lidar_over_but_several_do():
    upright = scan(VLP_16, boxes=ROOM)
    hanging = placed(upright, xyz(upright) * [1, -1, -1])[::-1, ::-1]
    orientation = Orientation()

    def hangs(points, columns):
        coordinates = np.nan_to_num(xyz(points)).transpose(2, 0, 1).copy()
        coordinates[:, 8 * (points is upright) :][:, :8, columns:] = 0
        return orientation.is_inverted(coordinates, np.linalg.norm(coordinates, axis=0))

    assert not hangs(upright, 512)
    verdicts = [hangs(hanging, 100) for _ in range(30)]
    assert not verdicts[0]
    assert verdicts[-1]


@pytest.mark.parametrize(("name", "beams"), [("helios16.pcd", 16), ("pandar40p_dual.pcd", 40)])
@pytest.mark.parametrize("height", [0.02, 0.036, 0.1])
def test_bare_points_find_their_beams_from_an_origin_below_them(real_data, name, beams, height):
    points = returns(cloud_files.read(real_data / "formats/clouds" / name))
    assert len(Projector()(as_records(points + np.float32([0, 0, height]))).range) == beams


def test_a_simulators_misses_at_its_reach_neither_freeze_the_pose_nor_grow():
    upsampler = Upsampler()
    rays = directions(np.linspace(16, -16, 64)[::4], -2 * np.pi * np.arange(512) / 512)
    for index in range(6):
        points = dense_scan(index)[::4]
        missed = ~(np.linalg.norm(xyz(points), axis=-1) < 25)
        points = placed(points, np.where(missed[..., None], 25 * rays, xyz(points)))
        result = upsampler.process(points, START + index * TICK)
    cloud = result.cloud.points
    assert result.status is Status.OK
    assert result.pose[0, 3] == pytest.approx(3.15, abs=0.1)
    assert as_set(cloud[::4]) == as_set(points)
    assert not generated(cloud[1:60:4])[missed[:-1] & missed[1:]].any()
