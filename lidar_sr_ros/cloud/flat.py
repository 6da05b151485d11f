"""The points of a flat output, field by field, so that a layout copies only what it needs."""

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.dense import MOST_CONFIDENT, Earlier


def polar(name: str, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the points' `azimuth` or `elevation` in radians, or for any other name their distance."""
    if name == "azimuth":
        return np.asarray(np.arctan2(y, x))
    if name == "elevation":
        return np.asarray(np.arctan2(z, np.sqrt(x * x + y * y)))
    return np.asarray(np.sqrt(x * x + y * y + z * z))


class Flat:
    """The organized cloud's returns, then any extra and any earlier points, read like flat records.

    An earlier point takes its time, and what else the map does not hold, from its nearest pixel.
    """

    def __init__(
        self,
        organized: np.ndarray,
        extra: tuple[np.ndarray, np.ndarray],
        earlier: Earlier | None = None,
    ) -> None:
        width, self.dtype = organized.shape[1], organized.dtype
        column, rows = np.nonzero(organized["confidence"].T > 0)  # column by column
        self._image, self._cells, self._extra = organized.ravel(), rows * width + column, extra[0]
        self.rows, self._earlier = np.append(rows, extra[1]), earlier
        if earlier:
            self.rows = np.append(self.rows, earlier.row)
            self._earlier_cells = earlier.row * width + earlier.column
        self.shape, self._read = self.rows.shape, dict[str, np.ndarray]()

    def __len__(self) -> int:
        return len(self.rows)

    def _of_earlier(self, name: str, earlier: Earlier) -> np.ndarray:
        own: dict[str, np.ndarray] = dict(
            zip(
                (*"xyz", *fields.intensity_names(self.dtype)),
                (*earlier.xyz, *earlier.intensity),
                strict=True,
            )
        )
        if name in own:
            return own[name]
        if name == "confidence":
            return np.full(len(earlier.row), MOST_CONFIDENT)
        if name in ("azimuth", "elevation", "distance"):
            return polar(name, *earlier.xyz)
        copied: np.ndarray = self._image[name][self._earlier_cells]
        return copied

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            parts = [self._image[name][self._cells], self._extra[name]]
            parts += [self._of_earlier(name, self._earlier)] if self._earlier else []
            self._read[name] = np.concatenate(parts, dtype=self.dtype[name], casting="unsafe")
        return self._read[name]
