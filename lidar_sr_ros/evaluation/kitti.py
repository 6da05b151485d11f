"""KITTI's labels, which lie in a camera's frame and cover only its view."""

import math
from pathlib import Path

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.evaluation.boxes import Box, lines_of

_IMAGE = np.array([1242, 375])  # pixels; KITTI's images differ from this by a few
# KITTI's moderate difficulty.
_LEAST_HEIGHT, _MOST_TRUNCATED, _MOST_OCCLUDED = 25, 0.3, 1
_KIN = {"van": "car", "person_sitting": "pedestrian"}  # neither a hit nor a miss for the second
_FORM = "type truncated occluded alpha left top right bottom height width length x y z rotation"


def is_label(words: list[str]) -> bool:
    """Return whether a line has the form of KITTI's labels."""
    return len(words) in (15, 16) and words[0][0].isalpha()


class Camera:
    """KITTI's left colour camera, as seen from the frame of the boxes."""

    def __init__(self, path: Path, detector_pose: np.ndarray) -> None:
        try:
            rows = {words[0].rstrip(":"): words[1:] for _, words in lines_of(path)}
            rectify, mount, self._lens = (
                np.array(rows.get(name) or rows[older], float).reshape(3, columns)
                for name, older, columns in (
                    ("R0_rect", "R_rect", 3),
                    ("Tr_velo_to_cam", "Tr_velo_cam", 4),
                    ("P2", "P2", 4),
                )
            )
            self._from_boxes = np.vstack([rectify @ mount, (0, 0, 0, 1)]) @ np.linalg.inv(
                detector_pose
            )
            self._to_boxes = np.linalg.inv(self._from_boxes)
        except (KeyError, ValueError):
            raise RecordingError(
                f"{path} is not KITTI's calibration: it needs P2, R0_rect and Tr_velo_to_cam"
            ) from None

    @classmethod
    def beside(cls, label: Path, given: str, detector_pose: np.ndarray) -> "Camera":
        """Read the calibration from the `given` file or folder, or else from beside the labels' folder.

        There it is calib.txt or calib/.
        """
        places = (
            [Path(given)]
            if given
            else [label.parent.parent / name for name in ("calib.txt", "calib")]
        )
        for place in places:
            if (path := place / label.name if place.is_dir() else place).is_file():
                return cls(path, detector_pose)
        raise RecordingError(
            f"{label} has KITTI's labels, and there is no {path}: give --calibration"
        )

    def could_label(self, box: Box) -> bool:
        """Return whether a box is in the image, and tall enough there for KITTI to count it."""
        centre = self._from_boxes @ (box.x, box.y, box.z, 1)
        across, _, depth = self._lens @ centre
        return bool(
            0 < across < depth * _IMAGE[0] and box.dz * self._lens[1, 1] >= _LEAST_HEIGHT * depth
        )

    def labels(self, path: Path) -> tuple[list[Box], list[Box]]:
        """Read the boxes that count at the moderate difficulty, and those that are to be ignored."""
        counted = list[Box]()
        ignored = list[Box]()
        for number, (kind, *words) in lines_of(path):
            try:
                cut, hidden, _, _, top, _, bottom, height, width, length, x, y, z, turn = (
                    numbers
                ) = [*map(float, words[:14])]
                if not all(map(math.isfinite, numbers)):
                    raise ValueError
            except ValueError:
                raise RecordingError(
                    f"{path}, line {number}: expected `{_FORM}`, with decimal points"
                ) from None
            if (
                min(height, width, length) <= 0
            ):  # DontCare marks a part of the image, and has no box
                continue
            centre = self._to_boxes @ (x, y - height / 2, z, 1)
            ahead = self._to_boxes[:3, :3] @ (math.cos(turn), 0, -math.sin(turn))
            kind = kind.casefold()
            heading = math.atan2(ahead[1], ahead[0])
            box = Box(
                centre[0],
                centre[1],
                centre[2],
                length,
                width,
                height,
                heading,
                _KIN.get(kind, kind),
                1,
            )
            clear = (
                cut <= _MOST_TRUNCATED
                and hidden <= _MOST_OCCLUDED
                and bottom - top >= _LEAST_HEIGHT
            )
            (counted if clear and kind not in _KIN else ignored).append(box)
        return counted, ignored
