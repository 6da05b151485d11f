"""The local map: measured points of earlier scans, thinned to one a voxel, newest first.

A map is a value. Inserting a scan makes a new one, and leaves the old one as it was.
"""

from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from lidar_sr_ros.cloud.motion import Pose, deskewed, moved
from lidar_sr_ros.memory import voxels
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import OLDEST
from lidar_sr_ros.support.jit import compiled

FARTHEST_TRAVEL = 20.0  # metres; poses drift, so older points no longer fit
POINTS_A_RAY = 8  # the map's limit, for each pixel of the input
MOST_POINTS = 300_000  # the map's limit for any input, which bounds time and memory
_KEYFRAME_STEP = 0.02  # of the scene's size; a scan from nearer than that adds nothing new
_KEYFRAME_TILT = np.radians(0.5)  # a sensor that tilts by more sees new places without moving
RECENT = 3  # scans kept whole, against which a new one's moving things show
STEADY, JOINED = 1, 2  # flags: seen there before; on one upright surface with the point before
X, Y, Z, OFFSET, INTENSITY, REFLECTIVITY, UNSEEN = range(7)


class Points(NamedTuple):
    """Points in the frames of their own scans, column by column."""

    # (7, N): x, y, z, seconds from mid-sweep, two intensities, and seconds for which it was hidden
    values: np.ndarray
    flags: np.ndarray  # (N,)


@dataclass(frozen=True)
class Keyframe:
    """A scan that has points in the map."""

    time_ns: int
    pose: Pose
    travelled: float  # metres, since the map began


@compiled
def _transform(
    values: np.ndarray, starts: np.ndarray, poses: np.ndarray, twists: np.ndarray
) -> np.ndarray:
    out = np.empty((3, values.shape[1]), np.float32)
    for scan in range(len(poses)):
        pose = poses[scan].astype(np.float32)
        twist = twists[scan].astype(np.float32)
        for i in range(np.uint64(starts[scan]), np.uint64(starts[scan + 1])):
            x, y, z = deskewed(twist, values[OFFSET, i], values[X, i], values[Y, i], values[Z, i])
            out[0, i], out[1, i], out[2, i] = moved(pose, x, y, z)
    return out


@compiled
def _copy_kept(
    source: Points, unseen: np.ndarray, kept: np.ndarray, target: Points, start: int
) -> None:
    """Copy the `kept` points, with their new `unseen`, into `target` from index `start` until it is full."""
    index = np.empty(len(kept) + 1, np.uint32)
    count = 0
    joined = JOINED
    flags = np.empty(len(kept) + 1, np.uint8)
    for i in range(len(kept)):
        joined &= source.flags[i]  # a surface stays joined across the points that are left out
        index[count] = i
        flags[count] = source.flags[i] & STEADY | joined
        joined |= JOINED * kept[i]
        count += kept[i]
    count = min(count, len(target.flags) - start)
    for i in range(count):
        target.flags[start + i] = flags[i]
    for row in range(len(source.values)):
        values = unseen if row == UNSEEN else source.values[row]
        out = target.values[row, start:]
        for i in range(count):
            out[i] = values[index[i]]


def _no_points(count: int = 0) -> Points:
    return Points(np.empty((UNSEEN + 1, count), np.float32), np.empty(count, np.uint8))


