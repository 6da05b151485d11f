"""What became of a scan, and why its odometry went unused. Each cause is worded here alone."""

from enum import Enum

LONGEST_GAP = 0.55  # seconds between two scans of one map
MOST_EXTRAPOLATED = 0.5  # seconds past an odometry's newest pose
LONGEST_TRUST = 60.0  # seconds for which an odometry alone may carry the pose


class Status(Enum):
    """Whether a scan was placed among the earlier ones, or else why not."""

    OK = "the scan was placed among the earlier ones"
    FIRST_SCAN = "there is no earlier scan"
    MEMORY_OFF = "memory is off, or the model cannot use it"
    MASK_WITHOUT_MEMORY = "the mask mc-dropout cannot use earlier scans"
    SCALE_WITHOUT_MEMORY = "the memory model has not learned to multiply the beams by so much"
    NO_STAMP = "the scan has no stamp"
    TIME_STOOD_STILL = "time stood still: the scan has the stamp of the last"
    TIME_JUMPED_BACK = "time jumped back"
    GAP = f"there was a gap of more than {LONGEST_GAP} s"
    TWO_LIDARS = "the frame_id changes from scan to scan, as when two lidars share a topic"
    PART_OF_A_TURN = "each cloud holds another part of a turn: let the driver publish whole turns"
    FEATURELESS = "the scene has too few features to fix the pose"
    MISFIT = "the last two scans do not fit together: the registration failed, or two lidars share a topic"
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
            Status.TWO_LIDARS,
            Status.PART_OF_A_TURN,
            Status.FEATURELESS,
            Status.MISFIT,
        )

    @property
    def lacks_memory(self) -> bool:
        """Whether the scan went without earlier ones, though the settings provide for them."""
        return self not in (Status.OK, Status.FIRST_SCAN, Status.MEMORY_OFF, Status.UNFIT)


class OdometryFault(Enum):
    """Why an odometry gives no pose, or is not believed."""

    SILENT = "no odometry has arrived"
    STALE = f"the newest pose is more than {MOST_EXTRAPOLATED} s old"
    NO_POSE_NEAR = "the odometry has no pose near the scan's time"
    OTHER_CLOCK = (
        "the scans' stamps and the odometry's are on different clocks: "
        "for an Ouster, set the driver's timestamp_mode to TIME_FROM_ROS_TIME"
    )
    FROZEN = (
        "the odometry has stopped dead, as no vehicle can, and is not used until it moves again"
    )
    UNCONFIRMED = (
        f"the scans have not borne the odometry out for {LONGEST_TRUST:.0f} s, so it is not used"
    )
    NO_MOUNT = (
        "tf does not join the odometry's child frame {!r} to the cloud's {!r}: "
        "publish that transform, or set odometry_mount"
    )
    DISJOINED = "tf no longer joins {} to {}"
    DISAGREES = "the odometry disagrees with the scans, and is not used: it or its mount is wrong"
