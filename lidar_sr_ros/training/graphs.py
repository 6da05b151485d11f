"""A network as ONNX graphs: the deterministic one, its two parts, and what dropout passes repeat."""

import logging
import warnings
from collections.abc import Callable, Collection

import onnx
import torch
from torch import nn
from torch.export import Dim

from lidar_sr_ros.networks.base import Network, Tensors

OPSET, IR_VERSION = 18, 8
Work = Callable[[Network, Tensors], Tensors]


def whole(network: Network, inputs: Tensors) -> Tensors:
    """Compute the outputs without dropout, and under `shared.` what dropout passes start from."""
    shared = network.share(inputs)
    outputs = network.finish(shared, inputs, None)
    return outputs | {f"shared.{name}": value for name, value in shared.items() if network.dropout}


def passes(network: Network, inputs: Tensors) -> Tensors:
    """Compute ranges for a batch of dropout factors. ONNX Runtime would remove a Dropout node."""
    shared = {k.removeprefix("shared."): v for k, v in inputs.items() if k.startswith("shared.")}
    return {"range": network.finish(shared, inputs, inputs["keep"])["range"]}


class _Traced(nn.Module):
    def __init__(self, network: Network, work: Work) -> None:
        super().__init__()
        self.network = network
        self.work = work

    def forward(self, inputs: Tensors) -> Tensors:
        return self.work(self.network, inputs)


def _name_axes(graph: onnx.GraphProto) -> None:
    """Call axis n of each tensor x `x.n`, unless its size is fixed."""
    for each in [*graph.input, *graph.output]:
        for axis, dim in enumerate(each.type.tensor_type.shape.dim):
            if not dim.dim_value:
                dim.dim_param = f"{each.name}.{axis}"


def _trace(network: Network, work: Work, inputs: Tensors) -> onnx.ModelProto:
    dynamic = {
        k: {axis: Dim.AUTO for axis, size in enumerate(v.shape) if size > 1}
        for k, v in inputs.items()
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The ONNX exporter's own capture reasons about axes of size 1, which takes three times as long.
        captured = torch.export.export(
            _Traced(network, work).eval(), (inputs,), dynamic_shapes=(dynamic,), strict=False
        )
        program = torch.onnx.export(
            captured,
            input_names=list(inputs),
            output_names=list(work(network, inputs)),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    for each in list(graph.input):
        if each.name not in used:
            graph.input.remove(each)
    _name_axes(graph)
    # The exporter's notes hold paths of the machine that it ran on.
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model


def trace(network: Network) -> dict[str, onnx.ModelProto]:
    """Trace a frozen network's `whole` graph and any `passes`, for any beams, scale and width."""
    beams, scale, columns, count = 13, 5, 71, 3  # all different, so that none is taken for another
    step = network.constants(beams, scale)
    altitude = torch.linspace(0.3, -0.3, beams * scale).reshape(1, beams, scale)
    inputs = network.example(torch.ones(1, beams, columns), scale) | {"altitude": altitude} | step
    graphs = {"whole": _trace(network, whole, inputs)}
    if not network.dropout:
        return graphs
    shared = {
        k: v.contiguous() for k, v in whole(network, inputs).items() if k.startswith("shared.")
    }
    keep = torch.ones(count, *network.keep_shape(beams * scale))
    return graphs | {"passes": _trace(network, passes, shared | step | {"keep": keep})}


def split(
    model: onnx.ModelProto, images: Collection[str], outputs: list[str]
) -> dict[str, onnx.ModelProto]:
    """Split a graph into the `setup`, which reads no image and so serves every scan, and the `rest`."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    varying = set(images)
    per_sensor = {each.name for each in graph.input} - varying
    for node in graph.node:
        if not varying.isdisjoint(node.input):
            varying.update(node.output)
        elif not per_sensor.isdisjoint(node.input):
            per_sensor.update(node.output)
    crossing = {name for node in graph.node if node.output[0] in varying for name in node.input}
    floats = {
        v.name for v in graph.value_info if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    if not (handed := sorted(crossing & per_sensor & floats)):
        return {}
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    inputs = [each.name for each in graph.input]
    parts = {
        "setup": extractor.extract_model([name for name in inputs if name not in images], handed),
        "rest": extractor.extract_model([*inputs, *handed], outputs),
    }
    for part in parts.values():
        part.graph.ClearField("value_info")
        _name_axes(part.graph)
    return parts
