"""The node, and what a launch file starts beside it."""

from pathlib import Path
from typing import Any

from launch.actions import ExecuteProcess, LogInfo, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext
from lidar_sr_ros.errors import LidarSrError
from lidar_sr_ros.ros import dds, launching
from lidar_sr_ros.ros.launch_scope import is_started_directly
from lidar_sr_ros.ros.settings import NodeSettings

_RESPAWN_DELAY = 2.0  # seconds


def _on_exit(event: ProcessExited, context: LaunchContext) -> None:
    if event.returncode and not context.is_shutdown:
        raise LidarSrError("the node has failed: see its message above")


def namespace_of(context: LaunchContext, arguments: dict[str, str]) -> str:
    """Return the node's namespace, under any that an including file has pushed."""
    pushed = context.launch_configurations.get("ros_namespace", "")
    return launching.resolved(arguments.get("namespace", ""), pushed)


def _player(bag: str, settings: NodeSettings, namespace: str, **common: Any) -> Action:
    # The delay is for discovery and the node's start.
    play = ["ros2", "bag", "play", str(Path(bag).expanduser()), "--delay", "3", "--clock"]
    moves = [
        f"/{topic}:={launching.resolved(topic, namespace)}"
        for topic in (settings.input_topic, settings.metadata_topic)
        if topic and topic[0] not in "/~" and namespace != "/"
    ]
    return ExecuteProcess(cmd=[*play, "--remap", *moves] if moves else play, **common)


def _rviz(settings: NodeSettings, namespace: str, clock: list[Any], **common: Any) -> Action:
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=["-d", str(dds.config_file("upsample.rviz")), "-f", settings.cloud_frame],
        remappings=[
            ("/ouster/points", settings.input_topic),
            ("/lidar_sr/points", settings.output_topic),
        ],
        parameters=clock,
        **common,
    )


def upsampler(context: LaunchContext, arguments: dict[str, str]) -> list[Action]:
    """Return the actions for the arguments of upsample.launch.py."""
    typed = launching.from_arguments(arguments)
    namespace = namespace_of(context, arguments)
    own = {each.name: typed.get(each.name, each.default) for each in launching.OWN}
    values: dict[str, Any] = {"use_sim_time": True} if own["bag"] else {}
    values |= {k: v for k, v in typed.items() if k not in own or k == "use_sim_time"}
    warnings = [] if dds.has_shared_memory() else [dds.SMALL_SHARED_MEMORY]
    if own["params_file"]:
        path = Path(own["params_file"]).expanduser()
        name = launching.resolved(own["name"], namespace)
        values, lookalikes = launching.from_file(path, name, values)
        warnings += lookalikes
    settings = launching.settings_of(values)

    # Text stays text, which launch would otherwise read as YAML. An empty list is the default.
    parameters = {
        k: ParameterValue(v, value_type=str) if isinstance(v, str) else v
        for k, v in values.items()
        if v not in (None, [])
    }
    node = Node(
        package="lidar_sr_ros",
        executable="upsample_node",
        name=own["name"],
        namespace=namespace,
        parameters=[parameters] if parameters else None,
        ros_arguments=["--log-level", own["log_level"]],
        respawn=own["respawn"],
        respawn_delay=_RESPAWN_DELAY,
        output="screen",
    )
    # What SetParameter gives every node would count as misspelt here.
    shared = [
        each
        for each in context.launch_configurations.get("global_params", [])
        if not isinstance(each, tuple)
        or each[0] in (*NodeSettings.options(), *launching.ROS_PARAMETERS)
    ]
    actions = [
        OpaqueFunction(
            function=lambda inner: inner.launch_configurations.update(global_params=shared)
        )
    ]
    actions += [LogInfo(msg=each) for each in warnings]
    if is_started_directly() and not own["respawn"]:
        actions.append(RegisterEventHandler(OnProcessExit(target_action=node, on_exit=_on_exit)))
    actions.append(node)
    common = {"additional_env": dds.environment(context.environment), "output": "screen"}
    if own["bag"]:
        actions.append(_player(own["bag"], settings, namespace, **common))
    if own["rviz"]:
        clock = [{"use_sim_time": values.get("use_sim_time", False)}]
        actions.append(_rviz(settings, namespace, clock, **common))
    return actions
