"""One configuration's speed, memory and CPU use, by each way in to the pipeline."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.settings import PERIOD_NS, Settings
from lidar_sr_ros.support.stopwatch import Stopwatch
from lidar_sr_ros.upsampler import Upsampler

Figures = dict[str, Any]
STAGES = ("project", "network", "memory", "points", "total")
# Scans that fill the map before it is timed, and before it is compared.
_SETTLING, _CHECKED_SCANS = 20, 6
_SAME_POINT = 0.02  # metres within which two devices' points agree


def percentiles(seconds: Any) -> dict[str, float]:
    """Return the median, the 95th and the 99th percentile, in milliseconds."""
    return {f"p{rank}": 1000 * float(np.percentile(seconds, rank)) for rank in (50, 95, 99)}


def memory_mb(process: int | str = "self", key: str = "VmHWM") -> float:
    """Return a process's peak resident memory, or with the key VmRSS its present one."""
    return (
        int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024
    )


def _cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return the share of cells that are empty in both organized clouds, or hold points within 2 cm."""
    apart = np.sqrt(sum((ours[axis] - theirs[axis]) ** 2 for axis in "xyz"))
    return float(np.mean((apart < _SAME_POINT) | (np.isnan(ours["x"]) & np.isnan(theirs["x"]))))


def _there_and_back(scans: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the scans forwards and backwards without end, so that the drive never jumps."""
    return cycle(scans + scans[-2:0:-1])


def _stages(upsampler: Upsampler, points: np.ndarray, stamp_ns: int) -> list[float]:
    """Return the seconds of each stage of one scan."""
    stopwatch = Stopwatch()
    scan = upsampler.project(points, stamp_ns)
    stopwatch.lap("project")
    seconds = stopwatch.seconds | upsampler.upsample(scan).seconds
    return [seconds[name] for name in STAGES[:-1]]


def _checked(upsampler: Upsampler, scans: list[np.ndarray]) -> float:
    """Return the `agreement` with the CPU after a few scans in a row, or after one without memory."""
    reference = Upsampler(upsampler.settings, device="cpu", backend="onnxruntime", warm_up=False)
    clouds = []
    for each in (upsampler, reference):
        each.reset()
        for index, points in enumerate(scans[: _CHECKED_SCANS if each.memory else 1], 1):
            (cloud,) = each.process(points, index * PERIOD_NS).values()
        clouds.append(cloud.points)
    return agreement(*clouds)


def pipeline(settings: Settings, scans: list[np.ndarray], seconds: float) -> Figures:
    """Time the pipeline from cloud in to cloud out.

    It needs a process of its own for the memory figure.
    """
    upsampler = Upsampler(settings)
    totals = list[float]()
    stages = list[list[float]]()
    drive = zip(_there_and_back(scans), count(PERIOD_NS, PERIOD_NS))
    for points, stamp_ns in islice(drive, _SETTLING if upsampler.memory else 0):
        upsampler.process(points, stamp_ns)
    began = time.perf_counter()
    busy = time.process_time()
    while not totals or sum(totals) < seconds:
        start = time.perf_counter()
        upsampler.process(*next(drive))
        totals.append(time.perf_counter() - start)
    cores = (time.process_time() - busy) / (time.perf_counter() - began)
    while not stages or np.sum(stages) < seconds / 3:
        stages.append(_stages(upsampler, *next(drive)))
    settled = totals[min(3, len(totals) // 2) :]  # the first scans fit geometry and fill caches
    times = zip(STAGES, [*np.transpose(stages), settled], strict=True)
    figures = {
        "provider": upsampler.predictor.provider,
        "scans": len(settled),
        "ms": {name: percentiles(values) for name, values in times},
        "peak_mb": memory_mb(),
        "cores": cores,
    }
    if upsampler.predictor.provider not in ("CPUExecutionProvider", "NumPy"):
        figures["agreement_with_cpu"] = _checked(upsampler, scans)
    return figures


def bags(
    settings: Settings, scans: list[np.ndarray], counts: tuple[int, int] = (20, 200)
) -> Figures:
    """Time the conversion of a short and a long bag.

    The difference is what each further scan costs.
    """
    from lidar_sr_ros.experiments.drive import write_drive
    from lidar_sr_ros.recordings.conversion import convert

    seconds = []
    peaks = []
    for length in (counts[0], *counts):
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
            write_drive(Path(folder, "in"), islice(_there_and_back(scans), length))
            began = time.perf_counter()
            convert(Path(folder, "in"), Path(folder, "out"), Upsampler(settings, warm_up=False))
            seconds.append(time.perf_counter() - began)
            peaks.append(memory_mb())
    further = 1000 * (seconds[2] - seconds[1]) / (counts[1] - counts[0])
    return {
        "ms_each_further_scan": further,
        "peak_mb_by_scans": dict(zip(counts, peaks[1:], strict=True)),
    }


def node(settings: Settings, scans: list[np.ndarray], length: int = 100) -> Figures:
    """Time the node from publish to receive, at 20 Hz for 64 beams and otherwise at 10 Hz."""
    from lidar_sr_ros.experiments.drive import play
    from lidar_sr_ros.experiments.probe import LONGEST_WAIT, Probe

    names = ("beams", "model", "mask", "device", "backend", "threads", "memory")
    began = time.monotonic()
    rate = 20 if settings.beams == 64 else 10
    with Probe({name: getattr(settings, name) for name in names}) as probe:
        probe.until(lambda: "ready:" in probe.log(), LONGEST_WAIT)
        start = time.monotonic() - began
        process = probe.process.pid
        latencies, _ = play(probe, islice(_there_and_back(scans), length), rate)
        before = _cpu_seconds(process)
        probe.spin(5)
        idle = (_cpu_seconds(process) - before) / 5
        figures = {"start_s": start, "peak_mb": memory_mb(process), "idle_cores": idle}
    return {
        "rate_hz": rate,
        "sent": length,
        "received": len(latencies),
        "ms": percentiles(latencies[3:] or latencies),
    } | figures
