"""FOTV-HQS as published: Xi et al., ACCV 2024."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from lidar_sr_ros.networks.base import Tensors, Unfolding

UNFOLDINGS = 6
WIDTHS = (1, 64, 64, 64, 64, 1)
UNIT = 100.0  # metres


class Denoiser(nn.Module):
    """The denoiser G of equation 11. Like DnCNN, it predicts the noise and subtracts it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            spectral_norm(nn.Conv2d(a, b, 3, padding=1, bias=False)) for a, b in pairwise(WIDTHS)
        )

    def forward(self, noisy: Tensor, keep: Tensor | None = None) -> Tensor:
        """Denoise (B, N, W). `keep` is (B, 4, 64, N): a factor by layer, channel and row."""
        *hidden, last = self.layers
        x = noisy[:, None]
        for index, layer in enumerate(hidden):
            x = torch.relu(layer(x))
            if keep is not None:
                x = x * keep[:, index, :, :, None].to(x.dtype)
        result: Tensor = noisy - last(x)[:, 0]
        return result


class Paper(Unfolding):
    """Six unfoldings that share one denoiser, in the fractional-gradient domain."""

    halo = UNFOLDINGS * (len(WIDTHS) - 1)
    dropout = 0.05
    crop = (4, 32)
    learning_rate = 1e-3
    half_on_gpu = True

    def __init__(self, alpha: float = 1.6, beta: float = 0.009) -> None:
        super().__init__(alpha, beta)
        self.denoiser = Denoiser()

    def keep_shape(self, rows: int) -> tuple[int, ...]:
        return UNFOLDINGS, len(WIDTHS) - 2, WIDTHS[1], rows

    def share(self, inputs: Tensors) -> Tensors:
        ranges, altitude = inputs["measured"], inputs["altitude"]
        y = ranges / UNIT
        scale = altitude.shape[2]
        below = torch.cat([y[:, 1:], y[:, -1:]], 1)
        fraction = torch.arange(scale, device=y.device)[:, None] / scale
        upsampled = (y[:, :, None] + (below - y)[:, :, None] * fraction).flatten(1, 2)  # (B, N, W)
        data = inputs["gain"] @ y
        return {"data": data, "x": data + inputs["integral"] @ (inputs["gradient"] @ upsampled)}

    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        x = shared["x"]
        with parametrize.cached():
            for k in range(UNFOLDINGS):
                noisy = inputs["gradient"] @ x
                with self.reduced_precision(x):
                    z = self.denoiser(noisy, None if keep is None else keep[:, k])  # equation 11
                x = shared["data"] + inputs["integral"] @ z  # equation 9
        gaps = x.reshape(x.shape[0], inputs["gain"].shape[1], -1, x.shape[2])
        return {"range": gaps[:, :, 1:] * UNIT}

    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        return (outputs["range"] - truth).abs().mean() / UNIT

    def denoising_loss(self, dense: Tensor) -> Tensor:
        """Return the loss of pre-training, which denoises the fractional gradient of (B, N, W) ranges."""
        clean = (self.operators(dense.shape[1], 1).gradient @ dense / UNIT).detach()
        sigma = 0.02 * torch.rand(len(clean), 1, 1, device=clean.device)
        with self.reduced_precision(clean):
            denoised = self.denoiser(clean + sigma * torch.randn_like(clean))
        loss: Tensor = (denoised - clean).square().mean().sqrt()
        return loss
