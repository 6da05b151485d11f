"""The rounds: Flower's FedAvg over the answers that are sound, saved after each."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords

from lidar_sr_ros.errors import FleetError
from lidar_sr_ros.federation.plan import Plan
from lidar_sr_ros.federation.vehicle import BY_SCALE, COUNT
from lidar_sr_ros.networks import ARCHITECTURES
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.loop import SCHEDULES
from lidar_sr_ros.training.recorded import Recorded
from lidar_sr_ros.training.run import check, resume

log = logging.getLogger(__name__)
_LARGEST_WEIGHT = 1e6
_MOST_SCANS = 10**6
_EMPTY_ROUNDS = 3  # in a row, after which the server gives up
_TUNING_RATE = 0.5  # of the network's own


def open_run(plan: Plan, path: Path | None, command: str) -> Checkpoint:
    """Resume the run at `path` if the same `command` began it, and otherwise begin a new one."""
    run = resume(plan.recipe(), path, command)
    if run.step >= plan.rounds:
        log.warning("%s is finished, and is used as it is: delete it to train again", path)
    return run


def flaw(reply: Message, weights: dict[str, torch.Tensor]) -> str:
    """Say why an answer cannot be averaged, or return '' if it can."""
    if reply.has_error():
        return f"it failed: {reply.error.reason!r:.200}"
    try:
        count, by_scale = (reply.content.metric_records["metrics"][k] for k in (COUNT, BY_SCALE))
        arrays = {k: v.numpy() for k, v in reply.content.array_records["arrays"].items()}
    except (KeyError, TypeError, ValueError, EOFError):
        return "its answer is malformed"
    if len(reply.content) != 2 or not isinstance(by_scale, list):
        return "its answer is malformed"
    if not (isinstance(count, int) and 0 < count <= _MOST_SCANS):
        return "its count of scans is impossible"
    forms = {name: (each.shape, each.numpy().dtype) for name, each in weights.items()}
    if {name: (each.shape, each.dtype) for name, each in arrays.items()} != forms:
        return "its weights have the wrong names, shapes or types"
    if not all((np.abs(a) < _LARGEST_WEIGHT).all() for a in arrays.values() if a.dtype.kind == "f"):
        return "its weights are not finite, or have diverged"
    return ""


def _order(plan: Plan, done: int, node: int) -> ConfigRecord:
    """Return the plan for one vehicle and one round. It names no file of the server's."""
    own = ARCHITECTURES[plan.architecture].learning_rate * (_TUNING_RATE if plan.start else 1)
    rate = (plan.learning_rate or own) * SCHEDULES[plan.schedule]((done + 0.5) / plan.rounds)
    seed = int(np.random.default_rng([plan.seed, done, node]).integers(2**31))
    values: dict[str, Any] = asdict(replace(plan, start="", learning_rate=rate, seed=seed))
    return ConfigRecord(values | {"scales": list(plan.scales)})


def _round(grid: Grid, plan: Plan, run: Checkpoint, timeout: float) -> list[RecordDict]:
    while not (nodes := sorted(grid.get_node_ids())):
        time.sleep(1)
    arrays = ArrayRecord(run.weights)
    orders = [
        Message(
            RecordDict({"arrays": arrays, "config": _order(plan, run.step, node)}),
            node,
            MessageType.TRAIN,
            ttl=timeout,
        )
        for node in nodes
    ]
    sound = []
    silent = len(nodes)
    for reply in grid.send_and_receive(orders, timeout=timeout):
        silent -= 1
        if problem := flaw(reply, run.weights):
            log.warning("left out a vehicle: %s", problem)
        else:
            sound.append(reply.content)
    if silent:
        log.warning("%d vehicles did not answer within the timeout of %g s", silent, timeout)
    log.info("round %d of %d: %d of %d vehicles", run.step + 1, plan.rounds, len(sound), len(nodes))
    return sound


def federate(
    grid: Grid, plan: Plan, run: Checkpoint, timeout: float, after_round: Callable[[], object]
) -> None:
    """Take `run` through its remaining rounds. One without any sound answer is repeated."""
    empty = 0
    while run.step < plan.rounds:
        began = time.monotonic()
        answers = _round(grid, plan, run, timeout)
        empty = 0 if answers else empty + 1
        if empty == _EMPTY_ROUNDS:
            raise FleetError(
                f"no vehicle gave a sound answer in {empty} tries: see what they logged"
            )
        if answers:
            mean = aggregate_arrayrecords(answers, COUNT).to_torch_state_dict()
            run.weights = {name: mean[name].to(each.dtype) for name, each in run.weights.items()}
            run.step = run.step + 1
            run.seconds = run.seconds + time.monotonic() - began
            counts: list[Any] = [each.metric_records["metrics"][BY_SCALE] for each in answers]
            taught = (scale for each in counts for scale in compress(plan.scales, each))
            run.scales = sorted({*run.scales, *taught})
            run.sources = f"a fleet, last of {len(answers)} vehicles"
            after_round()


def finish(run: Checkpoint, path: Path) -> None:
    """Calibrate, as far as a server without real scans can, and save."""
    run.verdict = check(run, Recorded())
    run.save(path)
