"""Where a scan was taken, or why that is not known.

The scans decide wherever they can, so a wrong odometry cannot misplace the map. Odometry carries the
pose through places that give registration no hold, once the scans have borne it out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.motion import Pose, advance
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.local_map import LocalMap
from lidar_sr_ros.memory.registration import Fit, register
from lidar_sr_ros.memory.search import motion_between
from lidar_sr_ros.memory.validate import OdometryRecord, fits, is_held, is_sound
from lidar_sr_ros.sensor.range_image import SECTORS
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.status import LONGEST_GAP, Status

Odometry = Callable[[int], np.ndarray]  # the 4x4 pose of the cloud's frame at a stamp
_MOST_OF_A_TURN = 0.75
_AS_USUAL = 0.93  # share of a score from which a fit is as good
_RECHECK = (
    1.01  # by which the usual score rises in each scan, so that a search soon checks it again
)


@dataclass(frozen=True)
class Placement:
    """A scan's pose in the map. Unless its `status` is OK, it begins a new map."""

    pose: Pose
    record: OdometryRecord
    status: Status
    odometry_problem: str = ""
    # Of the last fit that a search could not better, or 1. Traffic or foliage can keep it low.
    usual_score: float = 1.0


def _best_fit(local_map: LocalMap, scan: Scan, elapsed: float, usual: float) -> tuple[Fit, float]:
    """Register a scan, starting from a steady velocity if one is known, and return the new `usual`.

    Without one, or if that fits badly and worse than usual, the start comes from a search.
    """
    last = local_map.keyframes[0].pose
    earlier = local_map.recent[0][0]
    steady = None
    if last.twist.any():
        steady = register(local_map, scan, last.matrix @ advance(last.twist, elapsed))
        if is_sound(steady, doubtful=False) or not is_held(steady):
            return steady, 1.0
        if is_sound(steady) and steady.score > _AS_USUAL * usual:
            return steady, min(usual * _RECHECK, 1.0)
    searched = register(local_map, scan, last.matrix @ motion_between(earlier, scan))
    best = max(filter(None, (steady, searched)), key=lambda each: each.score)
    return best, steady.score if steady and steady.score > _AS_USUAL * best.score else 1.0


def _looks_elsewhere(scan: Scan, last: Scan) -> bool:
    """Return whether two scans hold different parts of a turn."""
    sectors = scan.image.sectors, last.image.sectors
    fewer, more = sorted(map(len, sectors))
    return more < _MOST_OF_A_TURN * SECTORS and 2 * len(sectors[0] & sectors[1]) < fewer


def _succession(local_map: LocalMap, scan: Scan) -> Status:
    """Return OK if a scan follows the map's last one closely enough, with the same view, or else why not."""
    if not local_map.recent:
        return Status.FIRST_SCAN
    last, _ = local_map.recent[0]
    if scan.frame_id != last.frame_id:
        return Status.TWO_LIDARS
    if _looks_elsewhere(scan, last):
        return Status.PART_OF_A_TURN
    elapsed = (scan.time_ns - last.time_ns) / 1e9
    if scan.clock_ns == last.clock_ns or not elapsed:  # the points' own times may still differ
        return Status.TIME_STOOD_STILL
    if elapsed < 0:
        return Status.TIME_JUMPED_BACK
    return Status.GAP if elapsed > LONGEST_GAP else Status.OK


def _told_motion(odometry: Odometry, since_ns: int, scan: Scan) -> np.ndarray:
    """Return the sensor's 4x4 motion since that time, as the odometry tells it."""
    of_cloud = np.linalg.inv(odometry(since_ns)) @ odometry(scan.time_ns)
    sensor = scan.viewpoint.pose
    of_sensor: np.ndarray = np.linalg.inv(sensor) @ of_cloud @ sensor
    return of_sensor


def _placement(pose: Pose, record: OdometryRecord, status: Status, complaint: str) -> Placement:
    return Placement(
        pose, record, status, complaint or (record.fault.value if record.fault else "")
    )


def place(
    local_map: LocalMap, scan: Scan, odometry: Odometry | None, before: Placement | None
) -> Placement:
    """Find a scan's pose in the map.

    `before` is the last scan's.
    """
    record = before.record if before else OdometryRecord()
    origin = Pose(undone=scan.viewpoint.twist)
    if (status := _succession(local_map, scan)) is not Status.OK:
        return Placement(origin, record, status)
    last = local_map.keyframes[0]
    elapsed = (scan.time_ns - last.time_ns) / 1e9

    told = None
    complaint = ""
    try:
        told = _told_motion(odometry, last.time_ns, scan) if odometry else None
    except PoseError as error:
        complaint = str(error)

    fit, usual = _best_fit(local_map, scan, elapsed, before.usual_score if before else 1.0)
    if is_sound(fit):
        if told is not None:
            seen = np.linalg.inv(last.pose.matrix) @ fit.pose.matrix
            record = record.after(told, seen, elapsed)
        return replace(_placement(fit.pose, record, Status.OK, complaint), usual_score=usual)
    if told is not None:
        record = record.after_unchecked(told, elapsed)
    if told is not None and record.trusted and not record.fault:
        guided = register(local_map, scan, last.pose.matrix @ told)
        if fits(guided):
            return _placement(guided.pose, record, Status.OK, complaint)
    status = Status.MISFIT if is_held(fit) else Status.FEATURELESS
    return _placement(origin, record, status, complaint)
