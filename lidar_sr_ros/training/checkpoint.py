"""A training run on disk: what was asked for, and how far it has come."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.inference import migration
from lidar_sr_ros.inference.weights import network_of
from lidar_sr_ros.networks import Network
from lidar_sr_ros.support.files import staged
from lidar_sr_ros.training.recipe import Recipe

FORMAT_VERSION = 5  # `inference.migration` opens the older ones


@dataclass
class Checkpoint:
    """A training run.

    It holds only tensors and plain values, so that loading one cannot run code.
    """

    recipe: Recipe
    weights: dict[str, torch.Tensor]
    history: list[dict[str, Any]] = field(default_factory=list)  # of the model it started from
    scales: list[int] = field(default_factory=list)  # those that the data could teach
    sources: str = ""  # the data, in words
    optimizer: list[dict[str, Any]] = field(default_factory=list)
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # the mean of each 100 steps
    curve: list[list[float]] = field(default_factory=list)  # seconds, and mean error in metres
    verdict: dict[str, Any] = field(default_factory=dict)  # of `checking.check`, once finished
    command: str = ""  # of a federated run, whose steps are rounds

    def made_by(self) -> str:
        """Return the command that began the run."""
        return self.command or self.recipe.command()

    def progress(self) -> float:
        """Return how far the run has come, from 0 to 1."""
        if self.recipe.steps:
            return self.step / self.recipe.steps
        return min(self.seconds / (60 * self.recipe.minutes), 1)

    def network(self) -> Network:
        """Return the network with the weights so far."""
        return network_of(self.recipe.architecture, self.weights)

    def save(self, path: Path) -> None:
        """Replace the file in one step."""
        state = vars(self) | {"recipe": asdict(self.recipe), "format_version": FORMAT_VERSION}
        with staged(path) as draft:
            torch.save(state, draft)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a file that `save` wrote."""
        if not path.is_file():
            raise ModelError(f"{path}: no such checkpoint")
        try:
            state = dict(torch.load(path, "cpu", weights_only=True))
            if (version := state.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
                raise ModelError(f"{path} has checkpoint format {version}: upgrade lidar_sr_ros")
            state = migration.checkpoint(state)
            run = cls(Recipe(**state.pop("recipe")), **state)
        except (
            pickle.UnpicklingError,
            OSError,
            RuntimeError,
            EOFError,
            LookupError,
            TypeError,
        ) as error:
            raise ModelError(f"{path} is damaged, or is not a lidar-sr checkpoint") from error
        return run
