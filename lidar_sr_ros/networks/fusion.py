"""The network that chooses between what one scan suggests and what other scans measured.

It runs at the output's height. The measured rows take part, because they show how well the map
fits: whether the pose is good, and whether a thing has moved.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, softsign

from lidar_sr_ros.memory.evidence import CANDIDATES, CHANNELS, FEATURES
from lidar_sr_ros.networks.base import Network, Tensors
from lidar_sr_ros.networks.candidates import NEAREST
from lidar_sr_ros.networks.confidence import assessed, assessed_loss
from lidar_sr_ros.networks.fast import Trunk
from lidar_sr_ros.support.tensor_names import ALONE, EVIDENCE, FUSED

_WIDE, _CHANNELS = 32, 16
_LAYERS = ((3, 1), (1, 3), (3, 2))
_COMPARISONS = 3 * CANDIDATES + 4
_HEADS = CANDIDATES + 4  # logits, a residual, and three assessments


class Fusion(Network):
    """A softmax over one scan's range and the map's candidates, wherever the map offers any."""

    images = ("measured", EVIDENCE, *(ALONE + name for name in FUSED))
    confident = True
    halo = sum(gap for _, gap in _LAYERS)
    dropout = 0.0
    crop = (8, 64)
    learning_rate = 4e-3
    muon = True

    def __init__(self) -> None:
        super().__init__()
        self.of_map = nn.Conv2d(FEATURES, _WIDE, 1, bias=False)
        self.of_scan = nn.Conv2d(_COMPARISONS, _WIDE, 1)
        self.narrow = nn.Conv2d(_WIDE, _CHANNELS, 1)
        self.trunk = Trunk(_LAYERS, _CHANNELS)
        self.heads = nn.Conv2d(_CHANNELS, _HEADS, 1)

    def example(self, measured: Tensor, scale: int) -> Tensors:
        rows = measured.repeat_interleave(scale, 1)
        new = torch.stack([measured] * (scale - 1), 2)
        planes = [rows * 1.01] * CANDIDATES + [rows.clamp(0, 1)] * (CHANNELS - CANDIDATES)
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
        ranges, features = inputs[EVIDENCE].split([CANDIDATES, FEATURES], 1)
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
            heads.float().contiguous().split([CANDIDATES, 1, 1, 1, 1], 1)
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
