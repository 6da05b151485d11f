"""Make a model file from a training checkpoint, checked against PyTorch."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from lidar_sr_ros.cli.arguments import add_overwrite, check_new

if TYPE_CHECKING:
    from lidar_sr_ros.training.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument(
        "checkpoint", type=Path, help="A .ckpt of `lidar-sr train`, finished or not"
    )
    parser.add_argument("out", type=Path, help="Model file to write")
    add_overwrite(parser)


def write(checkpoint: "Checkpoint", out: Path) -> None:
    """Export a checkpoint, and print how closely the model agrees with PyTorch."""
    from lidar_sr_ros.training.export import export

    log.info("exporting")
    print(f"{out}: {checkpoint.step} steps; within {export(checkpoint, out):.1e} of PyTorch")


def run(args: argparse.Namespace) -> None:
    """Export a checkpoint."""
    check_new(args.out, ".onnx", args)
    from lidar_sr_ros.training.checkpoint import Checkpoint

    write(Checkpoint.load(args.checkpoint), args.out)
