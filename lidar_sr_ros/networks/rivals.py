"""The networks that the FOTV-HQS paper compares with, for range images. No weights ship for them.

The paper gives each the same number of weights at every scale, so where a network's own layers
stop short of the output's height, a linear resize does the rest. Each predicts a correction to
linear interpolation, which spares a short run from learning to copy its input.
"""

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad, softplus

from lidar_sr_ros.networks.base import Network, Tensors, Unfolding
from lidar_sr_ros.networks.paper import UNIT


def _resized(x: Tensor, rows: int) -> Tensor:
    """Resize (B, C, R, W) linearly to so many rows.

    Row 0 stays in place, and the last one repeats.
    """
    known = torch.arange(x.shape[2], device=x.device, dtype=torch.float32)
    at = torch.arange(rows, device=x.device, dtype=torch.float32)[:, None]
    at = torch.minimum(at * (known[-1] + 1) / (at[-1] + 1), known[-1])
    return torch.relu(1 - (at - known).abs()) @ x


def _cut(x: Tensor, like: Tensor) -> Tensor:
    """Undo the rounding up of an odd size on the way down."""
    return x.narrow(2, 0, like.shape[2]).narrow(3, 0, like.shape[3])


def _even(x: Tensor) -> Tensor:
    """Add one row and one column, so that halving rounds up."""
    return pad(x, (0, 1, 0, 1), "replicate")


def _conv(inputs: int, outputs: int, size: int = 3, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)


class Rival(Network):
    """A network from a range image in units of 100 m to a taller one, trained with L1."""

    dropout = 0.0
    crop = (4, 32)
    learning_rate = 1e-3

    @abstractmethod
    def restore(self, y: Tensor, linear: Tensor, rows: Tensor, keep: Tensor | None) -> Tensor:
        """Return the dense image (B, 1, N, W), from `y` (B, 1, H, W) and its `linear` interpolation.

        `rows` is 1 for a measured row.
        """

    def share(self, inputs: Tensors) -> Tensors:
        ranges, altitude = inputs["measured"], inputs["altitude"]
        y = ranges[:, None] / UNIT
        _, beams, scale = altitude.shape
        rows = (altitude == altitude[:, :, :1]).float().flatten(1)[:, None, :, None]
        return {"y": y, "linear": _resized(y, beams * scale), "rows": rows}

    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        y = shared["y"]
        with self.reduced_precision(y):
            x = self.restore(y, shared["linear"], shared["rows"], keep).float()
        return {"range": x.reshape(x.shape[0], y.shape[2], -1, y.shape[3])[:, :, 1:] * UNIT}

    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        return (outputs["range"] - truth).abs().mean() / UNIT

    def _in_float(self, x: Tensor, rows: int) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return _resized(x.float(), rows)


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = x + super().forward(x)  # type: ignore[no-untyped-call]
        return result


class SrResNet(Rival):
    """Ledig et al., 2017: sixteen residual blocks at the input's height."""

    halo = 42
    crop = (8, 32)

    def __init__(self) -> None:
        super().__init__()

        def normed() -> list[nn.Module]:
            return [_conv(64, 64, bias=False), nn.BatchNorm2d(64)]

        blocks = [_Residual(*normed(), nn.PReLU(), *normed()) for _ in range(16)]
        self.low = nn.Sequential(_conv(1, 64, 9), nn.PReLU(), _Residual(*blocks, *normed()))
        self.high = nn.Sequential(_conv(64, 64), nn.PReLU(), _conv(64, 1, 9))

    def restore(self, y: Tensor, linear: Tensor, rows: Tensor, keep: Tensor | None) -> Tensor:
        dense: Tensor = (
            linear + 0.1 * self.high(self._in_float(self.low(y), linear.shape[2])).float()
        )
        return dense


