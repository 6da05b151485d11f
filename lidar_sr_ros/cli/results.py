"""Measure one part of the manual's figures, and put it into the results file."""

import argparse
import json
from pathlib import Path
from typing import Any

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.support.files import staged


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument(
        "part", choices=("detection", "clustering", "surfaces", "exactness", "odometry", "speed")
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="DATA", help="Recordings")
    parser.add_argument("--name", default="all", help="The figures' name in that part; default all")
    parser.add_argument(
        "--detector",
        default="",
        help="For detection, `module:function`; for clustering, a file like examples/clustering.py",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results.json"),
        help="The file, whose other figures stay; default results.json",
    )


def _evaluated(part: str, folders: list[Path]) -> Any:
    from lidar_sr_ros.evaluation.options import EvaluationOptions
    from lidar_sr_ros.evaluation.run import evaluate

    if part == "exactness":
        methods = evaluate(folders, EvaluationOptions(("fast", "paper"), memory=0)).figures[
            "methods"
        ]
        return {name: each["mean"] for name, each in methods.items()}
    options = EvaluationOptions(masks=("confidence",), odometry=part == "odometry", scans=0)
    figures = evaluate(folders, options).figures
    if options.odometry:
        return figures["odometry"]["mean"]
    return figures["later_scans"] or figures["withheld_beams"]


def _measure(part: str, folders: list[Path], detector: str) -> Any:
    if part == "speed":
        from lidar_sr_ros.experiments.bench import Benchmark, bench

        return bench(Benchmark(data=str(folders[0])), print)
    if part in ("surfaces", "exactness", "odometry"):
        return _evaluated(part, folders)
    if not detector:
        raise SettingError(f"{part} needs --detector")
    from lidar_sr_ros.experiments import clustered, detected

    return (detected if part == "detection" else clustered).measure(folders, detector)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise SettingError(f"{path} is no results file: choose another --out") from None


def run(args: argparse.Namespace) -> None:
    """Measure, and replace that part's figures of that name."""
    _read(args.out)
    figures = _measure(args.part, args.folders, args.detector)
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    results = _read(args.out)  # another run may have added to it
    entry = {"data": [each.name for each in args.folders], "figures": rounded}
    results.setdefault(args.part, {})[args.name] = entry
    with staged(args.out) as draft:
        draft.write_text(json.dumps(results, indent=1) + "\n")
    print(f"saved {args.part}, {args.name} in {args.out}")
