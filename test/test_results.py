"""What a result says of its scan and its points, by every way in."""

import pickle
from decimal import Decimal

import numpy as np
import pytest
from driving import DETECTOR, START, TICK, dense_scan, path
from numpy.lib.recfunctions import repack_fields
from support import as_set, changed, planar_pose, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.errors import RecordingError, SettingError
from lidar_sr_ros.experiments.drive import write_drive

SCANS = [dense_scan(index)[::4] for index in range(8)]
STAMPED = [(points, START + index * TICK) for index, points in enumerate(SCANS)]


def true_pose(index):
    return np.linalg.inv(planar_pose(*path(0.05))) @ planar_pose(*path(index / 10 + 0.05))


def moved(points, pose):
    x, y, z = np.moveaxis(xyz(points) @ pose[:3, :3].T + pose[:3, 3], -1, 0)
    return changed(points, x=x, y=y, z=z)


def test_a_result_maps_topics_to_clouds_and_has_the_stamp_the_status_and_the_pose():
    upsampler = Upsampler()
    results = [upsampler.process(*each) for each in STAMPED]
    assert [each.status for each in results] == [Status.FIRST_SCAN] + [Status.OK] * 7
    assert [each.stamp_ns for each in results] == [stamp for _, stamp in STAMPED]
    for index, each in enumerate(results):
        np.testing.assert_allclose(each.pose, true_pose(index), atol=0.04)
    copy = pickle.loads(pickle.dumps(results[-1]))
    assert (list(copy), copy.status) == (["/lidar_sr/points"], Status.OK)
    assert upsampler.process(SCANS[0]).status is Status.NO_STAMP
    alone = Upsampler(memory=0).process(*STAMPED[0])
    assert (alone.status, alone.pose) == (Status.MEMORY_OFF, None)


def test_each_pose_is_in_the_frame_of_its_own_cloud():
    base = planar_pose(1.0, 0.5, 2.0)
    stamped = [(moved(points, base), stamp) for points, stamp in STAMPED]
    outputs = ["topic=/detector layout=pv-rcnn", "topic=/safe measured_only=true"]
    *_, result = Upsampler(mount=(0, 0, 1.8, 0, 0, -2.0), extra_outputs=outputs).run(stamped)
    np.testing.assert_allclose(result.pose, base @ true_pose(7) @ np.linalg.inv(base), atol=0.05)
    np.testing.assert_array_equal(result["/safe"].pose, result.pose)
    level = planar_pose(0, 0, -2.0) @ base
    expected = level @ true_pose(7) @ np.linalg.inv(level)
    np.testing.assert_allclose(result["/detector"].pose, expected, atol=0.05)


def test_a_break_has_no_pose_and_the_path_goes_on_after_it():
    indices = [0, 1, 2, 3, 10, 11]
    results = list(Upsampler().run((dense_scan(n)[::4], START + n * TICK) for n in indices))
    assert (results[4].status, results[4].pose) == (Status.GAP, None)
    np.testing.assert_allclose(results[5].pose, true_pose(11), atol=0.4)


@pytest.mark.parametrize(
    ("settings", "words", "lookahead"),
    [
        ({}, [], 0),
        ({"measured_only": True}, ["--measured-only"], 0),
        ({"layout": "annotated"}, ["--layout", "annotated"], 2),
        (
            {"layout": "pv-rcnn", "mount": (0, 0, 1.8, 0, 0, 1)},
            ["--layout", "pv-rcnn", "--mount", 0, 0, 1.8, 0, 0, 1],
            0,
        ),
    ],
)
def test_run_gives_the_files_of_the_command(cli, tmp_path, settings, words, lookahead):
    bag, out = tmp_path / "bag", tmp_path / "out"
    write_drive(bag, [*SCANS[:3], SCANS[3][:, :0], *SCANS[4:]])
    words = "upsample", bag, out, "--format", "bin", "--lookahead", lookahead, *words
    assert cli(*words)[0] == cli(*words, "--overwrite")[0] == 0
    upsampler = Upsampler(**settings)
    upsampler.process(*STAMPED[5])  # a run begins afresh
    results = list(upsampler.run(bag, lookahead))
    files = sorted(out.glob("*.bin"))
    assert len(files) == 7
    assert [each.cloud.xyzi().tobytes() for each in results] == [f.read_bytes() for f in files]
    times = [Decimal(line) * 10**9 for line in (out / "times.txt").read_text().split()]
    assert times == [each.stamp_ns for each in results]
    poses = np.loadtxt(out / "poses.txt").reshape(-1, 3, 4)
    np.testing.assert_array_equal(poses, [each.pose[:3] for each in results])
    assert np.linalg.norm(poses[-1, :, 3]) == pytest.approx(4.5, abs=0.1)


