"""The real node, in a process of its own, over DDS."""

import importlib.util
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from driving import MOUNT, START, WITH_ODOMETRY, dense_scan, filled, vehicle_pose
from support import ROOT, as_set, generated, ouster_metadata, scan, xyz

pytest.importorskip("rclpy")
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import String

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud import codec
from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.experiments.probe import COMMAND, Probe, scan_message, unprepared
from lidar_sr_ros.recordings import cloud_files, range_images
from lidar_sr_ros.recordings.bag_writer import BagWriter, write_cloud
from lidar_sr_ros.recordings.events import CLOUD, Message, Stamped, Topic
from lidar_sr_ros.ros import dds

SMALL, TICK = scan(width=128), 10**8


def exchange(probe, points, stamp=TICK, topic="/lidar_sr/points"):
    got = probe.received[topic]
    got.clear()
    probe.publisher.publish(scan_message(points, stamp))
    probe.until(lambda: got and stamp_ns(got[-1][1].header) == stamp)
    return got[-1][1]


def call(probe, kind, name, **request):
    client = probe.node.create_client(kind, f"/lidar_sr/{name}")
    probe.until(client.service_is_ready)
    probe.spin(0.3)
    future = client.call_async(kind.Request(**request))
    probe.until(future.done)
    return future.result()


def set_parameter(probe, name, value):
    return call(
        probe,
        SetParameters,
        "set_parameters",
        parameters=[Parameter(name, value=value).to_parameter_msg()],
    ).results[0]


def diagnosis(probe, text):
    """The level and figures of the next status whose message has this text."""
    got = probe.received.get("/diagnostics")
    got = probe.listen("/diagnostics", DiagnosticArray) if got is None else got
    got.clear()
    probe.until(lambda: got and text in got[-1][1].status[0].message)
    status = got[-1][1].status[0]
    return status.level[0], {each.key: each.value for each in status.values}


def with_prelude(code):
    return sys.executable, "-c", f"{code}\nfrom lidar_sr_ros.ros.main import main\nmain()"


@pytest.mark.parametrize("reliable", [False, True])
def test_it_matches_the_publisher_and_gives_the_librarys_cloud_to_both_kinds_of_subscriber(
    clean, reliable
):
    with Probe({"range_image_topic": "/image"}, reliable=reliable) as probe:
        lossy, images = probe.listen(qos=qos_profile_sensor_data), probe.listen("/image", Image)
        probe.listen()
        probe.connect()
        message = exchange(probe, clean[0], 123_456_789_012)
        probe.until(lambda: lossy and images)
        (subscription,) = probe.node.get_subscriptions_info_by_topic("/ouster/points")
        assert (subscription.qos_profile.reliability == ReliabilityPolicy.RELIABLE) == reliable
    assert probe.process.returncode == 0
    assert (message.header.frame_id, message.is_dense) == ("os_lidar", False)
    assert bytes(message.data) == bytes(lossy[0][1].data) == clean[1].tobytes()
    image = np.frombuffer(images[0][1].data, "<f4").reshape(64, -1)
    np.testing.assert_allclose(image, np.linalg.norm(xyz(clean[1]), axis=-1), rtol=1e-5)


def test_it_survives_bad_clouds_follows_changes_and_reports_them():
    with Probe(reliable=True) as probe:
        probe.listen()
        probe.connect()
        bad = scan_message(SMALL, TICK)
        bad.width += 1
        probe.publisher.publish(bad)
        assert diagnosis(probe, "rejected a cloud: the data is truncated")[1]["rejected"] == "1"
        assert "skipped a cloud: the data is truncated" in probe.log()

        assert exchange(probe, scan(width=256), 500 * TICK).width == 256
        for tick in (1, 2, 3, 4):  # a new mode, and a bag that loops
            assert exchange(probe, SMALL, tick * TICK).width == 128
        assert "lost" not in probe.log()
        exchange(probe, SMALL, 8 * TICK)
        _, figures = diagnosis(probe, "lost before they arrive")
        assert (figures["lost"], figures["published"], figures["provider"]) == (
            "3",
            "6",
            "CPUExecutionProvider",
        )
        assert 0 < float(figures["latency_p50_ms"]) <= float(figures["latency_p99_ms"])
        assert 0 < float(figures["masked_share"]) < 1
        assert "Run `" in probe.log()

        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        probe.node.create_publisher(String, "/ouster/metadata", latched).publish(
            String(data=ouster_metadata())
        )
        probe.until(
            lambda: exchange(probe, SMALL) and "not trusted: it is for 512 columns" in probe.log()
        )
        assert diagnosis(probe, "no input")[0] == 2
        assert "Traceback" not in probe.log()


