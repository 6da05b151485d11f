"""The pipeline's settings, each defined once."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.options import Options, option, unknown

LAYOUTS = ("same", "lio-sam", "fast-lio", "autoware", "autoware-aedt", "pv-rcnn")
BEAMS = (64, 128, 256)
DEVICES = ("auto", "cpu", "cuda", "tensorrt")
MASKS = ("confidence", "mc-dropout", "none")
AUTO = -1.0  # the threshold that the model names for itself
_FAST_LIO_BEAMS = 128
_TOPIC = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def check_topic(setting: str, name: str) -> None:
    """Refuse what ROS would."""
    if not _TOPIC.fullmatch(name):
        raise SettingError(f"{setting}: {name!r} is not a valid topic name")


@dataclass(frozen=True)
class Output(Options):
    """What can differ between the outputs of one inference."""

    output_topic: str = option("/lidar_sr/points", "Topic of the dense cloud")
    layout: str = option("same", "Fields and order of the points", choices=LAYOUTS)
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


@dataclass(frozen=True)
class Settings(Output):
    """Arguments of `Upsampler`, options of `lidar-sr upsample`, and parameters of the node."""

    beams: int = option(64, "Rows of the output", choices=BEAMS)
    model: str = option("fast", "`fast`, `paper`, `bilinear`, `bicubic`, or a model file's path")
    mask: str = option(
        "auto",
        "How doubtful points are removed; `auto` is the first of the others that the model can do",
        choices=("auto", *MASKS),
    )
    mc_passes: int = option(50, "Passes of `mc-dropout`", bounds=(2, 500))
    seed: int = option(0, "Seed of `mc-dropout`", bounds=(0, 2**31 - 1))
    memory: int = option(0, "Earlier scans to draw on", bounds=(0, 30))
    memory_model: str = option("memory", "Network that weighs them: `memory`, or a path")
    odometry_topic: str = option(
        "", "nav_msgs/Odometry that places them; without it, KISS-ICP registers the scans"
    )
    odometry_mount: tuple[float, ...] = option(
        (),
        "x y z roll pitch yaw of the cloud's frame, in the odometry's child frame",
        unit="m, rad",
    )
    device: str = option("auto", "Where the network runs", choices=DEVICES)
    backend: str = option("auto", "What runs the network", choices=("auto", "onnxruntime", "torch"))
    threads: int = option(2, "Threads of the network on the CPU", bounds=(1, 64))
    metadata: str = option("", "Ouster metadata file, in place of the topic")
    keep_beams: int = option(
        0, "Thin the input to so many beams first; 0 keeps all", bounds=(0, 128)
    )
    vehicle_box: tuple[float, ...] = option(
        (), "Generate nothing in x_min x_max y_min y_max z_min z_max of the cloud's frame", unit="m"
    )
    mount: tuple[float, ...] = option(
        (),
        "For `pv-rcnn`: x y z roll pitch yaw of the cloud's frame, from the ground, x forward",
        unit="m, rad",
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
        if self.mount and (self.mount[2] <= 0 or max(map(abs, self.mount[3:])) > 6.3):
            raise SettingError("mount needs a z above the ground, and its angles in radians")
        if self.odometry_topic:
            check_topic("odometry_topic", self.odometry_topic)
            if not self.odometry_mount:
                raise SettingError(
                    "odometry_topic needs odometry_mount: the lidar's x y z roll pitch yaw in the "
                    "odometry's child frame, all 0 if that is the cloud's own"
                )
        if self.odometry_mount and max(map(abs, self.odometry_mount[3:])) > 6.3:
            raise SettingError("odometry_mount needs its angles in radians")
        if 0 < self.keep_beams < 4:
            raise SettingError("keep_beams must be 0, or at least 4")
        topics = [output.output_topic for output in self.outputs]
        for output in self.outputs:
            check_topic("output_topic", output.output_topic)
            if topics.count(output.output_topic) > 1:
                raise SettingError(f"two outputs have the topic {output.output_topic}")
            if output.layout == "pv-rcnn" and not self.mount:
                raise SettingError("layout pv-rcnn needs mount: the lidar's x y z roll pitch yaw")
            if (
                output.layout == "fast-lio"
                and self.beams > _FAST_LIO_BEAMS
                and not output.measured_only
            ):
                raise SettingError(
                    f"layout fast-lio holds {_FAST_LIO_BEAMS} beams, not {self.beams}"
                )

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        """The main output, then the extra ones, which take its thresholds unless they set their own."""
        main = Output(**{name: getattr(self, name) for name in Output.options()})
        plain = replace(main, layout="same", measured_only=False)
        return main, *(replace(plain, **_parse_output(text)) for text in self.extra_outputs)


def _parse_output(text: str) -> dict:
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
