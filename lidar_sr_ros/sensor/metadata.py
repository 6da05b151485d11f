"""Ouster metadata of any firmware, and whether it describes the points."""

import json
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.errors import MetadataError, one_line
from lidar_sr_ros.sensor.geometry import TURN, Beams, Rays, wrap

MAX_BYTES = 2**20
_TOLERANCE = np.radians(0.03)  # by which the listed angles may differ from the points'
_SECTIONS = (
    "beam_intrinsics",
    "lidar_intrinsics",
    "data_format",
    "lidar_data_format",
    "sensor_info",
    "config_params",
)
_DEFAULT_RADIUS_MM = {"OS-0-": 27.67, "OS-1-": 15.806, "OS-2-": 13.762}
# What firmware that does not state them implies: the first OS1's radius, and os_lidar's height.
_FIRST_RADIUS_MM, _DEFAULT_HEIGHT_MM = 12.163, 36.18


def read_text(path: Path) -> str:
    """Return a metadata file's JSON text."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MetadataError(f"cannot read the metadata file {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise MetadataError(f"the metadata file {path} is not UTF-8 text") from error


@dataclass(frozen=True)
class Metadata:
    """An Ouster's beam table, in radians and metres."""

    altitude: np.ndarray
    azimuth: np.ndarray  # anticlockwise from the encoder's angle
    shift: np.ndarray  # columns by which the driver destaggers each row
    origin: tuple[float, float]  # of the beams: out from the axis, and up
    sensor_height: float  # of os_lidar above os_sensor
    columns: int | None

    @classmethod
    def parse(cls, text: str) -> "Metadata":
        """Read JSON in the legacy or the current layout."""
        if len(text) > MAX_BYTES:
            raise MetadataError(f"the metadata is larger than the limit of {MAX_BYTES} bytes")
        try:
            keys = dict(json.loads(text))
            for section in _SECTIONS:
                keys |= keys.get(section) or {}
            return cls._from_keys(keys)
        except MetadataError:
            raise
        except KeyError as error:
            raise MetadataError(f"the metadata has no {error}") from error
        except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
            raise MetadataError(f"the metadata is not Ouster's JSON: {one_line(error)}") from error

    @classmethod
    def _from_keys(cls, keys: dict[str, Any]) -> "Metadata":
        altitude = np.radians(np.array(keys["beam_altitude_angles"], float))
        azimuth = -np.radians(np.array(keys["beam_azimuth_angles"], float))
        if altitude.ndim != 1 or azimuth.shape != altitude.shape:
            raise MetadataError("the metadata's lists of beam angles differ in length")
        shift = np.array(keys.get("pixel_shift_by_row") or [], float)
        columns = keys.get("columns_per_frame") or str(keys.get("lidar_mode", "")).partition("x")[0]
        width = int(columns) if str(columns).removesuffix(".0").isdigit() else None
        if shift.shape != altitude.shape:  # before firmware 1.14, one pattern served all sensors
            shift = (
                np.resize([9, 6, 3, 0], altitude.shape) * (width or 0) / 512 * (len(altitude) == 64)
            )
        # Firmware 1.13 lists the beams that an OS1-16 lacks, with zeros for angles.
        blank = (altitude == 0) & (azimuth == 0)
        real = ~blank if 1 < blank.sum() < len(blank) else np.s_[:]
        default = _DEFAULT_RADIUS_MM.get(str(keys.get("prod_line"))[:5], _FIRST_RADIUS_MM)
        origin = (float(keys.get("lidar_origin_to_beam_origin_mm", default)), 0.0)
        if transform := keys.get("beam_to_lidar_transform"):
            origin = (float(transform[3]), float(transform[11]))
        transform = keys.get("lidar_to_sensor_transform")
        height = float(transform[11]) if transform else _DEFAULT_HEIGHT_MM
        if not np.isfinite([*altitude, *azimuth, *shift, *origin, height]).all():
            raise MetadataError("the metadata holds numbers that are not finite")
        if not len(altitude):
            raise MetadataError("the metadata lists no beams")
        return cls(
            altitude[real],
            azimuth[real],
            shift[real],
            (origin[0] / 1000, origin[1] / 1000),
            height / 1000,
            width,
        )

    def _table(self, frame_height: float, origin: tuple[float, float]) -> Beams:
        """Return the beams as seen from a frame `frame_height` below the lidar's.

        The driver's range counts from the beam's origin, less that origin's distance.
        """
        out, up = origin
        length = np.hypot(*origin)
        return Beams(
            self.altitude,
            self.azimuth,
            out * np.cos(self.azimuth) - length * np.cos(self.altitude),
            -out * np.sin(self.azimuth),
            frame_height + up - length * np.sin(self.altitude),
        )

    def cones(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the altitudes, and the heights at which the beams meet the axis, in either frame."""
        if len(self.altitude) < 2 or not (np.diff(self.altitude) < 0).all():
            return []
        height = self.origin[1] - self.origin[0] * np.tan(self.altitude)
        return [(self.altitude, height + frame) for frame in (0, self.sensor_height)]

    def match(self, fitted: Rays, xyz: np.ndarray, returned: np.ndarray) -> tuple[Beams, slice]:
        """Return the whole table, aimed along the image's columns, and the rows of it that measured.

        A `MetadataError` says how the metadata disagrees with the points.
        """
        count, width = returned.shape
        listed = len(self.altitude)
        if not self.altitude.any():
            raise MetadataError("its beam angles are all zero")
        if not (np.diff(self.altitude) < 0).all():
            raise MetadataError("its altitudes do not run from top to bottom")
        if listed % count:
            raise MetadataError(f"it lists {listed} beams, and the cloud has {count}")
        if self.columns and self.columns != width:
            raise MetadataError(f"it is for {self.columns} columns, and the cloud has {width}")
        row = np.nonzero(returned)[0]
        x, y, z = xyz[:, returned]
        sample = np.s_[:: len(row) // 2000 + 1]
        radius = np.hypot(x, y).clip(0.01)
        nearness = np.bincount(row, 1 / radius, count) / returned.sum(1).clip(1)
        row = row[sample]
        radius = radius[sample]
        z = z[sample]

        def misfit(beams: Beams) -> float:
            rise = (radius - beams.forward[row]) * np.tan(beams.altitude)[row]
            expected = rise + beams.height[row]
            return float(np.percentile(np.abs(z - expected) / (radius + 2), 98))

        # Either frame, and the first drivers, which ignored the beams' origin.
        tables = [self._table(h, o) for o in (self.origin, (0, 0)) for h in (0, self.sensor_height)]
        strides = [slice(first, None, listed // count) for first in range(listed // count)]
        table, rows = min(product(tables, strides), key=lambda pair: misfit(pair[0][pair[1]]))
        if (error := misfit(table[rows])) > _TOLERANCE:
            raise MetadataError(f"its altitudes are up to {np.degrees(error):.2f} degrees off")
        # A beam that sees one distance all round cannot tell its azimuth from its offset.
        azimuth = fitted.beams.azimuth + (fitted.beams.side - table.side[rows]) * nearness
        aimed = self._aim(azimuth, rows, returned.sum(1) > 0, TURN / width)
        return replace(table, azimuth=aimed), rows

    def _aim(self, found: np.ndarray, rows: slice, seen: np.ndarray, step: float) -> np.ndarray:
        """Return each beam's azimuth from its column's: the listed one, give or take whole columns."""
        measured = found[seen]
        every = np.arange(len(self.azimuth))
        at = every[rows][seen]
        turns = (measured - self.azimuth[at]) / step
        phase = np.angle(np.exp(1j * TURN * turns).sum()) / TURN
        if np.abs(wrap(turns - phase, 1)).max() * step > min(_TOLERANCE, step / 4):
            raise MetadataError("its azimuths are not those of the points")
        aimed = self.azimuth + phase * step
        wanted = np.interp(every, at, measured)
        destaggered = self.azimuth + self.shift * step
        by_driver = destaggered + np.interp(every, at, measured - destaggered[at])
        wanted = by_driver if np.abs(by_driver - wanted).max() < 2 * step else wanted
        whole: np.ndarray = aimed + step * np.round((wanted - aimed) / step)
        return whole
