"""Flower's own programs, as children that end with this process."""

import ctypes
import logging
import os
import signal
import socket
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

log = logging.getLogger(__name__)
JOB_FILE, LOG_FILE = "job.json", "apps.log"
WORK = "LIDAR_SR_FEDERATION"  # names the folder in which the apps find their work
_PR_SET_PDEATHSIG = 1


def free_port() -> int:
    """Return a port that is free on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def last_words(output: str) -> str:
    """Return the end of a program's output, on one line."""
    return " ".join(output.split())[-400:]


def environment(work: Path) -> dict[str, str]:
    """Return the environment in which Flower's programs find one another, and keep their files in `work`."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    direct = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    return os.environ | {"PATH": path, "FLWR_HOME": str(work), WORK: str(work), "no_proxy": direct}


@contextmanager
def workplace() -> Iterator[tuple[Path, Callable[[], None]]]:
    """Give a private folder, and a call that repeats what the apps have logged in it since the last call."""
    with TemporaryDirectory(prefix="lidar-sr-") as name, Path(name, LOG_FILE).open("w+") as logged:

        def relay() -> None:
            for line in logged.readlines():
                log.info("%s", line.rstrip())

        yield Path(name), relay


@contextmanager
def child(work: Path, *words: object, **streams: Any) -> Iterator["subprocess.Popen[str]"]:
    """Run a program for the length of the block.

    If this process is killed, the kernel ends it too.
    """
    prctl = ctypes.CDLL(None).prctl
    with subprocess.Popen(
        [str(word) for word in words],
        env=environment(work),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        **streams,
    ) as process:
        try:
            yield process
        finally:
            process.kill()  # its own children watch it, and follow