def test_the_mask_changes_while_it_runs_and_bad_changes_are_refused_by_name():
    def count():
        return generated(codec.decode(exchange(probe, SMALL))).sum()

    with Probe(reliable=True) as probe:
        probe.listen()
        probe.connect()
        usual = count()
        assert set_parameter(probe, "threshold", 1).successful
        assert count() == 0
        assert set_parameter(probe, "mask", "none").successful
        assert count() > usual > 0
        for name, value in (
            ("threshold", 7.0),
            ("mask", "nonw"),
            ("beams", 128),
            ("treshold", 0.5),
            ("mc_passes", "many"),
        ):
            result = set_parameter(probe, name, value)
            assert not result.successful
            assert name in result.reason
        assert count() > usual


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"treshold": 0.5}, "did you mean threshold"),
        ({"beams": 65}, "beams must be one of"),
        ({"model": "missing.onnx"}, "No such file"),
        ({"output_topic": "/ouster/points"}, "two purposes"),
        ({"qos_overrides./lidar_sr/points.publisher.dept": 1}, "publisher.depth?"),
        ({"model": "bilinear", "device": "cuda"}, "CPU only"),
    ],
)
def test_a_bad_start_is_one_line_and_a_failed_exit(parameters, cause):
    with Probe(parameters) as probe:
        assert probe.process.wait(60) == 1
        assert cause in probe.log()
        assert "Traceback" not in probe.log()


def test_a_lifecycle_manager_can_drive_it():
    def change(name):
        assert call(probe, ChangeState, "change_state", transition=Transition(label=name)).success

    with Probe({"autostart": False}, reliable=True) as probe:
        probe.listen()
        for beams in (64, 128):
            assert diagnosis(probe, "not active")[0] == 1
            assert set_parameter(probe, "beams", beams).successful
            change("configure")
            assert not probe.publisher.get_subscription_count()
            change("activate")
            probe.connect()
            assert exchange(probe, SMALL).height == beams
            change("deactivate")
            probe.until(lambda: not probe.publisher.get_subscription_count())
            change("cleanup")


def test_falling_behind_drops_old_scans_but_no_measured_points():
    parameters = {
        "model": "paper",
        "mc_passes": 20,
        "extra_outputs": ["topic=/measured measured_only=true"],
    }
    with Probe(parameters, reliable=True) as probe:
        dense, _ = probe.listen(), probe.listen("/measured")
        probe.connect()
        for tick in range(1, 9):
            assert exchange(probe, SMALL, tick * TICK, "/measured").height == 16
        level, figures = diagnosis(probe, "not keeping up")
        probe.until(lambda: dense and stamp_ns(dense[-1][1].header) == 8 * TICK)
        assert level == 2
        assert len(dense) == 8 - int(figures["dropped"]) < 8
        assert "these settings hold" in probe.log()


