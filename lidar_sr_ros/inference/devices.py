"""Choosing the back end: the first that gives a finite answer, of those that the settings allow."""

import logging
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from lidar_sr_ros.errors import DeviceError, LidarSrError, SettingError, one_line
from lidar_sr_ros.inference import runtime
from lidar_sr_ros.inference.backend import Backend
from lidar_sr_ros.inference.cpu import CpuBackend
from lidar_sr_ros.inference.gpu import PROVIDERS, GpuBackend
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.support.threads import Threads

log = logging.getLogger(__name__)
_REMEDY = (
    "replace onnxruntime with onnxruntime-gpu (on Jetson, NVIDIA's build) and install the CUDA, "
    "cuDNN or TensorRT libraries that it names (docs/install.md), or set device to cpu"
)


def has_nvidia_gpu() -> bool:
    """Return whether NVIDIA's driver shows a GPU, on a PC, on a Jetson or under WSL."""
    if any(any(Path("/dev").glob(name)) for name in ("nvidia[0-9]*", "nvhost-gpu", "nvgpu")):
        return True
    tool = shutil.which("nvidia-smi")
    return (
        bool(tool)
        and subprocess.run([str(tool), "-L"], capture_output=True, check=False).returncode == 0
    )


def _candidates(settings: Settings, gpu: bool) -> list[tuple[str, str]]:
    """List the (back end, device) pairs that the settings allow, best first."""
    pairs = [("onnxruntime", "cuda"), ("torch", "cuda"), ("onnxruntime", "cpu")]
    if settings.device == "tensorrt":
        pairs = [("onnxruntime", "tensorrt")]
    if settings.backend == "torch":
        pairs.append(("torch", "cpu"))
    elif not gpu:  # importing torch takes seconds
        pairs = [pair for pair in pairs if pair[0] != "torch"]
    allowed = [
        p for p in pairs if settings.backend in ("auto", p[0]) and settings.device in ("auto", p[1])
    ]
    if not allowed:
        raise SettingError(f"backend {settings.backend} cannot use device {settings.device}")
    return allowed


def _open(backend: str, device: str, model: Model, threads: Threads) -> Backend:
    if backend == "torch":
        from lidar_sr_ros.inference.pytorch import TorchBackend

        return TorchBackend(model, device)
    if device == "cpu":
        return CpuBackend(model, threads)
    if PROVIDERS[device] not in runtime.onnxruntime().get_available_providers():
        raise DeviceError(f"this ONNX Runtime has no {PROVIDERS[device]}")
    return GpuBackend(model, device)


def open_backend(
    model: Model,
    settings: Settings,
    threads: Threads,
    trial: Callable[[Backend], object],
) -> Backend:
    """Open the first back end that passes a `trial`.

    The trial is needed because some builds list a provider, and fail at the first inference.
    """
    gpu = settings.device != "cpu" and has_nvidia_gpu()
    failures = []
    for name, device in _candidates(settings, gpu):
        try:
            backend = _open(name, device, model, threads)
            trial(backend)
        except Exception as error:  # noqa: BLE001  runtimes and drivers raise anything
            cause = error if isinstance(error, LidarSrError) else one_line(error)
            failures.append(f"{name} on {device}: {cause}")
            continue
        if gpu and device == "cpu":
            log.warning("an NVIDIA GPU is left unused (%s): %s", "; ".join(failures), _REMEDY)
        log.info("model %s runs on %s", model.name, backend.name)
        return backend
    remedy = f": {_REMEDY}" if settings.device in PROVIDERS else ""
    raise DeviceError(f"device {settings.device} cannot run ({'; '.join(failures)}){remedy}")
