"""Poses that are wrong, or cannot be had, never make a cloud worse than one scan's."""

import numpy as np
import pytest
from driving import (
    BOXES,
    DETECTOR,
    MOUNT,
    START,
    TICK,
    WITH_ODOMETRY,
    dense_scan,
    driven,
    last,
    misses,
    path,
    vehicle_pose,
)
from support import as_set, planar_pose, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.memory import registration
from lidar_sr_ros.memory.local_map import JOINED

WALLS = [((-200, 3, -2), (300, 4, 2)), ((-200, -4, -2), (300, -3, 2))]
ROOF = ((-200, -4, 2), (300, 4, 3))


def straight(speed):
    return lambda seconds: (speed * seconds, 0, 0)


def alone(dense):
    return Upsampler(memory=0)(dense[::4])


@pytest.mark.parametrize(
    "pose_at",
    [path, straight(30), straight(-12), lambda t: (3 * t, -5 * t, 1.0 * t)],
    ids=["bend", "fast", "back", "spin"],
)
def test_registration_follows_from_the_first_scan(pose_at):
    *_, (_, before), (_, after) = driven(dense_scan(index, pose_at) for index in range(6))
    true = np.linalg.inv(planar_pose(*pose_at(0.45))) @ planar_pose(*pose_at(0.55))
    found = np.linalg.inv(before.pose.matrix) @ after.pose.matrix
    assert after.scans == 5
    np.testing.assert_allclose(found[:3, 3], true[:3, 3], atol=0.03)
    np.testing.assert_allclose(found[:3, :3], true[:3, :3], atol=0.002)


@pytest.mark.parametrize(
    ("step", "elsewhere", "cause"),
    [
        (7, False, Status.GAP),
        (-3, False, Status.TIME_JUMPED_BACK),
        (0, False, Status.TIME_STOOD_STILL),
        (1, True, Status.MISFIT),
    ],
)
def test_a_break_falls_back_to_one_scan_and_the_memory_fills_again(drive, step, elsewhere, cause):
    upsampler = Upsampler(memory=3)
    for index in range(5):
        upsampler.process(drive[index][::4], START + index * TICK)
    assert upsampler.memory.last.scans == 3
    room = dense_scan(0, boxes=[((4, -9, -2), (5, 9, 9)), ((-9, 5, -2), (9, 6, 9))])
    first, second = (room, room) if elsewhere else drive[5:7]
    (cloud,) = upsampler.process(first[::4], START + (4 + step) * TICK).values()
    assert upsampler.memory.last.placement.status is cause
    np.testing.assert_allclose(xyz(cloud.points), xyz(alone(first)), atol=1e-3)
    upsampler.process(second[::4], START + (5 + step) * TICK)
    assert (upsampler.memory.last.scans, upsampler.memory.last.placement.status) == (1, Status.OK)


def test_unrelated_scans_with_regular_stamps_stand_alone():
    """They share the floor and both end walls."""
    random = np.random.default_rng(0)
    places = [
        [
            *(
                np.array(BOXES[:-2])
                + np.c_[random.uniform(-9, 9, (120, 2)), np.zeros(120)][:, None]
            ),
            *BOXES[-2:],
        ]
        for _ in range(6)
    ]
    scans = [dense_scan(0, straight(0), boxes) for boxes in places]
    for (cloud, flat, _), (plain, _) in zip(
        driven(scans, **DETECTOR), driven(scans, memory=0), strict=True
    ):
        assert as_set(flat) == as_set(cloud) == as_set(plain)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"late": 0.7}, "old"),
        ({"poses": lambda t: (vehicle_pose(t)[0], np.eye(4))}, "disagrees"),
        ({"odometry_mount": (*MOUNT[:5], MOUNT[5] - np.pi)}, "disagrees"),
        ({"odometry_mount": (*MOUNT[:3], np.pi / 2, 0, MOUNT[5])}, "disagrees"),
    ],
    ids=["stale", "frozen", "half turn", "rolled"],
)
def test_wrong_odometry_is_named_and_changes_no_point(drive, change, cause):
    cloud, recall = last(drive[:8], **WITH_ODOMETRY | change)
    assert cause in recall.placement.odometry_problem
    np.testing.assert_array_equal(xyz(cloud), xyz(last(drive[:8], memory=10)[0]))


