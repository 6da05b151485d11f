"""A network from the named weights in a model file."""

import onnx
import torch
from onnx import numpy_helper

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.inference import migration
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.networks import ARCHITECTURES, Network
from lidar_sr_ros.networks.base import Tensors

WEIGHT_PREFIX = "weights."


def network_of(architecture: str, stored: Tensors) -> Network:
    """Make the network that holds the weights of a model or a checkpoint of any format."""
    architecture, weights = migration.weights(architecture, stored)
    return ARCHITECTURES[architecture].holding(weights)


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
    return network_of(model.card.architecture, weights)
