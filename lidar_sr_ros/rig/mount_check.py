"""What the scans say of a mount: the ground's height and tilt, and the direction of travel."""

from collections import deque

import numpy as np

from lidar_sr_ros.rig.transforms import matrix_of
from lidar_sr_ros.sensor.ground import ground_of
from lidar_sr_ros.sensor.range_image import RangeImage

HEIGHT_SLACK = 0.3  # metres
_TILT_SLACK = np.radians(4)
_HEADING_SLACK = np.radians(25)
_EVERY, _PLANES = 10, 15  # scans from one look at the ground to the next; and looks that are kept
_SURE = 5  # looks; before so many, a slope could mislead, and twice the slack is allowed
_STRETCH, _STRETCHES = 1.0, 15  # metres; reversing out of a bay is shorter than all together
_BACKWARDS = np.radians(150)  # a heading that is farther off may be a vehicle in reverse
_STRAIGHT = 0.9  # length of the stretches' mean direction, from which the travel has one heading


class MountCheck:
    """Gathers what one lidar's scans say of its mount. Everything is in the cloud's frame."""

    def __init__(self) -> None:
        self._planes = deque[np.ndarray](maxlen=_PLANES)
        self._headings = deque[np.ndarray](maxlen=_STRETCHES)
        self._scans = 0
        self._stretch = np.zeros(3)
        self.ground: np.ndarray | None = None  # as `ground_of` gives it
        self._heading: np.ndarray | None = None

    def look(self, scan: RangeImage) -> None:
        """Take note of a scan's ground, often at first and then now and then."""
        self._scans += 1
        if (self._scans <= _SURE or not self._scans % _EVERY) and (
            plane := ground_of(scan)
        ) is not None:
            self._planes.append(plane)
            self.ground = np.median(self._planes, 0)

    def travel(self, step: np.ndarray) -> None:
        """Take note of the lidar's motion since the last scan."""
        self._stretch = self._stretch + step
        if (length := np.linalg.norm(self._stretch)) > _STRETCH:
            self._headings.append(self._stretch / length)
            self._stretch = np.zeros(3)
            mean = np.mean(self._headings, 0)
            steady = len(self._headings) == _STRETCHES and np.linalg.norm(mean) > _STRAIGHT
            self._heading = mean if steady else None

    def objections(self, mount: tuple[float, ...]) -> list[str]:
        """List the ways in which the scans contradict a mount."""
        rotation = matrix_of(mount)[:3, :3]
        found = []
        if self.ground is not None:
            patience = 1 if len(self._planes) >= _SURE else 2
            x, y, z, height = self.ground
            if abs(height - mount[2]) > patience * HEIGHT_SLACK:
                found.append(f"the ground gives z {height:.2f}, not {mount[2]:.2f}")
            if rotation[2] @ self.ground[:3] < np.cos(patience * _TILT_SLACK) * np.linalg.norm(
                self.ground[:3]
            ):
                roll = np.arctan2(y, z)
                pitch = np.arctan2(-x, np.hypot(y, z))
                found.append(f"the ground gives roll {roll:.2f} and pitch {pitch:.2f}")
        if self._heading is not None:
            ahead, left, _ = rotation @ self._heading
            if abs(off := np.arctan2(left, ahead)) > _HEADING_SLACK:
                yaw = np.angle(np.exp(1j * (mount[5] - off)))
                unless = ", unless the vehicle is reversing" if abs(off) > _BACKWARDS else ""
                found.append(f"the direction of travel gives yaw {yaw:.2f}{unless}")
        return found
