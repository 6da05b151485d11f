"""All of the GPU back ends that can be checked without a GPU."""

import numpy as np
import pytest
from support import scan

from lidar_sr_ros.inference import runtime
from lidar_sr_ros.inference.cpu import CpuBackend
from lidar_sr_ros.inference.gpu import GpuBackend, sizes_of
from lidar_sr_ros.inference.model import SHIPPED, Model
from lidar_sr_ros.inference.operators import operators
from lidar_sr_ros.inference.predictor import dropout_factors

# Operators with a float kernel at opset 18 both in ONNX Runtime's docs/OperatorKernels.md, under
# CUDAExecutionProvider, and in onnx-tensorrt's docs/operators.md. Check both before adding one.
ON_BOTH_PROVIDERS = {
    *(
        "Abs",
        "Add",
        "Cast",
        "Clip",
        "Concat",
        "Conv",
        "Cos",
        "Div",
        "Exp",
        "Expand",
        "Gather",
        "Log",
    ),
    *("MatMul", "Max", "MaxPool", "Min", "Mul", "Neg", "ReduceSum", "Relu", "Reshape", "Sigmoid"),
    *("Sin", "Slice", "Split", "Squeeze", "Sub", "Transpose", "Unsqueeze"),
}


def feed_for(model, width=64, turn=0):
    card, ranges = model.card, np.roll(scan(width=width)["range"] / np.float32(1000), turn, 1)
    if card.architecture == "memory":  # three planes from one scan, and nine from earlier ones
        factors = [1, 0.01, 0.01, *[1.01, 1e-4, 1e-4, 0.1] * 2, 0]
        ranges = np.concatenate([ranges.repeat(4, 0) * factor for factor in factors])
    feed = {
        "measured": np.pad(ranges, [(0, 0), (card.halo,) * 2], "wrap")[None].astype(np.float32),
        "altitude": np.radians(np.linspace(16.6, -16.58, 64, dtype=np.float32)).reshape(1, 16, 4),
    }
    keep = dropout_factors(0, card.dropout_shape(2, 64), card.dropout)
    return feed | operators(card.alpha, card.beta, 16, 4), keep


def torch_backend(model):
    pytest.importorskip("torch")
    from lidar_sr_ros.inference.pytorch import TorchBackend

    return TorchBackend(model, "cpu")


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize(
    "make", [torch_backend, lambda model: GpuBackend(model, "cpu")], ids=["torch", "bound"]
)
def test_back_ends_agree_as_scans_widths_and_masks_change(name, make):
    model = Model.load(name)
    ours, reference = make(model), CpuBackend(model, 2)
    tolerance = 0.02 if "whole.half" in model.graphs and isinstance(ours, GpuBackend) else 1e-3
    cases = [(64, 0, False), (64, 9, True), (64, 20, True), (600, 0, False)]
    for width, turn, sampled in cases[: 2 if name == "paper" else 4]:
        feed, keep = feed_for(model, width, turn)
        sampled &= model.card.dropout > 0
        got, expected = (each.run(feed, keep if sampled else None) for each in (ours, reference))
        assert got.keys() == expected.keys()
        for key in expected:
            assert (
                np.isclose(got[key], expected[key], rtol=tolerance / 4, atol=tolerance).mean()
                > 0.995
            )


@pytest.mark.parametrize("name", SHIPPED)
def test_with_fixed_sizes_every_node_is_one_that_the_gpu_providers_run(name, tmp_path):
    onnx, ort, model = pytest.importorskip("onnx"), runtime.onnxruntime(), Model.load(name)
    feed, keep = feed_for(model)
    shapes = {key: value.shape for key, value in (feed | {"keep": keep}).items()}
    # `whole` goes first, and gives the shapes of `passes`.
    for _, graph in sorted(model.graphs.items(), reverse=True):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(tmp_path / "fixed.onnx")
        options.log_severity_level = 3
        for dimension, size in sizes_of(shapes).items():
            options.add_free_dimension_override_by_name(dimension, size)
        shapes |= {
            each.name: each.shape
            for each in ort.InferenceSession(graph, options, [runtime.CPU]).get_outputs()
        }
        fixed = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "fixed.onnx"))
        assert [each.version for each in fixed.opset_import if not each.domain] == [18]
        assert {node.op_type for node in fixed.graph.node} <= ON_BOTH_PROVIDERS
        # Integer tensors are shape arithmetic, which the providers leave to the CPU.
        computed = {output for node in fixed.graph.node for output in node.output}
        kinds = {
            each.type.tensor_type.elem_type
            for each in fixed.graph.value_info
            if each.name in computed
        }
        assert kinds <= {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16}