def test_dropped_scans_still_enter_the_map(tmp_path):
    prelude = f"""
import pathlib, time
from lidar_sr_ros import Upsampler
upsample, folder = Upsampler.upsample, pathlib.Path({str(tmp_path)!r})
def gated(self, *others, **named):
    while (folder / "wait").exists():
        (folder / "waiting").touch()
        time.sleep(0.05)
    return upsample(self, *others, **named)
Upsampler.upsample = gated
"""
    parameters = {"extra_outputs": ["topic=/measured measured_only=true"]}
    with Probe(parameters, reliable=True, command=with_prelude(prelude)) as probe:
        dense, _ = probe.listen(), probe.listen("/measured")
        probe.connect()
        (tmp_path / "wait").touch()
        for index in range(4):
            exchange(probe, dense_scan(index)[::4], START + index * TICK, "/measured")
            probe.until((tmp_path / "waiting").exists)
        probe.spin(0.3)
        (tmp_path / "wait").unlink()
        probe.until(lambda: dense and stamp_ns(dense[-1][1].header) == START + 3 * TICK)
        _, figures = diagnosis(probe, "")
    assert (len(dense), figures["dropped"], figures["memory_scans"]) == (2, "2", "3")


def test_on_a_real_drive_it_gives_the_librarys_annotated_clouds_and_follows_max_age(real_data):
    files = sorted((real_data / "sequences/kitti_town").glob("*.npz"))[:16]
    library = Upsampler(layout="annotated")
    with Probe({"layout": "annotated"}, reliable=True) as probe:
        probe.listen()
        probe.connect()
        for tick, file in enumerate(files, 1):
            if tick == len(files):
                assert set_parameter(probe, "max_age", 0.35).successful
                library.adjust(max_age=0.35)
            points = codec.as_records(range_images.read_points(file)[::4])
            cloud = codec.decode(exchange(probe, points, tick * TICK))
            assert cloud.tobytes() == library.process(points, tick * TICK).cloud.points.tobytes()
    assert cloud["age"].max() == pytest.approx(0.3)


@pytest.mark.parametrize("drive", ["kitti_junction", "kitti_town"])
def test_with_no_setting_it_tracks_real_traffic_and_counts_the_tracks(real_data, drive):
    files = sorted((real_data / "sequences" / drive).glob("*.npz"))[:24]
    library = Upsampler(extra_outputs=["topic=/annotated layout=annotated"])
    carried = 0
    with Probe(reliable=True) as probe:
        probe.listen()
        probe.connect()
        for tick, file in enumerate(files, 1):
            points = codec.as_records(range_images.read_points(file)[::4])
            cloud = codec.decode(exchange(probe, points, tick * TICK))
            default, annotated = library.process(points, tick * TICK).values()
            assert cloud.tobytes() == default.points.tobytes()
            carried += np.count_nonzero(annotated.points["source"] == 3)
        figures = diagnosis(probe, "")[1]
    assert carried > 1000
    assert 0 < int(figures["moving_tracks"]) < int(figures["tracks"]) < int(figures["track_points"])


def test_measured_points_go_out_while_it_warms_up_and_when_inference_fails(tmp_path):
    """The runtime is real; files hold it back, and later make it fail."""
    prelude = f"""
import pathlib, time
from lidar_sr_ros.inference.cpu import CpuBackend
run, folder = CpuBackend.run, pathlib.Path({str(tmp_path)!r})
def gated(self, images, altitude, *others, **named):
    while not (folder / "go").exists():
        time.sleep(0.05)
    return run(self, images, altitude[:3] if (folder / "fail").exists() else altitude, *others, **named)
CpuBackend.run = gated
"""
    with Probe(reliable=True, command=with_prelude(prelude)) as probe:
        probe.listen()
        probe.until(probe.publisher.get_subscription_count)
        probe.spin(1)
        early = codec.decode(exchange(probe, SMALL))
        assert (early.shape, as_set(early)) == ((64, 128), as_set(SMALL))
        statuses = probe.listen("/diagnostics", DiagnosticArray)
        # Scans keep coming, since two silent seconds would add an error of their own.
        probe.until(
            lambda: (
                exchange(probe, SMALL)
                and statuses
                and statuses[-1][1].status[0].message.startswith("warming up")
            )
        )
        assert statuses[-1][1].status[0].level[0] == 1
        assert "ready:" not in probe.log()
        (tmp_path / "go").touch()
        probe.connect()
        assert generated(codec.decode(exchange(probe, SMALL))).any()
        (tmp_path / "fail").touch()
        assert as_set(codec.decode(exchange(probe, SMALL))) == as_set(SMALL)
        assert diagnosis(probe, "inference failed")[0] == 2
        (tmp_path / "fail").unlink()
        assert generated(codec.decode(exchange(probe, SMALL))).any()


