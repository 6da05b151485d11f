"""From a range image to a prediction, with any model and mask."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from lidar_sr_ros.errors import DeviceError, ModelError, SettingError
from lidar_sr_ros.inference import classical, masks
from lidar_sr_ros.inference.backend import GPU_COLUMNS, Arrays, Backend
from lidar_sr_ros.inference.devices import open_backend
from lidar_sr_ros.inference.fusion import Offer
from lidar_sr_ros.inference.model import Card, Model
from lidar_sr_ros.memory import evidence
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.tensor_names import EVIDENCE, FUSED, PLANES, STACKED_PLANES
from lidar_sr_ros.workers import Workers

USUAL_SHAPE = 16, 1024


@lru_cache(2)
def dropout_factors(seed: int, shape: tuple[int, ...], rate: float) -> np.ndarray:
    """Draw dropout factors that are the same for every scan and device, so that results repeat."""
    return (np.random.default_rng(seed).random(shape, np.float32) >= rate) / np.float32(1 - rate)


def _finite(outputs: Arrays, backend: Backend) -> Arrays:
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise DeviceError(f"{backend.name} returned numbers that are not finite")
    return outputs


class Predictor:
    """Reads the models when made, and opens their device in `warm_up`."""

    def __init__(self, settings: Settings, workers: Workers | None = None) -> None:
        self._workers = workers or Workers(settings.threads)
        self._backend: Backend | None = None
        self._planes_backend: Backend | None = None
        self._warm: set[tuple[int, int, int]] = set()
        self.model = None if settings.model in classical.METHODS else Model.load(settings.model)
        self.possible_masks = self.model.card.masks() if self.model else ("none",)
        if not self.model and settings.device not in ("auto", "cpu"):
            raise DeviceError(f"model {settings.model} runs on the CPU only: set device to cpu")
        if self.model and self.model.card.reads_memory:
            raise SettingError(f"{settings.model} is a memory network: give it as memory_model")
        able = self.model is not None and set(FUSED) <= set(self.model.card.outputs)
        if settings.memory > 0 and not able:
            raise SettingError(f"memory needs a model like fast, and {settings.model} is not")
        self.memory_model = Model.load(settings.memory_model) if settings.memory and able else None
        if self.memory_model and not self.memory_model.card.reads_memory:
            raise SettingError(f"memory_model {settings.memory_model} is no memory network")
        self.mask(settings)

    @property
    def provider(self) -> str:
        """The name of the runtime and device that run the model."""
        if not self.model:
            return "NumPy"
        return self._backend.name if self._backend else "none yet"

    def mask(self, settings: Settings) -> str:
        """Return the mask that these settings mean for this model."""
        mask = masks.choose(settings.mask, settings.model, self.possible_masks)
        if settings.memory > 0 and mask == "mc-dropout":
            raise SettingError("memory cannot do mask mc-dropout; use confidence or none")
        return mask

    def can_fuse(self, settings: Settings, scale: int) -> bool:
        """Return whether earlier scans can be used with these settings' mask and this scale."""
        fusion = self.memory_model
        return bool(fusion and fusion.card.can_scale(scale) and self.mask(settings) != "mc-dropout")

    def check_scale(self, scale: int, settings: Settings) -> None:
        """Refuse a scale that a model which was asked for never learned."""
        for model in (self.model, self.memory_model if settings.memory > 0 else None):
            if model and not model.card.can_scale(scale):
                raise ModelError(
                    f"model {model.name} multiplies beams by {model.card.scales}, not by {scale}: "
                    "choose other beams, or train it with that among --scales"
                )

    def _keep(self, card: Card, settings: Settings, passes: int, rows: int) -> np.ndarray | None:
        if self.mask(settings) != "mc-dropout":
            return None
        return dropout_factors(settings.seed, card.dropout_shape(passes, rows), card.dropout)

    def warm_up(self, settings: Settings, shape: tuple[int, int, int] | None = None) -> None:
        """Open the device, unless that is done, and run it on scans of this (H, S, W).

        A GPU builds its graph or engine for each new shape, which can take minutes.
        """
        if not self.model:
            return
        beams, scale, width = shape or (
            USUAL_SHAPE[0],
            settings.beams // USUAL_SHAPE[0],
            USUAL_SHAPE[1],
        )
        altitude = np.linspace(0.3, -0.3, beams * scale, dtype=np.float32).reshape(beams, scale)
        feed = {"measured": np.full((beams, width), 10, np.float32), "altitude": altitude}
        card, fusion = self.model.card, self.memory_model
        if fusion and PLANES in fusion.card.images:
            planes = feed | {PLANES: np.zeros((STACKED_PLANES * altitude.size, width), np.float32)}
            self._planes_backend = self._opened(
                self._planes_backend, fusion, None, settings, lambda b: _finite(b.run(planes), b)
            )
            fusion = None

        def trial(backend: Backend) -> None:
            # Passes on the CPU can take many seconds, and leave nothing to reuse.
            passes = 2 if backend.name.startswith("CPU") else settings.mc_passes
            _finite(backend.run(feed, self._keep(card, settings, passes, altitude.size)), backend)
            if fusion:
                images = {EVIDENCE: np.zeros((evidence.CHANNELS, altitude.size, width), np.float32)}
                _finite(backend.run(feed, map_images=lambda: images), backend)

        self._backend = self._opened(self._backend, self.model, fusion, settings, trial)
        self._warm.add((beams, scale, -(-width // GPU_COLUMNS)))

    def is_warm(self, shape: tuple[int, int, int]) -> bool:
        """Return whether scans of this (H, S, W) can run without a long wait."""
        beams, scale, width = shape
        on_cpu = self.provider.startswith(("CPU", "NumPy"))
        return on_cpu or (beams, scale, -(-width // GPU_COLUMNS)) in self._warm

    def _opened(
        self,
        backend: Backend | None,
        model: Model,
        fusion: Model | None,
        settings: Settings,
        trial: Callable[[Backend], object],
    ) -> Backend:
        if not backend:
            return open_backend(model, fusion, settings, self._workers, trial)
        trial(backend)
        return backend

    def outputs(
        self,
        ranges: np.ndarray,
        altitude: np.ndarray,
        settings: Settings,
        *,
        closed: bool = True,
        offer: Callable[[], Offer] | None = None,
    ) -> Arrays:
        """Run the networks on one range image, and return their outputs by name.

        `ranges` is (H, W), in metres, and `altitude` is (H, S), in radians. A `closed` image wraps
        round. `offer` waits for the map, and is called as late as the device allows.
        """
        if not self.model:
            return {"range": classical.interpolate(settings.model, ranges, altitude.shape[1])}
        self.check_scale(altitude.shape[1], settings)
        if not self._backend:
            self.warm_up(settings, (*altitude.shape, ranges.shape[1]))
        assert self._backend
        card = self.model.card
        feed = {"measured": ranges * (ranges <= card.max_range), "altitude": altitude}
        keep = self._keep(card, settings, settings.mc_passes, altitude.size)
        map_images = (lambda: offer().images) if offer else dict
        outputs = self._backend.run(feed, keep, closed=closed, map_images=map_images)
        if offer and self._planes_backend and (slots := offer().slots):
            revised = self._planes_backend.run(feed | offer().planes(outputs), closed=closed)
            offered = slots.offered.reshape(*altitude.shape, -1)[:, 1:]
            outputs |= {name: np.where(offered, revised[name], outputs[name]) for name in FUSED}
        return _finite(outputs, self._backend)

    def prediction(self, outputs: Arrays, ranges: np.ndarray, mask: str) -> masks.Prediction:
        """Turn the networks' outputs into a prediction, which is ready for any threshold."""
        if not self.model:
            limits = classical.MIN_RANGE, classical.MAX_RANGE
            return masks.Prediction.of("none", outputs, ranges, limits)
        card = self.model.card
        ranges, limits = ranges * (ranges <= card.max_range), (card.min_range, card.max_range)
        return masks.Prediction.of(mask, outputs, ranges, limits, card.calibration)
