"""Files of every released format. They must open in every later release: never regenerate them."""

from dataclasses import replace
from pathlib import Path

import pytest
from driving import START, TICK, WITH_ODOMETRY, dense_scan, vehicle_pose
from support import generated, scan

from lidar_sr_ros import Upsampler

HERE = Path(__file__).parent


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
@pytest.mark.parametrize(
    ("version", "points", "confidence"),
    [(1, 20788, 0.9947), (2, 20700, 0.9559), *((each, 20700, 0.9559) for each in (3, 4, 5))],
)
def test_a_stored_model_gives_the_same_cloud(version, points, confidence, backend):
    pytest.importorskip(backend)
    cloud = Upsampler(model=HERE / f"format_{version}.onnx", backend=backend, device="cpu")(scan())
    new = cloud["confidence"][generated(cloud)]
    assert (len(new), new.mean()) == pytest.approx((points, confidence), rel=0.002)


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
@pytest.mark.parametrize(("version", "points"), [(2, 18458), (3, 18508), (4, 18529), (5, 18517)])
def test_a_stored_memory_network_gives_the_same_cloud(backend, version, points):
    pytest.importorskip(backend)
    models = {
        "model": HERE / f"format_{version}.onnx",
        "memory_model": HERE / f"format_{version}_memory.onnx",
    }
    upsampler = Upsampler(backend=backend, device="cpu", **models, **WITH_ODOMETRY)
    for index in range(4):
        for seconds in (index / 10, index / 10 + 0.09):
            upsampler.add_pose(*vehicle_pose(seconds))
        (cloud,) = upsampler.process(dense_scan(index)[::4], START + index * TICK).values()
    assert generated(cloud.points).sum() == pytest.approx(points, abs=10)


@pytest.mark.parametrize("path", sorted(HERE.glob("*.ckpt")), ids=lambda path: path.name)
def test_a_stored_checkpoint_resumes(path, tmp_path):
    pytest.importorskip("torch")
    from lidar_sr_ros.training.checkpoint import Checkpoint
    from lidar_sr_ros.training.run import run

    stored = Checkpoint.load(path)
    stored.recipe = replace(stored.recipe, steps=stored.step + 1, scans=2, data=())
    stored.save(tmp_path / "longer.ckpt")
    assert run(stored.recipe, tmp_path / "longer.ckpt", "cpu").step == stored.step + 1
