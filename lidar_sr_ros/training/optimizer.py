"""Adam, with Muon for the convolutions of networks that ask for it."""

from typing import Any

import torch

from lidar_sr_ros.networks.base import OPERATOR_WEIGHTS, Network, Unfolding
from lidar_sr_ros.training.recipe import Recipe


class Optimizer:
    """Steps a network's weights.

    Muon takes only matrices, so it gets flat views that share the kernels' memory.
    """

    def __init__(self, network: Network, recipe: Recipe) -> None:
        muon = network.muon and not recipe.adam
        parameters = dict(network.named_parameters())
        groups = []
        if isinstance(network, Unfolding):
            network.alpha.requires_grad_(not recipe.fixed_alpha)
            operators = [parameters.pop(name) for name in OPERATOR_WEIGHTS]
            groups = [{"params": operators, "share": network.operator_rate}]
        for name, each in network.named_parameters() if recipe.only_intensity else ():
            each.requires_grad_(name == "shares")
        self._network = network
        self._kernels = [
            (p, p.detach().flatten(1)) for p in parameters.values() if muon and p.ndim == 4
        ]
        others = [p for p in parameters.values() if not (muon and p.ndim == 4)]
        groups.insert(0, {"params": others, "share": 1.0})
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(groups, betas=(0.9, 0.999 if recipe.adam else 0.99), fused=True)
        ]
        if self._kernels:
            group = {"params": [flat for _, flat in self._kernels], "share": 1.0}
            self._parts.append(
                torch.optim.Muon([group], weight_decay=0.02, adjust_lr_fn="match_rms_adamw")
            )

    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        for kernel, flat in self._kernels:
            flat.grad = None if kernel.grad is None else kernel.grad.flatten(1)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = rate * group["share"]
            part.step()
        self._network.zero_grad()
        if isinstance(self._network, Unfolding):
            self._network.alpha.data.clamp_(0.05, 2)

    def state(self) -> list[dict[str, Any]]:
        """Return the state that a checkpoint keeps."""
        return [part.state_dict() for part in self._parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        """Take up the state from a checkpoint."""
        for part, saved in zip(self._parts, state, strict=False):
            part.load_state_dict(saved)
