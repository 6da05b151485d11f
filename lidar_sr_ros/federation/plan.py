"""What a fleet is asked to learn, and what a vehicle learns from."""

from dataclasses import dataclass
from typing import Any

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.support.options import Options, like, option
from lidar_sr_ros.training.recipe import ARCHITECTURES, TUNING, Recipe

# Gkillas et al., 2023. Their fleet has five vehicles.
PAPER_SETTINGS: dict[str, Any] = {
    "architecture": "unet",
    "rounds": 50,
    "epochs": 5,
    "batch": 6,
    "columns": 1024,
    "learning_rate": 1e-4,
    "schedule": "constant",
    "adam": True,
    "scales": (4,),
}
_USUAL_BATCH, _USUAL_COLUMNS, _MOST_COLUMNS = 8, 128, 2**13  # the last bounds a vehicle's memory
PAPER_FLEET = {"clients": 5, "scans": 700}
PAPER_TIMEOUT = {"timeout": 86400.0}


@dataclass(frozen=True)
class Plan(Options):
    """The options that `federate simulate` and `federate serve` share."""

    architecture: str = option("fast", "Network to train", choices=ARCHITECTURES)
    start: str = like(Recipe, "start")
    rounds: int = option(10, "Times that the vehicles' weights are averaged", bounds=(1, 10**6))
    seconds: float = option(
        30.0,
        "Time that a vehicle trains in a round; simulated vehicles share it",
        bounds=(0.01, 86400),
        unit="s",
    )
    steps: int = option(
        0, "Each vehicle's steps in a round, in place of seconds", bounds=(0, 10**9)
    )
    epochs: int = option(
        0, "Crops of each of a vehicle's scans in a round, in place of seconds", bounds=(0, 1000)
    )
    scales: tuple[int, ...] = like(Recipe, "scales")
    batch: int = like(Recipe, "batch")
    columns: int = like(Recipe, "columns")
    learning_rate: float = like(Recipe, "learning_rate")
    schedule: str = like(Recipe, "schedule")
    adam: bool = like(Recipe, "adam")
    seed: int = like(Recipe, "seed")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps and self.epochs:
            raise SettingError("give --steps or --epochs, not both")
        if (self.batch or _USUAL_BATCH) * (self.columns or _USUAL_COLUMNS) > _MOST_COLUMNS:
            raise SettingError(
                f"--batch times --columns may be at most {_MOST_COLUMNS} on a vehicle"
            )
        self.recipe()

    @classmethod
    def asked(cls, given: dict[str, Any]) -> "Plan":
        """Make the plan of the options given, with the starting model's architecture."""
        start = given.get("start")
        implied = {"architecture": Model.load(start).card.architecture} if start else {}
        return cls.from_mapping(implied | given)

    def recipe(self) -> Recipe:
        """Return the plan as the recipe of a training run whose steps are rounds."""
        shared = {name: getattr(self, name) for name in self.options().keys() & Recipe.options()}
        return Recipe.from_mapping(shared | {"steps": self.rounds})


@dataclass(frozen=True)
class SimulatedFleet(Options):
    """The vehicles of `federate simulate`."""

    clients: int = option(
        3, "Number of vehicles; with `--data`, there is one for each recording", bounds=(1, 100)
    )
    data: tuple[str, ...] = option((), "A recording for each vehicle, in place of simulated places")
    scans: int = option(TUNING["scans"], "Scans that each vehicle simulates", bounds=(0, 10**5))
    topic: str = like(Recipe, "topic")
    metadata: str = like(Recipe, "metadata")
    most_scans: int = like(Recipe, "most_scans")


@dataclass(frozen=True)
class VehicleLimits(Options):
    """What a vehicle allows its server."""

    most_seconds: float = option(
        3600.0, "Longest training in a round, whatever the server asks", bounds=(1, 10**6), unit="s"
    )


@dataclass(frozen=True)
class Listener(Options):
    """Where `federate serve` meets its vehicles."""

    host: str = option("127.0.0.1", "Address to listen on, for the vehicles' API alone")
    port: int = option(9092, "Port to listen on", bounds=(1, 65535))
    timeout: float = option(
        300.0,
        "Longest wait for a vehicle, at the start and in a round",
        bounds=(1, 10**6),
        unit="s",
    )
