"""A fleet in one process: the deployment's own apps, with their messages handed over directly."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.supercore.task_identity import TaskIdentity

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.federation.plan import Plan, SimulatedFleet
from lidar_sr_ros.federation.server import federate
from lidar_sr_ros.federation.vehicle import Vehicle, client_app
from lidar_sr_ros.simulation.scenes import KINDS
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.drives import simulate_for
from lidar_sr_ros.training.recipe import Recipe


class LocalGrid:
    """The part of Flower's `Grid` that the rounds use. It opens no socket."""

    def __init__(self, apps: list[ClientApp]) -> None:
        self._apps = dict(enumerate(apps, 1))
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 0

    def get_node_ids(self) -> list[int]:
        """Return every vehicle's number."""
        return list(self._apps)

    def send_and_receive(self, messages: Iterable[Message], **_: Any) -> list[Message]:
        """Let the vehicles answer their messages, one after the other."""
        return [
            self._apps[node := each.metadata.dst_node_id](
                each, Context(0, node, {}, RecordDict(), {})
            )
            for each in messages
        ]


def vehicles(simulated: SimulatedFleet, plan: Plan, evidence: int = 0) -> list[Vehicle]:
    """Make a vehicle for each recording, or else each in another kind of simulated place.

    `evidence` is the version that the network reads, if any.
    """
    if simulated.data:
        shared = {
            name: getattr(simulated, name) for name in simulated.options().keys() & Recipe.options()
        }
        shared["architecture"] = plan.architecture
        return [
            Vehicle.of(Recipe.from_mapping(shared | {"data": (name,), "seed": index}), evidence)
            for index, name in enumerate(simulated.data)
        ]
    if not simulated.scans:
        raise SettingError("there is nothing to learn from: give --scans or --data")
    kinds = list(KINDS)
    return [
        Vehicle(
            list(
                simulate_for(
                    evidence,
                    simulated.scans,
                    100 * plan.seed + index,
                    (kinds[index % len(kinds)],),
                )
            ),
            [],
        )
        for index in range(simulated.clients)
    ]


def simulate(
    fleet: list[Vehicle], plan: Plan, run: Checkpoint, after_round: Callable[[], object]
) -> None:
    """Take `run` through its rounds."""
    grid: Any = LocalGrid([client_app(each) for each in fleet])
    shared = replace(plan, seconds=max(plan.seconds / len(fleet), 0.01))
    federate(grid, shared, run, 10**9, after_round)
