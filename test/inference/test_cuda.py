"""What needs a GPU, and a PyTorch that can use it."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from driving import dense_scan, driven
from support import generated, scan

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("PyTorch sees no GPU", allow_module_level=True)
from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import DeviceError
from lidar_sr_ros.experiments.drive import write_drive
from lidar_sr_ros.experiments.timing import agreement
from lidar_sr_ros.training import loop
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.export import export
from lidar_sr_ros.training.optimizer import Optimizer
from lidar_sr_ros.training.recipe import Recipe
from lidar_sr_ros.training.run import run

ON_GPU = {"backend": "torch", "device": "cuda"}


def test_the_gpu_is_used_without_a_setting():
    assert "CUDA" in Upsampler().predictor.provider


@pytest.mark.parametrize("beams", [64, 128, 256])
def test_a_drive_gives_the_cpus_clouds(beams):
    scans = [dense_scan(index) for index in range(6)]
    ours, theirs = (
        list(driven(scans, beams=beams, **each)) for each in (ON_GPU, {"device": "cpu"})
    )
    assert ours[-1][1].scans == 5
    assert min(agreement(a, b) for (a, _), (b, _) in zip(ours, theirs, strict=True)) > 0.999


@pytest.mark.parametrize("model", ["fast", "paper"])
@pytest.mark.parametrize("mask", ["none", "mc-dropout"])
def test_each_model_and_mask_gives_the_cpus_cloud(model, mask):
    points = scan(width=256)
    ours, theirs = (
        Upsampler(model=model, mask=mask, mc_passes=6, **each)(points)
        for each in (ON_GPU, {"device": "cpu"})
    )
    assert generated(ours).sum() > 2000
    assert agreement(ours, theirs) > 0.98


def test_changing_widths_neither_changes_a_cloud_nor_fills_the_gpu():
    upsampler = Upsampler(**ON_GPU)
    rounds, held = [], []
    for _ in range(4):
        rounds.append([upsampler(scan(width=width)) for width in (512, 1024, 1536, 2048)])
        held.append(torch.cuda.memory_allocated())
    assert all(agreement(a, b) == 1 for a, b in zip(rounds[0], rounds[-1], strict=True))
    assert held[-1] <= held[1]


def test_two_lidars_share_the_gpu_from_their_own_threads():
    scans = [dense_scan(index) for index in range(4)]

    def clouds(_):
        return [cloud for cloud, _ in driven(scans, **ON_GPU)]

    alone = clouds(0)
    with ThreadPoolExecutor(2) as pool:
        for together in pool.map(clouds, range(6)):
            assert all(agreement(a, b) == 1 for a, b in zip(alone, together, strict=True))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_copy_is_refused_with_the_remedy():
    upsampler = Upsampler(**ON_GPU)

    def use():
        with pytest.raises(DeviceError, match="warm_up=False"):
            upsampler(scan())

    child = multiprocessing.get_context("fork").Process(target=use)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("architecture", ["fast", "fusion", "paper"])
def test_training_learns_resumes_and_exports(tmp_path, monkeypatch, architecture):
    write_drive(tmp_path / "bag", map(dense_scan, range(6)))
    recipe = Recipe(architecture, steps=300, data=(str(tmp_path / "bag"),), scans=0, scales=(4,))
    path, step, calls = tmp_path / "run.ckpt", Optimizer.step, iter(range(50, -1000, -1))

    def interrupting(self, rate):
        if not next(calls):
            raise KeyboardInterrupt
        step(self, rate)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY", 0)
        patch.setattr(Optimizer, "step", interrupting)
        with pytest.raises(KeyboardInterrupt):
            run(recipe, path, "cuda")
    assert Checkpoint.load(path).step == 50
    finished = run(recipe, path, "cuda")
    assert np.isfinite(finished.losses).all()
    assert finished.losses[-1] < finished.losses[0]
    export(finished, tmp_path / "model.onnx")
    role = "memory_model" if architecture == "fusion" else "model"
    assert Upsampler(**{role: tmp_path / "model.onnx"}, **ON_GPU)(scan()).shape == (64, 1024)
