from dataclasses import replace

import numpy as np
import pytest
from driving import dense_scan
from support import generated, scan

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import ModelError, RecordingError, SettingError
from lidar_sr_ros.experiments.drive import write_drive
from lidar_sr_ros.inference.cpu import CpuBackend
from lidar_sr_ros.inference.gpu import GpuBackend
from lidar_sr_ros.inference.model import SHIPPED, Model
from lidar_sr_ros.inference.predictor import dropout_factors
from lidar_sr_ros.inference.weights import restore
from lidar_sr_ros.networks.fusion import Fusion
from lidar_sr_ros.support.threads import Threads
from lidar_sr_ros.training import loop, sharing
from lidar_sr_ros.training.batches import Batches
from lidar_sr_ros.training.checking import drive_figures
from lidar_sr_ros.training.checkpoint import Checkpoint
from lidar_sr_ros.training.drives import simulate_for
from lidar_sr_ros.training.export import TOLERANCE, disagreement
from lidar_sr_ros.training.recipe import Recipe
from lidar_sr_ros.training.recorded import load
from lidar_sr_ros.training.run import run


@pytest.fixture
def data(tmp_path):
    altitude = np.linspace(16, -16, 64)
    np.savez(tmp_path / "street.npz", range_mm=scan(altitude)["range"], altitude_deg=altitude)
    return {"data": (str(tmp_path),), "scans": 0, "scales": (4,)}


def test_training_lowers_the_loss(tmp_path, data):
    recipe = Recipe(steps=40, **data)
    batch = Batches(recipe, [], load(recipe).scans)(999, 8, 128)

    def loss(steps):
        network = run(Recipe(steps=steps, **data), tmp_path / f"{steps}.ckpt").network()
        return network.training_loss(batch)[0]

    assert loss(40) < 0.5 * loss(1)


def test_a_memory_network_learns_from_a_drive(tmp_path):
    write_drive(tmp_path / "bag", map(dense_scan, range(6)))
    data = {"data": (str(tmp_path / "bag"),), "scans": 0, "scales": (4,)}
    recipe = Recipe("fusion", steps=1, **data)
    batch = Batches(recipe, [], load(recipe, Fusion.evidence).scans)(999, 16, 64)

    def loss(steps):
        network = run(Recipe("fusion", steps=steps, **data), tmp_path / f"{steps}.ckpt").network()
        return network.training_loss(batch)[0]

    assert loss(60) < 0.7 * loss(1)


def test_a_memory_network_is_checked_on_a_whole_drive_that_it_did_not_learn_from(tmp_path):
    for name, count in (("first", 6), ("second", 5)):
        write_drive(tmp_path / name, map(dense_scan, range(count)))
    data = str(tmp_path / "first"), str(tmp_path / "second")
    both = load(Recipe("fusion", data=data, scales=(4,), holdout=0.0), Fusion.evidence)
    recorded = load(Recipe("fusion", data=data, scales=(4,)), Fusion.evidence)
    assert [len(each) for each in both.scans] == [
        *map(len, recorded.scans),
        len(recorded.held_drives),
    ]
    figures = drive_figures(restore(Model.load("memory")), recorded.held_drives)
    assert figures["recovered"] > 0.7
    assert figures["astray"] < 0.05


@pytest.mark.parametrize("evidence", [0, Fusion.evidence])
def test_other_processes_simulate_what_this_one_would(monkeypatch, evidence):
    monkeypatch.setattr(sharing, "_SCANS_A_SHARE", 2)
    monkeypatch.setattr(sharing, "_DRIVE_SCANS_A_SHARE", 2)
    scans, own = (
        list(sharing.simulate_in_shares(evidence, 3, 5)),
        next(simulate_for(evidence, 2, 5)),
    )
    assert len({each.range.tobytes() for each in scans}) == 3
    np.testing.assert_array_equal(scans[0].range, own.range)
    for name, image in own.images.items():
        theirs = scans[0].images[name]
        assert getattr(theirs, "make", None) is getattr(image, "make", None)
        np.testing.assert_allclose(theirs.take(np.arange(9), -1), image.take(np.arange(9), -1))


def test_a_retired_architecture_begins_no_new_run(tmp_path):
    with pytest.raises(SettingError, match="--architecture fusion"):
        run(Recipe("memory", steps=1), tmp_path / "old.ckpt")


