"""ONNX Runtime on the CPU.

The image is cut into strips that overlap by the network's reach, and each thread runs whole strips.
Their tensors stay in cache, and threads meet once a network, not once an operator, so none spins.
"""

import math
import threading
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lidar_sr_ros.inference import runtime
from lidar_sr_ros.inference.backend import (
    Arrays,
    Images,
    constants,
    moments,
    strip,
)
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.support.threads import Threads

_STRIP_PIXELS = 2**14  # of the output
# A strip is at least so many times as wide as the overlap. One pass gains less from the cache than many.
_FEWEST_HALOS, _FEWEST_HALOS_ONCE = 12, 52


class _Graph:
    """A graph with a session for each thread, whose buffers then stay in that core's cache."""

    def __init__(self, model: Model, name: str) -> None:
        self._graph = model.graphs[name]
        self._own = threading.local()
        self.inputs = {
            each.name: model.input_name(each.name) for each in self._session.get_inputs()
        }
        self.outputs = [each.name for each in self._session.get_outputs()]

    @property
    def _session(self) -> Any:
        if not hasattr(self._own, "session"):
            self._own.session = runtime.session(self._graph)
        return self._own.session

    def __call__(self, feed: Arrays, outputs: list[str]) -> Arrays:
        values = self._session.run(outputs, {own: feed[name] for own, name in self.inputs.items()})
        return dict(zip(outputs, values, strict=True))


class CpuBackend:
    """The `Backend` for the CPU."""

    name = runtime.CPU

    def __init__(self, model: Model, threads: Threads) -> None:
        self._model = model
        self._threads = threads
        self._fixed: tuple[tuple[bytes, int], Arrays] | None = None
        self._setup = _Graph(model, "setup") if "setup" in model.graphs else None
        self._rest = _Graph(model, "rest") if self._setup else self._whole

    @cached_property
    def _whole(self) -> _Graph:
        return _Graph(self._model, "whole")

    def _constants(self, altitude: np.ndarray) -> Arrays:
        """Return the inputs that depend on the beams alone, which are kept while those stay the same."""
        key = altitude.tobytes(), len(altitude)
        known = self._fixed
        if not known or known[0] != key:
            fixed = constants(self._model, altitude)
            prepared = self._setup(fixed, self._setup.outputs) if self._setup else {}
            known = self._fixed = key, fixed | prepared
        return known[1]

    @cached_property
    def _passes(self) -> _Graph:
        return _Graph(self._model, "passes")

    def _strip(self, feed: Arrays, keep: np.ndarray | None) -> Arrays:
        wanted = self._model.card.outputs
        shared = [] if keep is None else [n for n in self._passes.inputs if n.startswith("shared.")]
        values = (self._rest if keep is None else self._whole)(feed, wanted + shared)
        outputs = {name: values[name][0] for name in wanted}
        if keep is None:
            return outputs
        passes = (
            self._passes(feed | values | {"keep": one[None]}, ["range"])["range"] for one in keep
        )
        return outputs | moments(outputs["range"], passes)

    def is_ready(self, shape: tuple[int, int, int], passes: int) -> bool:
        """Return True, since one session serves every shape."""
        return True

    def run(
        self,
        images: Images,
        altitude: np.ndarray,
        keep: np.ndarray | None = None,
        *,
        closed: bool = True,
        busy: bool = False,
    ) -> Arrays:
        """Run the model as `Backend.run` describes."""
        card = self._model.card
        threads = max(self._threads.count - busy, 1)
        beams, scale = altitude.shape
        width = images[card.images[0]].shape[-1]
        halo = card.halo
        halos = _FEWEST_HALOS_ONCE if self._setup and keep is None else _FEWEST_HALOS
        strips = width / max(_STRIP_PIXELS / altitude.size, halos * halo)
        count = min(threads * math.ceil(strips / threads), width)
        names = card.outputs + ([] if keep is None else ["spread"])
        fixed = self._constants(altitude)
        own = {name: images[name] for name in card.images}
        outputs = {name: np.empty((beams, scale - 1, width), np.float32) for name in names}

        def work(span: tuple[int, int]) -> None:
            start, end = span
            feed = strip(own, start - halo, end + halo, closed=closed)
            for name, values in self._strip(fixed | feed, keep).items():
                outputs[name][:, :, start:end] = values[:, :, halo:-halo]

        self._threads.each(work, pairwise(width * index // count for index in range(count + 1)))
        return outputs
