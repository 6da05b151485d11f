"""Things that move are made dense, and leave nothing where they are not."""

from functools import cache

import numpy as np
import pytest
from driving import BOXES, START, TICK, dense_scan, still
from hypothesis import given
from hypothesis import strategies as st
from support import blanked, changed, directions, planar_pose, records, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.memory.moving import standing_points
from lidar_sr_ros.memory.things import judgement, tracks
from lidar_sr_ros.memory.things.segments import returns_of
from lidar_sr_ros.memory.things.terrain import patch_of, terrain_of

WIDTH, HEIGHT = 1024, 1.8
AZIMUTH = np.pi - 2 * np.pi * (np.arange(WIDTH) + 0.5) / WIDTH
RAYS = directions(np.linspace(15, -15, 16), AZIMUTH)
STANDING, MOVING = 2, 3


def box(x, y, length, width, bottom, top, yaw=0.0):
    """Its centre, its half sizes and its yaw."""
    return [(x, y, (bottom + top) / 2 - HEIGHT, length / 2, width / 2, (top - bottom) / 2, yaw)]


def car(x, y, yaw=0.0):
    cabin = box(x - 0.3 * np.cos(yaw), y - 0.3 * np.sin(yaw), 2.3, 1.6, 0.9, 1.45, yaw)
    return box(x, y, 4.3, 1.8, 0.2, 0.9, yaw) + cabin


def person(x, y):
    return box(x, y, 0.35, 0.5, 0, 1.75)


HOUSES = [
    part
    for n, x in enumerate(range(-45, 90, 15))
    for side in (-1, 1)
    for part in box(x + 3 * side, side * (16 + n % 3), 11, 10, 0, 8)
    + box(x + 5, side * 8.5, 0.3, 0.3, 0, 6)
]


def into(vectors, yaw):
    plan = (vectors[..., 0] + 1j * vectors[..., 1]) * np.exp(-1j * yaw)
    return np.stack(np.broadcast_arrays(plan.real, plan.imag, vectors[..., 2]), -1)


def boxes_at(scene, index):
    """Each box in the sensor's frame as each column finds it, (boxes, columns, 7)."""
    way, movers = scene
    start, end = (
        np.array(movers(t) + HOUSES) - [way(t), 0, 0, 0, 0, 0, 0]
        for t in (index / 10, index / 10 + 0.1)
    )
    return start[:, None] + (end - start)[:, None] * np.arange(WIDTH)[:, None] / WIDTH


@cache
def scan_at(scene, index):
    ranges = np.where(RAYS[..., 2] < 0, -HEIGHT / RAYS[..., 2], np.inf)
    for each in boxes_at(scene, index):
        aside = np.abs(RAYS[8, :, 0] * each[:, 1] - RAYS[8, :, 1] * each[:, 0])
        at = np.flatnonzero(aside < np.hypot(each[:, 3], each[:, 4]))
        centre, rays = into(each[at, :3], each[at, 6]), into(RAYS[:, at], each[at, 6]) + 1e-12
        faces = np.array([(centre - each[at, 3:6]) / rays, (centre + each[at, 3:6]) / rays])
        enter, leave = faces.min(0).max(-1), faces.max(0).min(-1)
        hit = (enter > 0) & (enter < leave)
        ranges[:, at] = np.minimum(ranges[:, at], np.where(hit, enter, np.inf))
    ranges = np.where(ranges < 90, ranges, np.nan)
    ranges += np.random.default_rng(index).normal(0, 0.01, ranges.shape)
    return records(RAYS * ranges[..., None], ranges)


def play(scans, lookahead=0, **settings):
    stamped = ((points, START + index * TICK) for index, points in enumerate(scans))
    results = Upsampler(layout="annotated", threads=1, **settings).run(stamped, lookahead)
    return [each.cloud.points[0] for each in results]


def clouds_of(scene, count, **settings):
    return play([scan_at(scene, index) for index in range(count)], **settings)


