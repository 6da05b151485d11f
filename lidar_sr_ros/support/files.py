"""Outputs that appear whole or not at all, and the folder for what can be made again."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def user_cache() -> Path | None:
    """Return the package's folder in the user's cache, or None for a user without a home."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return root / "lidar_sr_ros" if root.is_absolute() else None


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a path to write a file or folder at, which replaces `target` if the block succeeds."""
    target = target.resolve()  # through a link, not over it
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".incomplete", f".{target.name}.", target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        if target.is_dir() or (draft.is_dir() and target.exists()):
            shutil.move(target, Path(folder, f"{target.name}.replaced"))
        draft.replace(target)
