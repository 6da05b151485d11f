"""A lidar is found once, and its columns follow its firings."""

import numpy as np
import pytest
from driving import START, TICK, dense_scan
from hypothesis import given
from hypothesis import strategies as st
from support import XYZ, as_set, changed, directions, generated, relaid, scan, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.recordings import cloud_files, range_images
from lidar_sr_ros.sensor.projection import Projector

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