def test_files_without_memory_get_a_line_each_and_no_pose(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(2):
        np.save(tmp_path / f"in/{index}.npy", repack_fields(SCANS[index]))
    extra = "--memory", 0, "--extra-outputs", "topic=/more layout=annotated"
    assert cli("upsample", tmp_path / "in", tmp_path / "out", *extra)[0] == 0
    for folder in (tmp_path / "out", tmp_path / "out/more"):
        assert (folder / "times.txt").read_text() == "1.000000000\n1.100000000\n"
        assert np.isnan(np.loadtxt(folder / "poses.txt")).sum(1).tolist() == [12, 12]


def test_an_iterable_goes_the_way_of_a_bag_even_if_it_reuses_its_buffer(tmp_path):
    def refilled():
        buffer = SCANS[0].copy()
        for index, points in enumerate(SCANS, 1):
            buffer[...] = points
            yield buffer, index * TICK

    write_drive(tmp_path / "bag", SCANS)
    ours, theirs = (list(Upsampler().run(each, 3)) for each in (refilled(), tmp_path / "bag"))
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one.cloud.xyzi(), other.cloud.xyzi())


def test_run_names_what_it_cannot_do():
    noise = np.random.default_rng(0).normal(0, 10, (3000, 3))
    results = list(Upsampler().run([(noise, 1), STAMPED[0]]))
    assert [each.status for each in results] == [Status.UNFIT, Status.FIRST_SCAN]
    assert list(Upsampler().run([])) == []
    with pytest.raises(RecordingError, match="do not lie"):
        list(Upsampler().run([(noise, 1)]))
    with pytest.raises(RecordingError, match=r"\(points, stamp_ns\)"):
        list(Upsampler().run(SCANS))
    with pytest.raises(SettingError, match="turns off"):
        Upsampler(memory=0).run(STAMPED, lookahead=1)


@pytest.mark.parametrize("rings", [True, False])
def test_five_floats_go_in(rings):
    points = SCANS[0][np.isfinite(SCANS[0]["x"])]
    fifth = points["ring"] if rings else points["t"] / 1e9
    five = np.c_[xyz(points), points["reflectivity"], fifth].astype("f4")
    cloud = Upsampler().process(five).cloud
    assert ("ring" if rings else "extra") in cloud.points.dtype.names
    plain = cloud.xyzi()
    assert (plain.dtype, plain.flags.c_contiguous, plain.flags.writeable) == ("f4", True, True)
    np.testing.assert_allclose(plain, Upsampler().process(five[:, :4]).cloud.xyzi(), atol=1e-3)
    assert 0 < np.median(plain[:, 3]) <= plain[:, 3].max() <= 1


def test_annotated_has_the_detectors_points_and_says_what_each_is():
    *_, result = Upsampler(layout="annotated", **DETECTOR).run(STAMPED)
    points = result.cloud.points[0]
    names = "x", "y", "z", "intensity", "confidence", "source", "age", "vx", "vy"
    assert points.dtype.names == names
    assert as_set(points) == as_set(result["/detector"].points)
    brightness = [np.sort(each.xyzi()[:, 3]) for each in result.values()]
    np.testing.assert_allclose(*brightness, atol=1e-6)
    measured, generated, earlier = (points[points["source"] == each] for each in range(3))
    assert as_set(measured) == as_set(SCANS[-1])
    assert (measured["confidence"] == 1).all()
    for added in (generated, earlier):
        assert 0 < added["confidence"].min() <= added["confidence"].max() < 1
    assert not measured["age"].any()
    assert not generated["age"].any()
    np.testing.assert_allclose(np.unique(earlier["age"]), np.arange(1, 8) / 10, atol=1e-3)
    assert not earlier["vx"].any()


def test_later_points_have_a_negative_age():
    first = next(Upsampler(layout="annotated", max_age=0.25).run(STAMPED, lookahead=4))
    np.testing.assert_allclose(np.unique(first.cloud.points["age"]), [-0.2, -0.1, 0], atol=1e-3)


def test_max_age_bounds_the_age_and_changes_while_running():
    upsampler = Upsampler(layout="annotated", max_age=0.25)
    oldest = []
    for index, each in enumerate(STAMPED):
        if index >= 6:
            upsampler.adjust(max_age=0 if index == 6 else 5)
        result = upsampler.process(*each)
        oldest.append(result.cloud.points["age"].max())
        if index == 6:
            *_, alone = Upsampler(layout="annotated", memory=0).run(STAMPED[:7])
            np.testing.assert_allclose(result.cloud.xyzi(), alone.cloud.xyzi(), atol=1e-3)
            assert result.pose is not None
    np.testing.assert_allclose(oldest, [0, 0.1, 0.2, 0.2, 0.2, 0.2, 0, 0.7], atol=1e-3)
