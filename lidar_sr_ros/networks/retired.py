"""Networks in which users may have stored models. Nothing new is trained in them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, softsign

from lidar_sr_ros.networks.base import Network, Tensors
from lidar_sr_ros.networks.candidates import FARTHEST, NEAREST
from lidar_sr_ros.networks.confidence import assessed, assessed_loss
from lidar_sr_ros.networks.fast import Fast
from lidar_sr_ros.networks.trunk import CHANNELS, Trunk
from lidar_sr_ros.support.tensor_names import (
    ALONE,
    EVIDENCE,
    FUSED,
    OLD_CANDIDATES,
    OLD_FEATURES,
    PLANES,
    STACKED_PLANES,
)

_FEATURES, _CANDIDATES = 32, 6
_LAYERS = ((3, 1), (3, 3), (3, 6))
_WIDE, _NARROW = 32, 16
_FUSION_LAYERS = ((3, 1), (1, 3), (3, 2))
_COMPARISONS = 3 * OLD_CANDIDATES + 4
_HEADS = OLD_CANDIDATES + 4  # logits, a residual, and three assessments


def _log(ranges: Tensor) -> Tensor:
    return ranges.clamp(NEAREST, FARTHEST).log()


def _present(ranges: Tensor) -> Tensor:
    return (ranges * 1e4).clamp(0.0, 1.0)


class FastWithoutIntensity(Fast):
    """`fast`, with ranges alone."""

    def __init__(self) -> None:
        super().__init__()
        self.shares = None


class Memory(Network):
    """A softmax over one scan's range and the earlier points above and below the ray."""

    images = (PLANES,)
    evidence = 1
    confident = True
    halo = 1 + sum(gap for _, gap in _LAYERS)
    dropout = 0.0
    crop = (6, 64)
    learning_rate = 3e-3
    muon = True

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(_FEATURES, CHANNELS, 1)
        self.trunk = Trunk(_LAYERS)
        self.mix = nn.Conv2d(CHANNELS, CHANNELS, 1)
        self.heads = nn.Conv2d(CHANNELS, _CANDIDATES + 4, 1)

    def example(self, measured: Tensor, scale: int) -> Tensors:
        rows = measured.repeat_interleave(scale, 1)
        sure = _present(rows)
        slot = [rows * 1.01, rows * 1e-4, rows * 1e-4, rows * 0.1]
        return {PLANES: torch.cat([rows, sure, sure / 2, *slot, *slot, sure], 1)}

    def share(self, inputs: Tensors) -> Tensors:
        ranges, altitude = inputs[PLANES], inputs["altitude"]  # (B, planes * H * S, W)
        batch, beams, scale = altitude.shape
        planes = ranges.reshape(batch, STACKED_PLANES, beams * scale, -1)
        one, returns, score, *slots, gone = planes.unbind(1)
        angle = altitude.flatten(1)[..., None]
        own = _log(one)
        there = _present(one)
        measured = (1 - _present(altitude[..., :1] - altitude)).flatten(1)[..., None]
        spacing = (altitude[..., :1] - altitude[..., 1:2]).expand_as(altitude).flatten(1)[..., None]

        # Candidates are differences from `own`, in log range; 0 where a slot is empty.
        candidates = []
        features = []
        for distance, up, aside, age in (slots[:4], slots[4:]):
            filled = _present(distance)
            wall = (_log(distance) - own + up * -angle.sin() / angle.cos()) * filled
            ratio = (angle + up).sin() * angle.sin() / (angle.sin() * angle.sin() + 1e-6)
            floor = (_log(distance) - own + ratio.clamp(0.7, 1.4).log()) * filled
            candidates += [wall, floor]
            features += [wall * 60, wall * 4, floor * 60, (wall * 30).abs(), filled * 3]
            features += [up * 200, aside * 300, age * 0.2]
        upper, _, lower, _ = candidates
        both = _present(slots[0]) * _present(slots[4])
        share = (slots[1] / ((slots[1] - slots[5]).abs() + 1e-5)).clamp(0.0, 1.0)
        between = (upper + (lower - upper) * share) * both
        apart = (upper - lower) * both
        features += [between * 60, apart * 60, (apart * 10).abs(), (between * 30).abs()]

        down = torch.cat([own[:, 1:], own[:, -1:]], 1) - own
        across = torch.cat([own[..., 1:], own[..., -1:]], -1) - own
        zero = torch.zeros_like(own)
        features += [own * 0.5 - 1.3, there, returns * 4 - 2, score * 4 - 2, gone]
        features += [
            ((score + 0.01) / (1.01 - score)).log() * 0.3,
            down * 30,
            down * 3,
            across * 30,
        ]
        features += [zero + measured * 3, zero + angle * 4, zero + spacing * 100 - 1]
        return {
            "own": own,
            "candidates": torch.stack([zero, *candidates, between], 1),
            "features": softsign(torch.stack(features, 1)),
            "altitude": altitude,
        }

    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        x = shared["features"]
        batch, beams, scale = shared["altitude"].shape
        with self.reduced_precision(x):
            x = self.trunk(torch.relu(self.stem(self.laid_out(x))))
            heads = self.heads(torch.relu(x + self.mix(x)))
        logits, others = heads.float().contiguous().split([_CANDIDATES, 4], 1)
        residual, *assessments = others.unbind(1)
        odds = logits.clamp(-30.0, 30.0).exp()
        chosen = (
            shared["own"] + (odds * shared["candidates"]).sum(1) / odds.sum(1) + 0.01 * residual
        )
        ranges, *assessments = (
            each.reshape(batch, beams, scale, -1)[:, :, 1:] for each in (chosen.exp(), *assessments)
        )
        return assessed(ranges, assessments, training=self.training)

    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        return assessed_loss(outputs, ranges, truth)


