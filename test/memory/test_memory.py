"""What the memory gains, when it is on, and what it keeps."""

from contextlib import ExitStack

import numpy as np
import pytest
from driving import (
    BOXES,
    DETECTOR,
    START,
    TICK,
    WITH_ODOMETRY,
    dense_scan,
    driven,
    filled,
    last,
    misses,
    path,
    still,
    vehicle_pose,
)
from numpy.lib.recfunctions import repack_fields
from rosbags.rosbag2 import Reader
from support import as_set, changed, generated, returns, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.experiments.drive import write_drive
from lidar_sr_ros.memory import local_map
from lidar_sr_ros.output.carry import carry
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


def clouds_in(bag):
    with Reader(bag) as reader:
        found = (data for each, _, data in reader.messages() if each.topic == "/lidar_sr/points")
        return [read_cloud(data).points for data in found]


def gain(cloud, dense, **settings):
    """The share of one scan's misses that the cloud mends."""
    return (
        1 - misses(cloud, dense)[0] / misses(Upsampler(memory=0, **settings)(dense[::4]), dense)[0]
    )


@pytest.mark.parametrize("settings", [{}, WITH_ODOMETRY, WITH_ODOMETRY | {"late": 0.2}])
def test_earlier_scans_fill_what_one_scan_misses(drive, settings):
    cloud, recall = last(drive, **settings)
    assert recall.scans == settings.get("memory", 13)
    assert (recall.placement.status, recall.placement.odometry_problem) == (Status.OK, "")
    # Before the mask, which is the more wary of edges with memory.
    assert gain(last(drive, mask="none", **settings)[0], drive[-1], mask="none") > 0.2
    assert misses(cloud, drive[-1])[1] < 1.25 * misses(Upsampler()(drive[-1][::4]), drive[-1])[1]
    np.testing.assert_array_equal(xyz(cloud[::4]), xyz(drive[-1][::4]))


@pytest.mark.parametrize("beams", [128, 256])
def test_it_serves_every_scale(drive, beams):
    cloud, _ = last(drive[:8], beams=beams)
    alone = Upsampler(beams=beams)(drive[7][::4])
    step = beams // 64
    assert misses(cloud[::step], drive[7])[0] < 0.9 * misses(alone[::step], drive[7])[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"memory": 0},
        {"model": "bilinear"},
        {"model": "paper", "mask": "none"},
        {"mask": "mc-dropout", "mc_passes": 2},
    ],
)
def test_where_it_is_off_or_cannot_be_used_each_scan_stands_alone(drive, settings):
    upsampler, scans = Upsampler(**settings, warm_up=False), [each[::4, :96] for each in drive[:2]]
    for index, points in enumerate(scans):
        (cloud,) = upsampler.process(points, START + index * TICK).values()
    assert cloud.points.tobytes() == upsampler(scans[-1]).tobytes()


@pytest.mark.parametrize("settings", [{}, {"memory": 5}, WITH_ODOMETRY])
def test_calls_without_stamps_use_it_only_if_it_was_asked_for(drive, settings):
    upsampler = Upsampler(**settings)
    for index, dense in enumerate(drive[:8]):
        upsampler.add_pose(*vehicle_pose(index / 10))
        cloud = upsampler(dense[::4])
    assert gain(cloud, dense) > 0.1 if settings else gain(cloud, dense) == 0


def test_a_folder_of_files_is_a_drive(cli, tmp_path, drive):
    (tmp_path / "in").mkdir()
    for index, dense in enumerate(drive[:8]):
        np.save(tmp_path / f"in/{index}.npy", repack_fields(dense[::4]))
    for name, words in (("plain", ()), ("alone", ("--memory", 0))):
        assert cli("upsample", tmp_path / "in", tmp_path / name, *words)[0] == 0
    assert gain(np.load(tmp_path / "alone/7.npy"), dense) == 0
    assert gain(np.load(tmp_path / "plain/7.npy"), dense) > 0.1


