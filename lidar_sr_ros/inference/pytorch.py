"""PyTorch, for machines that have it with CUDA and have no onnxruntime-gpu."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lidar_sr_ros.errors import DeviceError
from lidar_sr_ros.inference.backend import (
    GPU_COLUMNS,
    Arrays,
    Images,
    Prepared,
    batch_size,
    constants,
    padded,
)
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.inference.weights import restore
from lidar_sr_ros.networks.base import Tensors

_OLDEST = "2.9"  # the first with `fp32_precision`
# The precision is set for the whole process, which can also capture only one CUDA graph at a time.
_ONE_THREAD = threading.RLock()
Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@contextmanager
def without_tf32() -> Iterator[None]:
    """Switch off TF32, PyTorch's default for convolutions, which would round their inputs to 10 bits."""
    kinds = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    with _ONE_THREAD:
        before = [each.fp32_precision for each in kinds]
        try:
            for each in kinds:
                each.fp32_precision = "ieee"
            yield
        finally:
            for each, precision in zip(kinds, before, strict=True):
                each.fp32_precision = precision


def _captured(compute: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Capture a computation as a CUDA graph, and return the call that replays it.

    Libraries allocate and tune in their first runs, which the graph must not contain.
    """
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            compute()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with _ONE_THREAD, torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = compute()

    def replay() -> Tensor:
        graph.replay()
        return outputs

    return replay


class _Program:
    """The network for inputs of fixed shapes. One buffer goes to the device, and one comes back."""

    def __init__(self, work: Callable[[Tensors], Tensors], shapes: Shapes, device: str) -> None:
        sizes = [math.prod(shape) for _, shape in shapes]
        self._host = torch.ones(sum(sizes), pin_memory=device == "cuda")
        self._device = self._host.to(device)
        self._names = list[str]()
        self._slots, inputs = (
            {
                name: part.view(shape)
                for (name, shape), part in zip(shapes, each.split(sizes), strict=True)
            }
            for each in (self._host, self._device)
        )

        def compute() -> Tensor:
            with without_tf32():
                outputs = work(inputs)
            self._names = list(outputs)
            return torch.stack(list(outputs.values()))

        self._compute = _captured(compute) if device == "cuda" else compute

    def __call__(self, feed: Arrays) -> Arrays:
        for name, slot in self._slots.items():
            slot.numpy()[...] = feed[name]
        self._device.copy_(self._host, non_blocking=True)
        values = self._compute().cpu().numpy()
        return dict(zip(self._names, values, strict=True))


class TorchBackend:
    """The `Backend` on PyTorch.

    On CUDA, a whole scan with its passes is one CUDA graph.
    """

    def __init__(self, model: Model, device: str) -> None:
        if torch.__version__ < _OLDEST:
            raise DeviceError(
                f"it needs PyTorch {_OLDEST} or later, and this is {torch.__version__}"
            )
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("this PyTorch sees no CUDA device")
        self.name = f"{device.upper()} through PyTorch"
        self._model = model
        self._device = device
        self.network = restore(model).for_inference(float16=device == "cuda").to(device)
        self._programs = Prepared[_Program]()

    def is_ready(self, shape: tuple[int, int, int], passes: int) -> bool:
        """Return whether no CUDA graph has to be captured for this shape."""
        return self._device != "cuda" or self._programs.has(shape, passes)

    def _compute(self, inputs: Tensors) -> Tensors:
        network = self.network
        shared = network.share(inputs)
        outputs = network.finish(shared, inputs, None)
        outputs = {name: value[0] for name, value in outputs.items()}
        if (keep := inputs.get("keep")) is not None:
            pixels = inputs["altitude"].numel() * inputs["measured"].shape[2]
            size = batch_size(len(keep), pixels) if self._device == "cuda" else 1
            passes = [network.finish(shared, inputs, each)["range"] for each in keep.split(size)]
            outputs["spread"], outputs["range"] = torch.std_mean(torch.cat(passes), 0, correction=0)
        return outputs

    @torch.no_grad()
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
        step = GPU_COLUMNS if self._device == "cuda" else 1
        inputs, crop = padded(own, card.halo, step, closed=closed)
        inputs |= constants(self._model, altitude)
        if keep is not None:
            inputs["keep"] = keep
        shapes = tuple((name, each.shape) for name, each in inputs.items())
        make = partial(_Program, self._compute, shapes, self._device)
        beams, scale = altitude.shape
        shape = beams, scale, crop.stop - crop.start
        if self._device == "cuda":
            with self._programs.use(shape, 0 if keep is None else len(keep), make) as program:
                outputs = program(inputs)
        else:
            outputs = make()(inputs)
        return {name: value[..., crop].copy() for name, value in outputs.items()}