def clearance(cloud, scene, index):
    """Each point's distance from the nearest box or the ground."""
    points = xyz(cloud)
    column = ((np.pi - np.arctan2(cloud["y"], cloud["x"])) / (2 * np.pi) * WIDTH).astype(int)
    least = points[:, 2] + HEIGHT
    for each in boxes_at(scene, index):
        far = np.flatnonzero(least > 0.05)
        then = each[column[far] % WIDTH]
        outside = np.abs(into(points[far] - then[:, :3], then[:, 6])) - then[:, 3:6]
        least[far] = np.minimum(least[far], np.linalg.norm(outside.clip(0), axis=1))
    return least


def ghosts(cloud, scene, index):
    """Earlier points within 25 m that are over 0.3 m from everything."""
    earlier = cloud[(cloud["source"] >= STANDING) & (np.hypot(cloud["x"], cloud["y"]) < 25)]
    return int((clearance(earlier, scene, index) > 0.3).sum())


def rest(t):
    return 0.0


def cruise(t):
    return 6.0 * t


def braking(t, speed=6.0, start=1.0, seconds=1.2):
    slowing = np.clip(t - start, 0, seconds)
    return speed * (min(t, start) + slowing - slowing**2 / (2 * seconds))


def starting(t, start, acceleration=2.0):
    return acceleration * max(t - start, 0) ** 2 / 2


def turning(t):
    angle = np.clip((t - 1) * 0.7, 0, np.pi / 2)
    return car(8 + 5 * min(t - 1, 0) + 7 * np.sin(angle), -3 + 7 * (1 - np.cos(angle)), angle)


