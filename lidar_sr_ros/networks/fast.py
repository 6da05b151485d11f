"""Our variant of FOTV-HQS: the same data step, with a folded prior that selects a surface.

The prior runs at the input's height and proposes an image P in log range. With Z = D P, the data
step of equation 9 is X = P + gain @ (Y - S P), which needs only the prior's shift of the
measured rows. Nothing here depends on the scale: the heads are told where in the gap they are.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softsign

from lidar_sr_ros.networks.base import Tensors, Unfolding
from lidar_sr_ros.networks.candidates import CANDIDATES, FEATURES, Gaps
from lidar_sr_ros.networks.confidence import assessed, assessed_loss
from lidar_sr_ros.networks.trunk import CHANNELS, Trunk
from lidar_sr_ros.sensor.intensity import SHARES

KNOTS = 4  # a head's weights are a cubic in the position within the gap
_FULL_BRIGHTNESS = 4.0  # logit
# Residual layers of each unfolding: kernel height, and dilation along azimuth.
LAYERS = (((1, 2), (3, 4)), ((1, 8), (1, 1)))


class Selection(nn.Module):
    """A softmax over the current estimate and the candidates, plus a small residual.

    Another candidate takes one more row of `logits`; no other weight is affected.
    """

    def __init__(self, candidates: int, assessments: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(0.02 * torch.randn(candidates, KNOTS, CHANNELS))
        self.residual = nn.Parameter(0.02 * torch.randn(1, KNOTS, CHANNELS))
        # Stored models know the logits of `confidence.assessed` under this name.
        self.verdicts = (
            nn.Parameter(0.02 * torch.randn(assessments, KNOTS, CHANNELS)) if assessments else None
        )
        self.shift = nn.Parameter(0.02 * torch.randn(1, CHANNELS))

    def weights(self, basis: Tensor) -> Tensor:
        """Turn a basis (B, H, G, KNOTS) into the linear map of each gap's features, (B, H, outputs, C)."""
        knots = [self.logits, self.residual * 0.01] + (
            [] if self.verdicts is None else [self.verdicts]
        )
        rows = (basis[:, :, None] @ torch.cat(knots)).flatten(2, 3)
        return torch.cat([rows, (self.shift * 0.01).expand_as(rows[:, :, :1])], 2)

    def forward(self, heads: Tensor, state: Tensors, gain: Tensor) -> tuple[Tensor, ...]:
        """Take one prior step and one data step, and return the new estimate and any assessments' logits."""
        estimate = state["estimate"]
        candidates = len(self.logits)
        _, beams, generated, width = estimate.shape
        assessments = 0 if self.verdicts is None else len(self.verdicts)
        sizes = [candidates * generated, *[generated] * (1 + assessments), 1]
        logits, residual, *others, shift = (part.float() for part in heads.split(sizes, 2))
        shape = (-1, beams, candidates, generated * width)
        odds = logits.clamp(-30.0, 30.0).exp()  # the current estimate's logit is 0
        total = (odds * state["candidates"]).reshape(shape).sum(2) + estimate.flatten(2)
        chosen = total / (odds.reshape(shape).sum(2) + 1)
        proposal = chosen.reshape(-1, beams, generated, width) + residual
        spread = gain.reshape(beams, -1, beams)[:, 1:].flatten(0, 1)
        correction = spread @ shift[:, :, 0]  # gain @ (S P - Y)
        return proposal - correction.reshape(-1, beams, generated, width), *others


class Fast(Unfolding):
    """Two unfoldings. Dropout acts on the last one's features, so passes share nearly all work."""

    confident = True
    halo = 5 + sum(gap for layers in LAYERS for _, gap in layers)
    dropout = 0.1
    mc_dropout = 0.55
    crop = (8, 128)
    learning_rate = 3e-3
    operator_rate = 0.05
    muon = True

    def __init__(self, alpha: float = 1.6, beta: float = 0.009) -> None:
        super().__init__(alpha, beta)
        self.stem = nn.Conv2d(FEATURES, CHANNELS, 3, padding=1)
        self.fold = nn.Conv2d(KNOTS, CHANNELS, (1, 3), padding=(0, 1))
        self.trunks = nn.ModuleList(Trunk(layers) for layers in LAYERS)
        self.first = Selection(CANDIDATES, 0)
        self.last = Selection(CANDIDATES, 3)
        # Logits of the intensity's shares, which start from an even blend at full brightness.
        self.shares: nn.Parameter | None = nn.Parameter(torch.zeros(len(SHARES), KNOTS, CHANNELS))

    def keep_shape(self, rows: int) -> tuple[int, ...]:
        return 1, 1, CHANNELS

    def share(self, inputs: Tensors) -> Tensors:
        ranges, altitude = inputs["measured"], inputs["altitude"]
        gaps = Gaps(ranges, altitude)
        plane, candidates = gaps.surfaces()
        t = 2 * gaps.fractions() - 1
        basis = torch.stack([torch.ones_like(t), t * 2, 3 * t * t - 1, 4 * t * t * t - 2 * t], -1)
        features = gaps.features()
        weights = self.first.weights(basis)
        with self.reduced_precision(features):
            hidden = self.trunks[0](torch.relu(self.stem(self.laid_out(features))))
            heads = weights @ hidden.transpose(1, 2)
        (estimate,) = self.first(
            heads, {"candidates": candidates, "estimate": plane}, inputs["gain"]
        )

        moments = basis.transpose(2, 3) / basis[..., :1].sum(2, keepdim=True)
        change = softsign((estimate - plane) * 20)
        with self.reduced_precision(features):
            folded = self.laid_out((moments @ change).transpose(1, 2))  # (B, KNOTS, H, W)
            hidden = self.trunks[1](hidden + self.fold(folded))
        shared = {
            "candidates": candidates,
            "estimate": estimate,
            "weights": self.last.weights(basis),
            "features": hidden.transpose(1, 2),  # (B, H, C, W)
        }
        if self.shares is not None:
            shared["shares"] = (basis[:, :, None] @ self.shares).flatten(2, 3)
        return shared

    def finish(self, shared: Tensors, inputs: Tensors, keep: Tensor | None) -> Tensors:
        weights = shared["weights"] if keep is None else shared["weights"] * keep
        with self.reduced_precision(weights):
            heads = weights @ shared["features"]
        estimate, *logits = self.last(heads, shared, inputs["gain"])
        outputs = assessed((-estimate).exp(), logits, training=self.training)
        if "shares" in shared:
            with self.reduced_precision(weights):
                heads = shared["shares"] @ shared["features"]
            below, darkest, brightness = heads.float().split([estimate.shape[2]] * len(SHARES), 2)
            shares = below, darkest, brightness + _FULL_BRIGHTNESS
            outputs |= {name: each.sigmoid() for name, each in zip(SHARES, shares, strict=True)}
        return outputs | ({"first": (-shared["estimate"]).exp()} if self.training else {})

    def loss(self, outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
        return assessed_loss(outputs, ranges, truth)
