"""Figure 6 of the FOTV-HQS paper: the starting alpha and beta; and alpha fixed at 1."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lidar_sr_ros.experiments.options import ReproduceOptions
from lidar_sr_ros.experiments.papers import UNIT, Scored, markdown, save
from lidar_sr_ros.networks.base import Unfolding
from lidar_sr_ros.training.recipe import Recipe
from lidar_sr_ros.training.run import run

_STEPS = 500
_SWEEPS = {"beta": (1e-4, 1e-3, 0.009, 0.1, 1.0), "alpha": (0.4, 0.8, 1.2, 1.6, 2.0)}
_PUBLISHED_BEST = {"beta": 0.1, "alpha": 1.6}


def reproduce(options: ReproduceOptions, folder: Path) -> None:
    """Train short runs at x4. Two more seeds of the default show what a difference is worth."""
    scored = Scored.of(options.score, 64)
    name = (*options.architectures, "paper")[0]
    default = Recipe(
        name,
        steps=options.steps or _STEPS,
        scans=options.scans,
        data=options.data,
        holdout=0,
        scales=(4,),
    )
    results: dict[str, dict[str, float]] = {}

    def error(**changes: Any) -> float:
        recipe = replace(default, **changes)
        label = " ".join(recipe.words(vars(default))) or "default"
        if label not in results:
            file = f"{name}_{label.replace('--', '').replace(' ', '_')}.ckpt"
            network = run(recipe, folder / "sensitivity" / file).network()
            assert isinstance(network, Unfolding)
            learned = {"alpha": network.alpha.item(), "beta": network.log_beta.exp().item()}
            results[label] = scored.score(network) | learned
        return results[label]["mae"] / UNIT

    seeds = [error(seed=seed) for seed in range(3)]
    whole = error(alpha=1.0, fixed_alpha=True)
    plot = Figure((9, 3.6), layout="constrained")
    for axes, (key, values) in zip(plot.subplots(1, 2, sharey=True), _SWEEPS.items(), strict=True):
        axes.plot(
            values, [error(**{key: value}) for value in values], "o-", label="learned from there"
        )
        axes.axhspan(min(seeds), max(seeds), color="#c9d3dc", label="default, three seeds")
        axes.axhline(whole, color="#c4161c", linestyle="--", label="alpha fixed at 1")
        axes.axvline(_PUBLISHED_BEST[key], color="grey", linestyle=":", label="the paper's best")
        axes.set(xlabel=f"starting {key}", xscale="log" if key == "beta" else "linear")
    plot.axes[0].set(ylabel="MAE on real scans")
    axes.legend()
    rows = [
        [f"`{label}`", f"{each['mae'] / UNIT:.5f}", f"{each['alpha']:.2f}", f"{each['beta']:.2g}"]
        for label, each in results.items()
    ]
    text = [
        f"`{name}`, {default.steps} steps each, scored on {len(scored)} scans. "
        "The paper finds its least error from alpha 1.6 and from beta 0.1.",
        markdown([["Run", "MAE", "Final alpha", "Final beta"], *rows]),
    ]
    save(folder, "sensitivity", "\n\n".join(text), results, plot)
