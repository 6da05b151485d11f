"""KITTI's labelled drives, as folders of range images with `label_2/` and their calibration."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.recordings import cloud_files, range_images

HEIGHT = 1.73  # metres, of KITTI's lidar
MOUNT = (0.0, 0.0, HEIGHT, 0.0, 0.0, 0.0)  # which leaves the points where they are
# Every so-many of the 64 beams, by their spacing near the horizon in degrees.
SPACINGS = {"1.35": 4, "2": 6}
_SETTLING = 10  # scans of a drive, before the first that counts


def scans_of(folder: Path, step: int = 1) -> Iterator[np.ndarray]:
    """Yield a folder's scans with every so-many of their beams, as (beams, columns, 4)."""
    return (range_images.read_points(each)[::step] for each in cloud_files.in_folder(folder))


def labels_of(folder: Path) -> dict[int, Path]:
    """Return the label file of each scan that counts, by its index.

    A drive has one `calib.txt`, and every second scan counts. Unrelated scans have `calib/`.
    """
    stems = [each.stem for each in cloud_files.in_folder(folder)]
    counted = (
        range(_SETTLING, len(stems), 2) if (folder / "calib.txt").exists() else range(len(stems))
    )
    files = {index: folder / "label_2" / f"{stems[index]}.txt" for index in counted}
    if not (found := {index: path for index, path in files.items() if path.exists()}):
        raise RecordingError(f"{folder} has no scans with labels in label_2")
    return found
