"""Two published networks with random weights, timed in plain ONNX Runtime. Speeds are ratios to them."""

import time
from itertools import pairwise

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from lidar_sr_ros.inference import runtime


class _Graph:
    """Builds a chain of operators, and counts its weights and arithmetic."""

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = [1, 1, rows, columns]
        self.weights = 0
        self.flop = 0
        self._nodes = list[NodeProto]()
        self._tensors = dict[str, TensorProto]()

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))  # type: ignore[arg-type]
        return name

    def kernel(self, shape: tuple[int, int], pixels: int, name: str = "") -> str:
        name = name or f"w{len(self._nodes)}"
        size = 9 * shape[0] * shape[1]
        self.flop += 2 * size * pixels
        if name not in self._tensors:
            values = np.random.default_rng(0).standard_normal((*shape, 3, 3), np.float32)
            self._tensors[name] = numpy_helper.from_array(
                values / np.float32(2 * max(shape) ** 0.5), name
            )
            self.weights += size
        return name

    def conv(self, x: str, inputs: int, outputs: int, pixels: int, name: str = "") -> str:
        return self.op("Conv", x, self.kernel((outputs, inputs), pixels, name), pads=[1] * 4)

    def up(self, x: str, inputs: int, outputs: int, pixels: int, across: int) -> str:
        steps = {"strides": [2, across], "pads": [1] * 4, "output_padding": [1, across - 1]}
        return self.op(
            "Relu", self.op("ConvTranspose", x, self.kernel((inputs, outputs), pixels), **steps)
        )

    def seconds(self, threads: int, providers: list[str]) -> float:
        """Time the graph, and return the median of a few runs."""
        ends = [[helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)]]
        ends.append(
            [helper.make_tensor_value_info(self._nodes[-1].output[0], TensorProto.FLOAT, None)]
        )
        graph = helper.make_graph(
            self._nodes, "baselines", ends[0], ends[1], list(self._tensors.values())
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        options = runtime.onnxruntime().SessionOptions()
        options.intra_op_num_threads = threads
        session = runtime.onnxruntime().InferenceSession(
            model.SerializeToString(), options, providers
        )
        feed = {"x": np.random.default_rng(0).random(self.shape, np.float32)}
        marks = []
        for _ in range(7):
            session.run(None, feed)
            marks.append(time.perf_counter())
        return float(np.median(np.diff(marks)))


def published(columns: int) -> _Graph:
    """Build FOTV-HQS's convolutions at 64 beams, which are six passes of its five-layer denoiser."""
    graph = _Graph(64, columns)
    x = "x"
    for _ in range(6):
        for layer, (inputs, outputs) in enumerate(pairwise((1, 64, 64, 64, 64, 1))):
            x = graph.conv(x, inputs, outputs, 64 * columns, f"layer{layer}")
            x = graph.op("Relu", x) if outputs > 1 else x
    return graph


def unet(columns: int) -> _Graph:
    """Build the U-Net of LiDAR-SR (Shan et al., 2020) at x4, with its normalisation folded in."""
    graph = _Graph(16, columns)
    pixels = 64 * columns

    def block(x: str, inputs: int, outputs: int, level: int) -> str:
        for width in (inputs, outputs):
            x = graph.op("Relu", graph.conv(x, width, outputs, pixels >> 2 * level))
        return x

    x = block(graph.up(graph.up("x", 1, 64, pixels // 4, 1), 64, 64, pixels // 2, 1), 64, 64, 0)
    skips = []
    for level in range(1, 5):
        skips.append(x)
        x = block(
            graph.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]),
            32 << level,
            64 << level,
            level,
        )
    for level in reversed(range(4)):
        x = graph.up(x, 128 << level, 64 << level, pixels >> 2 * (level + 1), 2)
        x = block(graph.op("Concat", x, skips.pop(), axis=1), 128 << level, 64 << level, level)
    graph.conv(x, 64, 1, pixels)
    return graph


def measure(columns: int, threads: int) -> dict[str, dict[str, float]]:
    """Return the time on the CPU, the weights and the arithmetic of both networks."""
    graphs = {"published": published(columns), "unet": unet(-(-columns // 16) * 16)}
    return {
        name: {
            "ms": 1000 * graph.seconds(threads, [runtime.CPU]),
            "weights": graph.weights,
            "gflop": graph.flop / 1e9,
        }
        for name, graph in graphs.items()
    }
