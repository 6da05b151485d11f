"""Everything that decides what a training run learns."""

import shlex
from dataclasses import dataclass
from typing import Any

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.support.options import Options, option

ARCHITECTURES = (
    "fast",
    "paper",
    "fusion",
    "memory",
    "sr-resnet",
    "usrnet",
    "unet",
    "unet-small",
    "fl-sr",
)
ON_DRIVES = ("fusion", "memory")  # they read earlier scans
# 100 epochs of 7,000 whole scans. The paper gives no batch size.
PAPER_SCHEDULE: dict[str, Any] = {
    "architecture": "paper",
    "scans": 7000,
    "batch": 6,
    "columns": 1024,
    "steps": 100 * 7000 // 6,
    "learning_rate": 1e-3,
    "schedule": "drop",
    "adam": True,
    "scales": (4,),
}
# A few simulated scans keep the scales that the recording cannot teach.
TUNING: dict[str, Any] = {"scans": 96, "real_share": 0.9}


@dataclass(frozen=True)
class Recipe(Options):
    """The options of `lidar-sr train`."""

    architecture: str = option("fast", "Network to train", choices=ARCHITECTURES)
    start: str = option("", "Model to go on from: a shipped one's name, or a path", flag="from")
    minutes: float = option(10.0, "Length of the run", bounds=(0.001, 1e6), unit="min")
    steps: int = option(0, "Length of the run in steps, in place of minutes", bounds=(0, 10**9))
    scans: int = option(
        800,
        "Scans to simulate; each takes about 0.6 MB, or 3 MB for a memory network",
        bounds=(0, 10**5),
    )
    data: tuple[str, ...] = option((), "Recordings to learn from")
    topic: str = option("", "Topic of the scans, if a bag has several")
    metadata: str = option("", "Ouster metadata file, for packets that have none beside them")
    most_scans: int = option(
        1000, "Most scans to keep of all recordings, evenly spread", bounds=(1, 10**6)
    )
    holdout: float = option(0.15, "Share of the data that is kept for checking", bounds=(0, 0.5))
    real_share: float = option(0.25, "Share of crops taken from the real scans", bounds=(0, 1))
    scales: tuple[int, ...] = option(
        (2, 4, 8, 16),
        "Factors by which the model learns to multiply the beams",
        choices=(2, 4, 8, 16),
    )
    batch: int = option(
        0, "Crops in one step at scale 4; 0 takes the network's own", bounds=(0, 1024)
    )
    columns: int = option(0, "Columns of a crop; 0 takes the network's own", bounds=(0, 4096))
    learning_rate: float = option(
        0.0, "Highest learning rate; 0 takes the network's own", bounds=(0, 1)
    )
    schedule: str = option(
        "decay",
        "Course of the learning rate: `decay` rises and then falls to 0, `drop` falls to a tenth halfway",
        choices=("decay", "drop", "constant"),
    )
    adam: bool = option(False, "Use the Adam optimizer alone, also where the network prefers Muon")
    only_intensity: bool = option(False, "Learn only the intensity of `fast`, and keep its ranges")
    pretrain: float = option(
        0.03, "Share of a new `paper` run spent on Gaussian denoising", bounds=(0, 0.9)
    )
    alpha: float = option(1.6, "Starting order of the fractional gradient", bounds=(0.05, 2))
    fixed_alpha: bool = option(False, "Do not learn alpha")
    beta: float = option(0.009, "Starting penalty of the data step", bounds=(1e-5, 10))
    seed: int = option(0, "Seed of the scenes, the weights and the crops", bounds=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scans and not self.data:
            raise SettingError("there is nothing to learn from: give --scans or --data")
        if self.only_intensity and not (self.start and self.architecture == "fast"):
            raise SettingError("--only-intensity needs --from with a model like fast")
        if 0 < self.columns < 16:
            raise SettingError("columns must be 0, or at least 16")

    @classmethod
    def asked(cls, given: dict[str, Any]) -> "Recipe":
        """Make the recipe of the options given, over the defaults that a starting model implies."""
        implied = {}
        if given.get("start"):
            implied = {"architecture": Model.load(given["start"]).card.architecture}
            implied |= TUNING if given.get("data") else {}
        return cls.from_mapping(implied | given)

    def command(self) -> str:
        """Return the command line that asks for this recipe."""
        implied = {"architecture": None} | (TUNING if self.start and self.data else {})
        return shlex.join(["lidar-sr", "train", *self.words(implied)])
