"""Range images as .npz files, for training and evaluation."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from lidar_sr_ros.cloud.codec import MAX_POINTS
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.recordings.events import reading


@dataclass(frozen=True)
class StoredImage:
    """A destaggered scan, top beam first. Column 0 looks backwards, and columns run clockwise."""

    range: np.ndarray  # (beams, columns) metres, 0 for no return
    altitude: np.ndarray  # (beams,) radians
    height: np.ndarray  # (beams,) of each laser, metres
    intensity: np.ndarray

    def points(self, every: int = 1) -> np.ndarray:
        """Return every so-many columns as (beams, columns, 4), with x, y, z and intensity."""
        ranges = np.where(self.range > 0, self.range, np.nan)[:, ::every]
        azimuth = np.pi * (1 - (2 * np.arange(ranges.shape[1]) + 1) / ranges.shape[1])
        level = ranges * np.cos(self.altitude)[:, None]
        z = ranges * np.sin(self.altitude)[:, None] + self.height[:, None]
        parts = level * np.cos(azimuth), level * np.sin(azimuth), z, self.intensity[:, ::every]
        return np.stack(parts, -1).astype(np.float32)


def read(path: Path) -> StoredImage:
    """Read an .npz file with `range_mm` and `altitude_deg`, and perhaps `beam_z_m` and `intensity`."""
    with reading(path, CloudError):
        with ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > 16 * MAX_POINTS:
                raise CloudError(f"{path} is larger than the limit of {MAX_POINTS} points")
        with np.load(path) as stored:
            if lacking := {"range_mm", "altitude_deg"} - set(stored):
                raise CloudError(f"{path} has no {' or '.join(sorted(lacking))}")
            ranges = np.nan_to_num(stored["range_mm"] / 1000, posinf=0).clip(0)
            altitude = np.radians(stored["altitude_deg"].astype(float))
            height = stored.get("beam_z_m", np.zeros_like(altitude))
            image = StoredImage(
                ranges, altitude, height, stored.get("intensity", np.zeros_like(ranges))
            )
    if (
        ranges.ndim != 2
        or not altitude.shape == height.shape == ranges.shape[:1]
        or not (np.diff(altitude) < 0).all()
    ):
        raise CloudError(f"{path}: altitude_deg needs an angle for each row, top beam first")
    if image.intensity.shape != ranges.shape:
        raise CloudError(f"{path}: intensity must have the shape of range_mm")
    return image


def read_points(path: Path) -> np.ndarray:
    """Read a range image as a cloud.

    One of 2048 columns or more is thinned to about 1024, so that all compare alike.
    """
    image = read(path)
    return image.points(max(image.range.shape[1] // 1024, 1))
