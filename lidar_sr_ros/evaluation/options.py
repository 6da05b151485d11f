"""What to evaluate."""

from dataclasses import dataclass

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.settings import BEAMS, MASKS, Output, Settings
from lidar_sr_ros.support.options import Options, like, option


@dataclass(frozen=True)
class EvaluationOptions(Options):
    """The options of `lidar-sr evaluate`."""

    models: tuple[str, ...] = option(("fast",), "Models to compare; the report is about the first")
    masks: tuple[str, ...] = option(
        ("confidence", "none"), "Masks to compare, where a model has them", choices=MASKS
    )
    beams: int = option(64, "Beams to restore, if the recording has so many", choices=BEAMS)
    threshold: float = option(
        Output.threshold,
        "Least confidence that the `confidence` mask keeps; -1 takes each model's own",
        bounds=(0, 1),
    )
    mc_threshold: float = like(Settings, "mc_threshold")
    mc_passes: int = like(Settings, "mc_passes")
    scans: int = option(
        100, "Most scans to take from a recording, evenly spread; 0 takes all", bounds=(0, 10**9)
    )
    ghost_limit: float = option(
        0.01,
        "Share of points that the suggested threshold may leave off the surface",
        bounds=(0, 1),
    )
    topic: str = option("", "Topic of the scans, if a bag has several")
    metadata: str = option("", "Ouster metadata file, for packets that have none beside them")
    device: str = like(Settings, "device")
    memory: int = like(Settings, "memory")
    max_age: float = like(Settings, "max_age")
    odometry_topic: str = like(Settings, "odometry_topic")
    odometry_mount: tuple[float, ...] = like(Settings, "odometry_mount")
    vehicle_box: tuple[float, ...] = like(Settings, "vehicle_box")
    odometry: bool = option(
        False, "Compare KISS-ICP's drift on each method's clouds, over the first `--scans` scans"
    )
    detector: str = option("", "Your detector, as `module:function` or `file.py:function`")
    export: str = option(
        "", "New folder to write each method's clouds to, for a detector that reads files"
    )
    mount: tuple[float, ...] = like(Settings, "mount")
    boxes: str = option(
        "", "The folder of `--export`, once a detector has written its boxes into it"
    )
    labels: str = option("", "Folder of true boxes, in OpenPCDet's or KITTI's format")
    calibration: str = option("", "KITTI's calibration file or folder; default: beside the labels")
    box_score: float = option(0.5, "Least score of a box that counts as found", bounds=(0, 1e6))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.detector and self.boxes:
            raise SettingError("give --detector or --boxes, not both")
        if self.export and self.boxes:
            raise SettingError("give --export first, and --boxes once the detector has run")
        if self.labels and not (self.boxes or self.detector):
            raise SettingError("--labels needs --detector or --boxes")
