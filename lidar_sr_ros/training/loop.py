"""The training loop."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from tqdm import tqdm

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.networks import Paper
from lidar_sr_ros.training.batches import Batches
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.optimizer import Optimizer

_SAVE_EVERY = 30.0  # seconds
_REPORT_EVERY = 100  # steps
_CURVE_POINTS = 30  # of the error over a run
_WARM_UP, _FALL = 0.02, 0.6  # shares of a `decay` run in which the rate rises, and falls
_DROP_AT = 0.5  # share of a `drop` run after which the rate is a tenth
SCHEDULES: dict[str, Callable[[float], float]] = {
    "decay": lambda progress: min(0.02 + progress / _WARM_UP, 1, 0.005 + (1 - progress) / _FALL),
    "drop": lambda progress: 1 if progress < _DROP_AT else 0.1,
    "constant": lambda progress: 1,
}


def train(
    run: Checkpoint, batches: Batches, path: Path | None, device: str, longest: float = math.inf
) -> None:
    """Take `run` to its end, or to `longest` seconds. With a `path`, show progress and save there."""
    recipe = run.recipe
    network = run.network().to(device).train()
    optimizer = Optimizer(network, recipe)
    optimizer.restore(run.optimizer)
    sizes = recipe.batch or network.crop[0], recipe.columns or network.crop[1]
    peak = recipe.learning_rate or network.learning_rate

    def save() -> None:
        run.weights = network.state_dict()
        run.optimizer = optimizer.state()
        if path:
            run.save(path)

    saved = run.seconds
    losses = []
    errors = []
    layout = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(
        total=1, initial=run.progress(), bar_format=layout, mininterval=1, disable=not path
    ) as bar:
        while (progress := run.progress()) < 1 and run.seconds < longest:
            began = time.monotonic()
            torch.manual_seed(recipe.seed * 2**31 + run.step)
            batch = {name: part.to(device) for name, part in batches(run.step, *sizes).items()}
            if isinstance(network, Paper) and not recipe.start and progress < recipe.pretrain:
                loss = network.denoising_loss(batch["dense"].flatten(1, 2))
            else:
                loss, error = network.training_loss(batch)
                errors.append(error.item())
            loss.backward()
            if not math.isfinite(torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)):
                raise ModelError(f"training diverged at step {run.step}: lower --learning-rate")
            optimizer.step(peak * SCHEDULES[recipe.schedule](progress))

            run.step = run.step + 1
            run.seconds = run.seconds + time.monotonic() - began
            losses.append(loss.item())
            if run.step % _REPORT_EVERY == 0:
                run.losses.append(sum(losses) / len(losses))
                bar.set_postfix(step=run.step, loss=f"{run.losses[-1]:.4f}", refresh=False)
                losses = []
            if errors and int(run.progress() * _CURVE_POINTS) > int(progress * _CURVE_POINTS):
                run.curve.append([run.seconds, sum(errors) / len(errors)])
                errors = []
            bar.update(run.progress() - bar.n)
            if run.seconds - saved > _SAVE_EVERY:
                save()
                saved = run.seconds
    save()
