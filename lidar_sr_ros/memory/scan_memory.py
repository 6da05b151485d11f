"""The memory's state between scans. Recalling changes nothing; one call inserts, and one resets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lidar_sr_ros.cloud.motion import Pose, advance
from lidar_sr_ros.memory.earlier import EarlierPoints
from lidar_sr_ros.memory.free_space import free_space_check
from lidar_sr_ros.memory.local_map import LocalMap
from lidar_sr_ros.memory.moving import compare_with_earlier, standing_points
from lidar_sr_ros.memory.poses import Odometry, Placement, place
from lidar_sr_ros.memory.things.levelled import LevelScan
from lidar_sr_ros.memory.things.tracker import Things, track
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.status import Status
from lidar_sr_ros.support.threads import Threads, finished

_LONGEST_BRIDGE = 1.0  # seconds over which a steady velocity carries the path across a break


def _things_of(
    scan: Scan, pose: Pose, local_map: LocalMap, before: Things | None
) -> tuple[Things, np.ndarray]:
    """Track the things in a placed scan, and return them with the flags of its pixels."""
    xyz = scan.deskew(pose.skew, scan.xyz, np.arange(len(scan.offsets))).reshape(3, -1)
    traffic = before.far_traffic(pose, scan.time_ns) if before else np.zeros((3, 0), np.float32)
    level = LevelScan.of(scan, pose, xyz, before.level if before else None, traffic)
    flags = compare_with_earlier(local_map, level, xyz)
    return track(before, level, flags), flags


@dataclass(frozen=True, eq=False)
class Recall:
    """What the memory holds for one scan: its place, and the earlier points from there."""

    scan: Scan
    placement: Placement
    origin: np.ndarray  # 4x4: the map's frame in that of the very first cloud
    map: LocalMap
    before: Things | None  # of the scan before
    things: Things
    earlier: EarlierPoints
    flags: np.ndarray  # (H, W), of `moving.compare_with_earlier`
    unseen: np.ndarray  # seconds since each point of the map was confirmed; negative to erase it

    @classmethod
    def of(
        cls,
        scan: Scan,
        placement: Placement,
        origin: np.ndarray,
        local_map: LocalMap,
        before: Things | None,
    ) -> "Recall":
        """Check a map and the things of its last scan against a placed scan."""
        things, flags = _things_of(scan, placement.pose, local_map, before)
        standing, unseen = free_space_check(local_map, things)
        earlier = (
            EarlierPoints.concatenate([things.carried, standing]) if things.carried else standing
        )
        return cls(scan, placement, origin, local_map, before, things, earlier, flags, unseen)

    @property
    def pose(self) -> Pose:
        """The sensor's pose in the map."""
        return self.placement.pose

    @property
    def scans(self) -> int:
        """The number of other scans that this one can draw on."""
        return len(self.map.keyframes)

    @property
    def cloud_pose(self) -> np.ndarray | None:
        """The cloud's frame in that of the very first cloud, or None at a break."""
        if self.placement.status.is_break:
            return None
        pose: np.ndarray = self.origin @ self.pose.matrix @ np.linalg.inv(self.scan.viewpoint.pose)
        return pose

    def at(self, pose: Pose) -> "Recall":
        """Return the same scan's recall at another pose."""
        placement = replace(self.placement, pose=pose)
        return Recall.of(self.scan, placement, self.origin, self.map, self.before)

    def map_with_scan(self, most: int) -> LocalMap:
        """Return the map without what the scan erased, and with what it measured."""
        things = self.things
        points = standing_points(
            self.scan, self.flags, things.level.returns.pixel, things.moving_pixels
        )
        return self.map.insert(self.scan, self.pose, points, self.unseen, most)


def from_later(recall: Recall, later: Sequence[Recall]) -> Recall:
    """Recall a scan from the ones after it, taken by the usual rules but from the last to the first."""
    backwards = None
    for each in (*reversed(later), recall):
        ahead = backwards.map_with_scan(len(later)) if backwards else LocalMap()
        things = backwards.things if backwards else None
        backwards = Recall.of(each.scan, each.placement, each.origin, ahead, things)
    assert backwards
    return backwards


def before_break(later: Sequence[Recall]) -> Sequence[Recall]:
    """Return the scans before the first one that begins a new map."""
    return later[: next((n for n, each in enumerate(later) if not each.scans), len(later))]


def with_later(recall: Recall, later: Sequence[Recall]) -> Recall:
    """Add to a scan's earlier points those of the scans that follow it without a break."""
    if not (later := before_break(later)):
        return recall
    # The next scan knows best how the sensor moved during this one.
    forwards = recall.at(later[0].map.keyframes[0].pose)
    both = [forwards.earlier, from_later(forwards, later).earlier]
    return replace(forwards, earlier=EarlierPoints.concatenate(both))


class ScanMemory:
    """Keeps a map of at most `most` scans, which `threads` bring up to date."""

    def __init__(self, most: int, threads: Threads) -> None:
        self._most = most
        self._threads = threads
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_map": self._map.result()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _map=finished(state["_map"]))

    def reset(self) -> None:
        """Forget every scan, and the velocity."""
        self._map = finished(LocalMap())
        self.last: Recall | None = None  # of the scan that was inserted last

    @property
    def clock_ns(self) -> int:
        """The time of the last scan, or 0 before any."""
        return self.last.scan.clock_ns if self.last else 0

    def recall(self, scan: Scan, odometry: Odometry | None) -> Recall:
        """Find a scan's pose, and the earlier points from there. Nothing changes until `insert`."""
        local_map = self._map.result()
        placement = place(local_map, scan, odometry, self.last.placement if self.last else None)
        if self.last and placement.status is Status.OK:
            local_map = local_map.with_twist(placement.pose.twist)
            before = self.last.things
            if not self.last.scans:  # only now is the motion during the first sweep known
                before, _ = _things_of(*local_map.recent[0], LocalMap(), None)
            return Recall.of(scan, placement, self.last.origin, local_map, before)
        return Recall.of(scan, placement, self._new_origin(scan), LocalMap(), None)

    def _new_origin(self, scan: Scan) -> np.ndarray:
        """Guess where a map that begins with this scan lies in the very first cloud's frame."""
        if not self.last:
            return scan.viewpoint.pose
        elapsed = (scan.time_ns - self.last.scan.time_ns) / 1e9
        bridged = elapsed if 0 < elapsed <= _LONGEST_BRIDGE else 0.0
        pose = self.last.pose
        origin: np.ndarray = self.last.origin @ pose.matrix @ advance(pose.twist, bridged)
        return origin

    def insert(self, recall: Recall) -> None:
        """Add the scan that was last recalled. The work goes on beside the caller's."""
        self._map = self._threads.submit(recall.map_with_scan, self._most)
        self.last = recall
