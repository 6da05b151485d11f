"""Where a scan was taken, or why that is not known.

The scans decide wherever they can, so a wrong odometry cannot misplace the map. Odometry carries the
pose through places that give registration no hold, once the scans have borne it out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.motion import advance
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.local_map import LocalMap
from lidar_sr_ros.memory.registration import Fit, register
from lidar_sr_ros.memory.search import motion_between
from lidar_sr_ros.memory.sweeps import Pose, Sweep
from lidar_sr_ros.memory.validate import OdometryRecord, fits, is_held, is_sound

Odometry = Callable[[int], np.ndarray]  # the 4x4 pose of the cloud's frame at a stamp
LONGEST_GAP = 0.55  # seconds between scans
NO_TIME = "time stood still"
FEATURELESS = "the scene has too few features to fix the pose"
MISFIT = "the last two scans do not fit together: the registration failed"


@dataclass(frozen=True)
class Placement:
    """A scan's pose in the map. With a `problem` it has none, and begins a new map."""

    pose: Pose
    record: OdometryRecord
    problem: str = ""
    odometry_problem: str = ""


def _registered(local_map: LocalMap, sweep: Sweep, elapsed: float) -> Fit:
    """Register a sweep, starting from a steady velocity if one is known.

    Without one, or if that fits badly, the start comes from a search.
    """
    last, earlier = local_map.keyframes[0].pose, local_map.recent[0][0]
    steady = None
    if last.twist.any():
        steady = register(local_map, sweep, last.matrix @ advance(last.twist, elapsed))
        if is_sound(steady, doubtful=False) or not is_held(steady):
            return steady
    searched = register(local_map, sweep, last.matrix @ motion_between(earlier, sweep))
    return max(filter(None, (steady, searched)), key=lambda f: f.agreement + f.support_agreement)


def place(
    local_map: LocalMap, sweep: Sweep, odometry: Odometry | None, record: OdometryRecord
) -> Placement:
    """Find a sweep's pose in the map.

    `record` is how the odometry has compared with the scans so far.
    """
    origin = Pose(undone=sweep.viewpoint.twist)
    if not local_map.keyframes:
        return Placement(origin, record)
    last = local_map.keyframes[0]
    elapsed = (sweep.time_ns - last.time_ns) / 1e9
    if elapsed <= 0:
        return Placement(origin, record, "time jumped back" if elapsed else NO_TIME)
    if elapsed > LONGEST_GAP:
        return Placement(origin, record, f"there was a gap of more than {LONGEST_GAP} s")

    told, complaint = None, ""
    try:
        if odometry:
            told = np.linalg.inv(odometry(last.time_ns)) @ odometry(sweep.time_ns)
            told = np.linalg.inv(sweep.viewpoint.pose) @ told @ sweep.viewpoint.pose
    except PoseError as error:
        complaint = str(error)
    fit = _registered(local_map, sweep, elapsed)
    if is_sound(fit):
        if told is not None:
            record = record.after(told, np.linalg.inv(last.pose.matrix) @ fit.pose.matrix, elapsed)
        return Placement(fit.pose, record, "", complaint or record.problem)
    failed = Placement(
        origin, record, MISFIT if is_held(fit) else FEATURELESS, complaint or record.problem
    )
    if told is not None and record.trusted:
        guided = register(local_map, sweep, last.pose.matrix @ told)
        if fits(guided):
            return replace(failed, pose=guided.pose, problem="")
    return failed