END = braking(9)
PASSING = rest, lambda t: car(-2 + 10 * t, -4)
# Each scene, and the scans that are judged.
SCENES = {
    "a car follows": ((cruise, lambda t: car(6 * t - 8, 0.4)), 4, 16),
    "a car ahead moves off": ((braking, lambda t: car(END + 6.5 + starting(t, 2.6), 0)), 26, 42),
    "a far car moves off": ((braking, lambda t: car(END + 19 + starting(t, 2.6), 0)), 26, 42),
    "a car creeps away": ((braking, lambda t: car(END + 9 + 0.22 * max(t - 2.3, 0), 0)), 36, 52),
    "the car beyond the next leaves": (
        (braking, lambda t: car(END + 7, 0) + car(END + 14 + starting(t, 2.6), 0)),
        30,
        48,
    ),
    "a car brakes hard": ((cruise, lambda t: car(15 + braking(t, 13, 1, 1.5), 3.2)), 10, 28),
    "a car turns": ((rest, turning), 10, 32),
    "a car stops behind a lorry": (
        (
            rest,
            lambda t: box(10, 0, 2.5, 12, 0, 3) + car(24, braking(t, 8, 1.4, 0.5) - 22, np.pi / 2),
        ),
        12,
        26,
    ),
    "a bus crosses": ((cruise, lambda t: box(19, 12 - 9 * t, 2.5, 11, 0.3, 3.2)), 6, 22),
    "two people pass": ((rest, lambda t: person(6, 1.5 * t - 2) + person(6.6, 2 - 1.5 * t)), 8, 24),
    "a person steps aside": (
        (lambda t: 2 * t, lambda t: person(6.5, 1.6 * max(t - 1.5, 0))),
        14,
        32,
    ),
    "a person walks behind a bonnet": (
        (
            lambda t: 3 * t,
            lambda t: box(18, 0, 1.8, 4.3, 0.2, 1) + person(19.6, 1.4 * t - 1.5),
        ),
        4,
        18,
    ),
    "two people walk behind a low wall": (
        (
            lambda t: 3 * t,
            lambda t: box(15, 1, 0.3, 10, 0, 1) + box(16.5, 1.4 * t - 1.2, 0.35, 1, 0, 1.75),
        ),
        4,
        14,
    ),
    "a crowd": (
        (
            rest,
            lambda t: [
                part
                for n in range(9)
                for part in person(
                    6 + 0.7 * (n % 3), 0.8 * (n // 3) + (n % 2 * 2 - 1) * (1.3 * t - 1)
                )
            ],
        ),
        4,
        18,
    ),
}


@pytest.mark.parametrize("name", SCENES)
def test_no_ghost_is_left(name):
    scene, first, count = SCENES[name]
    clouds = clouds_of(scene, count)
    assert max(ghosts(clouds[index], scene, index) for index in range(first, count)) <= 8


def test_a_passing_car_is_made_dense_and_has_its_velocity():
    cloud = clouds_of(PASSING, 20)[-1]
    near = (np.abs(cloud["x"] - 17.5) < 2.6) & (np.abs(cloud["y"] + 4) < 1.3) & (cloud["z"] > -1.65)
    measured, generated, standing, carried = (
        cloud[near & (cloud["source"] == n)] for n in range(4)
    )
    assert len(carried) == np.count_nonzero(cloud["source"] == MOVING) > 5 * len(measured) > 50
    assert not len(standing)
    assert np.percentile(clearance(carried, PASSING, 19), 95) < 0.1
    assert 0.09 < carried["age"].min() < 1 < carried["age"].max() < 1.6
    for each in (measured, generated, carried):
        assert (np.median(each["vx"]), np.median(each["vy"])) == pytest.approx((10, 0), abs=0.3)
    assert not cloud["vx"][~near & (np.abs(cloud["y"] + 4) > 2)].any()


def test_the_default_layout_draws_on_carried_points_too():
    def on_car(**settings):
        cloud = clouds_of(PASSING, 20, **settings)[-1]
        cloud = cloud[(cloud["source"] == 1) & (cloud["z"] > -1.5) & (np.abs(cloud["y"] + 4) < 2)]
        return np.count_nonzero(clearance(cloud[cloud["x"] > 12], PASSING, 19) < 0.03)

    assert on_car() > 1.15 * on_car(memory=0)


@pytest.mark.parametrize(("roll", "pitch", "yaw"), [(0, 0, 2), (0.05, 0.15, 0), (np.pi, 0, 1)])
def test_the_velocity_is_over_the_ground_and_along_the_clouds_axes(roll, pitch, yaw):
    from transforms3d.euler import euler2mat

    scene = cruise, lambda t: car(9 + 9 * t, 3.5)
    turn = euler2mat(roll, pitch, yaw)
    scans = []
    for index in range(12):
        x, y, z = np.moveaxis(xyz(scan_at(scene, index)) @ turn.T, -1, 0)
        scans.append(changed(scan_at(scene, index), x=x, y=y, z=z))
    cloud = play(scans)[-1]
    carried = cloud[cloud["source"] == MOVING]
    velocity = np.median(carried["vx"]), np.median(carried["vy"])
    assert velocity == pytest.approx((turn @ (9, 0, 0))[:2], abs=0.4)


def test_lookahead_tracks_backwards():
    scene = rest, lambda t: car(24 - 10 * t, -4, np.pi)
    first = clouds_of(scene, 9, lookahead=8)[0]
    carried = first[first["source"] == MOVING]
    assert len(carried) > 50
    assert (carried["age"] < 0).all()
    assert np.median(carried["vx"]) == pytest.approx(-10, abs=0.5)
    assert ghosts(first, scene, 0) == 0


def test_a_far_car_is_carried_while_it_falls_between_the_beams_but_not_for_long():
    scene = rest, lambda t: box(18 + 12 * t, -4, 4.3, 1.8, 0.3, 1.0)
    clouds = clouds_of(scene, 20)[10:]
    seen = [(each["vx"] > 1)[each["source"] == 0].any() for each in clouds]
    counts = [np.count_nonzero(each["source"] == MOVING) for each in clouds]
    assert min(counts[seen.index(False) :][:2]) > 10, (seen, counts)
    assert counts[-2:] == [0, 0]


def test_parked_cars_stand_and_keep_their_earlier_points():
    scene = cruise, lambda t: [part for x in range(0, 36, 6) for part in car(x, -4)]
    clouds = clouds_of(scene, 20)
    assert not any(each["vx"].any() or each["vy"].any() for each in clouds)
    cloud = clouds[-1]
    on_cars = cloud[(np.abs(cloud["y"] + 4) < 1) & (cloud["z"] > -1.5)]
    assert np.count_nonzero(on_cars["source"] == STANDING) > np.count_nonzero(
        on_cars["source"] == 0
    )


def test_spray_is_not_carried():
    random = np.random.default_rng(0)

    @cache
    def drops(t):
        places = random.uniform((6, -2, 0.4), (10, 2, 1.6), (40, 3))
        return [part for x, y, z in places for part in box(x, y, 0.08, 0.08, z, z + 0.2)]

    scene = rest, drops
    assert max(np.count_nonzero(each["source"] == MOVING) for each in clouds_of(scene, 14)) <= 8


def test_lost_packets_neither_erase_the_map_nor_make_things_move():
    scene = cruise, lambda t: car(16, 4)
    scans = [scan_at(scene, index) for index in range(14)]
    lost = np.s_[:, 380:480]
    whole, holed = play(scans), play([*scans[:10], blanked(scans[10], lost), *scans[11:]])

    def old_on_car(cloud):
        near = (np.abs(cloud["y"] - 4) < 1) & (np.abs(cloud["x"] - 9) < 3) & (cloud["z"] > -1.5)
        return np.count_nonzero(near & (cloud["age"] > 0.15))

    assert old_on_car(holed[11]) > 0.8 * old_on_car(whole[11]) > 50
    assert not any(each["vx"].any() for each in holed)


def test_a_thing_that_moves_stays_out_of_the_map_and_so_out_of_the_pose():
    scene = cruise, lambda t: box(7 * t, 3.5, 14, 2.5, 0.3, 3.1)
    upsampler = Upsampler()
    results = [upsampler.process(scan_at(scene, n), START + n * TICK) for n in range(18)]
    assert {each.status for each in results[1:]} == {Status.OK}
    np.testing.assert_allclose(results[-1].pose, planar_pose(10.2, 0, 0), atol=0.1)
    _, y, z = upsampler.memory.last.map.seen_from(np.eye(4))
    assert np.count_nonzero((np.abs(y - 3.5) < 1.5) & (z > -1.4)) < 20


def test_a_roof_that_keeps_pace_stays_out_of_the_map_even_without_a_track():
    scene = cruise, lambda t: car(6 * t + 7, 0)
    upsampler = Upsampler()
    for index in range(6):
        recall = upsampler.remember(upsampler.project(scan_at(scene, index), START + index * TICK))

    def on_roof(x, y, z):
        return np.count_nonzero(
            (np.abs(x - 6.7) < 1) & (np.abs(y) < 0.7) & (np.abs(z + 0.35) < 0.03)
        )

    raised = recall.things.level.returns.pixel
    entering = standing_points(recall.scan, recall.flags, raised, raised[:0])
    assert on_roof(*recall.scan.xyz) > 20
    assert on_roof(*entering.values[:3]) == 0


def test_tracks_and_their_points_are_bounded():
    def crowd(t):
        places = np.arange(400)
        spots = 4 * np.sqrt(places / 3 + 1) * np.exp(2.4j * places)
        near = [part for n in range(12) for part in car(6 * (n // 2) - 15 + 5 * t, n % 2 * 6 - 3)]
        return near + [
            p for z in spots[abs(spots.imag) > 5] for p in person(z.real + t, z.imag / 4.5)
        ]

    upsampler = Upsampler()
    for index in range(14):
        last = upsampler.remember(
            upsampler.project(scan_at((rest, crowd), index), START + index * TICK)
        )
    assert 8 < last.things.moving < len(last.things.tracks.state) <= tracks.MOST_TRACKS
    assert tracks.MOST_POINTS / 3 < last.things.tracks.points.shape[1] <= tracks.MOST_POINTS


def test_a_forest_of_posts_gets_no_more_than_the_most_tracks():
    ranges = np.where(np.arange(WIDTH) % 3 > 0, 10 + np.arange(WIDTH) // 3 % 20 * 2.5, np.nan)
    ranges = np.fmin(
        ranges / np.hypot(RAYS[..., 0], RAYS[..., 1]),
        np.where(RAYS[..., 2] < 0, -HEIGHT / RAYS[..., 2], np.nan),
    )
    upsampler = Upsampler()
    recall = upsampler.remember(upsampler.project(records(RAYS * ranges[..., None], ranges), START))
    assert recall.things.level.returns.segment.max() > tracks.MOST_TRACKS
    assert len(recall.things.tracks.state) == tracks.MOST_TRACKS


@given(st.integers(0, 999))
def test_returns_that_touch_from_above_share_a_segment(seed):
    random = np.random.default_rng(seed)
    points = random.uniform((-9, -9, 0), (9, 9, 4), (8 * 64, 3)).T.astype("f4").copy()
    ranges = np.linalg.norm(points, axis=0).reshape(8, 64)
    found = returns_of(points, ranges, np.zeros(64, "f4"), np.zeros((72, 72), "f4"))
    np.testing.assert_array_equal(
        found.pixel, np.flatnonzero((points[2] > 0.25) & (points[2] < 3.2))
    )
    plan = found.xyz[0] + 1j * found.xyz[1]
    touching = np.abs(plan[:, None] - plan) < 0.35
    assert (found.segment[:, None] == found.segment)[touching].all()
    assert set(found.segment) == set(range(found.segment.max() + 1)) != {0}


def test_a_bus_that_vanishes_into_a_wall_leaves_no_tail_before_it():
    wall = box(12.5, 0, 1, 30, 0, 6)
    scene = rest, lambda t: wall + box(17.67 + 9 * (not 0.55 < t < 0.75), 0, 12, 2.5, 0.3, 3)
    assert ghosts(clouds_of(scene, 10)[-1], scene, 9) == 0


def test_a_far_cars_bumper_is_not_taken_for_the_ground():
    ranges = np.where(RAYS[..., 2] < 0, -HEIGHT / RAYS[..., 2], 0).astype("f4")
    ranges[9, 500:524] = 28.5  # this beam would meet the ground at 34 m
    points = (np.moveaxis(RAYS, -1, 0) * ranges + np.array([0, 0, HEIGHT])[:, None, None]).astype(
        "f4", order="C"
    )
    traffic = np.array([[29.0], [0], [0]], "f4")
    heights = [
        terrain_of(points, ranges, each).ravel()[patch_of(28.5, 0)]
        for each in (traffic[:, :0].copy(), traffic)
    ]
    assert heights[0] > 0.1 > abs(heights[1]) * 3


def test_a_van_that_drives_onto_a_scrap_of_its_own_side_keeps_its_track():
    vans = (((6 + 0.8 * n, -3, -1.5), (11 + 0.8 * n, -1, 0.4)) for n in range(4))
    *_, cloud = play(dense_scan(0, still, [*BOXES, van])[::4] for van in vans)
    assert np.median(cloud["vx"][cloud["source"] == MOVING]) == pytest.approx(8, abs=0.5)


def test_a_track_that_is_jolted_twice_carries_only_its_last_scan(monkeypatch):
    scene = rest, lambda t: car(24 - 10 * t, -4, np.pi)

    def oldest():
        cloud = clouds_of(scene, 8)[-1]
        return cloud["age"][cloud["source"] == MOVING].max()

    assert oldest() > 0.4
    monkeypatch.setattr(judgement, "note_jolts", lambda state, *_: state["hits"] == 8)
    assert oldest() == pytest.approx(0.1)