class UNet(Rival):
    """LiDAR-SR (Shan et al., 2020): two transposed convolutions, then a U-Net with dropout."""

    halo = 96
    dropout = 0.25
    width = 64

    def __init__(self) -> None:
        super().__init__()

        def after(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
            return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU())

        def block(inputs: int, outputs: int) -> nn.Sequential:
            return after(_conv(inputs, outputs)) + after(_conv(outputs, outputs))

        widths = [self.width << level for level in range(5)]
        self.stem = nn.Sequential(
            *(after(nn.ConvTranspose2d(c, widths[0], 3, (2, 1), 1, (1, 0))) for c in (1, widths[0]))
        )
        self.down = nn.ModuleList(block(a, b) for a, b in pairwise([widths[0], *widths]))
        self.up = nn.ModuleList(
            after(nn.ConvTranspose2d(a, b, 2, 2)) for a, b in pairwise(widths[::-1])
        )
        self.join = nn.ModuleList(block(a, b) for a, b in pairwise(widths[::-1]))
        self.out = _conv(widths[0], 1, 1)

    def keep_shape(self, rows: int) -> tuple[int, ...]:
        return 8, 16 * self.width

    def restore(self, y: Tensor, linear: Tensor, rows: Tensor, keep: Tensor | None) -> Tensor:
        def dropped(x: Tensor, site: int) -> Tensor:
            return x if keep is None else x * keep[:, site, : x.shape[1], None, None].to(x.dtype)

        first, *others = self.down
        x = first(self._in_float(self.stem(y), linear.shape[2]))
        skips = []
        for site, block in enumerate(others):
            skips.append(x)
            x = block(dropped(avg_pool2d(_even(x), 2), site))
        for site, (up, join) in enumerate(zip(self.up, self.join, strict=True), 4):
            skip = skips.pop()
            x = _cut(up(dropped(x, site)), skip)
            x = join(torch.cat([x, skip.expand_as(x)], 1))
        dense: Tensor = linear + 0.1 * self.out(x).float()
        return dense


class SmallUNet(UNet):
    """The U-Net at an eighth of its width, which a CPU can train."""

    width = 8
    crop = (6, 64)


class FlSr(Rival, Unfolding):
    """Six unrolled steps of half-quadratic splitting, with one shared denoiser of the image."""

    halo = 36

    def __init__(self, alpha: float = 1.6, beta: float = 0.009) -> None:
        super().__init__(alpha, beta)
        widths = pairwise((1, 64, 64, 64, 64, 64))
        hidden = [each for a, b in widths for each in (_conv(a, b), nn.ReLU())]
        self.denoiser = nn.Sequential(*hidden, _conv(64, 1))

    def restore(self, y: Tensor, linear: Tensor, rows: Tensor, keep: Tensor | None) -> Tensor:
        x = linear
        pull = rows / (1 + self.log_beta.exp())
        for _ in range(6):
            z = x - 0.1 * self.denoiser(x).float()
            x = z + pull * (linear - z)  # (S'S + beta I)^-1 (S'Y + beta Z)
        return x


class UsrNet(Rival):
    """Zhang et al., 2020: eight unfoldings of a residual U-Net.

    Withholding beams has no blur and one noise level, so its data step is a weighted mean, and
    its hyper-parameter network comes down to two learned numbers for each unfolding.
    """

    halo = 32  # it sees farther, but the cost of every column is high
    crop = (2, 24)
    learning_rate = 3e-4

    def __init__(self) -> None:
        super().__init__()

        def blocks(c: int) -> list[nn.Module]:
            return [
                _Residual(_conv(c, c, bias=False), nn.ReLU(), _conv(c, c, bias=False))
                for _ in range(2)
            ]

        self.hyper = nn.Parameter(torch.full((8, 2), -3.0))
        self.head = _conv(2, 64, bias=False)
        self.tail = _conv(64, 1, bias=False)
        self.down = nn.ModuleList(nn.Sequential(*blocks(c)) for c in (64, 128, 256))
        self.halve = nn.ModuleList(nn.Conv2d(c, 2 * c, 2, 2, bias=False) for c in (64, 128, 256))
        self.body = nn.Sequential(*blocks(512))
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose2d(2 * c, c, 2, 2, bias=False), *blocks(c))
            for c in (256, 128, 64)
        )

    def _prior(self, z: Tensor, level: Tensor) -> Tensor:
        skips = [self.head(torch.cat([z, level.expand_as(z)], 1))]
        for down, halve in zip(self.down, self.halve, strict=True):
            skips.append(halve(_even(down(skips[-1]))))
        x = self.body(skips[-1])
        for up in self.up:
            x = _cut(up(x + skips.pop()), skips[-1])
        denoised: Tensor = z + 0.1 * self.tail(x + skips.pop()).float()
        return denoised

    def restore(self, y: Tensor, linear: Tensor, rows: Tensor, keep: Tensor | None) -> Tensor:
        x = linear
        for penalty, level in softplus(self.hyper):
            x = self._prior(x + rows / (1 + penalty) * (linear - x), level)
        return x
