"""The `upsample_node` executable."""

import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from lidar_sr_ros.errors import LidarSrError, SettingError, one_line
from lidar_sr_ros.ros import dds
from lidar_sr_ros.support import startup
from lidar_sr_ros.support.optional import missing

if TYPE_CHECKING:
    from lidar_sr_ros.ros.node import UpsampleNode
    from lidar_sr_ros.ros.parameter_files import Sections


def _can_write_logs() -> bool:
    """Return whether ROS can write its log files. If it cannot, it refuses to start."""
    home = os.environ.get("ROS_HOME") or os.path.join(os.environ.get("HOME", ""), ".ros")
    folder = Path(os.path.expanduser(os.environ.get("ROS_LOG_DIR") or Path(home, "log")))
    if not any(map(os.environ.get, ("ROS_LOG_DIR", "ROS_HOME", "HOME"))):
        return False
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _start_ros(files: dict[int, "Sections"], folder: Path) -> None:
    """Let ROS read its arguments, of which those at the keys of `files` are parameter files.

    It refuses some files whose meaning is plain, such as one with [0, 1.8], and gets those mended.
    """
    import rclpy

    from lidar_sr_ros.ros import parameter_files

    words = list(sys.argv)
    with suppress(RuntimeError):
        rclpy.init(args=words)
        return
    for index, sections in files.items():
        words[index] = str(folder / f"{index}.yaml")
        parameter_files.write(Path(words[index]), sections)
    try:
        rclpy.init(args=words)
    except RuntimeError as error:
        raise SettingError(f"ROS refuses `{' '.join(sys.argv[1:])}`: {one_line(error)}") from error


def _start(folder: Path) -> "UpsampleNode":
    """Start ROS, and make the node."""
    with startup.loading(0):
        startup.enter_environment()
        from lidar_sr_ros.ros import parameter_files
        from lidar_sr_ros.ros.node import UpsampleNode

    places = [n + 1 for n, word in enumerate(sys.argv[:-1]) if word == "--params-file"]
    # ROS would not explain a fault, nor say which keys are shared with other nodes.
    files = {index: parameter_files.read(Path(sys.argv[index])) for index in places}
    os.environ.update(dds.environment(os.environ, folder))
    if not _can_write_logs():
        sys.argv += ["--ros-args", "--disable-external-lib-logs"]
    _start_ros(files, folder)
    return UpsampleNode(files.values())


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