def test_asking_changes_nothing_and_a_reset_forgets_the_velocity_too(drive):
    upsampler = Upsampler()

    def run():
        for index, dense in enumerate(drive[:4]):
            scan = upsampler.project(dense[::4], START + index * TICK)
            first, again = (
                upsampler.upsample(scan, upsampler.recall(scan)).prediction for _ in range(2)
            )
            np.testing.assert_array_equal(first.range, again.range)
            upsampler.remember(scan)
        return first.range

    once = run()
    upsampler.reset()
    np.testing.assert_array_equal(run(), once)
    np.testing.assert_array_equal(last(drive[:4], threads=1)[0]["x"], last(drive[:4])[0]["x"])


def test_standing_still_changes_nothing():
    scans = [dense_scan(0, still)] * 4
    cloud, recall = last(scans)
    assert recall.scans > 0
    np.testing.assert_array_equal(xyz(cloud), xyz(Upsampler()(scans[0][::4])))


def braking(seconds):
    moving = np.minimum(seconds, 2)
    return 8 * moving - 2 * moving**2, 0, 0


def test_a_vehicle_that_stops_keeps_what_it_saw_until_that_is_too_old(monkeypatch):
    scans = [dense_scan(index, braking) for index in range(21)]
    clouds = [cloud for cloud, _ in driven(scans + scans[-1:] * 30)]
    assert gain(clouds[-1], scans[-1]) > 0.8 * gain(clouds[20], scans[-1]) > 0.15
    monkeypatch.setattr(local_map, "OLDEST", 1.0)
    assert abs(gain(last(scans + scans[-1:] * 12)[0], scans[-1])) < 0.02


def test_the_map_is_bounded_in_travel_and_in_points(drive, monkeypatch):
    monkeypatch.setattr(local_map, "FARTHEST_TRAVEL", 2.0)
    assert last(drive[:8])[1].scans == 4
    monkeypatch.setattr(local_map, "POINTS_A_RAY", 1)
    assert len(last(drive[:8])[1].map) == drive[0][::4].size


def test_the_map_holds_only_measured_points(drive):
    held = last(drive[:6])[1].map.points.values[:3].T
    assert {row.tobytes() for row in held + np.float32(0)} <= set().union(
        *(as_set(each[::4]) for each in drive[:5])
    )


def test_generated_points_take_their_intensity_from_the_map(drive):
    def striped(dense):  # bands that are thinner than the gap between two beams
        band = np.nan_to_num(dense["z"]) // 0.35 % 2
        return changed(dense, intensity=100 + 800 * band, reflectivity=10 + 80 * band)

    scans = list(map(striped, drive))
    for name, step in (("intensity", 800), ("reflectivity", 80)):
        wrong = [
            (np.abs(cloud[name] - scans[-1][name].astype(float)) > step / 4)[
                generated(cloud) & (cloud["z"] > -1.5)
            ].mean()
            for cloud in (last(scans)[0], Upsampler()(scans[-1][::4]))
        ]
        assert wrong[0] < 0.6 * wrong[1]


def test_detectors_get_earlier_points_at_their_places_and_mappers_get_none(drive):
    extra = [
        f"topic=/to{n} layout={name}"
        for n, name in enumerate(("pv-rcnn", "autoware-aedt", "lio-sam", "fast-lio"))
    ]
    alone = "topic=/alone layout=autoware-aedt measured_only=true"
    cloud, plain, marked, *mappers, safe, _ = last(
        drive, mount=DETECTOR["mount"], extra_outputs=[*extra, alone]
    )
    measured, organized = as_set(drive[-1][::4]), as_set(cloud)
    assert [as_set(each) for each in mappers] == [organized] * 2
    assert as_set(safe) == as_set(marked[marked["channel"] % 4 == 0]) == measured
    assert as_set(plain[0, : len(measured)]) == measured
    assert len(organized) < plain.size <= 2 * len(organized)
    assert len(as_set(plain) & organized) < 0.9 * len(organized)
    assert (np.diff(marked["time_stamp"][0].astype(int)) >= 0).all()
    np.testing.assert_allclose(marked["distance"], np.linalg.norm(xyz(marked), axis=-1), atol=1e-3)

    # Undone by their own times, the earlier points lie on the boxes and the floor.
    earlier = marked[0][[row.tobytes() not in organized for row in xyz(marked[0]) + np.float32(0)]]
    x, y, yaw = path(1.3 + earlier["time_stamp"] / 1e9)
    plan = (earlier["x"] + 1j * earlier["y"]) * np.exp(1j * yaw) + x + 1j * y
    world = np.c_[plan.real, plan.imag, earlier["z"]]
    off = [np.abs(np.maximum(low - world, world - high).max(1)) for low, high in BOXES]
    assert len(earlier) > len(measured) / 2
    assert (np.min([*off, np.abs(world[:, 2] + 1.8)], 0) < 0.1).mean() > 0.99


