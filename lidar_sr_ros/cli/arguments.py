"""What the subcommands share: options from definitions, and one-line messages."""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.support.options import Options

T = TypeVar("T", bound=Options)


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, which a later option could make ambiguous."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        """Print one line in place of the whole usage, and exit."""
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


class LogHandler(logging.Handler):
    """A handler that writes above a progress bar, and not through it."""

    def emit(self, record: logging.LogRecord) -> None:
        """Write a record to standard error, with its level if it is a warning or worse."""
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        text = level + record.getMessage()
        bars = sys.modules.get("tqdm")
        (bars.tqdm.write if bars else print)(text, file=sys.stderr)


def add_options(parser: argparse.ArgumentParser, definition: type[Options], *only: str) -> None:
    """Add a command-line option for each field of a definition, or only for those named."""
    for name, option in definition.options().items():
        if only and name not in only:
            continue
        default = " ".join(map(str, option.default)) if option.many else option.default
        text = option.describe() + (f"; default {default}" if default not in ("", False) else "")
        form: dict[str, Any] = {"nargs": "+", "action": "extend"} if option.many else {}
        if option.kind is bool:
            form = {"action": "store_const", "const": "true"}
        parser.add_argument(definition.flag(name), dest=name, help=text.replace("%", "%%"), **form)


def given_options(args: argparse.Namespace, definition: type[Options]) -> dict[str, Any]:
    """Return the values of the options that were typed."""
    return {
        name: [option.parse(item) for item in text] if option.many else option.parse(text)
        for name, option in definition.options().items()
        if (text := getattr(args, name, None)) is not None
    }


def read_options(args: argparse.Namespace, definition: type[T]) -> T:
    """Return the options that were typed, with defaults for the rest."""
    return definition(**given_options(args, definition))


def add_playback(parser: argparse.ArgumentParser) -> None:
    """Add a recording, and the options by which it is played."""
    parser.add_argument(
        "source",
        type=Path,
        metavar="SRC",
        help="Bag, .pcap, .pcd, .ply, .bin, .npy, or a folder of those",
    )
    parser.add_argument(
        "--topic", "--input-topic", default="", help="Topic of the scans, if a bag has several"
    )
    parser.add_argument(
        "--metadata-topic", default="", help="Topic of Ouster's metadata, if not beside the scans'"
    )
    parser.add_argument(
        "--lookahead",
        type=int,
        default=0,
        metavar="N",
        help="Also draw on N later scans; default 0",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    """Add `--overwrite`, which `check_new` reads."""
    parser.add_argument("--overwrite", action="store_true", help="Replace the output if it exists")


def check_new(path: Path, suffix: str, args: argparse.Namespace) -> None:
    """Refuse an output with another suffix, and to replace a file unasked or a folder at all."""
    if path.suffix != suffix:
        raise SettingError(f"the output must end in {suffix}, and {path} does not")
    if path.is_dir():
        raise SettingError(f"{path} is a folder: name a file")
    if path.exists() and not args.overwrite:
        raise SettingError(f"{path} exists already: choose another name, or give --overwrite")
