"""The one place that imports ONNX Runtime, so that its telemetry is off before it starts."""

import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from lidar_sr_ros.support.optional import missing

CPU = "CPUExecutionProvider"


def onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off, and return the module."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime as module
    except ModuleNotFoundError as error:
        raise missing(error) from error
    module.disable_telemetry_events()
    loaded: ModuleType = module
    return loaded


def session(
    graph: bytes,
    providers: list[Any] | None = None,
    sizes: Mapping[str, int] | None = None,
    *,
    optimize: bool = True,
) -> Any:
    """Open a session that has no threads of its own, and never falls back to another provider.

    `sizes` fixes named dimensions.
    """
    ort = onnxruntime()
    if providers and providers != [CPU] and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()  # finds CUDA and cuDNN that pip installed
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if providers in (None, [CPU]):  # planning one block for a run costs RAM, and gains no time
        options.enable_mem_pattern = False
    options.log_severity_level = 4  # errors come as exceptions
    for name, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(graph, options, providers or [CPU], enable_fallback=0)
