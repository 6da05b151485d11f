"""Things that move leave nothing behind, in the map or in a detector's cloud."""

import numpy as np
import pytest
from driving import BOXES, DETECTOR, START, TICK, dense_scan, driven, last, still
from support import changed, returns, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.memory.local_map import STEADY
from lidar_sr_ros.output.carry import carry

AROUND = [*BOXES[-2:], ((-30, 14, -2), (40, 15, 9)), ((-30, -15, -2), (40, -14, 9))]


def creeping(seconds):
    return 3 * seconds, 0, 0


def count(points, low, high):
    return int(((points > low) & (points < high)).all(1).sum())


def in_world(flat, index, speed=3):
    """To within the 0.15 m that the sensor moves in half a sweep."""
    return returns(flat) + np.array([speed * (index + 0.5) / 10, 0, 0])


def mapped(recall):
    """The map that a scan was given, in the frame of the first."""
    return recall.map.seen_from(np.eye(4)).T


@pytest.mark.parametrize("speed", [-8, 3, 12])
def test_a_van_that_crosses_leaves_no_trail(speed):
    def van(index):
        y = speed * (index - 11) / 10
        return np.array([(17, y - 2, -1.6), (19, y + 2, 0.4)])

    cloud, flat, _ = last(
        [dense_scan(index, creeping, [*AROUND, van(index)]) for index in range(12)], **DETECTOR
    )
    for each in (cloud, flat):
        points = in_world(each, 11)
        assert (
            count(points, (16, -13, -1.5), (20, 13, 1))
            == count(points, (16, -2.4, -1.5), (20, 2.4, 1))
            > 0
        )


def test_what_a_scan_saw_through_is_erased_for_good():
    """The van leaves, and then a nearer one hides its place."""
    van, nearer = ((17, -2, -2), (19, 2, 0.4)), ((12, -3, -2), (13, 3, 2))
    things = [[van]] * 6 + [[]] + [[nearer]] * 2
    results = list(
        driven(
            [dense_scan(n, creeping, AROUND + each) for n, each in enumerate(things)], **DETECTOR
        )
    )
    assert count(mapped(results[6][2]), (16, -3, -1.4), (20, 3, 1)) > 50
    assert count(mapped(results[8][2]), (16, -3, -1.4), (20, 3, 1)) == 0
    assert count(in_world(results[8][1], 8), (16, -3, -1.4), (20, 3, 1)) == 0


def test_most_of_the_foot_of_a_thing_goes_with_it_where_no_beam_can_pass_below():
    van = ((12, -2, -2), (14, 2, 0.4))
    scans = [dense_scan(n, creeping, AROUND + [van] * (n < 6)) for n in range(8)]
    *_, (_, before), (_, after) = driven(scans)
    foot = (11, -1.8, -1.7), (15, 1.8, -1.3)
    assert count(mapped(after), *foot) < 0.15 * count(mapped(before), *foot)


def test_a_car_that_drives_off_behind_another_is_soon_forgotten():
    car, nearer = ((20, -1, -2), (24, 1, 0.2)), ((14, -4, -2), (15, 4, 2))
    things = [[car]] * 6 + [[nearer]] * 9
    results = list(
        driven(
            [dense_scan(n, creeping, AROUND + each) for n, each in enumerate(things)], **DETECTOR
        )
    )
    left = [
        count(in_world(flat, n), (19, -2, -1.5), (25, 2, 1))
        for n, (_, flat, _) in enumerate(results)
    ]
    assert left[7] > 5  # for a moment, it fills what is hidden
    assert left[13:] == [0, 0]


@pytest.mark.parametrize(("pose_at", "speed"), [(still, 0), (creeping, 3)])
@pytest.mark.parametrize("pace", [1.0, 5.0])
def test_a_person_who_comes_nearer_leaves_nothing_behind(pose_at, speed, pace):
    def person(index):
        x = 9 + speed - pace * (index - 9) / 10
        return (x, -0.3, -2), (x + 0.3, 0.3, 0)

    scans = [dense_scan(index, pose_at, [*AROUND, person(index)]) for index in range(10)]
    _, flat, recall = last(scans, **DETECTOR)
    behind = (9.5 + speed, -1, -1.3), (20, 1, 1)  # above the shins, which border on the ground
    assert count(in_world(flat, 9, speed), *behind) == count(
        in_world(last(scans, memory=0)[0], 9, speed), *behind
    )
    if pace > 2:  # it stands where earlier scans saw free space, so it does not even enter the map
        assert count(mapped(recall), (0, -1, -1.5), (20, 1, 1)) == 0


def test_the_vehicles_own_roof_leaves_no_trail():
    def roof(index):
        along = 3 * (index + 0.5) / 10
        return (along - 2.6, -1, -0.6), (along + 2.6, 1, -0.5)

    cloud, flat, _ = last(
        [dense_scan(index, creeping, [*AROUND, roof(index)]) for index in range(10)], **DETECTOR
    )
    under = (-1.2, -1, -0.7), (1.2, 1, -0.3)  # where no beam looks
    assert count(returns(cloud), (-3, -1, -0.7), (3, 1, -0.3)) > 100
    assert count(returns(flat), *under) == count(returns(cloud), *under) == 0


def test_an_earlier_point_that_the_dense_cloud_sees_through_is_left_out(drive):
    _, recall = last(drive[:5])
    visible = recall.earlier.doubt == Doubt.NONE
    counts = []
    for distance in (0, 99):
        ranges = np.full((16, 3, 512), distance, np.float32)
        carried, _ = carry(recall.scan, recall.earlier, visible, ranges)
        counts.append(np.count_nonzero(carried.generated_pixels(recall.scan.shape)[0] % 4 == 2))
    assert counts[0] > 100
    assert counts[1] == 0


def test_motion_spreads_along_an_upright_surface():
    """Earlier beams passed over a wall, so only the top of what rises before it shows as new."""
    wall, newcomer = ((12, -3, -2), (13, 3, -0.2)), ((11.9, -1, -2), (12.5, 1, 1.5))
    things = [[wall]] * 4 + [[wall, newcomer]] * 2
    scans = [dense_scan(n, still, AROUND + each) for n, each in enumerate(things)]
    points = mapped(last(scans)[1])
    measured = returns(scans[-1][::4])
    front = (11.8, -0.8, -0.2), (11.95, 0.8, 2)
    assert count(measured, *front) > 30
    assert count(points, *front) == 0


def test_the_vehicles_own_roof_is_known_though_the_first_column_shifts():
    upsampler = Upsampler()
    for index in range(6):
        points = dense_scan(index)[::4]
        roof = xyz(points[-2:, 100:160])
        roof *= 0.4 / -roof[..., 2:]
        points = changed(
            points, np.s_[-2:, 100:160], **dict(zip("xyz", np.moveaxis(roof, -1, 0), strict=True))
        )
        points = np.roll(points, 70 * index, 1)
        points["t"] = 0
        recall = upsampler.remember(upsampler.project(points, START + index * TICK))
    on_roof = (recall.scan.range > 0) & (recall.scan.range < 2)
    assert recall.scans
    assert on_roof.sum() == 120
    assert not (recall.flags[on_roof] & STEADY).any()
