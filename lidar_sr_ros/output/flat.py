"""The points of a flat output, field by field, so that a layout copies only what it needs."""

from typing import NamedTuple

import numpy as np

from lidar_sr_ros.memory.earlier import Source
from lidar_sr_ros.support.jit import compiled


def polar(name: str, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the points' `azimuth` or `elevation` in radians, or for any other name their distance."""
    if name == "azimuth":
        return np.asarray(np.arctan2(y, x))
    if name == "elevation":
        return np.asarray(np.arctan2(z, np.sqrt(x * x + y * y)))
    return np.asarray(np.sqrt(x * x + y * y + z * z))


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


class Appended(NamedTuple):
    """Earlier points as an output has them: in the cloud's frame, each with its nearest pixel."""

    fields: dict[str, np.ndarray]  # those that the points bring with them
    annotations: dict[str, np.ndarray]
    row: np.ndarray
    column: np.ndarray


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
        width = organized.shape[1]
        self._cells, row = _filled_cells(organized["confidence"] > 0)
        self._image = organized.ravel()
        self._extra, extra_rows = extra
        self._earlier = earlier
        self._read = dict[str, np.ndarray]()
        self.rows = np.append(row, extra_rows)
        self.first_extra = len(row)
        self.first_earlier = len(self.rows)
        if earlier:
            self.rows = np.append(self.rows, earlier.row)
            self._earlier_cells = earlier.row * width + earlier.column
        self.dtype = organized.dtype
        self.shape = self.rows.shape

    def __len__(self) -> int:
        return len(self.rows)

    def _of_earlier(self, name: str, earlier: Appended) -> np.ndarray:
        if name in earlier.fields:
            return earlier.fields[name]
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
            values[self.first_earlier :] = self._earlier.annotations[name]
        return values
