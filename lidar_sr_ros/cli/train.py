"""Train a network, or tune one on your recordings. The same command resumes an interrupted run."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from lidar_sr_ros.cli import export
from lidar_sr_ros.cli.arguments import add_options, add_overwrite, check_new, given_options
from lidar_sr_ros.training.recipe import PAPER_SCHEDULE, Recipe

if TYPE_CHECKING:
    from lidar_sr_ros.training.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("model.onnx"),
        help="Model file; its checkpoint lies beside it",
    )
    parser.add_argument(
        "--device", choices=("auto", "cpu", "cuda"), default="auto", help="Where to train"
    )
    parser.add_argument(
        "--preset", choices=("paper",), help="The FOTV-HQS paper's full schedule, for a GPU"
    )
    add_overwrite(parser)
    add_options(parser, Recipe)


def _report(checkpoint: "Checkpoint") -> None:
    from lidar_sr_ros.training.checking import drive_table, faults, table
    from lidar_sr_ros.training.recorded import SHORTEST_SPLIT

    verdict = checkpoint.verdict
    start = checkpoint.recipe.start
    if verdict.get("drives"):
        print(drive_table(verdict["drives"]))
    elif verdict["held_out"]:
        print(table(verdict))
        if verdict["beams"] == [32]:
            log.warning("32 beams can neither teach nor check the step from 16 beams to 64")
    elif checkpoint.recipe.data:
        log.warning(
            "the result is unchecked: that needs --holdout, and a recording of %d scans or more "
            "with 32, 64, 128 or 256 beams",
            SHORTEST_SPLIT,
        )
    if "before" in verdict:
        found = " and ".join(faults(verdict))
        better = f"The result is better than {start} on these scans, with no more points off the surface."
        print(f"KEEP USING {start}: the result {found}." if found else better)


def run(args: argparse.Namespace) -> None:
    """Train, export, and say how the result compares."""
    given = given_options(args, Recipe)
    path = args.out.with_suffix(".ckpt")
    if args.preset:
        given = PAPER_SCHEDULE | ({"steps": 0} if "minutes" in given else {}) | given
    recipe = Recipe.asked(given)
    check_new(args.out, ".onnx", args)
    from lidar_sr_ros.inference.migration import FORMAT_1_RECIPE
    from lidar_sr_ros.training.checkpoint import Checkpoint
    from lidar_sr_ros.training.run import run as train

    # A run stored in format 1 has the plain defaults, also where it tunes a model.
    if (
        path.exists()
        and (plain := Recipe.from_mapping(FORMAT_1_RECIPE | given)) == Checkpoint.load(path).recipe
    ):
        recipe = plain
    checkpoint = train(recipe, path, args.device)
    export.write(checkpoint, args.out)
    _report(checkpoint)
