"""Show a recording and its upsampled clouds in Rerun."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from lidar_sr_ros.cli.arguments import (
    add_options,
    add_overwrite,
    add_playback,
    check_new,
    given_options,
)
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.support.files import staged

_OF_OUTPUTS = {"layout", "output_topic", "extra_outputs", "measured_only", "mount", "base_frame"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    add_playback(parser)
    parser.add_argument(
        "--colour",
        "--color",
        choices=("source", "age", "confidence"),
        default="source",
        help="What the upsampled points are coloured by; default source",
    )
    parser.add_argument("--out", type=Path, help="Save a .rrd file, and show nothing")
    add_overwrite(parser)
    add_options(parser, Settings, *Settings.options().keys() - _OF_OUTPUTS)


def run(args: argparse.Namespace) -> None:
    """Upsample the recording, and show or save each scan as it comes."""
    if args.out:
        check_new(args.out, ".rrd", args)
    from lidar_sr_ros.evaluation.viewer import show
    from lidar_sr_ros.upsampler import Upsampler

    upsampler = Upsampler(**given_options(args, Settings), layout="annotated", warm_up=False)
    results = upsampler.run(
        args.source, args.lookahead, topic=args.topic, metadata_topic=args.metadata_topic
    )
    with staged(args.out) if args.out else nullcontext() as draft:
        count = show(results, args.colour, draft)
    print(f"{args.out or 'the viewer'} has {count} scans")
