"""A cloud as its sensor saw it: from the frame's origin if that fits, else from a viewpoint found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from lidar_sr_ros.cloud.times import point_times
from lidar_sr_ros.errors import GeometryError
from lidar_sr_ros.sensor import locating
from lidar_sr_ros.sensor.geometry import COVER
from lidar_sr_ros.sensor.grouping import groupings
from lidar_sr_ros.sensor.locating import Groups
from lidar_sr_ros.sensor.rows import NOT_SPINNING, Returns, Rows, Table, find_rows, nearest_beams
from lidar_sr_ros.sensor.viewpoint import Viewpoint

_EXACT = np.radians(0.012)  # a misfit that no viewpoint need better
_BETTER = 0.6  # of another misfit, below which one is clearly better
# The largest misfit at which points are still generated: as an angle, and as a share of a gap.
_WORST, _WORST_SHARE = np.radians(0.3), 0.15
_FIRST_STEPS, _NOISE_ONLY = 3, 100.0  # a misfit that is no less after so many steps ends a try
_HOPELESS = 5.0  # a grouping's misfit, in units of noise
_NARROWEST = 0.96  # mean cosine of the azimuths; from afar, the rows of any sensor pass for cones
_WIDEST = 100.0  # metres within which half of any scan's points lie
UNITS = "the cloud is too large to be in metres: convert it from millimetres or centimetres"


@dataclass(frozen=True)
class SensorCloud:
    """A flattened cloud in the sensor's frame, and its beams."""

    viewpoint: Viewpoint | None  # none if that is the cloud's frame
    xyz: np.ndarray  # (3, N)
    delays: np.ndarray | None  # (N,) as in `Viewpoint`
    returns: Returns  # those that take part
    rows: Rows


@dataclass(frozen=True)
class RawCloud:
    """The points of one scan, in their own frame."""

    points: np.ndarray  # 2-D records
    xyz: np.ndarray  # (3, N) of all
    returned: np.ndarray
    known: Sequence[Table]

    @cached_property
    def delays(self) -> np.ndarray | None:
        """Each point's seconds from mid-sweep, if the cloud has times."""
        times = point_times(self.points.reshape(-1), self.returned)
        if times is None or not np.ptp(times):
            return None
        delays = np.zeros(len(self.returned), np.float32)
        delays[self.returned] = times - (times.min() + times.max()) / 2
        return delays

    def groups(self, index: np.ndarray, label: np.ndarray) -> Groups:
        """Return a sample of the points with these indices, under their labels."""
        return Groups.of(
            self.xyz[:, index], None if self.delays is None else self.delays[index], label
        )

    def in_frame_of(self, view: Viewpoint | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the coordinates and the delays as a sensor at `view` measured them."""
        if not view:
            return self.xyz, None
        xyz, delays = view.to_sensor(self.xyz, None if view.twist is None else self.delays)
        return xyz * self.returned, delays

    def returns_of(self, xyz: np.ndarray, view: Viewpoint | None) -> Returns:
        """Return those of the coordinates from `view` that are true returns."""
        if not view or view.twist is None:
            return Returns.of(xyz, self.returned)
        return Returns.of(xyz, (xyz * xyz).sum(0) > COVER**2)

    def seen_from(self, view: Viewpoint | None) -> SensorCloud | None:
        """Return the cloud from a viewpoint, or None if no beams show from there."""
        xyz, delays = self.in_frame_of(view)
        returns = self.returns_of(xyz, view)
        if view and abs(np.exp(1j * returns.azimuth[::16]).mean()) > _NARROWEST:
            return None
        rows = find_rows(self.points, returns, self.known)
        return SensorCloud(view, xyz, delays, returns, rows) if rows else None

    def polished(self, view: Viewpoint) -> SensorCloud | None:
        """Return the cloud from a viewpoint that is first refined on the whole beams that show from it."""
        if not (rough := self.seen_from(view)):
            return None
        groups = self.groups(rough.returns.index, rough.rows.row)
        fine = self.seen_from(
            locating.refined(groups, view)
            if view.twist is None
            else locating.set_moving(groups, view)
        )
        return fine if fine and fine.rows.misfit < rough.rows.misfit else rough

    def candidates(self, plain: SensorCloud | None) -> Iterator[list[SensorCloud | None]]:
        """Yield the cloud from a fixed and from a moving viewpoint, for each promising guess at the beams."""
        index = np.flatnonzero(self.returned)
        labels = groupings(self.points, index, self.xyz[:, index])
        for label in chain([plain.rows.row] if plain else [], labels):
            if np.count_nonzero(label >= 0) < len(label) / 10:
                continue
            groups, to_beat = self.groups(index, label), _HOPELESS
            for start in locating.starts(groups):
                fixed = locating.refined(groups, start, _FIRST_STEPS)
                if locating.misfit(groups, fixed) > _NOISE_ONLY:
                    continue
                fixed = locating.refined(groups, fixed)
                moving = locating.set_moving(groups, fixed)
                if (misfit := locating.misfit(groups, moving)) < to_beat:
                    # Level ground fits its mirror image as well, so the first start keeps a tie.
                    to_beat = _BETTER * misfit
                    yield [self.polished(each) for each in (fixed, moving)]


def _is_safe(rows: Rows) -> bool:
    """Return whether the points lie closely enough on their cones for others to be generated."""
    return rows.misfit < min(_WORST, _WORST_SHARE * rows.gap)


def _searched(cloud: RawCloud, plain: SensorCloud | None) -> SensorCloud | None:
    """Search for the viewpoint from which the points fit their cones best."""
    best = plain
    for pair in cloud.candidates(plain):
        for each in filter(None, pair):
            if not best or (
                best.rows.misfit > _EXACT and each.rows.misfit < _BETTER * best.rows.misfit
            ):
                best = each
        if any(pair) and best and _is_safe(best.rows):
            break
    return best


def moved_on(cloud: RawCloud, view: Viewpoint | None, beams: Table) -> Viewpoint | None:
    """Return the last scan's viewpoint, with the motion that was undone in this one if it is deskewed."""
    if not view or view.twist is None:
        return view
    returns = cloud.returns_of(cloud.in_frame_of(view)[0], view)
    if not len(returns.index):
        return view
    return locating.refined(cloud.groups(returns.index, nearest_beams(returns, beams)[0]), view, 2)


def as_its_sensor_saw(
    cloud: RawCloud, before: Viewpoint | None, misfit: float, *, search: bool
) -> SensorCloud:
    """Return the cloud from its sensor's viewpoint, or raise a `GeometryError` with the cause.

    The viewpoint `before` stays if the points fit it about as well as with that `misfit`.
    """
    sample = cloud.xyz[:, np.flatnonzero(cloud.returned)[:: len(cloud.returned) // 199 + 1]]
    if np.median(np.linalg.norm(sample - np.median(sample, 1)[:, None], axis=0)) > _WIDEST:
        raise GeometryError(UNITS)
    followed = cloud.seen_from(moved_on(cloud, before, cloud.known[-1]) if before else None)
    if (
        followed
        and followed.rows.misfit <= max(_EXACT, misfit / _BETTER)
        and _is_safe(followed.rows)
    ):
        return followed
    found = cloud.seen_from(None) if before else followed
    if search and not (found and found.rows.misfit <= _EXACT):
        found = _searched(cloud, found)
    if followed and not (found and found.rows.misfit < _BETTER * followed.rows.misfit):
        found = followed
    if not (found and _is_safe(found.rows)):
        raise GeometryError(NOT_SPINNING)
    return found
