"""Which way up a scan is, where it shows no clear ground, as indoors or under trees."""

from functools import cache

import numpy as np

from lidar_sr_ros.inference.cpu import CpuBackend
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.support.threads import Threads

_SCALE = 4
_MOST_BEAMS = 32  # the network has learned little of denser scans, which are thinned
_SURER = 0.01  # by which the mean confidence must rise, for the scan to be turned over


@cache
def _network() -> CpuBackend:
    """Return `fast` on the CPU, which needs no warming up and which any thread may use."""
    return CpuBackend(Model.load("fast"), Threads())


def _sureness(image: RangeImage) -> float:
    every = 1 if len(image.range) <= _MOST_BEAMS else len(image.range) // (_MOST_BEAMS // 2)
    measured = image.range[::every]
    altitude = image.grid.rays.beams[::every].divided(_SCALE).altitude.astype(np.float32)
    outputs = _network().run(
        {"measured": measured}, altitude.reshape(-1, _SCALE), closed=image.grid.closed
    )
    between_returns = (measured[:-1] * measured[1:] > 0)[:, None].repeat(_SCALE - 1, 1)
    confidence = outputs["confidence"][:-1][between_returns]
    return float(confidence.mean()) if len(confidence) else 0.0


def is_upside_down(image: RangeImage) -> bool:
    """Return whether a network that learned from upright scans is surer of this one when it is turned over."""
    return _sureness(image.rolled()) > _sureness(image) + _SURER
