"""What both executables do before they load any library."""

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

_VENV = "~/.local/share/lidar_sr_ros/venv"  # where scripts/install puts the libraries


def enter_environment() -> None:
    """Start this program again in the package's own environment, if there is one for this Python.

    colcon gives executables the system's Python, whose libraries may be too old, and whose packages
    pip must not change. Another environment is left only if it lacks the libraries.
    """
    python = Path(os.path.expanduser(os.environ.get("LIDAR_SR_VENV", _VENV)), "bin/python")
    if not os.access(python, os.X_OK) or Path(sys.prefix).resolve() == python.parents[1].resolve():
        return
    is_its_base = sys.prefix == sys.base_prefix and python.samefile(sys.executable)
    if is_its_base or not all(map(find_spec, ("numba", "onnxruntime", "rosbags"))):
        os.execv(python, [str(python), "-s", *sys.orig_argv[1:]])


@contextmanager
def some_home() -> Iterator[None]:
    """Lend a user without a home a temporary one, since libraries such as Matplotlib insist on it."""
    if os.path.isabs(os.path.expanduser("~")):
        yield
        return
    with tempfile.TemporaryDirectory() as os.environ["HOME"]:
        yield
    del os.environ["HOME"]


@contextmanager
def loading(status: int) -> Iterator[None]:
    """Let a signal to stop end the process at once within the block, and act as Ctrl-C after it.

    An exception inside a compiled module's import would come out as some other error.
    """
    stops = [signal.SIGINT, signal.SIGTERM]
    stops += [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]  # nohup
    for each in stops:
        signal.signal(each, lambda *_: os._exit(status))
    try:
        yield
    finally:
        for each in stops:
            signal.signal(each, signal.default_int_handler)
