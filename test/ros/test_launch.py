"""The launch file, with the real `launch`, wherever that can be imported."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import ROOT

pytest.importorskip("launch_ros", reason="ROS 2's launch packages are not installed")
from lidar_sr_ros.experiments.probe import confine, unprepared

PROGRAM = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import *
from launch.launch_description_sources import AnyLaunchDescriptionSource as Source
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace, SetParameter
def ours(**arguments):
    return IncludeLaunchDescription(Source({file!r}), launch_arguments=arguments.items())
def show(name):
    return LogInfo(msg=[name + " is <", LaunchConfiguration(name, default="unset"), ">"])
service = LaunchService()
service.include_launch_description(LaunchDescription([{actions}]))
sys.exit(service.run())
"""


@pytest.fixture
def launched(tmp_path):
    """Runs those actions until the output has every text, or they end. Gives the output."""
    confine()
    for name in ("share/ament_index/resource_index/packages", "lib/lidar_sr_ros"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "share/ament_index/resource_index/packages/lidar_sr_ros").touch()
    (tmp_path / "lib/lidar_sr_ros/upsample_node").symlink_to(ROOT / "scripts/upsample_node")
    environment = unprepared() | {
        "AMENT_PREFIX_PATH": f"{tmp_path}:{os.environ.get('AMENT_PREFIX_PATH', '')}",
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        "ROS_LOG_DIR": str(tmp_path),
        "PYTHONUNBUFFERED": "1",
    }

    def run(actions, *texts):
        program = PROGRAM.format(file=str(ROOT / "launch/upsample.launch.py"), actions=actions)
        log, deadline = tmp_path / "output", time.monotonic() + 120
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", program],
                stdout=output,
                stderr=output,
                env=environment,
                cwd=tmp_path,
                start_new_session=True,
            )
        while not all(each in log.read_text() for each in texts):
            if process.poll() is not None or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        process.wait(30)
        assert all(each in log.read_text() for each in texts), log.read_text()
        return log.read_text()

    return run


def test_two_includes_keep_their_arguments_and_their_sections(launched, tmp_path):
    (tmp_path / "two.yaml").write_text(
        "/front/lidar_sr: {ros__parameters: {model: bilinear}}\n"
        "/car/rear/other: {ros__parameters: {model: bicubic}}\n"
        "/**: {ros__parameters: {robot_radius: 0.3, qos_overrides./map.publisher.depth: 1}}"
    )
    output = launched(
        """
        DeclareLaunchArgument("params_file", default_value="nav2.yaml"),
        DeclareLaunchArgument("rviz", default_value="true"),
        SetParameter("wheel_base", 2.0),
        ours(namespace="front", beams="128", params_file="two.yaml"),
        PushRosNamespace("car"),
        ours(namespace="rear", name="other", params_file="two.yaml", log_level="INFO"),
        DeclareLaunchArgument("bag", default_value="mine"),
        show("params_file"), show("bag"), show("beams"),
        """,
        "[front.lidar_sr]: ready: 128 beams, model bilinear",
        "[car.rear.other]: ready: 64 beams, model bicubic",
        "params_file is <nav2.yaml>",
        "bag is <mine>",
        "beams is <unset>",
    )
    assert "rviz2" not in output
    assert "Traceback" not in output


def test_lists_reach_the_node(launched):
    lists = 'mount="[0, 0, 1.8, 0, 0, 3.14]", extra_outputs="[topic=/safe measured_only=true]"'
    launched(
        f'ours(layout="pv-rcnn", vehicle_box="[-1, 3, -1, 1, -2, 0]", {lists})', "ready: 64 beams"
    )


def test_a_misspelt_argument_is_named_in_an_include(launched):
    assert "process started" not in launched('ours(beems="128")', "did you mean beams")


def test_a_node_that_fails_ends_the_launch_unless_it_is_to_respawn(launched):
    launched('ours(model="missing.onnx")', "the node has failed")
    launched('ours(model="missing.onnx", respawn="true")', "process has died", "process started")
