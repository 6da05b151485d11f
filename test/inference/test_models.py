import json
import re
import subprocess
import sys

import numpy as np
import pytest
from support import generated, scan, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import DeviceError, ModelError
from lidar_sr_ros.inference import classical, devices, runtime
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.inference.model import SHIPPED, Model, locate


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_describe_themselves_and_name_no_path(name):
    card, graphs = Model.load(name).card, Model.load(name).graphs
    name = "fusion" if name == "memory" else name
    assert (card.architecture, card.scales) == (name, [2, 4, 8, 16])
    assert card.training[0]["command"].startswith(f"lidar-sr train --architecture {name}")
    assert "/" not in json.dumps(card.training)
    assert not any(b".py" in graph and b"site-packages" in graph for graph in graphs.values())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "no ONNX model"),
        (lambda data: data[:100_000] + bytes([data[100_000] ^ 1]) + data[100_001:], "damaged"),
        (lambda data: data.replace(b"lidar_sr.card", b"other_sr.card"), "not a lidar_sr_ros model"),
        (
            lambda data: re.sub(rb'"format_version": \d', b'"format_version": 9', data),
            "format 9: upgrade",
        ),
    ],
)
def test_a_damaged_model_is_refused_in_one_line(tmp_path, damage, cause):
    path = tmp_path / "model.onnx"
    path.write_bytes(damage(locate("fast").read_bytes()))
    with pytest.raises(ModelError, match=cause) as error:
        Upsampler(model=path)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_dropout_passes_differ_and_follow_the_seed(model):
    def spread(seed):
        upsampler = Upsampler(model=model, mask="mc-dropout", mc_passes=3, seed=seed, warm_up=False)
        return upsampler.upsample(upsampler.project(scan(width=64))).prediction.spread

    first = spread(1)
    assert first.max() > 0.01
    np.testing.assert_array_equal(first, spread(1))
    assert not np.array_equal(first, spread(2))


def test_mc_dropout_keeps_what_is_within_its_threshold(clean):
    counts = [
        generated(Upsampler(mask="mc-dropout", mc_threshold=t)(clean[0])).sum()
        for t in (0, 0.002, 0.03, 1)
    ]
    assert counts[0] < counts[1] < counts[2] < counts[3]


def test_each_model_gets_the_best_mask_it_has():
    upsamplers = [Upsampler(model=name, warm_up=False) for name in ("fast", "paper", "bicubic")]
    assert [each.predictor.mask(each.settings) for each in upsamplers] == [
        "confidence",
        "mc-dropout",
        "none",
    ]


@pytest.mark.parametrize("threads", [1, 5])
def test_strips_leave_no_seam(clean, threads):
    same = np.isclose(
        xyz(Upsampler(threads=threads)(clean[0])), xyz(clean[1]), atol=1e-3, equal_nan=True
    )
    assert same.mean() > 0.9999


def test_bilinear_is_exact_on_lines_and_bicubic_on_parabolas():
    rows = np.arange(0, 8, 0.25, dtype=np.float32).reshape(8, 4, 1)
    np.testing.assert_allclose(
        classical.interpolate("bilinear", 3 * rows[:, 0], 4)[:-1], 3 * rows[:-1, 1:]
    )
    np.testing.assert_allclose(
        classical.interpolate("bicubic", rows[:, 0] ** 2, 4)[1:-2], rows[1:-2, 1:] ** 2
    )


@pytest.mark.parametrize("spoilt", [np.nan, np.inf])
def test_a_device_that_returns_what_is_not_finite_is_an_error(clean, spoilt):
    upsampler = Upsampler()
    projected = upsampler.project(clean[0])
    projected.dense.altitude[5, 2] = spoilt
    with pytest.raises(DeviceError, match="not finite"), np.errstate(invalid="ignore"):
        upsampler.upsample(projected)


def test_nothing_lies_between_two_empty_beams_whatever_a_network_says():
    measured = np.array([[10, 0], [0, 0], [0, 10], [10, 10]], np.float32)
    outputs = {"range": np.full((4, 3, 2), 10, np.float32)}
    kept = Prediction.of("none", outputs, measured, (0.5, 100)).masked().range.any(1)
    assert kept.tolist() == [[True, False], [False, True], [True, True], [True, True]]


no_gpu = pytest.mark.skipif(devices.has_nvidia_gpu(), reason="this machine has a GPU")


@no_gpu
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_device_that_cannot_run_is_an_error_with_the_remedy(device):
    with pytest.raises(DeviceError, match=f"device {device} cannot run.*onnxruntime-gpu"):
        Upsampler(device=device)


@no_gpu
def test_auto_names_its_provider_and_warns_of_an_unused_gpu(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    Upsampler()
    assert "runs on CPUExecutionProvider" in caplog.text
    assert "unused" not in caplog.text
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Upsampler().predictor.provider == runtime.CPU
    assert "NVIDIA GPU is left unused" in caplog.text


def test_a_vehicle_needs_no_heavy_library_and_telemetry_is_off_before_the_runtime_loads():
    program = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "0"
class Guard:
    def find_spec(self, name, *_):
        assert name not in ("torch", "onnx", "rosbags", "tqdm", "matplotlib"), name
        if name == "scipy":  # Numba tries it
            raise ModuleNotFoundError(name)
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.meta_path.insert(0, Guard())
from lidar_sr_ros import Upsampler
import importlib.util, lidar_sr_ros.cli
if importlib.util.find_spec("rclpy"):
    import lidar_sr_ros.ros.node
print(Upsampler(device="cpu").predictor.provider)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True).strip() == runtime.CPU
    )
