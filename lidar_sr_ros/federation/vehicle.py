"""One vehicle's part of a round. Nothing leaves it but weights, and counts of its scans."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from flwr.app import ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from lidar_sr_ros.errors import one_line
from lidar_sr_ros.federation.plan import Plan
from lidar_sr_ros.networks import ARCHITECTURES
from lidar_sr_ros.training.batches import Batches
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.data import DenseScan
from lidar_sr_ros.training.drives import simulate_for
from lidar_sr_ros.training.loop import train
from lidar_sr_ros.training.recipe import TUNING, Recipe
from lidar_sr_ros.training.recorded import load
from lidar_sr_ros.training.run import choose_device

log = logging.getLogger(__name__)
COUNT, BY_SCALE = "num-examples", "scans-by-scale"
FAILED = "training failed; the vehicle's own log has the cause"


@dataclass(frozen=True)
class Vehicle:
    """The scans on board. Beside recordings, simulated ones only keep the other scales alive."""

    simulated: list[DenseScan]
    recorded: list[list[DenseScan]]

    @classmethod
    def of(cls, recipe: Recipe, evidence: int = 0) -> "Vehicle":
        """Load a vehicle with the recipe's whole recordings, and its simulated scans."""
        recorded = load(replace(recipe, holdout=0), evidence).scans
        return cls(list(simulate_for(evidence, recipe.scans, recipe.seed)), recorded)

    def count(self) -> int:
        """Return the number of scans, which is the vehicle's weight in the average."""
        return sum(map(len, self.recorded)) or len(self.simulated)

    def counts(self, scales: tuple[int, ...]) -> dict[str, Any]:
        """Return the number of scans, and how many of them can teach each scale."""
        scans = [scan for pool in (self.simulated, *self.recorded) for scan in pool]
        teaching = [sum(scan.teaches(scale) for scan in scans) for scale in scales]
        return {COUNT: self.count(), BY_SCALE: teaching}

    def learn(
        self, plan: Plan, weights: dict[str, torch.Tensor], longest: float
    ) -> dict[str, torch.Tensor]:
        """Train the weights for one round, at the plan's rate and with a new optimizer."""
        batch = plan.batch or ARCHITECTURES[plan.architecture].crop[0]
        recipe = replace(
            plan.recipe(),
            steps=plan.steps or math.ceil(plan.epochs * self.count() / batch),
            minutes=max(plan.seconds / 60, 0.001),
            real_share=TUNING["real_share"],
            schedule="constant",
            pretrain=0,
            start="",
        )
        run = Checkpoint(recipe, weights)
        train(
            run,
            Batches(recipe, self.simulated, self.recorded),
            None,
            choose_device("auto"),
            longest,
        )
        return {name: value.cpu() for name, value in run.weights.items()}

    def answer(self, message: Message, longest: float = math.inf) -> Message:
        """Train on a round's message, and return the reply.

        Only the weights and a `Plan` are read from it.
        """
        try:
            plan = Plan.from_mapping(dict(message.content.config_records["config"]))
            start = message.content.array_records["arrays"].to_torch_state_dict()
            weights = ArrayRecord(self.learn(plan, dict(start), longest))
        except Exception as error:  # noqa: BLE001  its text may name files, so the server does not get it
            log.error("training failed: %s", one_line(error))
            return Message(Error(0, FAILED), reply_to=message)
        counts = MetricRecord(self.counts(plan.scales))
        return Message(RecordDict({"arrays": weights, "metrics": counts}), reply_to=message)


def client_app(vehicle: Vehicle) -> ClientApp:
    """Make Flower's app for a simulated vehicle."""
    app = ClientApp()
    app.train()(lambda message, _: vehicle.answer(message))
    return app
