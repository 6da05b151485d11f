"""What the pipeline gives for one scan."""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.cloud.brightness import xyzi
from lidar_sr_ros.status import Status


@dataclass(frozen=True)
class Cloud:
    """One output's points, and how their header differs from the input's."""

    points: np.ndarray  # (height, width) records
    is_dense: bool = False
    frame_id: str | None = None
    shift_ns: int = 0  # added to the stamp, where a layout's times cannot be negative
    pose: np.ndarray | None = None  # 4x4: its frame in that of the same output's first cloud

    def xyzi(self) -> np.ndarray:
        """Return the points as N x 4 float32, without NaN and with intensity from 0 to 1."""
        return xyzi(self.points)


class Result(dict[str, Cloud]):
    """One scan's clouds by their topics, with the main output's first."""

    def __init__(
        self, clouds: dict[str, Cloud], stamp_ns: int, status: Status, odometry_problem: str = ""
    ) -> None:
        super().__init__(clouds)
        self.stamp_ns = stamp_ns
        self.status = status
        self.odometry_problem = odometry_problem

    @property
    def warnings(self) -> list[str]:
        """What the scan had to do without, and why."""
        found = [f"memory is not used: {self.status}"] * self.status.lacks_memory
        return found + [f"odometry is not used: {self.odometry_problem}"] * bool(
            self.odometry_problem
        )

    @property
    def cloud(self) -> Cloud:
        """The main output's cloud."""
        return next(iter(self.values()))

    @property
    def pose(self) -> np.ndarray | None:
        """The main cloud's frame in that of the first scan, 4x4, or None if it is not known."""
        return self.cloud.pose
