"""The network that chooses between what one scan suggests and what other scans measured.

`memory.evidence` has compared the two already, so little is left but to weigh them. The measured
rows take part, because they show how well the map fits: whether the pose is good, and whether a
thing has moved.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softsign

from lidar_sr_ros.memory.evidence import CANDIDATES, FEATURES
from lidar_sr_ros.networks.base import Network, Tensors
from lidar_sr_ros.networks.confidence import assessed, assessed_loss, exposure_loss, wary
from lidar_sr_ros.networks.trunk import Trunk
from lidar_sr_ros.support.tensor_names import ALONE, EVIDENCE, FUSED, OFFERED, OFFSETS

_WIDE, _CHANNELS = 32, 16
_LAYERS = ((1, 1), (3, 0))
_HEADS = (CANDIDATES, 1, 1, 1, 1, 1)  # logits, a residual, three assessments, and the exposure


class Fusion(Network):
    """A softmax over one scan's range and the earlier points' candidates, wherever there are any."""

    images = (EVIDENCE, OFFSETS, OFFERED, *(ALONE + name for name in FUSED))
    evidence = 3
    confident = True
    halo = sum(gap for _, gap in _LAYERS)
    dropout = 0.0
    crop = (12, 48)
    learning_rate = 4e-3
    muon = True

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(FEATURES, _WIDE, 1)
        self.narrow = nn.Conv2d(_WIDE, _CHANNELS, 1)
        self.trunk = Trunk(_LAYERS, _CHANNELS)
        self.heads = nn.Conv2d(_CHANNELS, sum(_HEADS), 1)

    def example(self, measured: Tensor, scale: int) -> Tensors:
        rows = measured.repeat_interleave(scale, 1)
        new = torch.stack([measured] * (scale - 1), 2)
        alone = zip(FUSED, (new, new.clamp(0, 0.9), new.clamp(0, 0.6)), strict=True)
        return {
            EVIDENCE: torch.stack([rows.clamp(0, 1)] * FEATURES, 1),
            OFFSETS: torch.stack([new * 0.01] * CANDIDATES, 1),
            OFFERED: new.clamp(0, 1),
            **{ALONE + name: value for name, value in alone},
        }

    def share(self, inputs: Tensors) -> Tensors:
        batch, beams, scale = inputs["altitude"].shape
        features = self.laid_out(inputs[EVIDENCE])  # (B, FEATURES, H * S, W)
        with self.reduced_precision(features):
            hidden = torch.relu(self.narrow(torch.relu(self.stem(features))))
            heads = self.heads(self.trunk(hidden))
        heads = heads.reshape(batch, sum(_HEADS), beams, scale, -1)[:, :, :, 1:]
        logits, *others = heads.float().contiguous().split(_HEADS, 1)
        residual, *assessments, exposure = (each.squeeze(1) for each in others)  # (B, H, G, W)

        odds = logits.clamp(-30.0, 30.0).exp()  # the logit of one scan's range is 0
        offset = (odds * inputs[OFFSETS]).sum(1) / (odds.sum(1) + 1)
        chosen = (inputs[ALONE + "range"] + offset) * (1 + 0.01 * softsign(residual))
        outputs = assessed(chosen, assessments, training=self.training)

        offered = inputs[OFFERED]
        for name in FUSED[: 1 if self.training else None]:
            alone = inputs[ALONE + name]
            outputs[name] = alone + (outputs[name] - alone) * offered
        if self.training:
            return outputs | {"counted": offered, "exposure": exposure}
        return outputs | {"confidence": wary(outputs["confidence"], exposure)}

    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        return shared

    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        return assessed_loss(outputs, ranges, truth) + exposure_loss(outputs, ranges, truth)
