"""Makes a 16-beam lidar look like a 64-, 128- or 256-beam one."""

from typing import TYPE_CHECKING, Any

from lidar_sr_ros.errors import LidarSrError
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.status import Status

if TYPE_CHECKING:
    from lidar_sr_ros.upsampler import Upsampler

__all__ = ["LidarSrError", "Settings", "Status", "Upsampler"]


def __getattr__(name: str) -> Any:
    """Load the pipeline on first use, since the launch file runs in a Python without its libraries."""
    if name != "Upsampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lidar_sr_ros.upsampler import Upsampler

    return Upsampler
