from contextlib import ExitStack

import numpy as np
import pytest
from driving import BOXES, START, TICK, WITH_ODOMETRY, dense_scan, filled, misses, vehicle_pose
from rosbags.rosbag2 import Reader
from support import generated, scan, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.recordings.bag_writer import BagWriter, write_cloud
from lidar_sr_ros.recordings.events import (
    CLOUD,
    ODOMETRY,
    TYPES,
    Message,
    Stamped,
    Topic,
    read_cloud,
)


@pytest.fixture(scope="module")
def drive():
    return [dense_scan(index) for index in range(14)]


def last_cloud(scans, late=0.0, poses=vehicle_pose, **settings):
    """Poses arrive at 50 Hz, `late` seconds after the sweeps that they belong to."""
    upsampler = Upsampler(**settings)
    for index, dense in enumerate(scans):
        for tick in range(5):
            upsampler.add_pose(*poses((index + (tick + 1) / 5) / 10 - late))
        (cloud,) = upsampler.process(dense[::4], START + index * TICK).values()
    return cloud.points, upsampler.memory


@pytest.mark.parametrize("late", [0, 0.2, None], ids=["odometry", "late odometry", "registration"])
def test_earlier_scans_fill_what_one_scan_misses(drive, late):
    if late is None:
        pytest.importorskip("kiss_icp")
    settings = {"memory": 10} if late is None else WITH_ODOMETRY | {"late": late}
    cloud, memory = last_cloud(drive, **settings)
    (missed, floating), alone = (
        misses(cloud, drive[-1]),
        misses(Upsampler()(drive[-1][::4]), drive[-1]),
    )
    assert (memory.used, memory.problem) == (10, "")
    assert missed < 0.9 * alone[0]
    assert floating < 1.25 * alone[1]
    np.testing.assert_array_equal(xyz(cloud[::4]), xyz(drive[-1][::4]))


@pytest.mark.parametrize("speed", [-8, 3, 12])
def test_a_van_that_crosses_leaves_no_trail(speed):
    def van(index):
        y = speed * (index - 11) / 10
        return np.array([(17, y - 2, -1.6), (19, y + 2, 0.4)])

    scans = [dense_scan(index, boxes=[*BOXES[-2:], van(index)]) for index in range(12)]
    cloud, memory = last_cloud(scans, **WITH_ODOMETRY)
    ours, true = (np.linalg.norm(xyz(each), axis=-1) for each in (cloud, scans[-1]))
    on_van = true != np.linalg.norm(xyz(dense_scan(11, boxes=BOXES[-2:])), axis=-1)
    beside = np.convolve((on_van & (true > 0)).any(0), np.ones(5), "same") == 0
    in_lane = (np.abs(cloud["x"] + 0.11 * -cloud["y"] - 10.8) < 1.5) & (np.abs(cloud["y"]) < 3.5)
    assert memory.used == 10
    assert not (in_lane & beside & (ours < true - 1) & (cloud["z"] > -1.5)).any()


def test_standing_still_changes_nothing():
    def still(seconds):
        return 0 * seconds, 0, 0

    scans = [dense_scan(0, still)] * 4
    cloud, memory = last_cloud(scans, poses=lambda t: vehicle_pose(t, still), **WITH_ODOMETRY)
    assert memory.used == 3
    assert cloud.tobytes() == Upsampler()(scans[0][::4]).tobytes()


@pytest.mark.parametrize(
    ("step", "elsewhere", "cause"),
    [
        (7, False, "gap"),
        (-3, False, "jumped back"),
        (0, False, "stood still"),
        (1, True, "registration"),
    ],
)
def test_a_break_falls_back_to_one_scan_and_the_memory_fills_again(drive, step, elsewhere, cause):
    pytest.importorskip("kiss_icp")
    upsampler = Upsampler(memory=3)
    for index in range(5):
        upsampler.process(drive[index][::4], START + index * TICK)
    assert upsampler.memory.used == 3
    room = scan(
        np.linspace(16, -16, 64), boxes=[((4, -9, -2), (5, 9, 9)), ((-9, 5, -2), (9, 6, 9))]
    )
    first, second = (room, room) if elsewhere else drive[5:7]
    (cloud,) = upsampler.process(first[::4], START + (4 + step) * TICK).values()
    assert cause in upsampler.memory.problem
    np.testing.assert_allclose(xyz(cloud.points), xyz(Upsampler()(first[::4])), atol=1e-3)
    upsampler.process(second[::4], START + (5 + step) * TICK)
    assert (upsampler.memory.used, upsampler.memory.problem) == (1, "")


@pytest.mark.parametrize(
    ("change", "cause"), [({"late": 0.7}, "old"), ({"odometry_mount": (0,) * 6}, "mount is wrong")]
)
def test_poses_that_cannot_be_used_are_named(drive, change, cause):
    cloud, memory = last_cloud(drive[:8], **WITH_ODOMETRY | change)
    assert (memory.used, cause in memory.problem) == (0, True)
    assert generated(cloud).sum() == generated(Upsampler()(drive[7][::4])).sum()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "paper"}, "needs a model like fast"),
        ({"mask": "mc-dropout"}, "cannot do mask"),
        ({"memory_model": "fast"}, "no memory network"),
        ({"model": "memory"}, "give it as memory_model"),
        ({"odometry_mount": ()}, "needs odometry_mount"),
        ({"odometry_mount": (0, 0, 0, 0, 0, 180)}, "radians"),
    ],
)
def test_settings_that_do_not_go_with_memory_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Upsampler(**WITH_ODOMETRY | settings)


def test_a_bag_gives_what_the_library_gives(cli, tmp_path, drive):
    clouds, poses = Topic("/ouster/points", CLOUD), Topic("/odom", ODOMETRY)
    blank = b"\0\1\0\0" + bytes(8) + b"\1\0\0\0\0\0\0\0" * 2 + bytes(680)
    with ExitStack() as stack:
        writer = BagWriter(tmp_path / "in", "mcap", [clouds, poses], stack)
        for index, dense in enumerate(drive[:8], 1):
            for tick in range(5):
                pose = vehicle_pose((index - 1 + (tick + 1) / 5) / 10 - 0.2)
                message = filled(TYPES.deserialize_cdr(blank, ODOMETRY), *pose)
                writer.write(
                    Message(poses, index * TICK + tick, TYPES.serialize_cdr(message, ODOMETRY))
                )
            cloud = Stamped(dense[::4], START + (index - 1) * TICK, "os_lidar")
            writer.write(Message(clouds, index * TICK + 5, write_cloud(cloud)))
    words = "--memory", 10, "--odometry-mount", *WITH_ODOMETRY["odometry_mount"], "--odometry-topic"
    assert cli("upsample", tmp_path / "in", tmp_path / "out", *words, "/odom")[0] == 0
    with Reader(tmp_path / "out") as reader:
        *_, last = (data for each, _, data in reader.messages() if each.topic == "/lidar_sr/points")
    expected, memory = last_cloud(drive[:8], late=0.2, **WITH_ODOMETRY)
    assert memory.used == 7
    np.testing.assert_allclose(xyz(read_cloud(last).points), xyz(expected), atol=1e-3)
    assert (
        "the recording has /odom"
        in cli("upsample", tmp_path / "in", tmp_path / "x", *words, "/a")[1]
    )
