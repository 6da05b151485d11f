"""Errors whose message is meant for the user: one line, with the cause and any remedy."""

from lidar_sr_ros.status import OdometryFault


class LidarSrError(Exception):
    """Base of everything that the package raises on purpose."""


class SettingError(LidarSrError, ValueError):
    """A setting is unknown, out of bounds, or at odds with another."""


class MountError(SettingError):
    """An output needs the lidar's mount, and neither a setting nor tf has given it."""

    def __str__(self) -> str:
        return (
            "layout pv-rcnn needs mount: the lidar's x y z roll pitch yaw, "
            "or a transform in tf from the vehicle's base frame to the cloud's"
        )


class CloudError(LidarSrError, ValueError):
    """A cloud is malformed, or is not a scan that can be upsampled."""


class GeometryError(CloudError):
    """A cloud's points can be read, but they fit no scan well enough to generate any."""


class MetadataError(LidarSrError, ValueError):
    """Ouster metadata is malformed, or does not describe the points."""


class PoseError(LidarSrError):
    """An odometry has no pose for a scan. `frames` are those that its fault names."""

    def __init__(self, fault: OdometryFault, *frames: str) -> None:
        super().__init__(fault, *frames)

    def __str__(self) -> str:
        fault, *frames = self.args
        return str(fault.value.format(*frames))


class ModelError(LidarSrError):
    """A model or a checkpoint is missing, damaged, or does not fit."""


class DeviceError(LidarSrError):
    """The network cannot run on the device."""


class RecordingError(LidarSrError):
    """A recording cannot be read or written."""


class FleetError(LidarSrError):
    """A federated run cannot start or go on."""


def one_line(error: BaseException) -> str:
    """Return another library's error as one line that is short enough to quote."""
    return " ".join(str(error).split())[:300] or type(error).__name__
