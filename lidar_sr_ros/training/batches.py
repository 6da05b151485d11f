"""Batches of crops, each a function of the seed and the step alone."""

import numpy as np
import torch
from torch import Tensor

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.sensor.intensity import neighbours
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

    def __call__(self, step: int, count: int, width: int) -> dict[str, Tensor]:
        """Draw a training step's batch, with `count` crops at x4 and fewer at larger scales."""
        random = np.random.default_rng([self._recipe.seed, step])
        scale = int(random.choice(self.scales, p=self._weights / self._weights.sum()))
        simulated, real = self._pools[scale]
        crops = []
        for _ in range(max(min(2, count), count * 8 // max(8, scale + 4))):
            pools = (real if random.random() < self._recipe.real_share else []) or simulated or real
            pool = pools[random.integers(len(pools))]
            crops.append(crop(pool[random.integers(len(pool))], scale, width, random))
        parts = [_parts(each, scale) for each in crops]
        return {
            k: torch.from_numpy(np.stack([each[k] for each in parts])).float() for k in parts[0]
        }


def _parts(scan: DenseScan, scale: int) -> dict[str, np.ndarray]:
    ranges = (scan.range * (scan.range <= MAX_RANGE)).reshape(INPUT_BEAMS, scale, -1)
    intensity = scan.intensity.astype(np.float32).reshape(ranges.shape) * (ranges > 0)
    return {
        **{name: np.asarray(each) for name, each in scan.images.items()},
        "dense": ranges,
        "altitude": scan.altitude.reshape(INPUT_BEAMS, scale),
        "intensity": intensity,
        "neighbours": neighbours(intensity[:, 0].copy(), ranges[:, 0].astype(np.float32)),
    }
