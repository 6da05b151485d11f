"""From a recipe to a finished checkpoint: start or resume, gather data, train, check."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from lidar_sr_ros.errors import DeviceError, SettingError
from lidar_sr_ros.inference import migration
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.inference.weights import restore
from lidar_sr_ros.networks import ARCHITECTURES, Network
from lidar_sr_ros.networks.base import Unfolding
from lidar_sr_ros.training import checking
from lidar_sr_ros.training.batches import Batches
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.drives import simulate_for
from lidar_sr_ros.training.loop import train
from lidar_sr_ros.training.recipe import Recipe
from lidar_sr_ros.training.recorded import Recorded, load
from lidar_sr_ros.training.sharing import simulate_in_shares
from lidar_sr_ros.training.synthetic import simulated_tasks

log = logging.getLogger(__name__)
_CALIBRATION_SCANS = 24
_MOST_CHECKED_SCANS = 110  # of simulated drives


def begin(recipe: Recipe) -> Checkpoint:
    """Begin a run at step 0, with new weights or the starting model's."""
    if successor := migration.RETIRED.get(recipe.architecture):
        raise SettingError(
            f"the architecture {recipe.architecture} still runs and resumes, "
            f"but begins no new run: train --architecture {successor}, without --from"
        )
    if not recipe.start:
        torch.manual_seed(recipe.seed)
        kind = ARCHITECTURES[recipe.architecture]
        network = kind(recipe.alpha, recipe.beta) if issubclass(kind, Unfolding) else kind()
        return Checkpoint(recipe, network.state_dict())
    model = Model.load(recipe.start)
    if model.card.architecture != recipe.architecture:
        raise SettingError(f"{recipe.start} needs --architecture {model.card.architecture}")
    start = restore(model)
    current = ARCHITECTURES[recipe.architecture]()
    weights = start.state_dict()
    if isinstance(start, type(current)):  # a head that the starting model lacks begins afresh
        weights = current.state_dict() | weights
    return Checkpoint(recipe, weights, model.card.training)


def resume(recipe: Recipe, path: Path | None, command: str = "") -> Checkpoint:
    """Resume the run at `path` if the same recipe and federated `command` began it, or begin a new one."""
    if not (path and path.exists()):
        return replace(begin(recipe), command=command)
    checkpoint = Checkpoint.load(path)
    if (checkpoint.recipe, checkpoint.command) != (recipe, command):
        raise SettingError(
            f"{path} is from `{checkpoint.made_by()}`: "
            "repeat those options to resume it, or choose another --out"
        )
    return checkpoint


def choose_device(device: str) -> str:
    """Resolve `auto` to `cpu` or `cuda`, and refuse a CUDA that is not there."""
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError(
            "PyTorch sees no CUDA device: install its CUDA build, or use --device cpu"
        )
    return device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"


def _calibration(recipe: Recipe, network: Network, recorded: Recorded) -> list[float]:
    """Calibrate on scans that are mixed as in training.

    Without real ones, a starting model's calibration stays.
    """
    # Twice the beams is an easier task than any that a 16-beam sensor sets.
    real = [task for task in recorded.held_out + recorded.seen if task.dense.scale > 2]
    unchanged = recipe.only_intensity or not real
    if unchanged and recipe.start and (known := Model.load(recipe.start).card.calibration):
        return known
    wanted = round(_CALIBRATION_SCANS * (1 - recipe.real_share * bool(real)))
    tasks = real + simulated_tasks(min(wanted, recipe.scans), recipe.seed + 2**31)
    if not tasks:
        return []
    return checking.calibration(checking.predictions(network, tasks, masked=True), tasks)


def _check_drives(
    recipe: Recipe, networks: dict[str, Network], recorded: Recorded
) -> dict[str, Any]:
    """Score memory networks on whole drives that the run has not seen."""
    count = min(round(recipe.scans * recipe.holdout), _MOST_CHECKED_SCANS)
    simulated = list(simulate_for(networks["after"].evidence, count, recipe.seed + 2**31))
    return {
        kind: {when: checking.drive_figures(each, scans) for when, each in networks.items()}
        for kind, scans in {"simulated": simulated, "real": recorded.held_drives}.items()
        if scans
    }


def check(checkpoint: Checkpoint, recorded: Recorded) -> dict[str, Any]:
    """Return the figures on the scans held out, and the calibration."""
    recipe = checkpoint.recipe
    network = checkpoint.network()
    held = recorded.held_out
    verdict: dict[str, Any] = {"held_out": len(held), "beams": sorted({len(t.truth) for t in held})}
    compared = {"before": restore(Model.load(recipe.start))} if recipe.start else {}
    compared["after"] = network
    if network.evidence:  # its score goes through the first model's calibration
        return verdict | {"drives": _check_drives(recipe, compared, recorded)}
    masks = ["confidence", "none"] if network.confident else ["none"]
    if "confidence" in masks:
        verdict["calibration"] = _calibration(recipe, network, recorded)
    if held:
        for when, each in compared.items():
            verdict[when] = {
                mask: checking.figures(
                    checking.predictions(each, held, masked=mask != "none"), held
                )
                for mask in masks
            }
    return verdict


def run(recipe: Recipe, path: Path, device: str = "auto") -> Checkpoint:
    """Train to the recipe's end, going on from the checkpoint at `path` if there is one."""
    device = choose_device(device)
    checkpoint = resume(recipe, path)
    if checkpoint.progress() >= 1 and checkpoint.verdict:
        log.warning("%s is finished, and is used as it is: delete it to train again", path)
        return checkpoint
    evidence = checkpoint.network().evidence
    recorded = load(recipe, evidence)
    if checkpoint.progress() < 1:
        log.info("training %s on %s, from step %d", recipe.architecture, device, checkpoint.step)
        scans = tqdm(
            simulate_in_shares(evidence, recipe.scans, recipe.seed),
            "simulating",
            recipe.scans,
            unit="scan",
        )
        batches = Batches(recipe, list(scans), recorded.scans)
        real = sum(map(len, recorded.scans))
        checkpoint.scales = batches.scales
        checkpoint.sources = f"{recipe.scans} simulated and {real} real scans"
        train(checkpoint, batches, path, device)
    checkpoint.verdict = check(checkpoint, recorded)
    checkpoint.save(path)
    return checkpoint
