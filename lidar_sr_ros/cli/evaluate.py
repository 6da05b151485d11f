"""Judge the upsampler on a recording, against the beams alone and a pile of the last scans."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from lidar_sr_ros.cli.arguments import add_options, add_overwrite, check_new, read_options
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.support.files import staged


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
    add_options(parser, EvaluationOptions)


def run(args: argparse.Namespace) -> None:
    """Print the table, and write both files."""
    options = read_options(args, EvaluationOptions)
    figures = args.out.with_suffix(".json")
    check_new(args.out, ".html", args)
    check_new(figures, ".json", args)
    if figures.resolve() in [
        each.resolve()
        for each in (
            Path(options.metadata),
            *(s.with_suffix(".json") for s in args.sources if s.suffix),
        )
    ]:
        raise SettingError(
            f"{figures} is the place of the recording's metadata: choose another --out"
        )
    if options.export and Path(options.export).exists():
        raise SettingError(
            f"{options.export} exists already, and may hold boxes: choose another --export"
        )
    from lidar_sr_ros.evaluation import report
    from lidar_sr_ros.evaluation.run import evaluate

    with staged(Path(options.export)) if options.export else nullcontext() as folder:
        evaluation = evaluate(args.sources, options, folder)
    print(report.text(evaluation.figures))
    for path, text in (
        (figures, json.dumps(evaluation.figures, indent=1)),
        (args.out, report.page(evaluation)),
    ):
        with staged(path) as draft:
            draft.write_text(text, "utf-8", "replace")
    print(f"saved {args.out} and {figures}")