@pytest.mark.parametrize("architecture", ["fast", "paper"])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, data, monkeypatch, architecture):
    recipe = Recipe(architecture, steps=4, pretrain=0.2, **data)
    whole, draw = run(recipe, tmp_path / "whole.ckpt", "cpu"), Batches.__call__

    def interrupting(self, step, *sizes):
        if step == 2:
            raise KeyboardInterrupt
        return draw(self, step, *sizes)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY", 0)
        patch.setattr(Batches, "__call__", interrupting)
        with pytest.raises(KeyboardInterrupt):
            run(recipe, tmp_path / "parts.ckpt", "cpu")
    assert Checkpoint.load(tmp_path / "parts.ckpt").step == 2
    with pytest.raises(SettingError, match="repeat those options"):
        run(Recipe(architecture, steps=5, **data), tmp_path / "parts.ckpt")
    torch.testing.assert_close(
        run(recipe, tmp_path / "parts.ckpt", "cpu").weights, whole.weights, rtol=0, atol=0
    )


def test_train_goes_on_from_a_shipped_model_and_makes_one_that_runs(cli, tmp_path):
    out = tmp_path / "mine.onnx"
    status, printed = cli(
        "train",
        "--from",
        "fast",
        "--steps",
        2,
        "--scans",
        2,
        "--scales",
        2,
        4,
        "--learning-rate",
        1e-5,
        "--out",
        out,
    )
    assert status == 0, printed
    model = Model.load(str(out))
    assert model.card.training[:-1] == Model.load("fast").card.training
    torch.testing.assert_close(
        restore(model).state_dict(),
        Checkpoint.load(out.with_suffix(".ckpt")).weights,
        rtol=0,
        atol=0,
    )
    assert generated(Upsampler(model=out)(scan())).sum() > 10_000
    with pytest.raises(ModelError, match="not by 16"):
        Upsampler(model=out, beams=256)(scan())
    assert "--overwrite" in cli("export", out.with_suffix(".ckpt"), out)[1]


def test_export_keeps_papers_weights_whole(cli, tmp_path, data):
    checkpoint = run(Recipe("paper", steps=1, **data), tmp_path / "paper.ckpt", "cpu")
    assert cli("export", tmp_path / "paper.ckpt", tmp_path / "paper.onnx")[0] == 0
    model = Model.load(str(tmp_path / "paper.onnx"))
    torch.testing.assert_close(restore(model).state_dict(), checkpoint.weights, rtol=0, atol=0)
    assert set(model.graphs) == {"whole", "passes", "whole.half", "passes.half"}
    for name in ("whole.half", "passes.half"):
        graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.graphs[name])).graph
        kinds = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
        for operator, kind in (("Conv", "FLOAT16"), ("MatMul", "FLOAT")):  # MatMul has the ranges
            found = {kinds[node.output[0]] for node in graph.node if node.op_type == operator}
            assert found == {onnx.TensorProto.DataType.Value(kind)}
        assert {kinds[each.name] for each in graph.output} == {onnx.TensorProto.FLOAT}
    ranges = scan(width=64)["range"] / np.float32(1000)
    feed = {"measured": ranges}, np.linspace(0.3, -0.3, 64, dtype="f4").reshape(16, 4)
    keep = dropout_factors(0, model.card.dropout_shape(2, 64), model.card.dropout)
    half, full = GpuBackend(model, "cpu"), CpuBackend(model, Threads())
    for each in (None, keep):
        got, expected = (backend.run(*feed, each)["range"] for backend in (half, full))
        np.testing.assert_allclose(got, expected, rtol=0.02, atol=0.02)
        assert (got != expected).any()


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_graphs_still_match_the_source_of_their_networks(name):
    assert disagreement(Model.load(name)) < TOLERANCE


def test_rounding_at_an_undecided_pixel_refuses_no_model():
    model = Model.load("fast")
    assert max(disagreement(model, seed) for seed in range(12)) < TOLERANCE / 8


def test_a_halo_that_is_too_narrow_is_found():
    model = Model.load("fast")
    assert disagreement(replace(model, card=replace(model.card, halo=16))) > TOLERANCE


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"format_version": 1, "recipe": Trap()}, tmp_path / "bad.ckpt")
    with pytest.raises(ModelError, match="not a lidar-sr checkpoint"):
        Checkpoint.load(tmp_path / "bad.ckpt")
    assert not (tmp_path / "sprung").exists()


def test_a_bad_range_image_is_named(tmp_path):
    np.savez(tmp_path / "flipped.npz", range_mm=np.ones((64, 9)), altitude_deg=np.arange(64))
    with pytest.raises(RecordingError, match=r"flipped\.npz.*top beam first"):
        load(Recipe(data=(str(tmp_path),)))