class FusionOfRanges(Network):
    """A softmax over one scan's range and the map's candidates, wherever the map offers any."""

    images = ("measured", EVIDENCE, *(ALONE + name for name in FUSED))
    evidence = 2
    confident = True
    halo = sum(gap for _, gap in _FUSION_LAYERS)
    dropout = 0.0
    crop = (8, 64)
    learning_rate = 4e-3
    muon = True

    def __init__(self) -> None:
        super().__init__()
        self.of_map = nn.Conv2d(OLD_FEATURES, _WIDE, 1, bias=False)
        self.of_scan = nn.Conv2d(_COMPARISONS, _WIDE, 1)
        self.narrow = nn.Conv2d(_WIDE, _NARROW, 1)
        self.trunk = Trunk(_FUSION_LAYERS, _NARROW)
        self.heads = nn.Conv2d(_NARROW, _HEADS, 1)

    def example(self, measured: Tensor, scale: int) -> Tensors:
        rows = measured.repeat_interleave(scale, 1)
        new = torch.stack([measured] * (scale - 1), 2)
        planes = [rows * 1.01] * OLD_CANDIDATES + [rows.clamp(0, 1)] * OLD_FEATURES
        alone = dict(zip(FUSED, (new, new.clamp(0, 0.9), new.clamp(0, 0.6)), strict=True))
        images = {"measured": measured, EVIDENCE: torch.stack(planes, 1)}
        return images | {ALONE + name: value for name, value in alone.items()}

    def share(self, inputs: Tensors) -> Tensors:
        measured = inputs["measured"][:, :, None]
        sure = (measured * 1e4).clamp(0.0, 1.0)
        own, returns, score = (
            torch.cat([row, inputs[ALONE + name]], 2).flatten(1, 2)[:, None]  # (B, 1, H * S, W)
            for name, row in zip(FUSED, (measured, sure, sure), strict=True)
        )
        ranges, features = inputs[EVIDENCE].split([OLD_CANDIDATES, OLD_FEATURES], 1)
        own = own.clamp(min=NEAREST)
        # Candidates are differences from `own`, in metres; 0 where the map has none.
        candidates = (ranges - own) * ranges.clamp(0.0, 1e-3) * 1e3
        tolerances = candidates * (1 / (0.05 + 0.01 * own))
        size = tolerances.abs()
        fine = tolerances / (1 + size)
        coarse = 1 / (12 + size)
        down = softsign((torch.cat([own[:, :, 1:], own[:, :, -1:]], 2) / own - 1) * 15)
        others = [down, 20 / (10 + own) - 1, returns, score * score]
        planes = torch.cat([fine, tolerances * coarse, fine.abs(), *others, features], 1)
        with self.reduced_precision(own):
            weight = torch.cat([self.of_scan.weight, self.of_map.weight], 1)
            x = torch.relu(conv2d(self.laid_out(planes), weight, self.of_scan.bias))
            heads = self.heads(self.trunk(torch.relu(self.narrow(x))))
        logits, residual, *assessments = (
            heads.float().contiguous().split([OLD_CANDIDATES, 1, 1, 1, 1], 1)
        )
        odds = logits.clamp(-30.0, 30.0).exp()  # the logit of `own` is 0
        change = (odds * candidates).sum(1, keepdim=True) / (odds.sum(1, keepdim=True) + 1)
        chosen = (own + change) * (1 + 0.01 * softsign(residual))

        batch, beams, scale = inputs["altitude"].shape
        chosen, offered, *assessments = (
            each.reshape(batch, beams, scale, -1)[:, :, 1:]
            for each in (chosen, features[:, :1], *assessments)
        )
        outputs = assessed(chosen, assessments, training=self.training)
        if self.training:
            return outputs | {"counted": offered}
        return {
            name: outputs[name] * offered + inputs[ALONE + name] * (1 - offered) for name in FUSED
        }

    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        return shared

    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        return assessed_loss(outputs, ranges, truth)
