"""Where the sensor was in a cloud's frame, and how it moved during a sweep that was deskewed."""

from dataclasses import dataclass, field, replace

import numpy as np

from lidar_sr_ros.cloud.motion import deskewed, moved
from lidar_sr_ros.cloud.times import USUAL_TURN
from lidar_sr_ros.sensor.geometry import TURN, wrap

HALF_ROLL = np.array([1, -1, -1], np.float32)  # what a half turn about x does to a vector


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """The sensor's pose and motion in a cloud's frame.

    The sensor's own frame has its axis of spin as z. A delay is a point's seconds from mid-sweep.
    """

    # At mid-sweep, in the cloud's frame.
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    # The motion that was undone; none in a cloud that is still skewed.
    twist: np.ndarray | None = None
    seam: float = 0.0  # the azimuth at which a sweep without times begins

    def to_sensor(
        self, xyz: np.ndarray, delays: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (3, ...) points as the sensor measured them, and their delays.

        Without `delays`, they follow from azimuth.
        """
        inverse = np.linalg.inv(self.pose).astype(np.float32)
        inverse[:3, 3] = 0  # a distant origin is taken off first, which rounds less
        x, y, z = moved(
            inverse,
            *(axis - np.float32(at) for axis, at in zip(xyz, self.pose[:3, 3], strict=True)),
        )
        if self.twist is None:
            return np.array([x, y, z]), np.zeros_like(x)
        twist = self.twist.astype(np.float32)
        if delays is None:
            first = self.delays_at(np.arctan2(y, x))
            nearer = deskewed(twist, -first, x, y, z)
            delays = first + wrap(
                self.delays_at(np.arctan2(nearer[1], nearer[0])) - first, USUAL_TURN
            )
        return np.array(deskewed(twist, -delays, x, y, z)), delays

    def delays_at(self, azimuth: np.ndarray) -> np.ndarray:
        """Return the delays at these azimuths, for a clockwise sweep.

        For a sweep the other way round, the twist that fits has the other sign.
        """
        delays: np.ndarray = wrap((np.float32(self.seam) - azimuth) / TURN - 0.5, 1) * USUAL_TURN
        return delays

    def to_cloud(self, xyz: np.ndarray, delays: np.ndarray) -> np.ndarray:
        """Move points from the sensor's frame into the cloud's.

        This is the inverse of `to_sensor`.
        """
        x, y, z = (
            xyz if self.twist is None else deskewed(self.twist.astype(np.float32), delays, *xyz)
        )
        return np.array(moved(self.pose.astype(np.float32), x, y, z))

    def turned_to_cloud(self, vectors: np.ndarray) -> np.ndarray:
        """Turn (3, ...) vectors from the sensor's axes to the cloud's."""
        turn = self.pose.astype(np.float32)
        turn[:3, 3] = 0
        return np.array(moved(turn, *vectors))

    def rolled(self) -> "Viewpoint":
        """Return the viewpoint with the sensor's frame turned over.

        It serves only points whose delays are known.
        """
        twist = None if self.twist is None else self.twist * np.tile(HALF_ROLL, 2)
        return replace(self, pose=self.pose * np.append(HALF_ROLL, 1), twist=twist)
