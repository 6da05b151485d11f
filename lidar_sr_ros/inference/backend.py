"""What every way of running a model has in common."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from lidar_sr_ros.inference.operators import operators

if TYPE_CHECKING:
    from lidar_sr_ros.inference.model import Model

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
GPU_COLUMNS = 512  # widths are rounded up to this, so that scans share one CUDA graph
_SHAPES_KEPT = 3  # a flat cloud's width can hover round a multiple of `GPU_COLUMNS`
_BATCH_PIXELS = 2**22  # of all the dropout passes in one batch, which bounds a GPU's memory


@dataclass(frozen=True)
class Derived:
    """An image that is made column by column from smaller ones, and so only where it is needed."""

    make: Callable[..., np.ndarray]  # takes the parts, and then `altitude`
    parts: tuple[np.ndarray, ...]
    altitude: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the first part, whose last axis is the image's too."""
        return self.parts[0].shape

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle `make` by its name, since a compiled function's copy would compile anew."""
        return _derived, (f"{self.make.__module__}:{self.make.__name__}", self.parts, self.altitude)

    def take(self, across: np.ndarray, axis: int) -> np.ndarray:
        """Make the columns with these indices, as an array's `take` along its last `axis` would."""
        return self.make(*(each.take(across, axis) for each in self.parts), self.altitude)


def _derived(name: str, parts: tuple[np.ndarray, ...], altitude: np.ndarray) -> Derived:
    return Derived(resolve_name(name), parts, altitude)


Images = Mapping[str, np.ndarray | Derived]


class Backend(Protocol):
    """Runs a model on one device."""

    name: str

    def run(
        self,
        images: Images,
        altitude: np.ndarray,
        keep: np.ndarray | None = None,
        *,
        closed: bool = True,
        busy: bool = False,
    ) -> Arrays:
        """Run the model on its images and `altitude`, and return each output as (H, G, W).

        No array has a batch axis. A `closed` image wraps round. Given dropout factors in `keep`,
        one set for each pass, `range` is the passes' mean, and `spread` their standard deviation.
        While the processor is `busy`, other work shares its threads.
        """

    def is_ready(self, shape: tuple[int, int, int], passes: int) -> bool:
        """Return whether it can run (H, S, W) with so many dropout passes, without being set up first."""


class Prepared(Generic[T]):
    """What a GPU has set up for the shapes that it ran last."""

    def __init__(self) -> None:
        self._kept = dict[tuple[int, ...], T]()

    @staticmethod
    def _key(shape: tuple[int, int, int], passes: int) -> tuple[int, ...]:
        beams, scale, width = shape
        return beams, scale, -(-width // GPU_COLUMNS), passes

    def has(self, shape: tuple[int, int, int], passes: int) -> bool:
        """Return whether it is still there for this (H, S, W) and so many passes."""
        return self._key(shape, passes) in self._kept

    @contextmanager
    def use(self, shape: tuple[int, int, int], passes: int, make: Callable[[], T]) -> Iterator[T]:
        """Give it for a run, made anew if need be. It is kept only if the run succeeds."""
        key = self._key(shape, passes)
        prepared = self._kept.pop(key) if key in self._kept else make()
        self._kept = dict(list(self._kept.items())[1 - _SHAPES_KEPT :])
        yield prepared
        self._kept[key] = prepared


def constants(model: "Model", altitude: np.ndarray) -> Arrays:
    """Return the model's inputs that stay the same from scan to scan."""
    alpha = model.card.alpha
    beta = model.card.beta
    step = {} if alpha is None or beta is None else operators(alpha, beta, *altitude.shape)
    return {"altitude": altitude[None]} | step


def moments(centre: np.ndarray, batches: Iterable[np.ndarray]) -> Arrays:
    """Return the mean and the standard deviation of dropout passes, taking one batch at a time.

    `centre` must lie near the mean, which keeps float32 sums exact enough.
    """
    total = np.zeros_like(centre)
    squares = np.zeros_like(centre)
    count = 0
    for batch in batches:
        for each in batch:
            each -= centre
            total += each
            each *= each
            squares += each
        count += len(batch)
    mean = total / count
    return {"range": centre + mean, "spread": np.sqrt((squares / count - mean * mean).clip(0))}


def batch_size(passes: int, pixels: int) -> int:
    """Return how many passes a GPU runs at once: all, or the largest equal share that memory allows."""
    most = max(_BATCH_PIXELS // pixels, 1)
    return max(size for size in range(1, min(most, passes) + 1) if passes % size == 0)


def _cut(image: np.ndarray, start: int, end: int) -> np.ndarray:
    width = image.shape[-1]
    out = np.empty((*image.shape[:-1], end - start), image.dtype)
    for turn in range(start // width * width, end, width):
        first = max(start, turn)
        last = min(end, turn + width)
        out[..., first - start : last - start] = image[..., first - turn : last - turn]
    return out


def strip(images: Images, start: int, end: int, *, closed: bool) -> Arrays:
    """Cut these columns from each image, as a batch of one.

    Past its edges an image wraps round if it is `closed`, and is empty otherwise.
    """
    cuts = dict[int, np.ndarray]()  # several images may be made of one part

    def cut(part: np.ndarray) -> np.ndarray:
        if id(part) not in cuts:
            cuts[id(part)] = _cut(part, start, end)
        return cuts[id(part)]

    strips = {
        name: each.make(*map(cut, each.parts), each.altitude)
        if isinstance(each, Derived)
        else cut(each).astype(np.float32, copy=False)
        for name, each in images.items()
    }
    for name, out in () if closed else strips.items():
        out[..., : max(-start, 0)] = out[..., max(images[name].shape[-1] - start, 0) :] = 0
    return {name: out[None] for name, out in strips.items()}


def padded(images: Images, halo: int, step: int, *, closed: bool) -> tuple[Arrays, slice]:
    """Pad images with a halo, to a multiple of `step` columns.

    The slice that is returned with them takes the original columns.
    """
    width = next(iter(images.values())).shape[-1]
    end = width + -width % step + halo
    return strip(images, -halo, end, closed=closed), slice(halo, halo + width)
