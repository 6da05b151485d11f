"""The pipeline's settings, each defined once."""

import math
import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from lidar_sr_ros.cloud.layouts import LAYOUTS, Layout
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.support.options import Options, option, unknown

BEAMS = (64, 128, 256)
DEVICES = ("auto", "cpu", "cuda", "tensorrt")
MASKS = ("confidence", "mc-dropout", "none")
AUTO = -1.0  # for a setting that the model decides
MOST_SCANS = 30  # in the map
OLDEST = 60.0  # seconds for which a scan may stay there
PERIOD_NS = 100_000_000  # of scans that have no stamps, and of simulated ones
_LARGEST_ANGLE = 6.3  # radians, just over a turn; a larger angle was given in degrees
_TOPIC = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def check_topic(setting: str, name: str) -> None:
    """Refuse a topic name that ROS would refuse."""
    if not _TOPIC.fullmatch(name):
        raise SettingError(f"{setting}: {name!r} is not a valid topic name")


@dataclass(frozen=True)
class Output(Options):
    """What can differ between the outputs of one inference."""

    output_topic: str = option("/lidar_sr/points", "Topic of the dense cloud")
    layout: str = option(
        "same",
        "Which consumer's point format to write; `same` keeps the input's",
        choices=tuple(LAYOUTS),
    )
    threshold: float = option(
        AUTO,
        "Least confidence that the `confidence` mask keeps; -1 takes the model's own",
        bounds=(0, 1),
    )
    mc_threshold: float = option(
        0.03,
        "Largest standard deviation that `mc-dropout` keeps, as a share of range",
        bounds=(0, 1),
    )
    measured_only: bool = option(False, "Leave out every generated point")

    @property
    def form(self) -> Layout:
        """The record of this output's layout."""
        return LAYOUTS[self.layout]


@dataclass(frozen=True)
class Settings(Output):
    """Arguments of `Upsampler`, options of `lidar-sr upsample`, and parameters of the node."""

    beams: int = option(64, "Number of beams in the output", choices=BEAMS)
    model: str = option(
        "fast", "The method: `fast`, `paper`, `bilinear`, `bicubic`, or the path of a model file"
    )
    mask: str = option(
        "auto",
        "How doubtful points are removed; `auto` takes the best mask that the model has",
        choices=("auto", *MASKS),
    )
    mc_passes: int = option(50, "Number of random passes of the `mc-dropout` mask", bounds=(2, 500))
    seed: int = option(0, "Seed of the `mc-dropout` mask", bounds=(0, 2**31 - 1))
    memory: int = option(
        int(AUTO),
        "Most earlier scans to draw on; 0 uses none, and -1 as many as help",
        bounds=(0, MOST_SCANS),
    )
    max_age: float = option(
        OLDEST, "Age beyond which no earlier point is used", bounds=(0, OLDEST), unit="s"
    )
    memory_model: str = option(
        "memory", "Network that weighs the points of earlier scans: `memory`, or a path"
    )
    odometry_topic: str = option(
        "", "Topic of nav_msgs/Odometry, used where the scans alone do not show the motion"
    )
    odometry_mount: tuple[float, ...] = option(
        (),
        "Pose of the cloud's frame in the odometry's child frame, without tf: x y z roll pitch yaw",
        unit="m, rad",
    )
    odom_frame: str = option(
        "odom", "Frame of the odometry in tf, used if there is no `odometry_topic`"
    )
    device: str = option("auto", "Device that runs the networks", choices=DEVICES)
    backend: str = option(
        "auto", "Library that runs the networks", choices=("auto", "onnxruntime", "torch")
    )
    threads: int = option(2, "Number of CPU threads", bounds=(1, 64))
    metadata: str = option("", "Ouster metadata file, to use in place of the metadata topic")
    keep_beams: int = option(
        0, "Thin the input to so many beams first; 0 keeps all", bounds=(0, 128)
    )
    vehicle_box: tuple[float, ...] = option(
        (),
        "Box in the cloud's frame that gets no generated points: x_min x_max y_min y_max z_min z_max",
        unit="m",
    )
    mount: tuple[float, ...] = option(
        (),
        "Pose of the cloud's frame over the ground, for a detector's layout without tf: x y z roll pitch yaw",
        unit="m, rad",
    )
    base_frame: str = option(
        "", "The vehicle's level, forward frame in tf; empty takes `base_footprint` or `base_link`"
    )
    extra_outputs: tuple[str, ...] = option(
        (), "More outputs, each like `topic=/mapper/points layout=lio-sam threshold=0.5`"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("vehicle_box", "mount", "odometry_mount"):
            six = getattr(self, name)
            if six and (len(six) != 6 or not all(map(math.isfinite, six))):
                raise SettingError(f"{name} needs six finite numbers, not {list(six)}")
        if any(
            low >= high
            for low, high in zip(self.vehicle_box[::2], self.vehicle_box[1::2], strict=True)
        ):
            raise SettingError(
                "vehicle_box is x_min x_max y_min y_max z_min z_max, each min below its max"
            )
        if self.mount and (self.mount[2] < 0 or max(map(abs, self.mount[3:])) > _LARGEST_ANGLE):
            raise SettingError(
                "mount needs a z that is not below the ground, and its angles in radians"
            )
        if self.odometry_topic:
            check_topic("odometry_topic", self.odometry_topic)
        if self.odometry_mount and max(map(abs, self.odometry_mount[3:])) > _LARGEST_ANGLE:
            raise SettingError("odometry_mount needs its angles in radians")
        if 0 < self.keep_beams < 4:
            raise SettingError("keep_beams must be 0, or at least 4")
        topics = [output.output_topic for output in self.outputs]
        for output in self.outputs:
            check_topic("output_topic", output.output_topic)
            if topics.count(output.output_topic) > 1:
                raise SettingError(f"two outputs have the topic {output.output_topic}")
            if self.beams > (most := _most_rows(output)):
                raise SettingError(f"layout {output.layout} holds {most} beams, not {self.beams}")

    @property
    def needs_mount(self) -> bool:
        """Whether any output is moved into the detector's frame."""
        return any(each.form.in_detector_frame for each in self.outputs)

    @property
    def needs_base(self) -> bool:
        """Whether any output is moved into the vehicle's frame."""
        return any(each.form.in_base_frame for each in self.outputs)

    @property
    def most_rows(self) -> int:
        """The largest number of beams that every output can hold."""
        return min(map(_most_rows, self.outputs))

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        """The main output, then the extra ones, which take its thresholds unless they set their own."""
        main = Output(**{name: getattr(self, name) for name in Output.options()})
        plain = replace(main, layout="same", measured_only=False)
        return main, *(
            Output.from_mapping(asdict(plain) | _parse_output(text)) for text in self.extra_outputs
        )


def _most_rows(output: Output) -> int:
    return BEAMS[-1] if output.measured_only else output.form.most_beams


def _parse_output(text: str) -> dict[str, object]:
    known = {name.removeprefix("output_"): each for name, each in Output.options().items()}
    values = {}
    for word in text.replace(",", " ").split():
        key, _, value = word.partition("=")
        if key not in known:
            raise unknown(key, known)
        values[known[key].name] = known[key].parse(value)
    if "output_topic" not in values:
        raise SettingError(f"the extra output {text!r} needs topic=...")
    return values
