"""The `lidar-sr` command. Each subcommand loads its dependencies only when it runs."""

import argparse
import logging
import signal
import sys

from lidar_sr_ros.cli import bench, demo, evaluate, export, federate, reproduce, train, upsample
from lidar_sr_ros.cli.arguments import LogHandler, Parser
from lidar_sr_ros.errors import LidarSrError
from lidar_sr_ros.optional import missing

COMMANDS = {
    "upsample": upsample,
    "evaluate": evaluate,
    "demo": demo,
    "train": train,
    "export": export,
    "federate": federate,
    "bench": bench,
    "reproduce": reproduce,
}


def parser() -> argparse.ArgumentParser:
    """Every subcommand's options."""
    top = Parser(prog="lidar-sr", description="Makes a 16-beam lidar look like a denser one.")
    commands = top.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return top


def main(arguments: list[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    args = parser().parse_args(arguments)
    log = logging.getLogger("lidar_sr_ros")
    log.handlers, log.propagate = [LogHandler()], False
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        COMMANDS[args.command].run(args)
    except (KeyboardInterrupt, ImportError, LidarSrError, OSError) as error:
        # An interrupt inside a compiled module's import comes out as an ImportError.
        if isinstance(error, KeyboardInterrupt) or isinstance(error.__context__, KeyboardInterrupt):
            print("interrupted", file=sys.stderr)
            return 130
        log.error("%s", missing(error) if isinstance(error, ModuleNotFoundError) else error)
        return 1
    return 0
