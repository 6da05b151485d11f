"""Simulating a run's scans on every core."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context

from lidar_sr_ros.training.data import DenseScan
from lidar_sr_ros.training.drives import simulate_for

# A share has about one scene of every kind.
_SCANS_A_SHARE, _DRIVE_SCANS_A_SHARE = 64, 176
_SEEDS_APART = 2**32  # beyond those of recipes, and of the scans that they hold out


def _share(evidence: int, count: int, seed: int) -> list[DenseScan]:
    return list(simulate_for(evidence, count, seed))


def simulate_in_shares(evidence: int, count: int, seed: int) -> Iterator[DenseScan]:
    """Run `simulate_for` in shares, each with its own seed. Any number of cores gives the same scans."""
    most = _DRIVE_SCANS_A_SHARE if evidence else _SCANS_A_SHARE
    if count <= most:
        yield from simulate_for(evidence, count, seed)
        return
    counts = [min(most, count - first) for first in range(0, count, most)]
    seeds = [seed + index * _SEEDS_APART for index in range(len(counts))]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn")) as pool:
        for share in pool.map(_share, repeat(evidence), counts, seeds):
            yield from share
