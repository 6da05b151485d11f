"""What became of a scan, and why its odometry went unused. Each cause is worded here alone."""

from enum import Enum

LONGEST_GAP = 0.55  # seconds between two scans of one map
MOST_EXTRAPOLATED = 0.5  # seconds past an odometry's newest pose


class Status(Enum):
    """Whether a scan was placed among the earlier ones, or else why not."""

    OK = "the scan was placed among the earlier ones"
    FIRST_SCAN = "there is no earlier scan"
    MEMORY_OFF = "memory is off, or the model or its mask cannot use it"
    NO_STAMP = "the scan has no stamp"
    TIME_STOOD_STILL = "time stood still"
    TIME_JUMPED_BACK = "time jumped back"
    GAP = f"there was a gap of more than {LONGEST_GAP} s"
    FEATURELESS = "the scene has too few features to fix the pose"
    MISFIT = "the last two scans do not fit together: the registration failed"
    UNFIT = "the points fit no spinning lidar, and went out alone"

    def __str__(self) -> str:
        return self.value

    @property
    def is_break(self) -> bool:
        """Whether the scan ended one map and began another."""
        return self in (
            Status.TIME_STOOD_STILL,
            Status.TIME_JUMPED_BACK,
            Status.GAP,
            Status.FEATURELESS,
            Status.MISFIT,
        )


class OdometryFault(Enum):
    """Why an odometry gives no pose, or is not believed."""

    SILENT = "no odometry has arrived"
    STALE = f"the newest pose is more than {MOST_EXTRAPOLATED} s old"
    NO_POSE_NEAR = "the odometry has no pose near the scan's time"
    NO_MOUNT = (
        "tf does not join the odometry's child frame {!r} to the cloud's {!r}: "
        "publish that transform, or set odometry_mount"
    )
    DISJOINED = "tf no longer joins {} to {}"
    DISAGREES = "the odometry disagrees with the scans, and is not used: it or its mount is wrong"