def test_qos_can_be_overridden_and_a_mismatch_is_diagnosed():
    parameters = {
        "qos_overrides./ouster/points.subscription.reliability": "reliable",
        "qos_overrides./lidar_sr/points.publisher.reliability": "best_effort",
    }
    with Probe(parameters) as probe:
        assert diagnosis(probe, "incompatible QoS on /ouster/points")[0] == 2
        probe.listen()
        assert diagnosis(probe, "a subscriber to /lidar_sr/points has incompatible QoS")


def test_a_frozen_subscriber_does_not_stall_it(clean):
    listener = """
import rclpy
from sensor_msgs.msg import PointCloud2
rclpy.init()
node = rclpy.create_node("frozen")
node.create_subscription(PointCloud2, "/lidar_sr/points", lambda _: print(flush=True), 1)
rclpy.spin(node)
"""
    with Probe({"beams": 256, "model": "bilinear"}, reliable=True) as probe:
        probe.listen()
        frozen = subprocess.Popen([sys.executable, "-c", listener], stdout=subprocess.DEVNULL)
        try:
            probe.until(lambda: probe.node.count_subscribers("/lidar_sr/points") == 2)
            probe.connect()
            frozen.send_signal(signal.SIGSTOP)
            # Far more than the shared-memory segment holds.
            assert [exchange(probe, clean[0], tick * TICK).height for tick in range(1, 31)] == [
                256
            ] * 30
        finally:
            frozen.send_signal(signal.SIGCONT)
            frozen.terminate()
            frozen.wait(30)


