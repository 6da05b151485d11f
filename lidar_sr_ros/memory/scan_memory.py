"""The map's state between scans. Asking changes nothing; one call inserts, and one resets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lidar_sr_ros.cloud.dense import DenseGrid
from lidar_sr_ros.cloud.grid import Scan
from lidar_sr_ros.memory.local_map import LocalMap
from lidar_sr_ros.memory.moving import still_points
from lidar_sr_ros.memory.poses import Odometry, Placement, place
from lidar_sr_ros.memory.reproject import Locator
from lidar_sr_ros.memory.sweeps import Pose, Sweep
from lidar_sr_ros.memory.validate import OdometryRecord
from lidar_sr_ros.memory.view import View, query
from lidar_sr_ros.workers import Workers


@dataclass(frozen=True)
class Localized:
    """A scan, its place, and the map from there."""

    stamp_ns: int
    sweep: Sweep
    placement: Placement
    view: View

    @property
    def scans(self) -> int:
        """The number of other scans that this one can draw on."""
        return len(self.view.map.keyframes)

    def from_pose(self, pose: Pose, local_map: LocalMap | None = None) -> "Localized":
        """Return the same scan at another pose, and perhaps with another map."""
        view = query(self.view.map if local_map is None else local_map, self.sweep, pose)
        return replace(self, placement=replace(self.placement, pose=pose), view=view)


def inserted(view: View, sweep: Sweep, pose: Pose, most: int) -> LocalMap:
    """Return the viewed map without what the sweep erased, and with what it measured."""
    return view.map.inserted(sweep, pose, still_points(view.map, sweep, pose), view.unseen, most)


def mapped_backwards(later: Sequence[Localized]) -> LocalMap:
    """Map consecutive scans by the usual rules, but from the last to the first."""
    ahead = LocalMap()
    for each in reversed(later):
        pose = each.placement.pose
        ahead = inserted(query(ahead, each.sweep, pose), each.sweep, pose, len(later))
    return ahead


def unbroken(later: Sequence[Localized]) -> Sequence[Localized]:
    """Return the scans before the first one that begins a new map."""
    return later[: next((n for n, each in enumerate(later) if not each.scans), len(later))]


def with_later(localized: Localized, later: Sequence[Localized]) -> Localized:
    """Add to a scan's map the scans that follow it without a break."""
    if not (later := unbroken(later)):
        return localized
    # The next scan knows best how the sensor moved during this one.
    pose = later[0].view.map.keyframes[0].pose
    return localized.from_pose(pose, localized.view.map.joined_with(mapped_backwards(later)))


class ScanMemory:
    """Keeps a map of at most `most` scans, which `workers` bring up to date."""

    def __init__(self, most: int, workers: Workers) -> None:
        self._most, self._workers = most, workers
        self._locator: tuple[DenseGrid, Locator] | None = None
        self.reset()

    def reset(self) -> None:
        """Forget every scan, and the velocity."""
        self._map = self._workers.submit(LocalMap)
        self.last: Localized | None = None  # the scan that was inserted last

    @property
    def map(self) -> LocalMap:
        """The map with every inserted scan, once that work is done."""
        return self._map.result()

    def localize(
        self, scan: Scan, dense: DenseGrid, stamp_ns: int, odometry: Odometry | None
    ) -> Localized:
        """Find a scan's pose, and query the map from there. Nothing changes until `insert`."""
        if not self._locator or self._locator[0] is not dense:
            self._locator = dense, Locator.of(dense.rays)
        sweep = Sweep.of(scan, dense, self._locator[1], stamp_ns)
        local_map = self.map
        record = self.last.placement.record if self.last else OdometryRecord()
        if self.last and self.last.stamp_ns == stamp_ns:  # the points' own times may still differ
            sweep = replace(sweep, time_ns=self.last.sweep.time_ns)
        placement = place(local_map, sweep, odometry, record)
        if placement.problem or not local_map.keyframes:
            local_map = LocalMap()
        else:
            local_map = local_map.settled(placement.pose.twist)
        return Localized(stamp_ns, sweep, placement, query(local_map, sweep, placement.pose))

    def insert(self, localized: Localized) -> None:
        """Add the scan that was last asked about. The work goes on beside the caller's."""
        view, sweep, pose = localized.view, localized.sweep, localized.placement.pose
        self._map = self._workers.submit(lambda: inserted(view, sweep, pose, self._most))
        self.last = localized
