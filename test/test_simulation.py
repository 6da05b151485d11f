import numpy as np
import pytest
from support import TABLES, cast

pytest.importorskip("embreex")
from lidar_sr_ros.simulation import objects
from lidar_sr_ros.simulation.drive import Motion, World
from lidar_sr_ros.simulation.lidar import Lidar, RayCaster, scan
from lidar_sr_ros.simulation.mesh import BOX, Material, Mesh
from lidar_sr_ros.simulation.scenes import KINDS
from lidar_sr_ros.simulation.traffic import Course, Traffic

LIDAR = Lidar(np.radians(TABLES["VLP-32C"]), 256)


def room(*more):
    mesh = Mesh()
    mesh.add(BOX, (0, 0, -2.3), (400, 400, 1), Material(1))
    mesh.add(BOX, (8, 0, 1), (2, 6, 6), Material(1))
    for part in more:
        mesh.add(BOX, *part)
    return [RayCaster(mesh)]


def ranges_in(casters, lidar):
    poses = np.tile(np.eye(4), (lidar.columns, 1, 1))
    return scan(casters, lidar, poses, np.random.default_rng(0))[0]


def test_ranges_match_closed_form_geometry_through_clear_glass():
    lidar = Lidar(LIDAR.altitude, 256, noise=0, dropout=0, reach=1e4)
    pane = (4, 0, 3), (0.001, 9, 9), Material(1, transparency=1)
    ranges = ranges_in(room(pane), lidar)
    expected = cast(lidar.directions().astype(float), [((7, -3, -2), (9, 3, 4))])
    np.testing.assert_allclose(
        ranges[np.isfinite(expected)], expected[np.isfinite(expected)], atol=1e-3
    )
    assert not ranges[0, :20].any()


def test_noise_and_dropouts_are_as_set():
    def floor(**settings):
        return ranges_in(room(), Lidar(LIDAR.altitude[-4:], 2048, **settings))

    noisy, exact = floor(noise=0.02, dropout=0.2), floor(noise=0, dropout=0)
    assert (noisy == 0).mean() == pytest.approx(0.2, abs=0.02)
    assert 0.01 < (noisy - exact)[noisy > 0].std() < 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_a_drive_moves_and_follows_its_seed(kind):
    first, again, other = (list(World(kind, seed).drive(LIDAR, 2)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first[1].range, again[1].range)
    assert not np.array_equal(first[1].range, other[1].range)
    assert first[1].pose[0, 3] - first[0].pose[0, 3] == pytest.approx(0.5)
    assert (first[0].range > 0).mean() > 0.2


def test_mixed_pixels_lie_between_two_surfaces_and_only_at_their_edge():
    scene = room(((6.4, 0, 1), (0.1, 1, 6), Material(1)))
    clean, mixed = (
        ranges_in(scene, Lidar(LIDAR.altitude[4:20], 512, noise=0, dropout=0, mixing=share))[
            :, 230:282
        ]
        for share in (0, 1)
    )
    assert len(set(np.nonzero(clean != mixed)[1])) == 4
    assert ((mixed > 6.45) & (mixed < 6.95)).any()
    assert not ((clean > 6.45) & (clean < 6.95)).any()


def test_each_column_of_a_sweep_is_cast_from_its_own_pose():
    world, lidar = World("indoors", 1), Lidar(LIDAR.altitude, 64, 1, noise=0, dropout=0)
    swept = world.sweep(lidar, Motion(10, speed=16)).range
    for column in (0, 32):
        still = world.scan(lidar, 10 + 1.6 * column / 64).range
        assert np.median(np.abs(swept - still)[:, column]) < 0.01
    assert np.median(np.abs(swept - world.scan(lidar, 10).range)[:, 32]) > 0.3


def test_traffic_moves():
    world = World("country", 1)
    traffic = Traffic(world.terrain, np.random.default_rng(0))
    traffic.add(objects.truck, Course((20, 0), 0, 10))
    ahead = [world.sweep(LIDAR, Motion(), index, traffic).range[:, 126:130] for index in (0, 3)]
    assert np.median((ahead[1] - ahead[0])[np.abs(ahead[1] - ahead[0]) > 1]) == pytest.approx(
        3, abs=0.2
    )


def test_a_course_speeds_up_turns_and_stays_where_it_has_stopped():
    seconds = np.linspace(0, 4, 4001)
    place, heading, speed = Course((1, 2), 0.3, 6, -2, 0.1).at(seconds)
    steps = np.diff(place) * 1000
    np.testing.assert_allclose(steps, (speed * np.exp(1j * heading))[1:], atol=0.01)
    assert (place[0], speed[-1], heading[-1]) == pytest.approx((1 + 2j, 0, 0.3 + 0.9))


def test_each_column_meets_a_mover_where_it_is_then_and_knows_which_it_is():
    world = World("country", 1)
    traffic = Traffic(world.terrain, np.random.default_rng(0))
    traffic.add(objects.cyclist, Course((3, 5), 0, 4))
    traffic.add(objects.truck, Course((-16, 0), 0, 20))  # behind, where a sweep begins and ends
    lidar = Lidar(np.radians(np.linspace(5, -20, 64)), 1024, noise=0, dropout=0)
    sweep = world.sweep(lidar, Motion(), 0, traffic)
    assert set(np.unique(sweep.identity)) == {-1, 0, 1}
    on_truck = np.where(sweep.identity == 1, sweep.range, np.inf)
    assert on_truck[:, :3].min() - on_truck[:, -3:].min() == pytest.approx(2, abs=0.1)
    assert np.median(sweep.range[sweep.identity == 0]) == pytest.approx(6, abs=0.5)
