"""ONNX Runtime's CUDA and TensorRT providers.

Each shape gets a session with fixed sizes. Shape arithmetic then folds away, so that every node
runs on the GPU, and the buffers keep their addresses, which a CUDA graph needs.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.errors import DeviceError
from lidar_sr_ros.inference import runtime
from lidar_sr_ros.inference.backend import (
    GPU_COLUMNS,
    Arrays,
    Images,
    Prepared,
    batch_size,
    constants,
    moments,
    padded,
)
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.support.files import user_cache

PROVIDERS = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
_TF32 = "NVIDIA_TF32_OVERRIDE"  # 0 makes cuBLAS, cuDNN and TensorRT keep float32 whole


def sizes_of(shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """Name each axis of these inputs as the graphs do, where axis n of input x is `x.n`."""
    return {f"{name}.{n}": size for name, shape in shapes.items() for n, size in enumerate(shape)}


def providers(device: str, folder: Path, *, half: bool) -> list[Any]:
    """Return ONNX Runtime's providers with their options. TensorRT keeps its engine in `folder`."""
    cuda = {
        "cudnn_conv_algo_search": "HEURISTIC",  # the default takes many seconds
        # TF32 would round ranges to 10 bits. But switching it off here also denies tensor cores
        # to float16 convolutions, so their graphs rely on NVIDIA_TF32_OVERRIDE alone.
        "use_tf32": str(int(half)),
    }
    if device == "cuda":  # a CUDA graph also refuses a node that would run on the CPU
        return [(PROVIDERS[device], cuda | {"enable_cuda_graph": "1"})]
    tensorrt = {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_cuda_graph_enable": True,
        "trt_fp16_enable": False,  # it would apply to ranges too
    }
    if device == "tensorrt":
        return [(PROVIDERS[device], tensorrt), (PROVIDERS["cuda"], cuda)]
    return [runtime.CPU]


