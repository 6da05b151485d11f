"""Residual convolutions."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

CHANNELS = 32


class Trunk(nn.Module):
    """Each layer has a kernel's height, and a dilation along azimuth, or 0 for one column alone."""

    def __init__(self, layers: tuple[tuple[int, int], ...], channels: int = CHANNELS) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(
                channels, channels, (tall, 3 if gap else 1), 1, (tall // 2, gap), (1, gap or 1)
            )
            for tall, gap in layers
        )

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layers to (B, C, H, W) features."""
        for layer in self.layers:
            assert isinstance(layer, nn.Conv2d)
            if self.training:
                x = torch.relu(x + layer(x))
            else:  # with the skip inside the kernel, runtimes fuse the layer into one operator
                tall, wide = (each // 2 for each in layer.kernel_size)
                identity = torch.eye(layer.in_channels, device=x.device)[..., None, None]
                weight = layer.weight + pad(identity, (wide, wide, tall, tall))
                x = torch.relu(conv2d(x, weight, layer.bias, 1, layer.padding, layer.dilation))
        return x
