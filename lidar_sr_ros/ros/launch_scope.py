"""Launch files that keep their arguments to themselves.

`launch` holds the arguments of all files in one shared table, and has no call that tells a file
which of them it was given. So the action that includes the file is looked up on the call stack.
`ros2 launch` includes its file in the same way.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions

from launch import Action, LaunchContext, LaunchDescription
from lidar_sr_ros.support.options import Option


def _includes(variable: str) -> Iterator[tuple[Any, LaunchContext]]:
    """Yield the including actions that the stack's frames hold under that name, innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        action = frame.f_locals.get(variable)
        context = frame.f_locals.get("context")
        if isinstance(action, IncludeLaunchDescription) and isinstance(context, LaunchContext):
            yield action, context


def is_started_directly() -> bool:
    """Return whether no other file has included this one.

    Call it while the file's actions are made.
    """
    return len(list(_includes("entity"))) <= 1


def described(
    options: Iterable[Option], actions: Callable[[LaunchContext, dict[str, str]], list[Action]]
) -> LaunchDescription:
    """Describe a launch file whose `actions` get the arguments passed to it, and leave none behind."""
    # A file is read before its arguments enter the table.
    before = [dict(context.launch_configurations) for _, context in _includes("self")][:1]

    def run(context: LaunchContext) -> list[Action]:
        table = context.launch_configurations
        passed = dict[str, str]()
        include = next(_includes("entity"), None)
        for name, _ in include[0].launch_arguments if include else ():
            name = perform_substitutions(context, normalize_to_list_of_substitutions(name))
            passed[name] = table[name]
        earlier = before.pop() if before else {}
        for name in passed:
            del table[name]
        table.update({name: earlier[name] for name in passed.keys() & earlier.keys()})
        return [GroupAction(actions(context, passed))]

    # These serve `--show-args`. They default to empty, so that a parameter file can fill in.
    declared = [
        DeclareLaunchArgument(
            each.name,
            default_value="",
            description=f"{each.describe()}. If unset: {each.default!r}",
        )
        for each in options
    ]
    return LaunchDescription([GroupAction(declared), OpaqueFunction(function=run)])
