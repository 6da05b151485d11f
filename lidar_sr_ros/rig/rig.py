"""One lidar's mount and odometry. A setting goes before tf."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.cloud.motion import Base
from lidar_sr_ros.errors import PoseError
from lidar_sr_ros.memory.scan_memory import Recall
from lidar_sr_ros.rig.mount_check import HEIGHT_SLACK, MountCheck
from lidar_sr_ros.rig.trajectory import Trajectory
from lidar_sr_ros.rig.transforms import Transforms, matrix_of, mount_of, pose_of
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.status import OdometryFault

log = logging.getLogger(__name__)
_BASES = ("base_footprint", "base_link")
NO_BASE = (
    "layout autoware stays in the cloud's own frame, though CenterPoint needs the vehicle's: "
    "publish the transform from base_link in tf, or set mount"
)


class Rig:
    """Knows one lidar's mount and odometry. No call waits for a transform."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.transforms = Transforms()
        self.trajectory = Trajectory()
        self._child_frame = ""  # of the odometry topic
        self.reset()

    def reset(self) -> None:
        """Forget what the scans have shown."""
        self._mount_check = MountCheck()
        self._lift = 0.0
        self._objections = list[str]()
        self._first_frames = dict[str, np.ndarray]()
        self.lacks_base = False

    @property
    def problem(self) -> str:
        """How the scans contradict the mount, which is empty if they do not."""
        found = "; ".join(self._objections)
        return found and f"the mount looks wrong, which blinds a detector: {found}"

    def take_transforms(self, message: Any, *, static: bool) -> None:
        """Take a tf2_msgs/TFMessage."""
        for each in message.transforms:
            pose = pose_of(each.transform.translation, each.transform.rotation)
            stamp = 0 if static else stamp_ns(each.header)
            self.transforms.add(each.header.frame_id, each.child_frame_id, pose, stamp)

    def take_odometry(self, message: Any) -> None:
        """Take a nav_msgs/Odometry."""
        pose = message.pose.pose
        self._child_frame = message.child_frame_id
        self.trajectory.add(stamp_ns(message.header), pose_of(pose.position, pose.orientation))

    def _from_topic(self, frame_id: str, stamp: int) -> np.ndarray:
        pose = self.trajectory.at(stamp)
        given = self._settings.odometry_mount
        mount = matrix_of(given) if given else self.transforms.between(self._child_frame, frame_id)
        if mount is None:
            raise PoseError(OdometryFault.NO_MOUNT, self._child_frame, frame_id)
        of_cloud: np.ndarray = pose @ mount
        return of_cloud

    def _from_tf(self, frame_id: str, stamp: int) -> np.ndarray:
        if (pose := self.transforms.between(self._settings.odom_frame, frame_id, stamp)) is None:
            raise PoseError(OdometryFault.DISJOINED, self._settings.odom_frame, frame_id)
        return pose

    def odometry(self, frame_id: str) -> Callable[[int], np.ndarray] | None:
        """Return a call that gives a frame's 4x4 pose at a stamp, or None without odometry.

        The call raises a `PoseError` where it has no pose.
        """
        if self._settings.odometry_topic:
            return partial(self._from_topic, frame_id)
        known = self.transforms.between(self._settings.odom_frame, frame_id) is not None
        return partial(self._from_tf, frame_id) if known else None

    def _stated_mount(self, frame_id: str) -> tuple[float, ...]:
        bases = (self._settings.base_frame,) if self._settings.base_frame else _BASES
        poses = (self.transforms.between(base, frame_id) for base in bases)
        return next((mount_of(pose) for pose in poses if pose is not None), ())

    def mount(self, frame_id: str, image: RangeImage | None = None) -> tuple[float, ...]:
        """Return the mount for the outputs that need one, which is empty while it is unknown.

        A new scan's `image` is checked against it.
        """
        if not self._settings.needs_mount:
            return self._settings.mount
        if image:
            self._mount_check.look(image)
        if not (mount := self._settings.mount):
            if not (mount := self._stated_mount(frame_id)):
                return ()
            # base_link may lie at any height, so the ground in the scans has the last word on z.
            ground = self._mount_check.ground
            if ground is not None and abs(ground[3] - mount[2] - self._lift) > HEIGHT_SLACK / 2:
                self._lift = float(ground[3] - mount[2])
            mount = (*mount[:2], mount[2] + self._lift, *mount[3:])
        before = self._objections
        self._objections = self._mount_check.objections(mount)
        if len(self._objections) > len(before):
            log.warning("%s", self.problem)
        return mount

    def base(self, frame_id: str) -> Base | None:
        """Return the vehicle's frame for the outputs that go there, from tf or else from `mount`."""
        settings = self._settings
        if not settings.needs_base:
            return None
        name = settings.base_frame or _BASES[-1]
        pose = self.transforms.between(name, frame_id)
        if pose is None and settings.mount:
            pose = matrix_of(settings.mount)
        if pose is None and not self.lacks_base:
            log.warning("%s", NO_BASE)
        self.lacks_base = pose is None
        return None if pose is None else Base(name, pose)

    def note_travel(self, recall: Recall) -> None:
        """Take a placed scan's motion as evidence of the mount."""
        if self._settings.needs_mount and recall.scans:
            seconds = (recall.scan.time_ns - recall.map.keyframes[0].time_ns) / 1e9
            step = recall.pose.twist[:3] * seconds
            self._mount_check.travel(recall.scan.viewpoint.pose[:3, :3] @ step)

    def in_frame(self, pose: np.ndarray, frame_id: str, from_cloud: np.ndarray) -> np.ndarray:
        """Convert a cloud's 4x4 pose in the first cloud into the same for a frame that both were moved to."""
        to_first = self._first_frames.setdefault(frame_id, from_cloud)
        converted: np.ndarray = to_first @ pose @ np.linalg.inv(from_cloud)
        return converted
