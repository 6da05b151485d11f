"""Upsample a bag, a pcap or cloud files, without ROS."""

import argparse
from pathlib import Path

from lidar_sr_ros.cli.arguments import add_options, add_overwrite, add_playback, read_options
from lidar_sr_ros.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    add_playback(parser)
    parser.add_argument(
        "target",
        type=Path,
        metavar="DST",
        help="New bag or folder, or a .mcap, .pcd, .bin or .npy file",
    )
    parser.add_argument(
        "--format",
        choices=("bag", "mcap", "db3", "pcd", "bin", "npy"),
        default="",
        help="Format of a DST without a suffix; default: the source's",
    )
    add_overwrite(parser)
    add_options(parser, Settings)


def run(args: argparse.Namespace) -> None:
    """Convert the recording, and report what became of its scans."""
    from lidar_sr_ros.recordings.conversion import convert
    from lidar_sr_ros.upsampler import Upsampler

    summary = convert(
        args.source,
        args.target,
        Upsampler(read_options(args, Settings), warm_up=False),
        topic=args.topic,
        metadata_topic=args.metadata_topic,
        file_format=args.format,
        overwrite=args.overwrite,
        lookahead=args.lookahead,
    )
    summary.warn()
    print(f"{args.target}: {summary.converted} scans upsampled, {summary.skipped} skipped")
