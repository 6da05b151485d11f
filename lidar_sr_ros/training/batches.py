"""Batches of crops, each a function of the seed and the step alone."""

import numpy as np
import torch
from torch import Tensor

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.training.data import INPUT_BEAMS, DenseScan, crop
from lidar_sr_ros.training.recipe import Recipe

MAX_RANGE = 100.0  # metres; the pipeline generates nothing farther
_SCALE_WEIGHTS = {2: 0.05, 4: 0.65, 8: 0.22, 16: 0.08}


class Batches:
    """Draws a scale, then crops from the scans that are dense enough for it.

    Every recording is drawn from equally often, however long it is.
    """

    def __init__(
        self, recipe: Recipe, simulated: list[DenseScan], recordings: list[list[DenseScan]]
    ) -> None:
        def dense(pools: list[list[DenseScan]], scale: int) -> list[list[DenseScan]]:
            kept = ([s for s in pool if s.teaches(scale)] for pool in pools)
            return [pool for pool in kept if pool]

        self._recipe = recipe
        self._pools = {s: (dense([simulated], s), dense(recordings, s)) for s in recipe.scales}
        self.scales = [scale for scale, pools in self._pools.items() if any(pools)]
        if not self.scales:
            raise SettingError(f"no scan has the {INPUT_BEAMS * min(recipe.scales)} beams needed")
        # A scale that only the simulator can teach takes no more than the simulator's share.
        self._weights = np.array([_SCALE_WEIGHTS[scale] for scale in self.scales])
        if any(real for _, real in self._pools.values()):
            self._weights *= [
                1 if self._pools[s][1] else 1 - recipe.real_share for s in self.scales
            ]

    def __call__(self, step: int, count: int, width: int) -> list[Tensor]:
        """Arguments of `Network.lesson`: `count` crops at x4, and fewer at larger scales."""
        random = np.random.default_rng([self._recipe.seed, step])
        scale = int(random.choice(self.scales, p=self._weights / self._weights.sum()))
        simulated, real = self._pools[scale]
        crops = []
        for _ in range(max(min(2, count), count * 8 // max(8, scale + 4))):
            pools = (real if random.random() < self._recipe.real_share else []) or simulated or real
            pool = pools[random.integers(len(pools))]
            crops.append(crop(pool[random.integers(len(pool))], scale, width, random))
        ranges = np.stack([each.range for each in crops]).reshape(-1, INPUT_BEAMS, scale, width)
        altitude = np.stack([each.altitude for each in crops]).reshape(-1, INPUT_BEAMS, scale)
        ranges[ranges > MAX_RANGE] = 0
        batch = [torch.from_numpy(ranges), torch.from_numpy(altitude).float()]
        planes = [each.planes.reshape(-1, width) for each in crops if each.planes is not None]
        return batch + ([torch.from_numpy(np.stack(planes))] if planes else [])
