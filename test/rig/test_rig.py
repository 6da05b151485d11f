"""The mount and the poses from tf, and what the scans say of a mount."""

import numpy as np
import pytest
from driving import START, TICK, brisk, dense_scan
from hypothesis import given
from hypothesis import strategies as st
from rosbags.rosbag2 import Writer
from support import as_set, planar_pose, returns, scan, xyz
from transforms3d.quaternions import mat2quat

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.errors import PoseError, SettingError
from lidar_sr_ros.memory import validate
from lidar_sr_ros.recordings.bag_writer import header_of, write_cloud
from lidar_sr_ros.recordings.events import CLOUD, TF, TYPES, Stamped
from lidar_sr_ros.rig.transforms import Transforms, matrix_of, mount_of

mounts = st.tuples(*[st.floats(-3, 3)] * 4, st.floats(-1.5, 1.5), st.floats(-3, 3))
BACKWARDS = (1, 0, 1.8, 0, 0, np.pi)
WALLS = [((-200, 3, -2), (300, 4, 2)), ((-200, -4, -2), (300, -3, 2))]


def straight(seconds):
    return 8 * seconds, 0, 0


@given(mounts, mounts, mounts)
def test_a_transform_goes_up_one_branch_and_down_the_other(a, b, c):
    tree, (a, b, c) = Transforms(), map(matrix_of, (a, b, c))
    tree.add("/base", "mast", a)
    tree.add("mast", "/lidar", b)
    tree.add("base", "camera", c)
    tree.add("base", "camera", np.full((4, 4), np.nan))
    np.testing.assert_allclose(tree.between("camera", "lidar"), np.linalg.inv(c) @ a @ b, atol=1e-9)
    np.testing.assert_allclose(matrix_of(mount_of(a)), a, atol=1e-9)
    assert tree.between("odom", "lidar") is None
    assert tree.between("", "") is None