def test_the_example_reads_the_same_layout_with_sensor_msgs_py(clean):
    pytest.importorskip("sensor_msgs_py")
    spec = importlib.util.spec_from_file_location("example", ROOT / "examples/subscriber.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    expected = len(as_set(clean[0])), generated(clean[1]).sum()
    assert example.count(scan_message(clean[1], TICK)) == expected


def test_the_example_publishes_the_obstacles_in_the_dense_cloud():
    pytest.importorskip("pypatchworkpp")
    from visualization_msgs.msg import MarkerArray

    person = scan(boxes=[((9, -0.4, -1.8), (9.4, 0.4, 0))])
    with Probe(reliable=True) as probe:
        example = subprocess.Popen([sys.executable, ROOT / "examples/obstacles.py", "1.8"])
        try:
            got = probe.listen("/obstacles/boxes", MarkerArray)
            probe.connect()
            probe.until(lambda: probe.publisher.publish(scan_message(person, TICK)) or got)
        finally:
            example.send_signal(signal.SIGINT)
            example.wait(30)
    (box,) = (each for each in got[0][1].markers if each.scale.z > 1)
    assert (box.pose.position.x, box.pose.position.y) == pytest.approx((9, 0), abs=0.2)


def test_memory_follows_late_odometry_as_the_library_does_and_reports_when_it_ends():
    library = Upsampler(**WITH_ODOMETRY)
    with Probe(WITH_ODOMETRY | {"odometry_mount": list(MOUNT)}, reliable=True) as probe:
        poses = probe.node.create_publisher(Odometry, "/odom", 10)
        probe.listen()
        probe.connect()
        probe.until(poses.get_subscription_count)
        for index in range(-1, 5):
            pose = vehicle_pose(index / 10 - 0.1)
            poses.publish(filled(Odometry(), *pose))
            library.add_pose(*pose)
            probe.spin(0.2)
            if index >= 0:
                points, stamp = dense_scan(index)[::4], START + index * TICK
                answer = exchange(probe, points, stamp)
                (expected,) = library.process(points, stamp).values()
        np.testing.assert_allclose(xyz(codec.decode(answer)), xyz(expected.points), atol=1e-3)
        assert diagnosis(probe, "")[1]["memory_scans"] == "4"
        exchange(probe, points, START + 12 * TICK)
        _, figures = diagnosis(probe, "memory is not used: there was a gap")
        assert (figures["memory_scans"], figures["memory_cleared"]) == ("0", "1")
        for index in (13, 14):
            exchange(probe, dense_scan(index)[::4], START + index * TICK)
        assert diagnosis(probe, "the newest pose is more than")[0] == 1


def test_points_that_fit_no_scan_still_go_out_with_the_cause():
    noise = codec.as_records(np.random.default_rng(0).normal(0, 10, (3000, 3)).astype("f4"))
    with Probe(reliable=True) as probe:
        probe.listen()
        probe.connect()
        cloud = codec.decode(exchange(probe, noise))
        assert as_set(cloud) == as_set(noise)
        assert (cloud["confidence"] == 1).all()
        level, figures = diagnosis(probe, "only measured points go out: the points do not lie")
        assert (level, figures["unfit"]) == (2, "1")


def test_an_invalid_transition_is_refused_and_nothing_is_left_behind():
    with Probe(reliable=True) as probe:
        probe.listen()
        probe.connect()
        for number in (Transition.TRANSITION_ACTIVATE, 200):
            assert not call(
                probe, ChangeState, "change_state", transition=Transition(id=number)
            ).success
        assert exchange(probe, SMALL).height == 64
        mapped = Path(f"/proc/{probe.process.pid}/maps").read_text().split()
        segments = {Path(each) for each in mapped if each.startswith("/dev/shm/fast")}
        assert segments
    assert probe.process.returncode == 0
    assert not [each for each in segments if each.exists() and each.stat().st_size > 2**20]


def test_a_namespace_moves_every_topic_and_a_robots_shared_file_is_taken(tmp_path):
    (tmp_path / "robot.yaml").write_text(
        "\ufeff/**: {ros__parameters: {robot_radius: 0.3, vehicle_box: [-1, 3.5, -1, 1, -2, 0]}}\n"
        "/front/lidar_sr: {ros__parameters: {beams: 128}}\n"
        "/rear/lidar_sr: {ros__parameters: {beams: 256}}"
    )
    words = "--ros-args", "-r", "__ns:=/front", "--params-file", str(tmp_path / "robot.yaml"), "--"
    with Probe(command=(*COMMAND, *words)) as probe:
        probe.until(lambda: "ready: 128 beams" in probe.log())
        probe.until(lambda: probe.node.count_publishers("/front/lidar_sr/points"))
        probe.until(lambda: probe.node.count_subscribers("/front/ouster/points"))
        assert not probe.node.count_publishers("/lidar_sr/points")


def test_ros_reads_a_parameter_file_itself_and_so_merges_its_sections(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/**: {ros__parameters: {beams: 128}}\n/**: {ros__parameters: {model: bilinear}}"
    )
    words = "--ros-args", "--params-file", str(tmp_path / "p.yaml"), "--"
    with Probe(command=(*COMMAND, *words)) as probe:
        probe.until(lambda: "ready:" in probe.log())
        assert "ready: 128 beams, model bilinear" in probe.log()


@pytest.mark.parametrize("text", [None, "/**:\n\tros__parameters: {}"], ids=["missing", "tab"])
def test_a_bad_parameter_file_is_one_line(tmp_path, text):
    if text:
        (tmp_path / "p.yaml").write_text(text)
    words = "--ros-args", "--params-file", tmp_path / "p.yaml"
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "p.yaml" in line


@pytest.mark.skipif(
    int(dds._BUFFER_LIMIT.read_text()) < 2**22, reason="the kernel's buffers are small"
)
def test_a_driver_without_any_set_up_loses_no_scan():
    driver = """
import time, rclpy
from rclpy.qos import qos_profile_sensor_data
from lidar_sr_ros.experiments.probe import PointCloud2, scan_message
from support import scan
rclpy.init()
node = rclpy.create_node("driver")
publisher = node.create_publisher(PointCloud2, "/ouster/points", qos_profile_sensor_data)
while not publisher.get_subscription_count():
    time.sleep(0.1)
time.sleep(1)
points = scan(width=1024)
for tick in range(1, 21):
    publisher.publish(scan_message(points, tick * 10**8))
    time.sleep(0.1)
"""
    with Probe({"model": "bilinear"}) as probe:
        probe.connect()
        subprocess.run(
            [sys.executable, "-c", driver],
            cwd=ROOT / "test",
            env=unprepared(),
            check=True,
            timeout=60,
        )
        assert diagnosis(probe, "")[1]["received"] == "20"


def test_the_mount_comes_from_tf_and_the_detectors_frame_goes_there():
    tf = pytest.importorskip("tf2_msgs.msg")
    from geometry_msgs.msg import TransformStamped

    latched = QoSProfile(depth=9, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    link = TransformStamped(child_frame_id="os_lidar")
    link.header.frame_id, link.transform.translation.z = "base_link", 1.8
    link.transform.rotation.w, link.transform.rotation.z = 0.0, 1.0
    with Probe({"extra_outputs": ["topic=/detector layout=pv-rcnn"]}, reliable=True) as probe:
        clouds, _ = probe.listen("/detector"), probe.listen()
        probe.connect()
        exchange(probe, SMALL)
        assert diagnosis(probe, "needs mount")[0] == 2
        assert not clouds
        links = probe.listen("/tf_static", tf.TFMessage, latched)
        probe.node.create_publisher(tf.TFMessage, "/tf_static", latched).publish(
            tf.TFMessage(transforms=[link])
        )
        probe.until(lambda: exchange(probe, SMALL) and clouds and len(links) == 2)
    (expected,) = (
        Upsampler(layout="pv-rcnn", mount=(0, 0, 1.8, 0, 0, np.pi)).process(SMALL).values()
    )
    np.testing.assert_allclose(xyz(codec.decode(clouds[0][1])), xyz(expected.points), atol=1e-4)
    (ours,) = links[1][1].transforms
    assert (ours.header.frame_id, ours.child_frame_id) == ("os_lidar", clouds[0][1].header.frame_id)
    assert (ours.transform.translation.z, abs(ours.transform.rotation.z)) == pytest.approx(
        (-0.07, 1)
    )


def test_measured_points_keep_flowing_while_it_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    extra = ["topic=/safe measured_only=true layout=pv-rcnn"]
    settings = {"mask": "none", "memory": 0, "mount": [0.0, 0.0, 1.73, 0.0, 0.0, 0.0]}
    flat = SMALL[np.isfinite(SMALL["x"])][None]
    with Probe(settings | {"extra_outputs": extra}, reliable=True) as probe:
        probe.listen()
        probe.listen("/safe")
        probe.until(probe.publisher.get_subscription_count)
        probe.spin(1)
        answered = 0
        while "ready:" not in probe.log():
            answered += 1
            assert as_set(codec.decode(exchange(probe, flat, answered * TICK, "/safe"))) == as_set(
                SMALL
            )
        compiled = set(tmp_path.rglob("*"))
        assert generated(codec.decode(exchange(probe, flat, (answered + 1) * TICK))).any()
    assert answered > 10
    assert set(tmp_path.rglob("*")) == compiled


def test_a_failed_warm_up_is_tried_again():
    prelude = """
from lidar_sr_ros.inference.cpu import CpuBackend
run, tries = CpuBackend.run, []
def flaky(self, images, *others, **named):
    if images["measured"].shape[1] == 256 and images["measured"].all():
        tries.append(self)
        assert len(tries) > 1
    return run(self, images, *others, **named)
CpuBackend.run = flaky
CpuBackend.is_ready = lambda self, shape, passes: shape[2] != 256 or len(tries) > 1
"""
    with Probe(reliable=True, command=with_prelude(prelude)) as probe:
        probe.listen()
        probe.connect()
        stamps = iter(range(TICK, 10**13, TICK))
        probe.until(
            lambda: generated(codec.decode(exchange(probe, scan(width=256), next(stamps)))).any()
        )
        assert "AssertionError" in probe.log()
        assert probe.log().count("ready:") == 2


def test_a_cloud_that_fits_no_lidar_does_not_overtake_a_scan(clean):
    with Probe({"beams": 256}, reliable=True) as probe:
        got = probe.listen()
        probe.connect()
        probe.publisher.publish(scan_message(clean[0], TICK))
        probe.publisher.publish(scan_message(clean[0][-1:, :9].copy(), 2 * TICK))
        probe.until(lambda: len(got) == 2)
    assert [stamp_ns(message.header) for _, message in got] == [TICK, 2 * TICK]


def test_it_starts_for_a_user_without_a_home(tmp_path):
    prelude = "import os; del os.environ['ROS_LOG_DIR']; os.environ['HOME'] = '/proc/none'"
    with Probe(reliable=True, command=with_prelude(prelude)) as probe:
        probe.listen()
        probe.connect()
        assert generated(codec.decode(exchange(probe, SMALL))).any()


def test_a_mask_without_memory_shows_in_the_diagnostics():
    with Probe({"mc_passes": 2}, reliable=True) as probe:
        probe.listen()
        probe.connect()
        for index in range(3):
            exchange(probe, dense_scan(index)[::4], START + index * TICK)
        assert set_parameter(probe, "mask", "mc-dropout").successful
        exchange(probe, SMALL, START + 3 * TICK)
        assert diagnosis(probe, "memory is not used: the mask")[1]["memory_scans"] == "0"


def same_as_the_command(clouds, stamps, folder):
    """Play the clouds at 10 Hz, and compare the node's last answer with that to a bag of them."""
    topic = Topic("/ouster/points", CLOUD)
    with ExitStack() as stack:
        writer = BagWriter(folder / "in", "mcap", [topic], stack)
        for index, (points, stamp) in enumerate(zip(clouds, stamps, strict=True)):
            writer.write(
                Message(
                    topic, START + index * TICK, write_cloud(Stamped(points, stamp, "os_lidar"))
                )
            )
    *_, expected = Upsampler().run(folder / "in")
    # The node's clock is simulated, so that a slow machine cannot make a scan arrive late.
    with Probe({"use_sim_time": True}, reliable=True) as probe:
        got = probe.listen()
        clock = probe.node.create_publisher(Clock, "/clock", 1)
        probe.connect()
        probe.until(clock.get_subscription_count)
        for index, (points, stamp) in enumerate(zip(clouds, stamps, strict=True)):
            clock.publish(Clock(clock=Time(nanoseconds=START + index * TICK).to_msg()))
            probe.spin(0.2)
            exchange(probe, points, stamp)
    assert stamp_ns(got[-1][1].header) == stamps[-1]
    np.testing.assert_allclose(xyz(codec.decode(got[-1][1])), xyz(expected.cloud.points), atol=1e-3)
    return expected


@pytest.mark.parametrize(
    "stamp", [lambda i: 0, lambda i: START + i * TICK + 9 * 10**7 * (i % 3 == 0)]
)
def test_faulty_stamps_give_the_commands_clouds_and_the_clean_result(tmp_path, stamp):
    clouds = [dense_scan(index)[::4] for index in range(7)]
    result = same_as_the_command(clouds, list(map(stamp, range(7))), tmp_path)
    *_, clean = Upsampler().run((each, START + index * TICK) for index, each in enumerate(clouds))
    np.testing.assert_allclose(result.pose, clean.pose, atol=0.02)
    assert generated(result.cloud.points).sum() == pytest.approx(
        generated(clean.cloud.points).sum(), rel=0.002
    )


@pytest.mark.parametrize("name", ["vlp16_car", "vlp16_paired_firings"])
def test_a_real_vlp_16_gives_the_commands_clouds(real_data, tmp_path, name):
    paths = cloud_files.in_folder(real_data / "formats/recordings" / name)[:5]
    stamps = [START + index * TICK for index in range(5)]
    assert generated(
        same_as_the_command(list(map(cloud_files.read, paths)), stamps, tmp_path).cloud.points
    ).any()
