"""Earlier points as a flat output has them."""

from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.memory.earlier import EarlierPoints, Source
from lidar_sr_ros.sensor.geometry import TURN, wrap
from lidar_sr_ros.sensor.scan import Scan


def polar(name: str, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the points' `azimuth` or `elevation` in radians, or for any other name their distance."""
    if name == "azimuth":
        return np.asarray(np.arctan2(y, x))
    if name == "elevation":
        return np.asarray(np.arctan2(z, np.sqrt(x * x + y * y)))
    return np.asarray(np.sqrt(x * x + y * y + z * z))


def _as_drivers_azimuth(scan: Scan, azimuth: np.ndarray) -> np.ndarray:
    """Convert angles in the sensor's frame to the zero, the direction and the span of the field `azimuth`."""
    image = scan.image
    sample = np.flatnonzero(image.returned)[::17]
    theirs = np.nan_to_num(
        image.points["azimuth"][image.grid.cells.ravel()[sample]], posinf=0, neginf=0
    )
    ours = polar("azimuth", *image.xyz.reshape(3, -1)[:, sample])
    agreement = {way: np.exp(1j * (theirs - way * ours)).sum() for way in (1, -1)}
    way = max(agreement, key=lambda each: abs(agreement[each]))
    turned = way * azimuth + np.float32(np.angle(agreement[way]))
    return wrap(turned) if (theirs < 0).any() else turned % np.float32(TURN)


class Appended:
    """The points in the cloud's frame. Each field is worked out when a layout first asks for it.

    Each point gets a generated row, so that no ring passes it off as measured in this scan.
    """

    def __init__(self, scan: Scan, earlier: EarlierPoints) -> None:
        self._scan = scan
        self._earlier = earlier
        # At once, so that its loop compiles in the warm-up, also if only a moved frame needs it.
        row, column = earlier.generated_pixels(scan.shape)
        self.pixels = scan.dense.output_rows(row), column  # in the organized cloud

    def __len__(self) -> int:
        return len(self._earlier)

    @cached_property
    def _xyz(self) -> np.ndarray:
        image = self._scan.image
        xyz = self._earlier.located.xyz
        if not image.viewpoint:
            return xyz
        return image.viewpoint.to_cloud(xyz, image.column_delays[self.pixels[1]])

    @cached_property
    def _velocity(self) -> np.ndarray:
        earlier = self._earlier
        viewpoint = self._scan.image.viewpoint
        of_moving = viewpoint.turned_to_cloud(earlier.velocity) if viewpoint else earlier.velocity
        velocity = np.zeros((3, len(earlier)), np.float32)
        velocity[:, np.flatnonzero(earlier.source == Source.MOVING.value)] = of_moving
        return velocity

    def _polar(self, name: str) -> np.ndarray:
        """Return `azimuth`, `elevation` or `distance`, as the driver would give it."""
        values = polar(name, *self._earlier.located.xyz)
        if name == "azimuth":
            return _as_drivers_azimuth(self._scan, values)
        return -values if name == "elevation" and self._scan.image.grid.inverted else values

    def field(self, name: str) -> np.ndarray | None:
        """Return one of the organized cloud's fields, or None if the points do not bring it along."""
        kind = self._scan.image.points.dtype
        if name in fields.present(kind, ("azimuth", "elevation", "distance")):
            return self._polar(name)
        if name == "confidence":
            return self._earlier.confidence
        own = dict(zip("xyz", self._xyz, strict=True))
        own |= zip(fields.intensity_names(kind), self._earlier.intensity, strict=True)
        return own.get(name)

    def annotation(self, name: str) -> np.ndarray:
        """Return each point's `source`, `age`, `vx` or `vy`."""
        if name in ("vx", "vy"):
            along: np.ndarray = self._velocity[("vx", "vy").index(name)]
            return along
        return {"source": self._earlier.source, "age": self._earlier.age}[name]