@pytest.mark.parametrize("boxes", [[], WALLS, [*WALLS, ROOF]], ids=["field", "corridor", "tunnel"])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_place_without_features_gives_one_scans_cloud(boxes, frozen):
    low = ((14, -0.5, -2), (14.5, 0.5, -1.6))  # too small to hold the pose, and not to be smeared
    scans = [dense_scan(index, straight(8), [*boxes, low]) for index in range(6)]
    odometry = WITH_ODOMETRY | {"poses": lambda t: vehicle_pose(t, straight(0))} if frozen else {}
    cloud, flat, recall = last(scans, **DETECTOR, **odometry)
    assert recall.placement.status is Status.FEATURELESS
    assert as_set(flat) == as_set(cloud) == as_set(last(scans, memory=0)[0])


def test_odometry_that_has_proved_right_carries_the_map_through_a_corridor():
    end = [((-12, -4, -2), (-11, 4, 2))]
    scans = [dense_scan(index, straight(8), WALLS + end * (index < 6)) for index in range(10)]
    *_, (_, before), (_, after) = driven(
        scans, poses=lambda t: vehicle_pose(t, straight(8)), **WITH_ODOMETRY
    )
    assert after.scans > 5
    assert (after.pose.matrix - before.pose.matrix)[0, 3] == pytest.approx(0.8, abs=0.05)


def test_odometry_that_has_proved_right_must_still_fit_the_scans(drive):
    room = dense_scan(0, boxes=[((4, -9, -2), (5, 9, 9)), ((-9, 5, -2), (9, 6, 9))])
    *_, (_, before), (_, after) = driven([*drive[:6], room], **WITH_ODOMETRY)
    assert before.placement.record.trusted
    assert (after.placement.status.is_break, after.scans) == (True, 0)


@pytest.mark.parametrize("speed", [8, 9.5, 0])
def test_a_lorry_that_fills_the_view_does_no_harm(speed):
    def lorries(index):
        along = speed * (index + 0.5) / 10
        parts = [((-8, 1.5, -1.2), (8, 3.9, 2.2)), ((4, -1.3, -1.2), (16, 1.2, 2.2))]
        return np.array(parts) + np.array([along, 0, 0])

    scans = [dense_scan(index, straight(8), [*BOXES, *lorries(index)]) for index in range(4)]
    # Ranges are compared before the mask, which is the more wary of edges with memory.
    unmasked = Upsampler(memory=0, mask="none")
    both = zip(scans, driven(scans), driven(scans, mask="none"), strict=True)
    for dense, (cloud, _), (ranges, _) in both:
        assert misses(ranges, dense)[0] <= 1.02 * misses(unmasked(dense[::4]), dense)[0]
        assert misses(cloud, dense)[1] <= misses(alone(dense), dense)[1] + 10


@pytest.mark.parametrize("degrees", [-0.4, 0.4])
def test_thin_trunks_fix_the_heading(degrees):
    feet = np.random.default_rng(1).uniform(-30, 30, (150, 2))
    trunks = [((x, y, -2), (x + 0.15, y + 0.15, 6)) for x, y in feet if abs(y) > 3]
    upsampler = Upsampler()
    for index in range(4):
        points = dense_scan(index, straight(5), trunks)[::4]
        recall = upsampler.remember(upsampler.project(points, START + index * TICK))
    guess = planar_pose(1.5, 0, np.radians(degrees))
    found = registration.register(recall.map, recall.scan, guess).pose.matrix
    assert abs(np.degrees(found[1, 0])) < 0.1


def test_a_few_trunks_among_much_ground_take_half_of_a_registrations_points():
    flags = np.zeros(60_000, np.uint8)
    flags[np.random.default_rng(0).random(len(flags)) < 0.2] = JOINED
    index = registration._sample(flags, 3000)
    assert len(index) == 3000
    assert (np.diff(index) > 0).all()
    assert np.count_nonzero(flags[index]) == 1500
    assert len(registration._sample(flags[:100], 3000)) == 100
    assert len(registration._sample(flags[:0], 3000)) == 0