def test_a_detector_gets_at_most_twice_the_organized_cloud_and_nothing_in_the_vehicle_box(drive):
    cloud, flat, recall = last(drive, threshold=0.95, **DETECTOR)
    assert len(returns(cloud)) < flat.size <= 2 * len(returns(cloud))
    scan, earlier = recall.scan, recall.earlier
    carried, _ = carry(scan, earlier, np.ones(len(earlier), bool), np.zeros((16, 3, 512), "f4"))
    assert len(carried) == np.count_nonzero(scan.range)
    _, flat, _ = last(drive, threshold=1, **DETECTOR)
    assert as_set(flat) == as_set(drive[-1][::4])
    _, flat, _ = last(drive, vehicle_box=(-9, 9, -3, 3, -2, 0), **DETECTOR)
    inside = (np.abs(flat["x"]) < 9) & (np.abs(flat["y"]) < 3)
    assert as_set(flat[inside & (flat["z"] < 0)]) <= as_set(drive[-1][::4])


def test_lookahead_fills_the_first_scan_and_stops_at_a_break(cli, tmp_path, drive):
    elsewhere = dense_scan(0, boxes=[((4, -9, -2), (5, 9, 9)), ((-9, 5, -2), (9, 6, 9))])
    write_drive(tmp_path / "in", [each[::4] for each in (elsewhere, *drive[:8])])
    assert cli("upsample", tmp_path / "in", tmp_path / "out", "--lookahead", 5)[0] == 0
    apart, first, *others = clouds_in(tmp_path / "out")
    assert (gain(apart, elsewhere), len(others)) == (0, 7)
    assert gain(first, drive[0]) > max(gain(last(drive[:6])[0], drive[5]), 0.1)
    assert gain(others[2], drive[3]) > gain(last(drive[:4])[0], drive[3])
    with Reader(tmp_path / "out") as reader:
        assert [each.topic for each, *_ in reader.messages()] == [
            "/ouster/points",
            "/lidar_sr/points",
        ] * 9
    for words, cause in (
        (("--memory", 0), "turns off"),
        (("--model", "paper"), "like fast"),
        (("--lookahead", 99), "0 to 30"),
    ):
        assert (
            cause in cli("upsample", tmp_path / "in", tmp_path / "x", "--lookahead", 1, *words)[1]
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "paper"}, "needs a model like fast"),
        ({"mask": "mc-dropout"}, "cannot do mask"),
        ({"memory_model": "fast"}, "no memory network"),
        ({"model": "memory"}, "give it as memory_model"),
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
    expected, recall = last(drive[:8], late=0.2, **WITH_ODOMETRY)
    assert recall.scans == 7
    np.testing.assert_allclose(xyz(clouds_in(tmp_path / "out")[-1]), xyz(expected), atol=1e-3)
    wrong = *words[:2], "--odometry-mount", *[0] * 6, "--odometry-topic", "/odom"
    assert "odometry disagrees" in cli("upsample", tmp_path / "in", tmp_path / "wrong", *wrong)[1]
    assert (
        "the recording has /odom"
        in cli("upsample", tmp_path / "in", tmp_path / "x", *words, "/a")[1]
    )
