"""ONNX Runtime's CUDA and TensorRT providers.

Each shape gets a session with fixed sizes. Shape arithmetic then folds away, so that every node
runs on the GPU, and the buffers keep their addresses, which a CUDA graph needs.
"""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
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
    batch_size,
    constants,
    moments,
    padded,
)
from lidar_sr_ros.inference.model import Model

PROVIDERS = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
_TF32 = "NVIDIA_TF32_OVERRIDE"  # 0 makes cuBLAS, cuDNN and TensorRT keep float32 whole
_SHAPES_KEPT = 3  # a flat cloud's width can hover round a multiple of `GPU_COLUMNS`


def sizes_of(shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """Name each axis of these inputs as the graphs do, where axis n of input x is `x.n`."""
    return {f"{name}.{n}": size for name, shape in shapes.items() for n, size in enumerate(shape)}


def providers(device: str, cache: Path, *, half: bool) -> list[Any]:
    """Return ONNX Runtime's providers with their options. TensorRT keeps its engine in `cache`."""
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
        "trt_engine_cache_path": str(cache),
        "trt_cuda_graph_enable": True,
        "trt_fp16_enable": False,  # it would apply to ranges too
    }
    if device == "tensorrt":
        return [(PROVIDERS[device], tensorrt), (PROVIDERS["cuda"], cuda)]
    return [runtime.CPU]


def _run_once(graph: bytes, chosen: list[Any], sizes: dict[str, int]) -> None:
    session = runtime.session(graph, chosen, sizes)
    session.run(None, {each.name: np.ones(each.shape, np.float32) for each in session.get_inputs()})


def build_apart(graph: bytes, chosen: list[Any], sizes: dict[str, int], cache: Path) -> None:
    """Fill an engine's cache from another process, unless that is done.

    ONNX Runtime 1.23 and older hold the GIL while they build, which would stop the node publishing.
    """
    if not (done := cache / "built").exists():
        cache.mkdir(parents=True, exist_ok=True)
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
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cache = home / "lidar_sr_ros" / hashlib.sha256(key.encode()).hexdigest()[:16]
        chosen = providers(device, cache, half=half)
        if device == "tensorrt":
            build_apart(data, chosen, sizes, cache)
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
        self._sessions = lru_cache(_SHAPES_KEPT)(lambda shape: dict[Any, _Bound]())

    def _bound(
        self, shape: tuple[int, ...], graph: str, feed: Arrays, shared: dict[str, Any]
    ) -> _Bound:
        """Return a graph's session for this shape, with the feed on the device."""
        sessions = self._sessions(shape)
        key = graph, len(feed.get("keep", ()))
        if key not in sessions:
            sessions[key] = _Bound(self._model, graph, self._device, feed, shared)
        sessions[key].send(feed)
        return sessions[key]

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
        shape = (*altitude.shape, wide[card.images[0]].shape[-1])
        whole = self._bound(shape, "whole", feed, {})
        outputs = {name: value.numpy()[0] for name, value in whole.run().items()}
        if keep is not None:
            size = batch_size(len(keep), math.prod(shape))
            shared = {k: v for k, v in whole.outputs.items() if k.startswith("shared.")}
            batches = (
                self._bound(shape, "passes", feed | {"keep": each}, shared).run()["range"].numpy()
                for each in np.split(keep, len(keep) // size)
            )
            outputs |= moments(outputs["range"], batches)
        return {name: value[..., crop].copy() for name, value in outputs.items()}
