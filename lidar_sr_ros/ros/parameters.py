"""ROS parameters, from the settings' definitions."""

from collections.abc import Collection, Iterable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from lidar_sr_ros.ros.parameter_files import QOS_PREFIX, Sections, for_node
from lidar_sr_ros.ros.settings import NodeSettings
from lidar_sr_ros.support.options import unknown


def given(node: Node) -> set[str]:
    """Return the names of the parameters on the command line and in parameter files."""
    return set(node._parameter_overrides)


def declare(node: Node) -> None:
    """Declare every setting.

    Types are dynamic, so that 1 serves for 1.0, and the settings check them.
    """
    for name, option in NodeSettings.options().items():
        about = ParameterDescriptor(
            description=option.help, additional_constraints=option.allowed(), dynamic_typing=True
        )
        node.declare_parameter(name, list(option.default) if option.many else option.default, about)


def refuse_unknown(node: Node, shared: Collection[str], *, qos: bool) -> None:
    """Refuse a key that nothing declares, which ROS would ignore.

    QoS keys are declared only with their topics, so `qos` says which kind to check. The `shared`
    keys are written for all nodes, and may be another's.
    """
    for name in sorted(given(node) - set(shared)):
        if not node.has_parameter(name) and qos == name.startswith(QOS_PREFIX):
            raise unknown(name, node.get_parameters_by_prefix(""))


def shared_keys(node: Node, files: Iterable[Sections]) -> set[str]:
    """Return the keys that the parameter files give this node only along with others."""
    found = [for_node(each, node.get_fully_qualified_name()) for each in files]
    return {key for shared, _ in found for key in shared} - {key for _, own in found for key in own}


def read(node: Node, changes: Iterable[Any] = ()) -> NodeSettings:
    """Return the node's settings, as they would be after `changes`."""
    options = NodeSettings.options()
    values = {
        each.name: each.value
        for each in [*node.get_parameters(list(options)), *changes]
        if each.name in options
    }
    # An empty list in YAML arrives as no value.
    empty = {name: () for name, value in values.items() if value is None and options[name].many}
    return NodeSettings.from_mapping(values | empty)
