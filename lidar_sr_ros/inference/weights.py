"""A network from the named weights in a model file."""

import onnx
import torch
from onnx import numpy_helper

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.networks import ARCHITECTURES, Network

WEIGHT_PREFIX = "weights."


def restore(model: Model) -> Network:
    """Rebuild a model's trainable network, exactly as it was exported."""
    if model.card.architecture not in ARCHITECTURES:
        raise ModelError(
            f"{model.name} is a {model.card.architecture!r} network: upgrade lidar_sr_ros"
        )
    weights = {
        each.name.removeprefix(WEIGHT_PREFIX): torch.tensor(numpy_helper.to_array(each))
        for each in onnx.load_from_string(model.graphs["whole"]).graph.initializer
        if each.name.startswith(WEIGHT_PREFIX)
    }
    return ARCHITECTURES[model.card.architecture].holding(weights)
