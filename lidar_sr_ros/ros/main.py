"""The `upsample_node` executable."""

import logging
import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from lidar_sr_ros import startup
from lidar_sr_ros.errors import LidarSrError, SettingError, one_line
from lidar_sr_ros.optional import missing
from lidar_sr_ros.ros import dds

if TYPE_CHECKING:
    from lidar_sr_ros.ros.node import UpsampleNode


def _start(folder: Path) -> "UpsampleNode":
    """Start ROS, and make the node.

    ROS gets clean copies of the parameter files, whose faults it would not explain.
    """
    with startup.loading(0):
        startup.enter_environment()
        import rclpy

        from lidar_sr_ros.ros import parameter_files
        from lidar_sr_ros.ros.node import UpsampleNode

    words, files = list(sys.argv), []
    for index in (n + 1 for n, word in enumerate(words[:-1]) if word == "--params-file"):
        files.append(parameter_files.read(Path(words[index])))
        words[index] = str(folder / f"{index}.yaml")
        parameter_files.write(Path(words[index]), files[-1])
    os.environ.update(dds.environment(os.environ, folder))
    try:
        rclpy.init(args=words)
    except RuntimeError as error:
        raise SettingError(f"ROS refuses `{' '.join(sys.argv[1:])}`: {one_line(error)}") from error
    return UpsampleNode(files)


def _run() -> int:
    with TemporaryDirectory(prefix="lidar-sr-") as folder:
        node = _start(Path(folder))
    import rclpy
    from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor

    executor = SingleThreadedExecutor()
    try:
        if node.settings.autostart and not node.start():
            return 1
        executor.add_node(node)
        executor.spin()
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except Exception:
        if rclpy.ok():  # else a signal ended the context in the middle of a call
            raise
    finally:
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, signal.SIG_IGN)  # a terminal and `ros2 launch` each send one
        logging.disable()
        node.on_shutdown(None)
        executor.shutdown()
        node.destroy_node()
        rclpy.try_shutdown()
    return 0


def main() -> None:
    """Run the node until it is told to stop, then end the process."""
    try:
        status = _run()
    except (LidarSrError, ModuleNotFoundError) as error:
        print(
            f"error: {missing(error) if isinstance(error, ModuleNotFoundError) else error}",
            file=sys.stderr,
        )
        status = 1
    except KeyboardInterrupt:
        status = 0
    sys.exit(status)


if __name__ == "__main__":
    main()
