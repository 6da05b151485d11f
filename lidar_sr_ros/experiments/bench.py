"""`lidar-sr bench`: every configuration and the baselines, in one run."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import islice, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.errors import LidarSrError, RecordingError, SettingError
from lidar_sr_ros.experiments import timing
from lidar_sr_ros.experiments.timing import Figures
from lidar_sr_ros.inference import classical, runtime
from lidar_sr_ros.inference.devices import has_nvidia_gpu
from lidar_sr_ros.inference.predictor import Predictor
from lidar_sr_ros.settings import BEAMS, MASKS, Settings
from lidar_sr_ros.support.options import Options, like, option

DEVICES = {
    "cpu": ("onnxruntime", "cpu"),
    "cuda": ("onnxruntime", "cuda"),
    "tensorrt": ("onnxruntime", "tensorrt"),
    "torch-cuda": ("torch", "cuda"),
    "torch-cpu": ("torch", "cpu"),
}
_SCANS = 60
# Model, mask, beams and memory. Between them, the GPU's cases use every graph of every shipped model.
_DEFAULT_PATH = ("fast", "confidence", 64, -1)
_EVERYWHERE = (
    _DEFAULT_PATH,
    ("fast", "confidence", 64, 0),
    ("fast", "mc-dropout", 64, 0),
    ("paper", "none", 64, 0),
)
_ON_CPU = (*_EVERYWHERE, ("fast", "confidence", 128, -1), ("fast", "confidence", 256, -1))
_ON_GPU = (*_EVERYWHERE, ("paper", "mc-dropout", 64, 0))


@dataclass(frozen=True)
class Benchmark(Options):
    """The options of `lidar-sr bench`."""

    data: str = option("", "A recording to take scans from, in place of a simulated drive")
    models: tuple[str, ...] = option((), "Models to time; default `fast`")
    masks: tuple[str, ...] = option(
        (), "Masks to time, where a model has them; default: its best", choices=MASKS
    )
    beams: tuple[int, ...] = option(
        (), "Numbers of output beams to time; default 64", choices=BEAMS
    )
    devices: tuple[str, ...] = option(
        (),
        "Devices to time; default: the CPU, and every way to a GPU if there is one",
        choices=tuple(DEVICES),
    )
    columns: int = option(1024, "Columns of the simulated scans", bounds=(64, 16384))
    threads: int = like(Settings, "threads")
    seconds: float = option(
        2.0, "Time to spend on each case, which gets at least one scan", bounds=(0, 3600), unit="s"
    )
    memory: int = like(Settings, "memory")
    pipeline_only: bool = option(False, "Leave out the bag and the node")


def hardware() -> dict[str, Any]:
    """Describe the machine that the figures are measured on."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gpus = ""
    if tool := shutil.which("nvidia-smi"):
        query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        gpus = subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()
    return {
        "cpu": names[0] if names else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "gpu": gpus or None,
        "system": platform.platform(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "onnxruntime": runtime.onnxruntime().__version__,
    }


def _scans(options: Benchmark) -> list[np.ndarray]:
    from lidar_sr_ros.cloud.codec import as_records
    from lidar_sr_ros.experiments.drive import street_drive
    from lidar_sr_ros.recordings.source import open_recording

    if not options.data:
        return street_drive(max(_SCANS * 1024 // max(options.columns, 1024), 2), options.columns)
    with open_recording(Path(options.data), copy=False) as recording:
        recorded = islice(recording.scans(), _SCANS)
        if not (scans := [as_records(each.read().points).copy() for each in recorded]):
            raise RecordingError(f"{options.data} holds no scans")
    return scans


def _asked(options: Benchmark) -> Iterator[tuple[str, str, int, int]]:
    for model in options.models or ("fast",):
        possible = Predictor(Settings(model=model)).possible_masks
        masks = [mask for mask in options.masks or possible[:1] if mask in possible]
        for mask, beams in product(masks, options.beams or BEAMS[:1]):
            remembers = "confidence" in possible and mask != "mc-dropout"
            yield model, mask, beams, options.memory if remembers else 0


def _configurations(options: Benchmark) -> Iterator[tuple[str, Settings]]:
    """Yield the cases that were asked for, or else a short set that covers every way through the code."""
    asked = options.models or options.masks or options.beams or options.memory != Settings.memory
    for name in options.devices or tuple(DEVICES)[: 4 if has_nvidia_gpu() else 1]:
        backend, device = DEVICES[name]
        for model, mask, beams, memory in (
            _asked(options) if asked else _ON_CPU if device == "cpu" else _ON_GPU
        ):
            if name == "cpu" or model not in classical.METHODS:
                where = Settings(backend=backend, device=device, threads=options.threads)
                yield name, replace(where, model=model, mask=mask, beams=beams, memory=memory)


def _apart(work: Callable[..., Figures], *arguments: Any) -> Figures:
    """Do work in a fresh process, so that nothing measured before counts."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _line(case: Figures) -> str:
    start = f"{Path(case['model']).name:9} {case['mask']:10} {case['beams']:5}"
    start += f" {case['memory']:6} {case['device']:10}"
    if "error" in case:
        return f"{start} {case['error']}"
    stages = " ".join(f"{each['p50']:8.2f} {each['p99']:8.2f}" for each in case["ms"].values())
    ratios = " ".join(f"{each:9.2f}" for each in case["times_faster"].values())
    agrees = (
        f"  agrees with the CPU in {case['agreement_with_cpu']:.2%} of cells"
        if "agreement_with_cpu" in case
        else ""
    )
    return f"{start} {stages} {case['peak_mb']:5.0f} {case['cores']:5.2f} {ratios}{agrees}"


def bench(options: Benchmark, show: Callable[[str], object]) -> Figures:
    """Show each figure as it comes, and return them all."""
    from lidar_sr_ros.experiments import baselines
    from lidar_sr_ros.upsampler import Upsampler

    if not (configurations := list(_configurations(options))):
        raise SettingError("none of these models has one of these masks")
    scans = _scans(options)
    shape = Upsampler(model="bilinear", beams=max(BEAMS)).project(scans[0]).range.shape
    report: Figures = {
        "hardware": hardware(),
        "input": shape,
        "threads": options.threads,
        "cases": [],
    }
    show(
        ", ".join(f"{key} {value}" for key, value in report["hardware"].items())
        + f"; input {shape[0]}x{shape[1]}"
    )
    references = report["baselines"] = _apart(baselines.measure, shape[1], options.threads)
    for name, each in references.items():
        size = f"{each['weights'] / 1e6:.2f}M weights, {each['gflop']:.0f} GFLOP"
        show(f"{name}: {each['ms']:.0f} ms on the CPU; {size}")

    def ratios(ms: float) -> dict[str, float]:
        return {name: each["ms"] / ms for name, each in references.items()}

    show(
        " " * 45
        + " ".join(f"{stage + ' ms':>17}" for stage in timing.STAGES)
        + " " * 16
        + "times faster than"
    )
    show(
        "model     mask       beams memory device     "
        + "  median      p99 " * len(timing.STAGES)
        + "   MB cores published      unet"
    )
    for device, settings in configurations:
        case: Figures = {
            "model": settings.model,
            "mask": settings.mask,
            "beams": settings.beams,
            "device": device,
            "memory": settings.memory,
        }
        try:
            case |= _apart(timing.pipeline, settings, scans, options.seconds)
            case["times_faster"] = ratios(case["ms"]["total"]["p50"])
        except LidarSrError as error:
            case["error"] = str(error)
        report["cases"].append(case)
        show(_line(case))
    working = [
        each
        for (_, each), case in zip(configurations, report["cases"], strict=True)
        if "error" not in case
    ]
    if options.pipeline_only or not working:
        return report

    first = working[0]
    bag = report["bag"] = _apart(timing.bags, first, scans)
    bag["times_faster"] = ratios(bag["ms_each_further_scan"])
    peaks = ", ".join(
        f"{mb:.0f} MB for {count} scans" for count, mb in bag["peak_mb_by_scans"].items()
    )
    show(
        f"bag to bag, {first.model} at {first.beams}: {bag['ms_each_further_scan']:.1f} ms a further scan, "
        f"{bag['times_faster']['published']:.1f} times faster than published; {peaks}"
    )
    for beams in sorted({each.beams for each in working}) if find_spec("rclpy") else ():
        live = report.setdefault("node", {})[beams] = _apart(
            timing.node, replace(first, beams=beams), scans
        )
        show(
            f"node, {first.model} at {beams}: {live['received']} of {live['sent']} scans "
            f"at {live['rate_hz']} Hz, publish to receive "
            f"{live['ms']['p50']:.1f} ms (p99 {live['ms']['p99']:.1f}); starts in {live['start_s']:.1f} s; "
            f"{live['peak_mb']:.0f} MB; {live['idle_cores']:.1%} of a core when idle"
        )
    return report
