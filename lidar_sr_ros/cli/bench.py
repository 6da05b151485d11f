"""Time the pipeline, a bag and the node, and check each GPU against the CPU."""

import argparse
import json
from functools import partial
from pathlib import Path

from lidar_sr_ros.cli.arguments import add_options, read_options
from lidar_sr_ros.errors import DeviceError
from lidar_sr_ros.experiments.bench import Benchmark, bench

_LEAST_AGREEMENT = 0.98


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument(
        "--json",
        type=Path,
        default=Path("bench.json"),
        help="File for the figures; default bench.json",
    )
    add_options(parser, Benchmark)


def run(args: argparse.Namespace) -> None:
    """Run the benchmark.

    Fail if a device that was asked for cannot run, or if any disagrees with the CPU.
    """
    options = read_options(args, Benchmark)
    args.json.parent.mkdir(parents=True, exist_ok=True)
    report = bench(options, partial(print, flush=True))
    args.json.write_text(json.dumps(report, indent=1) + "\n")
    print(f"saved {args.json}")
    for case in report["cases"]:
        if case.get("agreement_with_cpu", 1) < _LEAST_AGREEMENT:
            raise DeviceError(f"{case['device']} disagrees with the CPU on model {case['model']}")
        if "error" in case and (options.devices or case["device"] == "cpu"):
            raise DeviceError(case["error"])
