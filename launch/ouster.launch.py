"""Start Ouster's driver and the upsampler, with DDS set up for both.

It takes the arguments of upsample.launch.py, and passes those of the driver's sensor.launch.xml on.
"""

from pathlib import Path
from xml.etree import ElementTree

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    GroupAction,
    IncludeLaunchDescription,
    SetEnvironmentVariable,
    UnsetLaunchConfiguration,
)
from launch.launch_description_sources import AnyLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace

from launch import Action, LaunchContext, LaunchDescription
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.ros import dds, launch_actions, launch_scope, launching
from lidar_sr_ros.support.options import Option

HOSTNAME = Option("sensor_hostname", str, False, "", "Name or address of the sensor; required")


def _actions(context: LaunchContext, arguments: dict[str, str]) -> list[Action]:
    if not arguments.get(HOSTNAME.name):
        raise SettingError(f"give the sensor's name or address as {HOSTNAME.name}:=...")
    driver = Path(get_package_share_directory("ouster_ros"), "launch/sensor.composite.launch.xml")
    names = {each.get("name") for each in ElementTree.parse(driver).findall("arg")}
    # Both have a `metadata`, which the driver would overwrite. It stays the upsampler's.
    theirs = {k: v for k, v in arguments.items() if k in names and k not in launching.OPTIONS}
    sensor = theirs.get("ouster_ns", "ouster")
    ours = (
        {}
        if sensor == "ouster"
        else {"input_topic": f"{sensor}/points", "metadata_topic": f"{sensor}/metadata"}
    )
    ours |= {name: value for name, value in arguments.items() if name not in theirs}
    include = IncludeLaunchDescription(
        AnyLaunchDescriptionSource(str(driver)),
        launch_arguments=({"viz": "false"} | theirs).items(),
    )
    # The driver must not take an including file's arguments for its own either.
    alone = [UnsetLaunchConfiguration(name) for name in names]
    return [
        *(SetEnvironmentVariable(*each) for each in dds.environment(context.environment).items()),
        GroupAction(launch_actions.upsampler(context, ours)),
        GroupAction(
            [PushRosNamespace(launch_actions.namespace_of(context, ours)), *alone, include]
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    """Describe the driver and the node for `ros2 launch`."""
    return launch_scope.described([HOSTNAME, *launching.OPTIONS.values()], _actions)
