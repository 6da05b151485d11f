"""What the launch files work out, apart from the `launch` package.

They run in the system's Python, so this imports nothing but PyYAML.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.ros import parameter_files
from lidar_sr_ros.ros.parameter_files import QOS_PREFIX
from lidar_sr_ros.ros.settings import NodeSettings
from lidar_sr_ros.support.options import Option, unknown

NODE_NAME = "lidar_sr"
ROS_PARAMETERS = ("use_sim_time", "start_type_description_service")
_LEVELS = ("debug", "info", "warn", "error", "fatal")
OWN = (
    Option("params_file", str, False, "", "ROS parameter file; arguments go before it"),
    Option("namespace", str, False, "", "Namespace of the node"),
    Option("name", str, False, NODE_NAME, "Name of the node"),
    Option("log_level", str, False, "info", "Least severity that the node logs", _LEVELS),
    Option("respawn", bool, False, False, "Start the node again if it ends"),
    Option("use_sim_time", bool, False, False, "Follow /clock; true by default with `bag`"),
    Option("bag", str, False, "", "A ROS 2 bag to play into the node"),
    Option("rviz", bool, False, False, "Open RViz with a ready view"),
)
OPTIONS = {option.name: option for option in OWN} | NodeSettings.options()


def _parse(option: Option, text: str) -> Any:
    if not option.many:
        return option.parse(text.lower() if option.name == "log_level" else text)
    items = text.strip("[] ")
    # Numbers are apart by commas or spaces; the words of one text belong together.
    words = items.split(",") if option.kind is str else items.replace(",", " ").split()
    return [option.parse(word.strip("'\" ")) for word in words if word.strip()]


def from_arguments(arguments: Mapping[str, str]) -> dict[str, Any]:
    """Convert the launch arguments into their types. An empty one counts as not set."""
    for name in arguments.keys() - OPTIONS.keys():
        raise unknown(name, OPTIONS)
    return {name: _parse(OPTIONS[name], text) for name, text in arguments.items() if text}


def resolved(name: str, base: str) -> str:
    """Resolve a ROS name against a namespace."""
    return "/" + "/".join(
        filter(None, (name if name.startswith("/") else f"{base}/{name}").split("/"))
    )


def from_file(path: Path, node: str, typed: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return a parameter file's values for the node of that full name, and any warnings.

    The `typed` values go before the file's.
    """
    sections = parameter_files.read(path)
    namespace, _, name = node.rpartition("/")
    shared, own = parameter_files.for_node(sections, node)
    own = own or sections.get(name, {})  # a bare name stands for any namespace
    if not shared and not own:
        raise SettingError(f"{path} has no ros__parameters for the node {node}, or for /**")
    values = shared | own | dict(typed)
    known = [*NodeSettings.options(), *ROS_PARAMETERS]
    for key in own:
        if key not in known and not key.startswith(QOS_PREFIX):
            raise unknown(key, known)
    topics = tuple(
        f"{QOS_PREFIX}{resolved(each, namespace)}." for each in settings_of(values).topics
    )
    kept = {k: v for k, v in values.items() if k in known or k in own or k.startswith(topics)}
    return kept, parameter_files.lookalikes(shared)


def settings_of(parameters: Mapping[str, Any]) -> NodeSettings:
    """Check the pipeline's parameters before anything starts. The node checks the others."""
    options = NodeSettings.options()
    return NodeSettings(**{name: value for name, value in parameters.items() if name in options})
