"""From a range image to a prediction, with any model and mask."""

from functools import lru_cache

import numpy as np

from lidar_sr_ros.errors import DeviceError, ModelError, SettingError
from lidar_sr_ros.inference import classical, masks
from lidar_sr_ros.inference.backend import Arrays, Backend, with_halo
from lidar_sr_ros.inference.devices import open_backend
from lidar_sr_ros.inference.model import MEMORY, Card, Model
from lidar_sr_ros.inference.operators import operators
from lidar_sr_ros.memory.recall import STACKED_PLANES, Recalled
from lidar_sr_ros.settings import Settings

_TRIAL_SHAPE = 16, 1024


@lru_cache(2)
def dropout_factors(seed: int, shape: tuple[int, ...], rate: float) -> np.ndarray:
    """The same for every scan and device, so that a result can be repeated."""
    return (np.random.default_rng(seed).random(shape, np.float32) >= rate) / np.float32(1 - rate)


def stacked(measured: np.ndarray, outputs: Arrays, planes: np.ndarray) -> np.ndarray:
    """The memory network's input: one scan's three outputs in all rows, then the memory's planes."""
    sure = (measured > 0).astype(np.float32)
    rows = {"range": measured, "returns": sure, "confidence": sure}
    own = [np.concatenate([row[:, None], outputs[name]], 1) for name, row in rows.items()]
    return np.concatenate([np.reshape(own, (len(own), *planes.shape[1:])), planes])


def _run(
    backend: Backend,
    card: Card,
    image: np.ndarray,
    altitude: np.ndarray,
    keep: np.ndarray | None = None,
    *,
    closed: bool = True,
) -> Arrays:
    padded = with_halo(image, card.halo, closed=closed)
    feed = {"measured": padded[None], "altitude": altitude[None]}
    outputs = backend.run(feed | operators(card.alpha, card.beta, *altitude.shape), keep)
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise DeviceError(f"{backend.name} returned numbers that are not finite")
    return outputs


class Predictor:
    """Reads the models when made, and opens their device in `warm_up`."""

    def __init__(self, settings: Settings) -> None:
        self._backend: Backend | None = None
        self._memory_backend: Backend | None = None
        self.model = None if settings.model in classical.METHODS else Model.load(settings.model)
        self.possible_masks = self.model.card.masks() if self.model else ("none",)
        if not self.model and settings.device not in ("auto", "cpu"):
            raise DeviceError(f"model {settings.model} runs on the CPU only: set device to cpu")
        if self.model and self.model.card.architecture == MEMORY:
            raise SettingError(f"{settings.model} is a memory network: give it as memory_model")
        self._memory_model = Model.load(settings.memory_model) if settings.memory else None
        if self._memory_model:
            if self._memory_model.card.architecture != MEMORY:
                raise SettingError(f"memory_model {settings.memory_model} is no memory network")
            if "confidence" not in self.possible_masks:
                raise SettingError(f"memory needs a model like fast, and {settings.model} is not")
        self.mask(settings)

    @property
    def provider(self) -> str:
        """What runs the model."""
        if not self.model:
            return "NumPy"
        return self._backend.name if self._backend else "none yet"

    def mask(self, settings: Settings) -> str:
        """The mask that these settings mean for this model."""
        mask = masks.choose(settings.mask, settings.model, self.possible_masks)
        if settings.memory and mask == "mc-dropout":
            raise SettingError("memory cannot do mask mc-dropout; use confidence or none")
        return mask

    def check_scale(self, scale: int) -> None:
        """Refuse a scale that a model never learned."""
        for model in (self.model, self._memory_model):
            if model and scale not in model.card.scales:
                raise ModelError(
                    f"model {model.name} multiplies beams by {model.card.scales}, not by {scale}: "
                    "choose other beams, or train it with that among --scales"
                )

    def _keep(self, card: Card, settings: Settings, passes: int, rows: int) -> np.ndarray | None:
        if self.mask(settings) != "mc-dropout":
            return None
        return dropout_factors(settings.seed, card.dropout_shape(passes, rows), card.dropout)

    def warm_up(self, settings: Settings) -> Backend | None:
        """Open the device, unless that is done, and try it on a usual scan."""
        if self.model and not self._backend:
            beams, scale = _TRIAL_SHAPE[0], settings.beams // _TRIAL_SHAPE[0]
            altitude = np.linspace(0.3, -0.3, beams * scale, dtype=np.float32).reshape(beams, scale)
            ranges, card = np.full(_TRIAL_SHAPE, 10, np.float32), self.model.card

            def trial(backend: Backend) -> None:
                # Passes on the CPU can take many seconds, and leave nothing to reuse.
                passes = 2 if backend.name.startswith("CPU") else settings.mc_passes
                keep = self._keep(card, settings, passes, altitude.size)
                _run(backend, card, ranges, altitude, keep)

            if memory := self._memory_model:
                planes = np.zeros((STACKED_PLANES * settings.beams, _TRIAL_SHAPE[1]), np.float32)
                self._memory_backend = open_backend(
                    memory, settings, lambda backend: _run(backend, memory.card, planes, altitude)
                )
            self._backend = open_backend(self.model, settings, trial)
        return self._backend

    def outputs(
        self, ranges: np.ndarray, altitude: np.ndarray, settings: Settings, *, closed: bool = True
    ) -> Arrays:
        """`ranges` is (H, W), in metres; `altitude` (H, S), in radians. A `closed` image wraps round."""
        scale, backend = altitude.shape[1], self.warm_up(settings)
        if not (self.model and backend):
            return {"range": classical.interpolate(settings.model, ranges, scale)}
        self.check_scale(scale)
        card = self.model.card
        keep = self._keep(card, settings, settings.mc_passes, altitude.size)
        return _run(
            backend, card, ranges * (ranges <= card.max_range), altitude, keep, closed=closed
        )

    def revised(
        self,
        outputs: Arrays,
        recalled: Recalled,
        ranges: np.ndarray,
        altitude: np.ndarray,
        *,
        closed: bool,
    ) -> Arrays:
        """Those outputs, changed by the memory network wherever earlier scans offer a point."""
        assert self._memory_backend
        assert self._memory_model
        if not recalled.offered.any():
            return outputs
        image = stacked(ranges, outputs, recalled.planes).reshape(-1, ranges.shape[1])
        new = _run(self._memory_backend, self._memory_model.card, image, altitude, closed=closed)
        return {name: np.where(recalled.offered, new[name], old) for name, old in outputs.items()}

    def prediction(self, outputs: Arrays, ranges: np.ndarray, mask: str) -> masks.Prediction:
        """Those outputs, ready for any threshold."""
        if not self.model:
            limits = classical.MIN_RANGE, classical.MAX_RANGE
            return masks.Prediction.of("none", outputs, ranges, limits)
        card = self.model.card
        ranges, limits = ranges * (ranges <= card.max_range), (card.min_range, card.max_range)
        return masks.Prediction.of(mask, outputs, ranges, limits, card.calibration)

    def __call__(
        self, ranges: np.ndarray, altitude: np.ndarray, settings: Settings, *, closed: bool = True
    ) -> masks.Prediction:
        """From one scan alone."""
        outputs = self.outputs(ranges, altitude, settings, closed=closed)
        return self.prediction(outputs, ranges, self.mask(settings))
