"""What every way of running a model has in common."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Backend(Protocol):
    """Runs one model on one device."""

    name: str

    def run(self, feed: Arrays, keep: np.ndarray | None) -> Arrays:
        """The model's outputs, each (H, G, W), for a `measured` of (1, H, W + 2 * halo).

        Given dropout factors, one set a pass, `range` is the passes' mean, and `spread` their
        standard deviation.
        """


def moments(centre: np.ndarray, batches: Iterable[np.ndarray]) -> Arrays:
    """Mean and standard deviation of passes that lie round `centre`, one batch at a time."""
    total, squares, count = np.zeros_like(centre), np.zeros_like(centre), 0
    for batch in batches:
        for each in batch:
            each -= centre
            total += each
            each *= each
            squares += each
        count += len(batch)
    mean = total / count
    return {"range": centre + mean, "spread": np.sqrt((squares / count - mean * mean).clip(0))}


def batch_size(keep: np.ndarray, pixels: int) -> int:
    """For a GPU: all passes at once, or the largest equal share that keeps memory bounded."""
    most = max(2**22 // pixels, 1)
    return max(size for size in range(1, min(most, len(keep)) + 1) if len(keep) % size == 0)


def with_halo(image: np.ndarray, halo: int, *, closed: bool) -> np.ndarray:
    """Columns on both sides: from its other end if the image is `closed`, else empty."""
    edges = [(0, 0), (halo, halo)]
    return np.pad(image, edges, "wrap") if closed else np.pad(image, edges)


def pad_columns(feed: Arrays, halo: int, step: int = 512) -> tuple[Arrays, slice]:
    """For a GPU: round the width up, so that scans of varying width share one CUDA graph.

    Also gives the columns of the outputs that are wanted.
    """
    width = feed["measured"].shape[2] - 2 * halo
    measured = np.pad(feed["measured"], [(0, 0), (0, 0), (0, -width % step)])
    return feed | {"measured": measured}, slice(halo, halo + width)
