"""Upsample a bag, a pcap or cloud files, without ROS."""

import argparse
from pathlib import Path

from lidar_sr_ros.cli.arguments import add_options, add_overwrite, read_options
from lidar_sr_ros.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments."""
    parser.add_argument(
        "source",
        type=Path,
        metavar="SRC",
        help="Bag, .pcap, .pcd, .ply, .bin, .npy, or a folder of those",
    )
    parser.add_argument(
        "target",
        type=Path,
        metavar="DST",
        help="New bag or folder, or a .mcap, .pcd, .bin or .npy file",
    )
    parser.add_argument(
        "--topic", "--input-topic", default="", help="Topic of the scans, if a bag has several"
    )
    parser.add_argument(
        "--metadata-topic", default="", help="Topic of Ouster's metadata, if not beside the scans'"
    )
    parser.add_argument(
        "--format",
        choices=("bag", "mcap", "db3", "pcd", "bin", "npy"),
        default="",
        help="Format of a DST without a suffix; default: the source's",
    )
    parser.add_argument(
        "--lookahead",
        type=int,
        default=0,
        metavar="N",
        help="Also draw on N later scans; default 0",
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
