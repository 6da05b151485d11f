"""From a checkpoint to a model file, checked against PyTorch before it is written."""

import base64
import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.inference import model as model_file
from lidar_sr_ros.inference.cpu import CpuBackend
from lidar_sr_ros.inference.model import Card, Model
from lidar_sr_ros.inference.predictor import dropout_factors
from lidar_sr_ros.inference.pytorch import TorchBackend
from lidar_sr_ros.inference.weights import WEIGHT_PREFIX
from lidar_sr_ros.networks import Network
from lidar_sr_ros.networks.base import Unfolding
from lidar_sr_ros.networks.rivals import Rival
from lidar_sr_ros.support.files import staged
from lidar_sr_ros.support.threads import Threads
from lidar_sr_ros.training.batches import MAX_RANGE
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.graphs import split, trace

MIN_RANGE = 0.5  # metres
TOLERANCE = 2e-3  # the largest `disagreement` of a model that is written
_HOLES = 0.1  # share of the pixels without a return, in the scans that it is checked on
_SHAPES = ((16, 4, 90), (32, 2, 33), (16, 16, 17))  # of those scans: beams, scale and columns
_DROPOUT_SCALE = 4  # at which dropout passes are checked too


def _card(run: Checkpoint, network: Network, graph: onnx.GraphProto) -> Card:
    record = {
        "command": run.made_by(),
        "steps": run.step,
        "minutes": round(run.seconds / 60, 1),
    }
    return Card(
        format_version=model_file.FORMAT_VERSION,
        architecture=run.recipe.architecture,
        outputs=[each.name for each in graph.output if not each.name.startswith("shared.")],
        scales=run.scales,
        min_range=MIN_RANGE,
        max_range=MAX_RANGE,
        halo=network.halo,
        dropout=network.mc_dropout or network.dropout,
        keep_shape=list(network.keep_shape(-1)),
        alpha=network.alpha.item() if isinstance(network, Unfolding) else None,
        beta=network.log_beta.exp().item() if isinstance(network, Unfolding) else None,
        training=[*run.history, record | {"data": run.sources}],
        calibration=run.verdict.get("calibration", []),
        images=list(network.images),
        evidence=network.evidence,
    )


def _walls(random: np.random.Generator, beams: int, width: int) -> torch.Tensor:
    """Make ranges (1, beams, width) in which each pair of beams meets a wall of its own."""
    size = 1, beams, width
    walls = np.exp(random.uniform(0.5, 4, (1, beams // 2, 1))).repeat(2, 1)
    measured = walls * random.normal(1, 0.01, size) * (random.random(size) > _HOLES)
    return torch.from_numpy(measured).float()


def _column_errors(
    ours: CpuBackend, theirs: TorchBackend, measured: torch.Tensor, scale: int, card: Card
) -> np.ndarray:
    """Return the largest difference of any output in each column, relative to 1 + the value."""
    rows = measured.shape[1] * scale
    altitude = np.linspace(0.3, -0.4, rows, dtype=np.float32).reshape(-1, scale)
    feed = {name: each[0].numpy() for name, each in theirs.network.example(measured, scale).items()}
    keeps: list[np.ndarray | None] = [None]
    if scale == _DROPOUT_SCALE and card.dropout:
        keeps.append(dropout_factors(0, card.dropout_shape(2, rows), card.dropout))
    errors = []
    for keep in keeps:
        expected = theirs.run(feed, altitude, keep)
        for name, values in ours.run(feed, altitude, keep).items():
            errors.append(np.abs(values - expected[name]) / (1 + np.abs(expected[name])))
    worst: np.ndarray = np.max(errors, (0, 1, 2))
    return worst


def disagreement(model: Model, seed: int = 0) -> float:
    """Return the largest difference of ONNX Runtime from PyTorch that two scans have in one column.

    A wrong graph is wrong on both scans. Float32 rounding strikes a rare pixel of one, where the
    network is undecided between two surfaces, and can move it by 0.5% in either runtime.
    """
    random = np.random.default_rng(seed)
    theirs = TorchBackend(model, "cpu")
    # Two strips also check the halo. A rival's result may depend on where its strip begins.
    ours = CpuBackend(model, Threads(1 if isinstance(theirs.network, Rival) else 2))
    repeated = []
    for beams, scale, width in _SHAPES:
        scans = [_walls(random, beams, width) for _ in range(2)]
        errors = [_column_errors(ours, theirs, each, scale, model.card) for each in scans]
        repeated.append(np.minimum(*errors).max())
    return float(np.max(repeated))


def export(run: Checkpoint, path: Path) -> float:
    """Write the model, and return its `disagreement`."""
    network = run.network().for_inference()
    with torch.no_grad():
        embedded = trace(network)
        if network.half_on_gpu:
            half = trace(run.network().for_inference(float16=True))
            embedded |= {f"{name}.half": each for name, each in half.items()}
    whole = embedded.pop("whole")
    card = _card(run, network, whole.graph)
    if network.confident:  # the others spend their time in dropout passes
        embedded |= split(whole, card.images, card.outputs)
    whole.graph.initializer.extend(
        numpy_helper.from_array(value.cpu().numpy(), WEIGHT_PREFIX + name)
        for name, value in run.weights.items()
    )
    notes = {
        model_file.CARD_KEY: json.dumps(asdict(card)),
        model_file.CHECKSUM_KEY: model_file.BLANK_CHECKSUM,
    }
    for name, graph in embedded.items():
        notes[model_file.GRAPH_PREFIX + name] = base64.b64encode(graph.SerializeToString()).decode()
    onnx.helper.set_model_props(whole, notes)
    data = whole.SerializeToString()
    data = data.replace(
        model_file.BLANK_CHECKSUM.encode(), hashlib.sha256(data).hexdigest().encode()
    )
    with staged(path) as draft:
        draft.write_bytes(data)
        error = disagreement(Model.load(str(draft)))
        if not error < TOLERANCE:
            raise ModelError(
                f"the exported model differs from PyTorch by {error:.2g}; nothing was written"
            )
    return error
