"""The options of `lidar-sr reproduce`."""

from dataclasses import dataclass
from pathlib import Path

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.support.options import Options, option

COMPARED = ("sr-resnet", "usrnet", "unet", "fl-sr", "paper", "fast")


@dataclass(frozen=True)
class ReproduceOptions(Options):
    """The options of `lidar-sr reproduce`. A budget of 0 takes the experiment's own."""

    score: tuple[str, ...] = option((), "Real recordings to score on, of 64 beams or more")
    data: tuple[str, ...] = option(
        (), "Real recordings to mix into training, which must not be among those scored"
    )
    architectures: tuple[str, ...] = option(
        (), "Networks to train, in place of the experiment's own", choices=(*COMPARED, "unet-small")
    )
    minutes: float = option(
        15.0, "Minutes for which `comparison` trains each network", bounds=(0.001, 1e6)
    )
    steps: int = option(
        0,
        "Steps of a `sensitivity` run, or of a vehicle in a `federated` round; 0 takes 500 or 50",
        bounds=(0, 10**9),
    )
    rounds: int = option(10, "Number of `federated` rounds", bounds=(1, 10**6))
    scans: int = option(400, "Scans to simulate, for a run or a whole fleet", bounds=(5, 10**5))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.score:
            raise SettingError("give --score: real recordings to score on")
        scored, taught = (
            [Path(n).expanduser().resolve() for n in each] for each in (self.score, self.data)
        )
        if any(a.is_relative_to(b) or b.is_relative_to(a) for a in scored for b in taught):
            raise SettingError("a recording cannot be both in --data and in --score")
