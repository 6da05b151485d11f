"""From a range image to a prediction, with any model and mask."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lidar_sr_ros.errors import DeviceError, ModelError, SettingError
from lidar_sr_ros.inference import classical, masks, migration, runtime
from lidar_sr_ros.inference.backend import Arrays, Backend, Images
from lidar_sr_ros.inference.devices import open_backend
from lidar_sr_ros.inference.fusion import Fuser
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.inference.model import Card, Model
from lidar_sr_ros.memory.earlier import EarlierPoints
from lidar_sr_ros.memory.evidence import earlier_intensity
from lidar_sr_ros.memory.slots import Slots, slots_of
from lidar_sr_ros.sensor.intensity import SHARES, blend, plain_shares
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.status import Status
from lidar_sr_ros.support.tensor_names import FUSED
from lidar_sr_ros.support.threads import Threads

USUAL_SHAPE = 16, 1024


@lru_cache(2)
def dropout_factors(seed: int, shape: tuple[int, ...], rate: float) -> np.ndarray:
    """Draw dropout factors that are the same for every scan and device, so that results repeat."""
    return (np.random.default_rng(seed).random(shape, np.float32) >= rate) / np.float32(1 - rate)


def _run(
    backend: Backend,
    images: Images,
    altitude: np.ndarray,
    keep: np.ndarray | None = None,
    **how: bool,
) -> Arrays:
    """Run a back end, and refuse outputs that are not finite."""
    try:
        outputs = backend.run(images, altitude, keep, **how)
    except Exception as error:  # ONNX Runtime has no type for it
        if any(each in str(error) for each in ("bad_alloc", "Failed to allocate")):
            raise MemoryError from error
        raise
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise DeviceError(f"{backend.name} returned numbers that are not finite")
    return outputs


class Predictor:
    """Reads the models when made, and opens their device in `warm_up`."""

    def __init__(self, settings: Settings, threads: Threads | None = None) -> None:
        self._threads = threads or Threads(settings.threads)
        self._backend: Backend | None = None
        self._memory_backend: Backend | None = None
        self._process = os.getpid()  # that opened them
        self.model = None if settings.model in classical.METHODS else Model.load(settings.model)
        self.possible_masks = self.model.card.masks() if self.model else ("none",)
        if not self.model and settings.device not in ("auto", "cpu"):
            raise DeviceError(f"model {settings.model} runs on the CPU only: set device to cpu")
        if self.model and self.model.card.evidence:
            raise SettingError(f"{settings.model} is a memory network: give it as memory_model")
        able = self.model is not None and set(FUSED) <= set(self.model.card.outputs)
        self.memory_model = Model.load(settings.memory_model) if settings.memory and able else None
        if self.memory_model and not self.memory_model.card.evidence:
            raise SettingError(f"memory_model {settings.memory_model} is no memory network")
        self.fuser = (
            migration.fuser(self.memory_model.card.evidence) if self.memory_model else Fuser()
        )
        self.mask(settings)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the devices, which the copy opens for itself."""
        return vars(self) | {"_backend": None, "_memory_backend": None}

    @property
    def provider(self) -> str:
        """The name of the runtime and device that run the model."""
        if not self.model:
            return "NumPy"
        return self._backend.name if self._backend else "none yet"

    def mask(self, settings: Settings) -> str:
        """Return the mask that these settings mean for this model."""
        mask = masks.choose(settings.mask, settings.model, self.possible_masks)
        if settings.memory > 0:
            self.check_memory(settings)
        return mask

    def check_memory(self, settings: Settings) -> None:
        """Refuse a model or a mask that cannot use earlier scans."""
        if not self.memory_model:
            raise SettingError(f"memory needs a model like fast, and {settings.model} is not")
        if settings.mask == "mc-dropout":
            raise SettingError("memory cannot do mask mc-dropout; use confidence or none")

    def memory_status(self, settings: Settings, scale: int) -> Status:
        """Return OK if earlier scans can be used with these settings and this scale, or else why not."""
        if not self.memory_model:
            return Status.MEMORY_OFF
        if self.mask(settings) == "mc-dropout":
            return Status.MASK_WITHOUT_MEMORY
        return Status.OK if self.memory_model.card.can_scale(scale) else Status.SCALE_WITHOUT_MEMORY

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
        usual_beams, usual_width = USUAL_SHAPE
        beams, scale, width = shape or (usual_beams, settings.beams // usual_beams, usual_width)
        altitude = np.linspace(0.3, -0.3, beams * scale, dtype=np.float32).reshape(beams, scale)
        images: Images = {"measured": np.full((beams, width), 10, np.float32)}
        card = self.model.card

        def trial(backend: Backend) -> None:
            # Passes on the CPU can take many seconds, and leave nothing to reuse.
            passes = 2 if backend.name.startswith("CPU") else settings.mc_passes
            _run(backend, images, altitude, self._keep(card, settings, passes, altitude.size))

        self._check_process()
        self._process = os.getpid()
        self._backend = self._open(self._backend, self.model, settings, trial)
        if self.memory_model:
            blank = {**images, **self.fuser.blank_images(beams, scale, width)}
            memory_trial = partial(_run, images=blank, altitude=altitude)
            self._memory_backend = self._open(
                self._memory_backend, self.memory_model, settings, memory_trial
            )

    def is_warm(self, settings: Settings, shape: tuple[int, int, int]) -> bool:
        """Return whether scans of this (H, S, W) can run without a long wait."""
        passes = settings.mc_passes * (self.mask(settings) == "mc-dropout")
        needed = [(self._backend, passes)] * bool(self.model)
        needed += [(self._memory_backend, 0)] * bool(self.memory_model)
        return all(backend and backend.is_ready(shape, count) for backend, count in needed)

    def _check_process(self) -> None:
        """Refuse a device that was opened before a fork. Only ONNX Runtime on the CPU survives one."""
        if self._backend and self._backend.name != runtime.CPU and self._process != os.getpid():
            raise DeviceError(
                f"{self._backend.name} cannot be used after a fork: make the Upsampler with "
                "warm_up=False and use it in the workers alone, or start them with spawn"
            )

    def _open(
        self,
        backend: Backend | None,
        model: Model,
        settings: Settings,
        trial: Callable[[Backend], object],
    ) -> Backend:
        if not backend:
            return open_backend(model, settings, self._threads, trial)
        trial(backend)
        return backend

    def _measured(self, scan: Scan) -> np.ndarray:
        """Return the scan's ranges, without those beyond the model's reach."""
        if not self.model:
            return scan.range
        within: np.ndarray = scan.range * (scan.range <= self.model.card.max_range)
        return within

    def predict(self, scan: Scan, settings: Settings, *, busy: bool = False) -> Arrays:
        """Run the first network on one scan alone, and return its outputs by name.

        While the processor is `busy`, other work shares its threads.
        """
        if not self.model:
            return {"range": classical.interpolate(settings.model, scan.range, scan.scale)}
        self.check_scale(scan.scale, settings)
        if not self._backend:
            self.warm_up(settings, scan.shape)
        assert self._backend
        self._check_process()
        altitude = scan.dense.altitude
        keep = self._keep(self.model.card, settings, settings.mc_passes, altitude.size)
        images = {"measured": self._measured(scan)}
        return _run(self._backend, images, altitude, keep, closed=scan.image.grid.closed, busy=busy)

    def slots(self, scan: Scan, earlier: EarlierPoints) -> Slots | None:
        """Return the earlier points that each pixel is offered, or None if no pixel is offered any."""
        slots = slots_of(earlier, scan.shape, self.fuser.reach(scan.scale))
        return slots if slots.offered.any() else None

    def fuse(self, scan: Scan, alone: Arrays, slots: Slots | None) -> Arrays:
        """Let the memory network revise one scan's outputs with the earlier points."""
        if not slots:
            return alone
        assert self._memory_backend
        images = {"measured": self._measured(scan), **self.fuser.images(scan, alone, slots)}
        closed = scan.image.grid.closed
        revised = _run(self._memory_backend, images, scan.dense.altitude, closed=closed)
        return self.fuser.merge(alone, revised, slots)

    def prediction(
        self,
        scan: Scan,
        outputs: Arrays,
        earlier: EarlierPoints | None,
        slots: Slots | None,
        settings: Settings,
    ) -> Prediction:
        """Turn the networks' outputs into a prediction, which is ready for any threshold.

        A point's intensity is an earlier point's where one is offered, and else the model's blend.
        """
        if not self.model:
            limits = classical.MIN_RANGE, classical.MAX_RANGE
            return Prediction.of("none", outputs, scan.range, limits)
        card = self.model.card
        limits = card.min_range, card.max_range
        mask = self.mask(settings)
        prediction = Prediction.of(mask, outputs, self._measured(scan), limits, card.calibration)
        if outputs.keys() >= set(SHARES):
            shares = [outputs[name] for name in SHARES]
        elif slots:
            shares = plain_shares(scan.range, prediction.range)
        else:
            return prediction
        intensity = blend(scan.image.intensity, scan.range, *shares)
        if earlier and slots:
            earlier_intensity(slots.points, prediction.range, earlier.intensity, intensity)
        return replace(prediction, intensity=intensity)
