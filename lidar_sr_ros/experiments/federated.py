"""Table I and Figure 4 of the federated paper: centralised, federated, and each vehicle alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.evaluation.totals import mean_of
from lidar_sr_ros.experiments.options import ReproduceOptions
from lidar_sr_ros.experiments.papers import UNIT, Figures, Scored, markdown, save
from lidar_sr_ros.federation import local, server
from lidar_sr_ros.federation.plan import PAPER_FLEET, Plan, SimulatedFleet
from lidar_sr_ros.federation.vehicle import Vehicle
from lidar_sr_ros.simulation.scenes import KINDS
from lidar_sr_ros.training.batches import Batches
from lidar_sr_ros.training.loop import train
from lidar_sr_ros.training.run import begin, choose_device

PUBLISHED = {"federated": 0.0357, "centralised": 0.0336, "alone": 0.0427}  # Gkillas et al., 2023
_STEPS = 50


def _by_itself(plan: Plan, fleet: list[Vehicle], scored: Scored) -> Figures:
    """Train and score one run on those vehicles' scans, with as many steps as they take in the federation."""
    recipe = replace(plan.recipe(), steps=plan.steps * plan.rounds * len(fleet))
    scans = [scan for each in fleet for scan in each.simulated]
    run = begin(recipe)
    train(run, Batches(recipe, scans, []), None, choose_device("auto"))
    return scored.score(run.network())


def _schemes(plan: Plan, fleet: list[Vehicle], scored: Scored) -> dict[str, Any]:
    run = server.open_run(plan, None, "")
    rounds = list[Figures]()
    local.simulate(fleet, plan, run, lambda: rounds.append(scored.score(run.network())))
    return {
        "rounds": rounds,
        "centralised": _by_itself(plan, fleet, scored),
        "alone": {
            k: _by_itself(plan, [each], scored) for k, each in zip(KINDS, fleet, strict=True)
        },
    }


def reproduce(options: ReproduceOptions, folder: Path) -> None:
    """Compare the schemes from scratch at x4, with five vehicles that each know one kind of place."""
    if options.data:
        raise SettingError("this experiment trains on simulated scans alone: drop --data")
    scored = Scored.of(options.score, 64)
    names = options.architectures or ("unet-small", "fast")
    simulated = SimulatedFleet(
        clients=PAPER_FLEET["clients"], scans=options.scans // PAPER_FLEET["clients"]
    )
    plan = Plan(rounds=options.rounds, steps=options.steps or _STEPS, scales=(4,))
    fleet = local.vehicles(simulated, plan)
    results = {name: _schemes(replace(plan, architecture=name), fleet, scored) for name in names}

    plot = Figure((4.5 * len(names), 3.6), layout="constrained")
    rows = []
    for axes, name in zip(plot.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        rounds, central, alone = results[name].values()
        axes.plot(
            np.arange(len(rounds)) + 1, [r["mae"] / UNIT for r in rounds], "o-", label="federated"
        )
        axes.axhline(central["mae"] / UNIT, color="black", linestyle="--", label="centralised")
        for index, each in enumerate(alone.values()):
            label = None if index else "each vehicle alone"
            axes.axhline(each["mae"] / UNIT, color="#c4161c", linestyle=":", label=label)
        axes.set(title=name, xlabel="round", ylabel="L1 on real scans")
        schemes = {"centralised": central, "federated": rounds[-1]}
        schemes |= {"alone": mean_of(list(alone.values()))}
        for scheme, each in (schemes | {f"alone: {k}": v for k, v in alone.items()}).items():
            theirs = f" ({PUBLISHED[scheme]})" if scheme in PUBLISHED else ""
            cells = (
                f"{each['mae'] / UNIT:.4f}{theirs}",
                f"{each['recovered']:.1%}",
                f"{each['ghosts']:.1%}",
            )
            rows.append([f"`{name}`", scheme, *cells])
    axes.legend()
    text = [
        f"{len(fleet)} vehicles of {simulated.scans} scans, {plan.rounds} rounds of {plan.steps} steps, "
        f"scored on {len(scored)} scans. The paper's figures, for its U-Net, are in brackets.",
        markdown([["Network", "Scheme", "L1", "Recovered", "Off the surface"], *rows]),
    ]
    save(folder, "federated", "\n\n".join(text), results, plot)
