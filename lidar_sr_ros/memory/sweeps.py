"""A scan's measured points, as the memory keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.projection import Scan
from lidar_sr_ros.memory.motion import deskewed, moved
from lidar_sr_ros.memory.recall import Past


def timing(scan: Scan, stamp_ns: int) -> tuple[int, np.ndarray]:
    """The time of mid-sweep, and each column's seconds from it. Without times, the stamp and 0."""
    width, seen = scan.range.shape[1], np.flatnonzero(scan.returned.any(0))
    times = fields.seconds(scan.points, scan.grid.cells[scan.returned.argmax(0)[seen], seen])
    if times is None:
        return stamp_ns, np.zeros(width, np.float32)
    times = fields.after_stamp(times, stamp_ns)
    middle = (times.min() + times.max()) / 2
    offsets = np.interp(np.arange(width), seen, times - middle)
    return stamp_ns + round(middle * 1e9), offsets.astype(np.float32)


@dataclass
class Sweep:
    """Points that are still skewed by the sensor's motion until `settle` is called."""

    time_ns: int  # of mid-sweep
    xyz: np.ndarray  # (3, N)
    offsets: np.ndarray  # (N,) seconds from mid-sweep
    above: np.ndarray  # as in `Past`
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    twist: np.ndarray | None = None  # from the scan before

    @classmethod
    def of(
        cls, xyz: np.ndarray, returned: np.ndarray, time_ns: int, offsets: np.ndarray
    ) -> "Sweep":
        """From an image of points (3, H, W), and each column's seconds from mid-sweep."""
        index = np.cumsum(returned, dtype=np.int32).reshape(returned.shape) - 1
        level, above = np.hypot(xyz[0], xyz[1]), index.copy()
        upright = returned[:-1] & (np.abs(np.diff(level, axis=0)) < np.abs(np.diff(xyz[2], axis=0)))
        above[1:][upright] = index[:-1][upright]
        seconds = np.broadcast_to(offsets, returned.shape)[returned]
        return cls(time_ns, xyz[:, returned].astype(np.float32), seconds, above[returned])

    def settle(self, onwards: np.ndarray) -> None:
        """Undo the sweep's motion, now that the twist to the next scan is known too."""
        twist = onwards if self.twist is None else (self.twist + onwards) / 2
        self.xyz = deskewed(self.xyz, self.offsets, twist)


def gathered(sweeps: Sequence[Sweep], pose: np.ndarray) -> Past:
    """Settled sweeps, oldest first, as seen from `pose`."""
    sizes, undo = [len(each.above) for each in sweeps], np.linalg.inv(pose)
    starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    return Past(
        np.concatenate([moved(undo @ each.pose, each.xyz) for each in sweeps], 1),
        np.arange(len(sweeps), 0, -1, dtype=np.float32).repeat(sizes),
        np.concatenate([each.above + start for each, start in zip(sweeps, starts, strict=True)]),
    )
