"""All of the GPU back ends that can be checked without a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from driving import dense_scan, last
from support import scan

from lidar_sr_ros import Upsampler
from lidar_sr_ros.inference import runtime
from lidar_sr_ros.inference.backend import constants
from lidar_sr_ros.inference.cpu import CpuBackend
from lidar_sr_ros.inference.fusion import Fuser
from lidar_sr_ros.inference.gpu import GpuBackend, build_apart, providers, sizes_of
from lidar_sr_ros.inference.model import SHIPPED, Model
from lidar_sr_ros.inference.predictor import dropout_factors
from lidar_sr_ros.support.threads import Threads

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
    *(
        "MatMul",
        "Max",
        "MaxPool",
        "Min",
        "Mul",
        "Neg",
        "ReduceSum",
        "Reciprocal",
        "Relu",
        "Reshape",
        "Sigmoid",
    ),
    *("Sin", "Slice", "Split", "Squeeze", "Sub", "Transpose", "Unsqueeze"),
}


def feed_for(width=64, turn=0):
    ranges = np.roll(scan(width=width)["range"] / np.float32(1000), turn, 1)
    altitude = np.radians(np.linspace(16.6, -16.58, 64, dtype=np.float32)).reshape(16, 4)
    return {"measured": ranges}, altitude


def torch_backend(model):
    pytest.importorskip("torch")
    from lidar_sr_ros.inference.pytorch import TorchBackend

    return TorchBackend(model, "cpu")


def bound_backend(model):
    return GpuBackend(model, "cpu")


@pytest.mark.parametrize("name", ["fast", "paper"])
@pytest.mark.parametrize("make", [torch_backend, bound_backend])
def test_back_ends_agree_as_scans_widths_and_masks_change(name, make):
    model = Model.load(name)
    ours, reference = make(model), CpuBackend(model, Threads(2))
    tolerance = 0.02 if "whole.half" in model.graphs and make is bound_backend else 2e-3
    cases = [(64, 0, False), (64, 9, True), (64, 20, True), (600, 0, False)]
    for width, turn, sampled in cases[: 2 if name == "paper" else 4]:
        keep = (
            dropout_factors(0, model.card.dropout_shape(2, 64), model.card.dropout)
            if sampled
            else None
        )
        got, expected = (each.run(*feed_for(width, turn), keep) for each in (ours, reference))
        assert got.keys() == expected.keys()
        for key in expected:
            np.testing.assert_allclose(got[key], expected[key], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("make", [torch_backend, bound_backend])
def test_back_ends_agree_with_memory(make):
    _, recall = last([dense_scan(index) for index in range(4)])
    model = Model.load("memory")
    stages = Upsampler().upsample(recall.scan, recall)
    images = {
        "measured": recall.scan.range,
        **Fuser().images(recall.scan, stages.alone, stages.slots),
    }
    got, expected = (
        each.run(images, recall.scan.dense.altitude)
        for each in (make(model), CpuBackend(model, Threads(2)))
    )
    for key in expected:
        np.testing.assert_allclose(got[key], expected[key], rtol=2e-3, atol=2e-3)
    assert np.abs(got["range"] - stages.alone["range"]).max() > 1


def test_tf32_is_off_wherever_it_could_round_a_range(tmp_path):
    options = [providers("cuda", tmp_path, half=half)[0][1]["use_tf32"] for half in (False, True)]
    assert options == ["0", "1"]
    torch = pytest.importorskip("torch")
    backend, seen = torch_backend(Model.load("fast")), []
    backend.network.stem.register_forward_hook(
        lambda *_: seen.append(torch.backends.cudnn.conv.fp32_precision)
    )
    backend.run(*feed_for())
    assert (seen, torch.backends.cudnn.conv.fp32_precision) == (["ieee"], "tf32")


def test_a_thread_does_not_switch_tf32_on_under_another():
    torch = pytest.importorskip("torch")
    from lidar_sr_ros.inference.pytorch import without_tf32

    entered, left = threading.Event(), threading.Event()

    def later():
        with without_tf32():
            entered.set()
            left.wait(10)
            return torch.backends.cudnn.conv.fp32_precision

    with ThreadPoolExecutor(1) as pool:
        with without_tf32():
            seen = pool.submit(later)
            entered.wait(0.2)
        left.set()
    assert (seen.result(), torch.backends.cudnn.conv.fp32_precision) == ("ieee", "tf32")


def test_an_engine_is_built_once_in_another_process(tmp_path):
    shapes = {name: each.shape for name, each in inputs_for(Model.load("fast")).items()}
    build_apart(Model.load("fast").graphs["whole"], [runtime.CPU], sizes_of(shapes), tmp_path)
    build_apart(b"not read again", [runtime.CPU], {}, tmp_path)
    with pytest.raises(Exception, match=r"(?i)protobuf"):
        build_apart(b"not a graph", [runtime.CPU], {}, tmp_path / "other")
    assert [each.parent for each in tmp_path.rglob("built")] == [tmp_path]


def inputs_for(model):
    images, altitude = feed_for()
    images |= Fuser().blank_images(16, 4, 64)
    keep = {"keep": np.ones(model.card.dropout_shape(2, 64))}
    return {name: each[None] for name, each in images.items()} | constants(model, altitude) | keep


@pytest.mark.parametrize("name", SHIPPED)
def test_with_fixed_sizes_every_node_is_one_that_the_gpu_providers_run(name, tmp_path):
    onnx, ort, model = pytest.importorskip("onnx"), runtime.onnxruntime(), Model.load(name)
    shapes = {key: value.shape for key, value in inputs_for(model).items()}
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


def test_a_shape_that_was_pushed_out_is_no_longer_ready():
    backend = bound_backend(Model.load("fast"))
    for width in (100, 600, 1100, 1600):
        backend.run(*feed_for(width))
    ready = [backend.is_ready((*feed_for()[1].shape, width), 0) for width in (100, 600, 1100, 1600)]
    assert ready == [False, True, True, True]