@dataclass(frozen=True, eq=False)
class LocalMap:
    """The points of some keyframes. Keyframe i has those from `starts[i]` to `starts[i + 1]`."""

    keyframes: tuple[Keyframe, ...] = ()
    points: Points = field(default_factory=_no_points)
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    recent: tuple[tuple[Scan, Pose], ...] = ()  # newest first

    def __len__(self) -> int:
        return int(self.starts[-1])

    def seen_from(self, pose: np.ndarray) -> np.ndarray:
        """Return the (3, N) points in the frame of a 4x4 pose, with their sweeps' motion undone."""
        poses = np.reshape([each.pose.matrix for each in self.keyframes], (-1, 4, 4))
        twists = np.reshape([each.pose.skew for each in self.keyframes], (-1, 6))
        return _transform(self.points.values, self.starts, np.linalg.inv(pose) @ poses, twists)

    def sample(self, index: np.ndarray) -> "LocalMap":
        """Return the map with only the points that have these rising indices."""
        points = Points(self.points.values.take(index, 1), self.points.flags[index])
        return replace(self, points=points, starts=np.searchsorted(index, self.starts))

    def with_twist(self, onwards: np.ndarray) -> "LocalMap":
        """Return the map with its newest sweep's motion mended, now that the twist `onwards` is known."""
        newest, *others = self.keyframes
        (scan, pose), *earlier = self.recent
        pose = replace(pose, twist=(pose.twist + onwards) / 2 if earlier else onwards)
        keyframes = replace(newest, pose=pose), *others
        return replace(self, keyframes=keyframes, recent=((scan, pose), *earlier))

    def _lasting(self, new: Keyframe, size: float, most: int) -> np.ndarray:
        """Return which keyframes stay in the map beside a new one."""
        lasting = np.array(
            [
                new.travelled - each.travelled < FARTHEST_TRAVEL
                and abs(new.time_ns - each.time_ns) < OLDEST * 1e9
                for each in self.keyframes
            ],
            bool,
        )
        # A sensor at rest replaces its last scan, not its oldest.
        if len(lasting) > 1 and lasting[1]:
            last, before = (each.pose.matrix for each in self.keyframes[:2])
            shift, tilt = np.linalg.norm((last - before)[:3, [3, 2]], axis=0)
            lasting[0] = shift > _KEYFRAME_STEP * size or tilt > _KEYFRAME_TILT
        kept: np.ndarray = lasting & (np.cumsum(lasting) < most)
        return kept

    def insert(
        self, scan: Scan, pose: Pose, points: Points, unseen: np.ndarray, most: int
    ) -> "LocalMap":
        """Return the map with a sweep's `points` added, and with at most `most` scans in all.

        `unseen` gives each old point's seconds out of sight, and is negative for one to erase.
        """
        travelled = 0.0
        if self.keyframes:
            last = self.keyframes[0]
            step = np.linalg.norm(pose.matrix[:3, 3] - last.pose.matrix[:3, 3])
            travelled = last.travelled + float(step)
        keyframe = Keyframe(scan.time_ns, pose, travelled)
        count = len(points.flags)
        new = LocalMap((keyframe,), points, np.array([0, count]))
        limit = min(POINTS_A_RAY * scan.range.size, MOST_POINTS)
        # The voxels stay fixed to the map, whose origin may be too far away for float32.
        size = voxels.size_for(scan.size)
        corner = np.eye(4)
        corner[:3, 3] = np.floor(pose.matrix[:3, 3] / size) * size
        taken = voxels.table(2 * count)  # a sparse table is quicker to search
        fresh = voxels.claim(taken, new.seen_from(corner), size, np.ones(count, bool), limit)
        lasting = self._lasting(keyframe, scan.size, most).repeat(np.diff(self.starts))
        # The old points have one voxel each already, so they need only give way to the new.
        kept = lasting & (unseen >= 0) & ~voxels.occupied(taken, self.seen_from(corner), size)

        spans = pairwise(self.starts.tolist())
        counts = [
            np.count_nonzero(fresh),
            *(np.count_nonzero(kept[start:end]) for start, end in spans),
        ]
        ends = np.cumsum(counts).clip(max=limit)
        merged = _no_points(int(ends[-1]))
        _copy_kept(points, points.values[UNSEEN], fresh, merged, 0)
        _copy_kept(self.points, unseen, kept, merged, int(ends[0]))
        left = np.diff(ends) > 0
        return LocalMap(
            (keyframe, *compress(self.keyframes, left)),
            merged,
            np.concatenate([[0], ends[:1], ends[1:][left]]),
            ((scan, pose), *self.recent)[: min(RECENT, most)],
        )
