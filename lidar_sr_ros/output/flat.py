"""The points of a flat output, field by field, so that a layout copies only what it needs."""

from functools import cached_property

import numpy as np

from lidar_sr_ros.memory.earlier import Source
from lidar_sr_ros.output.appended import Appended
from lidar_sr_ros.support.jit import compiled


@compiled
def _filled_cells(filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices and the rows of an image's filled cells, column by column."""
    height, width = filled.shape
    cells = np.empty(filled.size + 1, np.intp)
    rows = np.empty(filled.size + 1, np.intp)
    count = np.uint64(0)
    for column in range(width):
        for row in range(height):
            cells[count] = row * width + column
            rows[count] = row
            count += np.uint64(filled[row, column])
    return cells[:count], rows[:count]


class Flat:
    """The organized cloud's returns, then any extra and any earlier points, read like flat records.

    An earlier point takes its time, and what else it does not bring, from its nearest pixel.
    """

    def __init__(
        self,
        organized: np.ndarray,
        extra: tuple[np.ndarray, np.ndarray],
        earlier: Appended | None = None,
        annotations: dict[str, np.ndarray] | None = None,
    ) -> None:
        """Take the points. `annotations` are images in the organized cloud's shape."""
        self._annotations = annotations or {}
        self._width = organized.shape[1]
        self._cells, self._own_rows = _filled_cells(organized["confidence"] > 0)
        self._image = organized.ravel()
        self._extra, self._extra_rows = extra
        self._earlier = earlier
        self._read = dict[str, np.ndarray]()
        self.first_extra = len(self._cells)
        self.first_earlier = self.first_extra + len(self._extra)
        self.dtype = organized.dtype
        self.shape = (self.first_earlier + len(earlier or ()),)

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def rows(self) -> np.ndarray:
        """Each point's row in the organized cloud."""
        of_earlier = self._earlier.pixels[:1] if self._earlier else ()
        return np.concatenate([self._own_rows, self._extra_rows, *of_earlier])

    @cached_property
    def _earlier_cells(self) -> np.ndarray:
        assert self._earlier
        row, column = self._earlier.pixels
        cells: np.ndarray = row * self._width + column
        return cells

    def _of_earlier(self, name: str, earlier: Appended) -> np.ndarray:
        if (own := earlier.field(name)) is not None:
            return own
        copied: np.ndarray = self._image[name][self._earlier_cells]
        return copied

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            parts = [self._image[name][self._cells], self._extra[name]]
            if self._earlier:
                parts.append(self._of_earlier(name, self._earlier))
            self._read[name] = np.concatenate(parts, dtype=self.dtype[name], casting="unsafe")
        return self._read[name]

    def annotation(self, name: str) -> np.ndarray:
        """Return each point's `source`, `age`, `vx` or `vy`."""
        values = np.zeros(len(self), np.float32)
        if name == "source":
            values[:] = np.where(self["confidence"] == 1, Source.MEASURED, Source.GENERATED)
        if name in self._annotations:
            values[: len(self._cells)] = self._annotations[name].take(self._cells)
        if self._earlier:
            values[self.first_earlier :] = self._earlier.annotation(name)
        return values