@cache
def _engines() -> Path:
    """Return the folder for engines: in the user's cache, or else one that lasts as long as this process."""
    with suppress(OSError):
        if folder := user_cache():
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    folder = Path(tempfile.mkdtemp(prefix="lidar-sr-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _run_once(graph: bytes, chosen: list[Any], sizes: dict[str, int]) -> None:
    session = runtime.session(graph, chosen, sizes)
    session.run(None, {each.name: np.ones(each.shape, np.float32) for each in session.get_inputs()})


def build_apart(graph: bytes, chosen: list[Any], sizes: dict[str, int], folder: Path) -> None:
    """Fill an engine's cache from another process, unless that is done.

    ONNX Runtime 1.23 and older hold the GIL while they build, which would stop the node publishing.
    """
    if not (done := folder / "built").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_run_once, graph, chosen, sizes).result()
        done.touch()


class _Bound:
    """A session whose inputs and outputs stay on the device. `shared` values are there already."""

    def __init__(
        self, model: Model, graph: str, device: str, feed: Arrays, shared: dict[str, Any]
    ) -> None:
        self._model = model
        self._session = self._open(model, graph, device, feed, shared)
        self._binding = self._session.io_binding()
        self._sent = dict[str, np.ndarray]()
        allocate = runtime.onnxruntime().OrtValue.ortvalue_from_shape_and_type
        memory = "cuda" if device in PROVIDERS else "cpu"
        self.inputs = dict[str, Any]()
        self.outputs = dict[str, Any]()
        for each in self._session.get_inputs():
            if (name := model.input_name(each.name)) not in shared:
                self.inputs[name] = allocate(each.shape, np.float32, memory, 0)
            self._binding.bind_ortvalue_input(each.name, (shared | self.inputs)[name])
        for each in self._session.get_outputs():
            self.outputs[each.name] = allocate(each.shape, np.float32, memory, 0)
            self._binding.bind_ortvalue_output(each.name, self.outputs[each.name])

    @staticmethod
    def _open(model: Model, graph: str, device: str, feed: Arrays, shared: dict[str, Any]) -> Any:
        shapes = {k: v.shape for k, v in feed.items()} | {k: v.shape() for k, v in shared.items()}
        sizes = sizes_of(shapes | {"measured": shapes.get(model.input_name("measured"), ())})
        half = (
            f"{graph}.half" in model.graphs
            and device != "tensorrt"
            and os.environ.get(_TF32) == "0"
        )
        data = model.graphs[f"{graph}.half" if half else graph]
        # An engine holds the weights and the sizes, so each pair gets a folder.
        key = repr((model.checksum, runtime.onnxruntime().__version__, graph, sizes))
        folder = _engines() / hashlib.sha256(key.encode()).hexdigest()[:16]
        chosen = providers(device, folder, half=half)
        if device == "tensorrt":
            build_apart(data, chosen, sizes, folder)
        session = runtime.session(data, chosen, sizes)
        if session.get_providers()[0] != (wanted := PROVIDERS.get(device, runtime.CPU)):
            raise DeviceError(f"{wanted} did not load")
        return session

    def send(self, feed: Arrays) -> None:
        """Copy to the device what has changed."""
        for name, value in self.inputs.items():
            if self._sent.get(name) is not feed[name]:  # the data step's matrices go once
                value.update_inplace(np.ascontiguousarray(feed[name]))
                self._sent[name] = feed[name]

    def run(self) -> dict[str, Any]:
        """Run the session, and return the model's own outputs, which are still on the device."""
        self._session.run_with_iobinding(self._binding)
        return {k: v for k, v in self.outputs.items() if k in self._model.card.outputs}


class GpuBackend:
    """The `Backend` for CUDA and TensorRT.

    With `device` cpu, the same path runs without a GPU.
    """

    def __init__(self, model: Model, device: str) -> None:
        self._model = model
        self._device = device
        self.name = PROVIDERS.get(device, runtime.CPU)
        os.environ.setdefault(_TF32, "0")
        self._sessions = Prepared[dict[str, _Bound]]()

    def is_ready(self, shape: tuple[int, int, int], passes: int) -> bool:
        """Return whether the sessions for this shape are still there."""
        return self._sessions.has(shape, passes)

    def _bound(
        self, sessions: dict[str, _Bound], graph: str, feed: Arrays, shared: dict[str, Any]
    ) -> _Bound:
        """Return a graph's session, with the feed on the device."""
        if graph not in sessions:
            sessions[graph] = _Bound(self._model, graph, self._device, feed, shared)
        sessions[graph].send(feed)
        return sessions[graph]

    def run(
        self,
        images: Images,
        altitude: np.ndarray,
        keep: np.ndarray | None = None,
        *,
        closed: bool = True,
        busy: bool = False,
    ) -> Arrays:
        """Run the model as `Backend.run` describes."""
        card = self._model.card
        own = {name: images[name] for name in card.images}
        wide, crop = padded(own, card.halo, GPU_COLUMNS, closed=closed)
        feed = wide | constants(self._model, altitude)
        beams, scale = altitude.shape
        shape = beams, scale, crop.stop - crop.start
        with self._sessions.use(shape, 0 if keep is None else len(keep), dict) as sessions:
            whole = self._bound(sessions, "whole", feed, {})
            outputs = {name: value.numpy()[0] for name, value in whole.run().items()}
            if keep is not None:
                size = batch_size(len(keep), altitude.size * wide[card.images[0]].shape[-1])
                shared = {k: v for k, v in whole.outputs.items() if k.startswith("shared.")}
                batches = (
                    self._bound(sessions, "passes", feed | {"keep": each}, shared)
                    .run()["range"]
                    .numpy()
                    for each in np.split(keep, len(keep) // size)
                )
                outputs |= moments(outputs["range"], batches)
        return {name: value[..., crop].copy() for name, value in outputs.items()}
