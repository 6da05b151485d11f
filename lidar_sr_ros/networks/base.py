"""What training, export and the torch back end need of a network.

Shapes: B scans, H measured beams, W columns, S output rows a beam, and G = S - 1 generated ones.
A network's inputs are named. Its images have the columns as their last axis, and `altitude` is
(B, H, S).
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from lidar_sr_ros.networks.fractional import Operators, operators
from lidar_sr_ros.networks.intensity import intensity_loss
from lidar_sr_ros.sensor.intensity import SHARES

Tensors = dict[str, Tensor]
OPERATOR_WEIGHTS = ("alpha", "log_beta")


class Network(nn.Module, ABC):
    """A network in two parts: what all dropout passes share, and what each pass repeats."""

    images: ClassVar[tuple[str, ...]] = ("measured",)  # the inputs that have columns
    evidence: ClassVar[int] = 0  # the version of the earlier points' images, if it reads any
    confident: ClassVar[bool] = False  # whether it has a `confidence` output
    halo: ClassVar[int]  # columns that an output sees to either side
    dropout: ClassVar[float]
    mc_dropout: ClassVar[float] = 0.0  # the rate of `mc-dropout`, if it is another
    crop: ClassVar[tuple[int, int]]  # crops a training step at x4, and their width
    learning_rate: ClassVar[float]
    muon: ClassVar[bool] = False
    half_on_gpu: ClassVar[bool] = False  # whether inference convolves in float16 there
    in_float16 = False  # whether this copy does

    @classmethod
    def holding(cls, weights: Tensors) -> "Network":
        """Make the network with these weights."""
        network = cls()
        network.load_state_dict(weights)
        return network

    def example(self, measured: Tensor, scale: int) -> Tensors:
        """Make images to trace and check with, from measured ranges (B, H, W)."""
        return {"measured": measured}

    def constants(self, beams: int, scale: int) -> Tensors:
        """Return the inputs that follow from the weights and the size alone."""
        return {}

    def keep_shape(self, rows: int) -> tuple[int, ...]:
        """Return the shape of one pass's dropout factors, for an output of so many rows."""
        return (1,)  # for a network without dropout

    @abstractmethod
    def share(self, inputs: Tensors) -> Tensors:
        """Do the work before the first dropout, which all passes share."""

    @abstractmethod
    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        """Do the rest, without reading any image.

        The outputs are `range` in metres and any others, each (B, H, G, W).
        """

    @abstractmethod
    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        """Return the loss of the geometry, against the withheld ranges (B, H, G, W)."""

    def forward(self, inputs: Tensors) -> Tensors:
        """Upsample. To wrap round, pad the images by `halo`. Dropout is on while training."""
        batch, beams, scale = inputs["altitude"].shape
        inputs = inputs | self.constants(beams, scale)
        keep = None
        if self.training:
            shape = self.keep_shape(beams * scale)
            device = inputs["altitude"].device
            keep = (torch.rand(batch, *shape, device=device) >= self.dropout) / (1 - self.dropout)
        return self.finish(self.share(inputs), inputs, keep)

    def training_loss(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Return the loss on the `dense` ranges (B, H, S, W), and the new rows' mean error in metres."""
        measured, truth = batch["dense"][:, :, 0], batch["dense"][:, :, 1:]
        outputs = self(batch | {"measured": measured})
        ranges = outputs["range"].detach() * (outputs["returns"] > 0 if "returns" in outputs else 1)
        loss = self.loss(outputs, measured, truth)
        if outputs.keys() >= set(SHARES) and "intensity" in batch:
            loss = loss + intensity_loss(outputs, batch)
        return loss, (ranges - truth).abs().mean()

    def for_inference(self, *, float16: bool = False) -> "Network":
        """Return a frozen copy, with its normalised weights computed once.

        With `float16`, a network that is `half_on_gpu` convolves in that precision.
        """
        frozen = self.holding(self.state_dict())
        frozen.in_float16 = float16 and self.half_on_gpu
        for module in list(frozen.eval().modules()):
            if parametrize.is_parametrized(module):
                parametrize.remove_parametrizations(module, "weight")
        return frozen.requires_grad_(requires_grad=False)

    def laid_out(self, x: Tensor) -> Tensor:
        """Put an input of convolutions into the memory layout that trains fastest."""
        return x.contiguous(memory_format=torch.channels_last) if self.training else x

    def reduced_precision(self, like: Tensor) -> torch.autocast:
        """Set the precision of convolutions for a block.

        Ranges and the data step always stay in float32.
        """
        device = like.device.type
        if self.in_float16:
            return torch.autocast(device, torch.float16, cache_enabled=False)
        return torch.autocast(device, torch.bfloat16, self.training and _has_bfloat16(device))


class Unfolding(Network):
    """A network with the data step of FOTV-HQS, whose order and penalty it learns."""

    operator_rate: ClassVar[float] = 1.0  # alpha's and beta's share of the learning rate

    def __init__(self, alpha: float = 1.6, beta: float = 0.009) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor(alpha))
        self.log_beta = nn.Parameter(torch.tensor(math.log(beta)))

    def operators(self, beams: int, scale: int) -> Operators:
        """Return the data step's matrices for the current alpha and beta."""
        return operators(self.alpha, self.log_beta.exp(), beams, scale)

    def constants(self, beams: int, scale: int) -> Tensors:
        """Return the data step's matrices by name."""
        return self.operators(beams, scale)._asdict()


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        supported: bool = torch.cuda.is_bf16_supported(including_emulation=False)
        return supported
    return bool(torch.cpu._is_avx512_bf16_supported())
