"""Withhold beams of a recording, upsample, and report how right the result is."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from lidar_sr_ros.cli.arguments import add_options, add_overwrite, check_new, read_options
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.evaluation.plan import Plan
from lidar_sr_ros.files import staged


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument(
        "sources",
        type=Path,
        nargs="+",
        metavar="SRC",
        help="Recordings, or folders of .npz range images",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("report.html"),
        help="The report, with a .json beside it; default report.html",
    )
    add_overwrite(parser)
    add_options(parser, Plan)


def run(args: argparse.Namespace) -> None:
    """Print the table, and write both files."""
    plan, figures = read_options(args, Plan), args.out.with_suffix(".json")
    check_new(args.out, ".html", args)
    check_new(figures, ".json", args)
    if figures.resolve() in [
        each.resolve()
        for each in (
            Path(plan.metadata),
            *(s.with_suffix(".json") for s in args.sources if s.suffix),
        )
    ]:
        raise SettingError(
            f"{figures} is the place of the recording's metadata: choose another --out"
        )
    if plan.export and Path(plan.export).exists():
        raise SettingError(
            f"{plan.export} exists already, and may hold boxes: choose another --export"
        )
    from lidar_sr_ros.evaluation import report
    from lidar_sr_ros.evaluation.run import evaluate

    with staged(Path(plan.export)) if plan.export else nullcontext() as folder:
        evaluation = evaluate(args.sources, plan, folder)
    print(report.text(evaluation.figures))
    for path, text in (
        (figures, json.dumps(evaluation.figures, indent=1)),
        (args.out, report.page(evaluation)),
    ):
        with staged(path) as draft:
            draft.write_text(text, "utf-8", "replace")
    print(f"saved {args.out} and {figures}")
