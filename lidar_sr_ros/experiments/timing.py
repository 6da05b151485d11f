"""One configuration's speed, memory and CPU use, by each way in to the pipeline."""

import os
import re
import tempfile
import time
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.upsampler import Upsampler

Figures = dict[str, Any]
STAGES = ("project", "network", "points", "total")


def percentiles(seconds: Any) -> dict[str, float]:
    """In milliseconds."""
    return {f"p{rank}": 1000 * float(np.percentile(seconds, rank)) for rank in (50, 95, 99)}


def memory_mb(process: int | str = "self", key: str = "VmHWM") -> float:
    """A process's peak resident memory; or, with VmRSS, its present."""
    return (
        int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024
    )


def _cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def agreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of cells that are empty in both organized clouds, or hold points within 2 cm."""
    apart = np.sqrt(sum((ours[axis] - theirs[axis]) ** 2 for axis in "xyz"))
    return float(np.mean((apart < 0.02) | (np.isnan(ours["x"]) & np.isnan(theirs["x"]))))


def pipeline(settings: Settings, scans: list[np.ndarray], seconds: float) -> Figures:
    """Cloud in to cloud out, over and over. Give it a process of its own, for the memory figure."""
    upsampler, marks = Upsampler(settings), list[list[float]]()
    began, busy = time.perf_counter(), time.process_time()
    for points in cycle(scans):
        start = time.perf_counter()
        frame = upsampler.project(points)
        projected = time.perf_counter()
        prediction = upsampler.predict(frame)
        predicted = time.perf_counter()
        cloud = upsampler.render(frame, prediction, settings).points
        codec.as_bytes(cloud)
        marks.append([start, projected, predicted, time.perf_counter()])
        if marks[-1][-1] - began > seconds:
            break
    cores = (time.process_time() - busy) / (time.perf_counter() - began)
    stages = np.diff(
        marks[min(3, len(marks) // 2) :]
    )  # the first scans fit geometry and fill caches
    times = dict(zip(STAGES, [*stages.T, stages.sum(1)], strict=True))
    figures = {
        "provider": upsampler.predictor.provider,
        "scans": len(stages),
        "ms": {name: percentiles(values) for name, values in times.items()},
        "peak_mb": memory_mb(),
        "cores": cores,
    }
    if upsampler.predictor.provider not in ("CPUExecutionProvider", "NumPy"):
        reference = Upsampler(replace(settings, device="cpu", backend="onnxruntime"))
        for points in islice(cycle(scans), 0 if settings.memory else len(marks) - 1, len(marks)):
            expected = reference(points)
        figures["agreement_with_cpu"] = agreement(cloud, expected)
    return figures


def bags(
    settings: Settings, scans: list[np.ndarray], counts: tuple[int, int] = (20, 200)
) -> Figures:
    """Bag to bag, short and long: the difference is what each further scan costs."""
    from lidar_sr_ros.conversion import convert
    from lidar_sr_ros.experiments.drive import write_drive

    seconds, peaks = [], []
    for count in (counts[0], *counts):
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
            write_drive(Path(folder, "in"), islice(cycle(scans), count))
            began = time.perf_counter()
            convert(Path(folder, "in"), Path(folder, "out"), settings)
            seconds.append(time.perf_counter() - began)
            peaks.append(memory_mb())
    further = 1000 * (seconds[2] - seconds[1]) / (counts[1] - counts[0])
    return {
        "ms_each_further_scan": further,
        "peak_mb_by_scans": dict(zip(counts, peaks[1:], strict=True)),
    }


def node(settings: Settings, scans: list[np.ndarray], count: int = 60) -> Figures:
    """Publish to receive at 10 Hz, through the node in its own process."""
    from lidar_sr_ros.experiments.drive import play
    from lidar_sr_ros.ros.probe import Probe

    names = ("beams", "model", "mask", "device", "backend", "threads", "memory")
    began = time.monotonic()
    with Probe({name: getattr(settings, name) for name in names}) as probe:
        probe.until(lambda: "ready:" in probe.log(), 600)
        start, process = time.monotonic() - began, probe.process.pid
        latencies, _ = play(probe, islice(cycle(scans), count))
        before = _cpu_seconds(process)
        probe.spin(5)
        idle = (_cpu_seconds(process) - before) / 5
        figures = {"start_s": start, "peak_mb": memory_mb(process), "idle_cores": idle}
    return {"sent": count, "received": len(latencies), "ms": percentiles(latencies)} | figures
