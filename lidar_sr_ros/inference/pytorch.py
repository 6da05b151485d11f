"""PyTorch, for machines that have it with CUDA and have no onnxruntime-gpu."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lidar_sr_ros.errors import DeviceError
from lidar_sr_ros.inference.backend import Arrays, batch_size, pad_columns
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.networks.base import Outputs
from lidar_sr_ros.networks.fractional import Operators
from lidar_sr_ros.networks.stored import restore


class TorchBackend:
    """See `Backend`. On CUDA, a whole scan with all its passes is one CUDA graph."""

    def __init__(self, model: Model, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("this PyTorch sees no CUDA device")
        self.name = f"{device.upper()} through PyTorch"
        self._card, self._device = model.card, device
        self.network = restore(model).for_inference().to(device)
        self._sent: Arrays = {}
        self._inputs: Outputs = {}
        self._replay: Callable[[], Outputs] = self._compute

    def _compute(self) -> Outputs:
        network, inputs = self.network, self._inputs
        step = Operators(*(inputs[name] for name in Operators._fields))
        shared = network.share(inputs["measured"], inputs["altitude"], step)
        outputs = {name: value[0] for name, value in network.finish(shared, step, None).items()}
        if "keep" in inputs:
            pixels = inputs["altitude"].numel() * inputs["measured"].shape[2]
            size = batch_size(self._sent["keep"], pixels) if self._device == "cuda" else 1
            passes = [
                network.finish(shared, step, keep)["range"] for keep in inputs["keep"].split(size)
            ]
            outputs["spread"], outputs["range"] = torch.std_mean(torch.cat(passes), 0, correction=0)
        return outputs

    def _captured(self) -> Callable[[], Outputs]:
        """Libraries allocate and tune in their first runs, which a capture must not contain."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._compute()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            outputs = self._compute()

        def replay() -> Outputs:
            graph.replay()
            return outputs

        return replay

    @torch.no_grad()
    def run(self, feed: Arrays, keep: np.ndarray | None) -> Arrays:
        """See `Backend.run`."""
        feed, crop = pad_columns(feed, self._card.halo, 512 if self._device == "cuda" else 1)
        feed |= {} if keep is None else {"keep": keep}
        if {k: v.shape for k, v in feed.items()} != {k: v.shape for k, v in self._sent.items()}:
            self._inputs = {
                name: torch.tensor(value, device=self._device) for name, value in feed.items()
            }
            self._sent, self._replay = feed, self._compute
            if self._device == "cuda":
                self._replay = self._captured()
        for name, value in feed.items():
            if value is not self._sent[name]:
                self._inputs[name].copy_(torch.from_numpy(value))
        self._sent = feed
        outputs = self._replay()
        stacked: Tensor = torch.stack([value[..., crop] for value in outputs.values()])
        return dict(zip(outputs, stacked.cpu().numpy(), strict=True))
