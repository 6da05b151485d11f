"""Compile the pipeline's loops now, so that no later start has to."""

import argparse

from lidar_sr_ros.cloud.layouts import LAYOUTS


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments, of which it has none."""


def run(args: argparse.Namespace) -> None:
    """Warm up a pipeline that has every layout."""
    from lidar_sr_ros.upsampler import Upsampler

    outputs = [f"topic=/output{index} layout={name}" for index, name in enumerate(LAYOUTS)]
    Upsampler(device="cpu", extra_outputs=outputs)
    print("the loops are compiled")
