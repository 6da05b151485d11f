"""The `lidar-sr` command. Each subcommand loads its dependencies only when it runs."""

import argparse
import logging
import sys
from contextlib import suppress
from importlib import import_module, metadata

from lidar_sr_ros.cli.arguments import LogHandler, Parser
from lidar_sr_ros.errors import LidarSrError
from lidar_sr_ros.support import startup
from lidar_sr_ros.support.optional import missing

COMMANDS = (
    "upsample",
    "view",
    "evaluate",
    "demo",
    "train",
    "export",
    "federate",
    "bench",
    "results",
    "reproduce",
    "compile",
)
_INTERRUPTED = 130


def parser() -> argparse.ArgumentParser:
    """Build the parser, with every subcommand's options."""
    top = Parser(prog="lidar-sr", description="Makes a 16-beam lidar look like a denser one.")
    top.add_argument("--version", action="version", version=metadata.version("lidar_sr_ros"))
    commands = top.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.configure(command)
    return top


def main(arguments: list[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    log = logging.getLogger("lidar_sr_ros")
    log.handlers = [LogHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        with startup.loading(_INTERRUPTED):
            if arguments is None:
                startup.enter_environment()
            args = parser().parse_args(arguments)
        with startup.some_home():
            args.run(args)
    except (KeyboardInterrupt, ImportError, LidarSrError, OSError) as error:
        # An interrupt inside a compiled module's import comes out as an ImportError.
        if isinstance(error, KeyboardInterrupt) or isinstance(error.__context__, KeyboardInterrupt):
            with suppress(OSError):  # the terminal may have been closed
                print("interrupted", file=sys.stderr)
            return _INTERRUPTED
        log.error("%s", missing(error) if isinstance(error, ModuleNotFoundError) else error)
        return 1
    except MemoryError:
        log.error("the machine's memory has run out: ask for fewer beams, or set --memory 0")
        return 1
    return 0
