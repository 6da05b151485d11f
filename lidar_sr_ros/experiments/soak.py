"""Feed the real node an endless drive through traffic at 20 Hz, with some bad clouds, and watch its memory.

python -m lidar_sr_ros.experiments.soak [MINUTES]
"""

import sys
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray

from lidar_sr_ros.experiments.drive import endless_avenue
from lidar_sr_ros.experiments.probe import Probe, scan_message
from lidar_sr_ros.experiments.timing import memory_mb

_RATE, _LOOP = 20, 12_000  # Hz; scans after which the stamps start again, as a looping bag's do
_MOST_GROWTH_MB = 20
_BAD_SECONDS = 15  # of each minute; the rest lets the map and the tracks fill
_COUNTS = "rejected", "dropped", "lost", "failed", "memory_scans", "tracks", "moving_tracks"
_INFINITE_SHARE = 0.01  # of the points of a partly infinite cloud


def _spoilt(points: np.ndarray, stamp_ns: int, kind: int, random: np.random.Generator) -> Any:
    """Spoil a cloud in one of seven ways, of which the last three can still be upsampled."""
    points = points.copy()
    if kind == 0:
        points["x"], points["y"], points["z"] = random.normal(0, 20, (3, *points.shape))
    elif kind == 1:
        points["x"] = np.nan
    elif kind == 4:
        points["y"][random.random(points.shape) < _INFINITE_SHARE] = np.inf
    elif kind == 5:
        points = points[np.isfinite(points["x"])][None]
    elif kind == 6:
        points = points[:, : random.integers(200, 1000)].copy()
    message = scan_message(points, stamp_ns)
    if kind == 2:
        del message.data[-random.integers(1, 9999) :]
    elif kind == 3:
        message.fields[1].offset = 2
    return message


def soak(minutes: int) -> bool:
    """Feed the node, and print a line a minute.

    Return whether it lived, and its memory stayed flat after the first tenth of the run.
    """
    scans = endless_avenue()
    random = np.random.default_rng(0)
    memory = []
    answers = 0
    with Probe() as probe:
        clouds = probe.listen()
        statuses = probe.listen("/diagnostics", DiagnosticArray)
        probe.connect()
        start = time.monotonic()
        for index in range(1, minutes * 60 * _RATE + 1):
            points = scans[index % len(scans)]
            stamp = (index % _LOOP + 1) * 10**9 // _RATE
            bad = index % 10 == 0 and index // _RATE % 60 < _BAD_SECONDS
            probe.publisher.publish(
                _spoilt(points, stamp, index // 10 % 7, random)
                if bad
                else scan_message(points, stamp)
            )
            probe.spin(start + index / _RATE - time.monotonic())
            answers += len(clouds)
            del clouds[:], statuses[:-1]
            if probe.process.poll() is not None:
                print(f"the node ended: {probe.log()[-2000:]}")
                return False
            if index % (60 * _RATE) == 0:
                memory.append(memory_mb(probe.process.pid, "VmRSS"))
                figures = {each.key: each.value for each in statuses[-1][1].status[0].values}
                counts = ", ".join(f"{figures[key]} {key}" for key in _COUNTS)
                print(
                    f"minute {len(memory)}: {memory[-1]:.1f} MB; {index} sent, {answers} answered, {counts}",
                    flush=True,
                )
        return (
            "Traceback" not in probe.log() and memory[-1] - memory[minutes // 10] < _MOST_GROWTH_MB
        )


if __name__ == "__main__":
    sys.exit(not soak(int(sys.argv[1]) if sys.argv[1:] else 20))
