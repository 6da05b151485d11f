"""What training, export and the torch back end need of a network.

Shapes: B scans, H measured beams, W columns, S output rows a beam, and G = S - 1 generated ones.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from lidar_sr_ros.networks.fractional import Operators, operators

Outputs = dict[str, Tensor]


class Network(nn.Module, ABC):
    """An unfolding in two parts: what all dropout passes share, and what each pass repeats."""

    halo: ClassVar[int]  # columns that an output sees to either side
    dropout: ClassVar[float]
    mc_dropout: ClassVar[float] = 0.0  # the rate of `mc-dropout`, if it is another
    crop: ClassVar[tuple[int, int]]  # crops a training step at x4, and their width
    learning_rate: ClassVar[float]
    operator_rate: ClassVar[float] = 1.0  # alpha's and beta's share of that rate
    muon: ClassVar[bool] = False
    half_on_gpu: ClassVar[bool] = False  # whether inference convolves in float16 there

    def __init__(self, alpha: float = 1.6, beta: float = 0.009) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor(alpha))
        self.log_beta = nn.Parameter(torch.tensor(math.log(beta)))

    def example(self, measured: Tensor, scale: int) -> Tensor:
        """An input to trace and check with, from measured ranges (B, H, W)."""
        return measured

    def operators(self, beams: int, scale: int) -> Operators:
        """The data step's matrices for the current alpha and beta."""
        return operators(self.alpha, self.log_beta.exp(), beams, scale)

    def keep_shape(self, rows: int) -> tuple[int, ...]:
        """Shape of one pass's dropout factors, for an output of so many rows."""
        return (1,)  # for a network without dropout

    @abstractmethod
    def share(self, ranges: Tensor, altitude: Tensor, step: Operators) -> Outputs:
        """The work before the first dropout. `ranges` is (B, H, W); `altitude` is (B, H, S)."""

    @abstractmethod
    def finish(self, shared: Outputs, step: Operators, keep: Tensor | None) -> Outputs:
        """`range` in metres, and any other outputs, each (B, H, G, W)."""

    @abstractmethod
    def loss(self, outputs: Outputs, ranges: Tensor, truth: Tensor) -> Tensor:
        """The training loss, against the withheld ranges (B, H, G, W)."""

    def forward(self, ranges: Tensor, altitude: Tensor) -> Outputs:
        """Upsample. To wrap round, pad `ranges` by `halo`. Dropout is on while training."""
        batch, beams, scale = altitude.shape
        step, keep = self.operators(beams, scale), None
        if self.training:
            draw = torch.rand(batch, *self.keep_shape(beams * scale), device=ranges.device)
            keep = (draw >= self.dropout) / (1 - self.dropout)
        return self.finish(self.share(ranges, altitude, step), step, keep)

    def lesson(
        self, dense: Tensor, altitude: Tensor, planes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The loss on dense ranges (B, H, S, W), and the mean error of the new rows in metres."""
        measured, truth = dense[:, :, 0], dense[:, :, 1:]
        outputs = self(measured if planes is None else planes, altitude)
        ranges = outputs["range"].detach() * (outputs["returns"] > 0 if "returns" in outputs else 1)
        return self.loss(outputs, measured, truth), (ranges - truth).abs().mean()

    def for_inference(self) -> "Network":
        """A frozen copy, with its normalised weights computed once."""
        frozen = type(self)()
        frozen.load_state_dict(self.state_dict())
        for module in list(frozen.eval().modules()):
            if parametrize.is_parametrized(module):
                parametrize.remove_parametrizations(module, "weight")
        return frozen.requires_grad_(requires_grad=False)

    def reduced_precision(self, like: Tensor) -> torch.autocast:
        """The precision of convolutions. Ranges and the data step always stay in float32."""
        device = like.device.type
        if self.half_on_gpu and device == "cuda" and not self.training:
            return torch.autocast(device, torch.float16, cache_enabled=False)
        return torch.autocast(device, torch.bfloat16, self.training and _has_bfloat16(device))


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())
