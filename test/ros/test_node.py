"""The real node, in a process of its own, over DDS."""

import importlib.util
import signal
import subprocess
import sys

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
from sensor_msgs.msg import Image
from std_msgs.msg import String

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud import codec
from lidar_sr_ros.ros.messages import stamp_ns
from lidar_sr_ros.ros.probe import Probe, scan_message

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
        assert "_DEFAULT_PROFILES_FILE=" in probe.log()
        assert "CYCLONEDDS_URI=" in probe.log()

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


def test_measured_points_go_out_while_it_warms_up_and_when_inference_fails(tmp_path):
    """The runtime is real; files hold it back, and later make it fail."""
    prelude = f"""
import pathlib, time
from lidar_sr_ros.inference.cpu import CpuBackend
run, folder = CpuBackend.run, pathlib.Path({str(tmp_path)!r})
def gated(self, feed, keep):
    while not (folder / "go").exists():
        time.sleep(0.05)
    return run(self, feed | ({{"gain": feed["gain"][:3]}} if (folder / "fail").exists() else {{}}), keep)
CpuBackend.run = gated
"""
    with Probe(reliable=True, command=with_prelude(prelude)) as probe:
        probe.listen()
        assert diagnosis(probe, "warming up")[0] == 1
        probe.until(probe.publisher.get_subscription_count)
        probe.spin(1)
        early = codec.decode(exchange(probe, SMALL))
        assert (early.shape, as_set(early)) == ((64, 128), as_set(SMALL))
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
        exchange(probe, points, START + 9 * TICK)
        _, figures = diagnosis(probe, "memory cleared: the newest pose")
        assert (figures["memory_scans"], figures["memory_cleared"]) == ("0", "1")
