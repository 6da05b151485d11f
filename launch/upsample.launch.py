"""Start the upsampler. `--show-args` lists the arguments."""

from launch import LaunchDescription
from lidar_sr_ros.ros import launch_actions, launch_scope, launching


def generate_launch_description() -> LaunchDescription:
    """Describe the node for `ros2 launch`."""
    return launch_scope.described(launching.OPTIONS.values(), launch_actions.upsampler)