def test_a_moving_link_is_interpolated_and_a_loop_ends():
    tree = Transforms()
    tree.add("base", "lidar", planar_pose(1, 0, 0))
    for tick in (1, 2):
        tree.add("odom", "base", planar_pose(tick, 0, 0), tick * TICK)
    assert tree.between("odom", "lidar", 15 * TICK // 10)[0, 3] == pytest.approx(2.5)
    with pytest.raises(PoseError, match="old"):
        tree.between("odom", "lidar", 90 * TICK)
    assert tree.between("base", "lidar", 90 * TICK)[0, 3] == 1
    tree.add("lidar", "odom", np.eye(4))
    assert tree.between("map", "lidar") is None


def detected(upsampler, points):
    (cloud,) = upsampler.process(points, frame_id="os_lidar").values()
    return xyz(cloud.points)


@pytest.mark.parametrize(
    ("base", "height"), [("base_footprint", 1.8), ("base_link", 1.8), ("base_link", 1.2)]
)
def test_the_mount_comes_from_tf_and_the_ground_settles_its_height(clean, base, height):
    upsampler = Upsampler(layout="pv-rcnn")
    with pytest.raises(SettingError, match="needs mount"):
        detected(upsampler, clean[0])
    upsampler.add_transform(base, "os_lidar", matrix_of((1, 0, height, 0, 0, np.pi)))
    expected = detected(Upsampler(layout="pv-rcnn", mount=BACKWARDS), clean[0])
    np.testing.assert_allclose(detected(upsampler, clean[0]), expected, atol=0.01)


def test_a_setting_goes_before_tf(clean):
    upsampler = Upsampler(layout="pv-rcnn", mount=BACKWARDS)
    before = detected(upsampler, clean[0])
    upsampler.add_transform("base_link", "os_lidar", np.eye(4))
    np.testing.assert_array_equal(detected(upsampler, clean[0]), before)


@pytest.mark.parametrize(
    ("mount", "cause"),
    [
        ((0, 0, 1.8, 0, 0, 0), ""),
        ((0, 0, 1.7, 0.02, 0.03, 0), ""),
        ((0, 0, 1.0, 0, 0, 0), "z 1.80, not 1.00"),
        ((0, 0, 1.8, 0, 0.15, 0), "roll"),
        ((0, 0, 1.8, np.pi, 0, 0), "roll"),
    ],
)
def test_the_ground_shows_a_wrong_height_or_tilt(clean, mount, cause):
    upsampler = Upsampler(layout="pv-rcnn", mount=mount, model="bilinear")
    for _ in range(5):
        upsampler(clean[0])
    assert cause in upsampler.rig.problem
    assert bool(cause) == bool(upsampler.rig.problem)


def test_a_cloud_in_the_vehicles_frame_has_a_mount_of_zeros():
    upsampler = Upsampler(layout="pv-rcnn", mount=(0,) * 6)
    cloud = upsampler(returns(scan()) + np.float32([1, 0, 1.8]))
    assert not upsampler.rig.problem
    assert np.percentile(cloud["z"], 10) == pytest.approx(-1.73, abs=0.02)


@pytest.mark.parametrize("yaw", [0, np.pi, np.pi / 2])
def test_the_direction_of_travel_shows_a_wrong_yaw(yaw, caplog):
    upsampler = Upsampler(layout="pv-rcnn", mount=(0, 0, 1.8, 0, 0, yaw))
    for index in range(19):
        upsampler.process(dense_scan(index, brisk)[::4], START + index * TICK)
    assert ("travel gives yaw" in upsampler.rig.problem) == bool(yaw)
    assert caplog.text.count("the mount looks wrong") == bool(yaw)


def transforms(parent, child, pose, stamp):
    kind, (w, *vector) = TYPES.types, mat2quat(pose[:3, :3])
    motion = kind["geometry_msgs/msg/Transform"](
        kind["geometry_msgs/msg/Vector3"](*pose[:3, 3]),
        kind["geometry_msgs/msg/Quaternion"](*vector, w),
    )
    link = kind["geometry_msgs/msg/TransformStamped"](header_of(stamp, parent), child, motion)
    return TYPES.serialize_cdr(kind[TF]([link]), TF)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_bags_tf_gives_the_mount_and_carries_the_map_through_a_corridor(cli, tmp_path, frozen):
    end = [((-12, -4, -2), (-11, 4, 2))]
    with Writer(tmp_path / "in", version=9) as writer:
        clouds, moving, static = (
            writer.add_connection(name, kind, typestore=TYPES)
            for name, kind in (("/points", CLOUD), ("/tf", TF), ("/tf_static", TF))
        )
        for index in range(10):
            stamp, points = (
                START + index * TICK,
                dense_scan(index, straight, WALLS + end * (index < 6))[::4],
            )
            pose = planar_pose(*straight((index + 1) / 10 * (not frozen)))
            writer.write(moving, stamp, transforms("odom", "base_link", pose, stamp + TICK))
            writer.write(clouds, stamp + 1, write_cloud(Stamped(points, stamp, "os_lidar")))
        writer.write(
            static,
            stamp + 2,
            transforms("base_link", "os_lidar", matrix_of((0, 0, 1.8, 0, 0, 0)), 0),
        )
    status, printed = cli(
        "upsample", tmp_path / "in", tmp_path / "out", "--layout", "pv-rcnn", "--format", "npy"
    )
    assert status == 0, printed
    assert "10 scans upsampled, 0 skipped" in printed
    assert ("without memory" in printed) == ("odometry disagrees" in printed) == frozen
    last = np.load(tmp_path / "out/000009.npy")
    np.testing.assert_allclose(
        np.sort(last[: len(as_set(points)), 2]), np.sort(returns(points)[:, 2]) + 0.07, atol=1e-4
    )


@pytest.mark.parametrize("parent", ["lidar", "/lidar", ""])
def test_a_link_that_tf2_would_ignore_erases_no_good_one(parent):
    tree = Transforms()
    tree.add("base_link", "lidar", matrix_of(BACKWARDS))
    tree.add(parent, "lidar", np.eye(4))
    np.testing.assert_allclose(tree.between("base_link", "lidar"), matrix_of(BACKWARDS))


def test_a_mount_that_comes_once_a_second_serves_every_scan():
    tree = Transforms()
    for second in (1, 2):
        tree.add("base_link", "lidar", matrix_of(BACKWARDS), second * 10**9)
    for stamp in (1.5e9, 2.9e9):
        np.testing.assert_allclose(
            tree.between("base_link", "lidar", int(stamp)), matrix_of(BACKWARDS), atol=1e-9
        )
    with pytest.raises(PoseError, match="old"):
        tree.between("base_link", "lidar", 9 * 10**9)


def through_a_corridor(told, count=11, clock=0):
    upsampler = Upsampler(odometry_topic="/odom", odometry_mount=(0,) * 6)
    end = [((-12, -4, -2), (-11, 4, 2))]
    for index in range(count):
        upsampler.add_pose(
            clock + START + (index + 1) * TICK, planar_pose(*straight(told((index + 1) / 10)))
        )
        points = dense_scan(index, straight, WALLS + end * (index < 6))[::4]
        result = upsampler.process(points, START + index * TICK)
    return result


def test_an_odometry_that_freezes_in_a_corridor_is_named_and_not_followed(caplog):
    assert through_a_corridor(lambda seconds: seconds).status is Status.OK
    assert "odometry" not in caplog.text.replace("no odometry has arrived", "").replace(
        "odometry is not used: ", ""
    )
    assert through_a_corridor(lambda seconds: min(seconds, 0.8)).status is Status.FEATURELESS
    assert "stopped dead" in caplog.text


def test_trust_in_an_odometry_expires(monkeypatch):
    monkeypatch.setattr(validate, "LONGEST_TRUST", 0.3)
    result = through_a_corridor(lambda seconds: seconds)
    assert result.status is Status.FEATURELESS
    assert "not borne the odometry out" in result.odometry_problem


def test_a_lidar_on_its_own_clock_is_told_which_setting_to_change():
    assert "timestamp_mode" in through_a_corridor(lambda s: s, 3, 17 * 10**17).odometry_problem
