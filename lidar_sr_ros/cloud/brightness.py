"""From a driver's scale of brightness to a common one: 0 to 255, where 100 is a white diffuse surface.

The bulk of a scan's returns shows the scale, so that a few bright ones cannot change it.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from lidar_sr_ros.cloud.fields import BRIGHTNESS, Records, first, present
from lidar_sr_ros.cloud.layouts import WHITE

_BRIGHTEST = 255
_USUAL = 25  # the median reflectance of a street scene
_STRAYS = 0.02  # share of the returns that may lie beyond a scale
_SAMPLE = 1021  # returns; a prime does not fall in step with the beams


class Scale(Enum):
    """What a driver's values are."""

    FRACTION = auto()  # of white, as in KITTI
    REFLECTANCE = auto()
    SQUARE = auto()  # of the reflectance, as an Ouster gives before it is calibrated
    PHOTONS = auto()  # counts, whose scale differs between sensors


def _values(points: Records, name: str, index: np.ndarray | slice) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        values: np.ndarray = np.fmax(points[name][index], 0, dtype=np.float32)
    return values


@dataclass(frozen=True)
class Brightness:
    """The field that tells how bright a lidar's returns are, and how to read it."""

    field: str = ""  # empty if there is none
    scale: Scale = Scale.REFLECTANCE
    median: float = 1.0

    @classmethod
    def of(
        cls, points: Records, index: np.ndarray, before: "Brightness | None" = None
    ) -> "Brightness":
        """Judge by the flat points with these indices, which must be measured returns.

        A scale that the scan `before` showed holds while any value needs it.
        """
        index = index[:: len(index) // _SAMPLE + 1]
        strays = max(_STRAYS * len(index), 1) if len(index) > 2 else 0
        for name in present(points.dtype, BRIGHTNESS):
            values = _values(points, name, index)
            values = values[values > 0]
            if len(values) <= strays:
                continue
            wide = Scale.SQUARE if name == "reflectivity" else Scale.PHOTONS
            was_wide = before is not None and (before.field, before.scale) == (name, wide)
            if np.count_nonzero(values > _BRIGHTEST) > (0 if was_wide else strays):
                return cls(name, wide, float(np.median(values)))
            fractions = np.count_nonzero(values > 1) <= strays and (values < 1).any()
            return cls(name, Scale.FRACTION if fractions else Scale.REFLECTANCE)
        return cls()

    def reflectance(self, points: Records) -> np.ndarray:
        """Return each point's brightness on the common scale."""
        if not self.field:
            return np.zeros(points.shape, np.float32)
        values = _values(points, self.field, slice(None))
        if self.scale is Scale.FRACTION:
            values = values.clip(max=_BRIGHTEST) * WHITE
        elif self.scale is Scale.SQUARE:
            values = np.sqrt(values)
        elif self.scale is Scale.PHOTONS:
            values = _USUAL * np.sqrt(values) / np.float32(self.median**0.5)
        capped: np.ndarray = np.fmin(values, _BRIGHTEST, out=values)
        return capped


def xyzi(points: np.ndarray) -> np.ndarray:
    """Return the records that have a point as KITTI has them: N x 4, with intensity from 0 to 1."""
    points = points[np.isfinite(points["x"])]
    confidence = first(points, "confidence")
    measured = np.flatnonzero(np.ones(len(points)) if confidence is None else confidence == 1)
    brightness = Brightness.of(points, measured)
    if brightness.scale is Scale.FRACTION:
        intensity = _values(points, brightness.field, slice(None))
    else:
        intensity = brightness.reflectance(points) / WHITE
    return np.stack([points["x"], points["y"], points["z"], intensity.clip(0, 1)], 1).astype("<f4")
