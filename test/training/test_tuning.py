import shlex

import numpy as np
import pytest
from driving import dense_scan
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.recfunctions import repack_fields

pytest.importorskip("torch")
from lidar_sr_ros.cli import parser
from lidar_sr_ros.cli.arguments import given_options
from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.experiments.drive import write_drive
from lidar_sr_ros.inference.calibration import calibrated
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.inference.weights import restore
from lidar_sr_ros.training import checking
from lidar_sr_ros.training.recipe import PAPER_SCHEDULE, Recipe
from lidar_sr_ros.training.recorded import load, split
from lidar_sr_ros.training.run import run
from lidar_sr_ros.training.synthetic import simulated_tasks


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    write_drive(path := tmp_path_factory.mktemp("tuning") / "bag", map(dense_scan, range(12)))
    return path


@given(st.integers(10, 10**6), st.floats(0.001, 0.5))
def test_the_held_out_stretch_is_the_end_and_a_gap_lies_before_it(total, share):
    taught, held = split(total, share)
    assert taught[0] == 0 < taught[-1] + 1 < held[0] <= held[-1] == total - 1


def test_only_a_bounded_sample_of_a_bag_is_kept(bag):
    recorded = load(Recipe(data=(str(bag),), most_scans=3))
    assert (len(recorded.scans[0]), len(recorded.held_out), recorded.seen) == (3, 2, [])
    np.testing.assert_allclose(recorded.scans[0][2].range, dense_scan(6)["range"] / 1000, atol=0.01)


def test_tuning_on_a_bag_recalibrates_and_says_when_it_did_harm(cli, tmp_path, bag):
    words = "--steps", 3, "--scans", 0, "--learning-rate", 0.03, "--out", tmp_path / "my.onnx"
    status, printed = cli("train", "--from", "fast", "--data", bag, *words)
    assert status == 0, printed
    assert "On 2 held-out scans" in printed
    assert "KEEP USING fast: the result is no better" in printed
    calibration = Model.load(str(tmp_path / "my.onnx")).card.calibration
    assert calibration != Model.load("fast").card.calibration
    assert (np.diff(calibration) > 0).all()


@pytest.mark.parametrize(
    ("after", "faults"),
    [
        ((0.72, 0.33, 0.01), []),
        ((0.72, 0.33, 0.012), ["has more points off the surface"]),
        ((0.72, 0.2, 0.005), ["is no better"]),
    ],
)
def test_the_verdict(after, faults):
    names = "recovered", "iou", "ghosts"
    figures = {"before": (0.7, 0.3, 0.01), "after": after}
    verdict = {k: {"confidence": dict(zip(names, v, strict=True))} for k, v in figures.items()}
    assert checking.faults(verdict) == faults


def test_a_calibration_holds_on_other_scans():
    network, sets = restore(Model.load("fast")), [simulated_tasks(6, seed) for seed in (1, 2)]
    fitted, true = (
        checking.calibration(checking.predictions(network, tasks, masked=True), tasks)
        for tasks in sets
    )
    scores = np.linspace(0.3, 0.97, 10)
    assert np.abs(calibrated(scores, fitted) - calibrated(scores, true)).max() < 0.1
    assert np.abs(scores - calibrated(scores, true)).max() > 0.15


@pytest.mark.parametrize(
    "given", [PAPER_SCHEDULE, {"start": "paper", "data": ("a b",), "scans": 800}]
)
def test_the_recorded_command_asks_for_the_same_recipe(given):
    recipe = Recipe.asked(given)
    args = parser().parse_args(shlex.split(recipe.command())[1:])
    assert Recipe.asked(given_options(args, Recipe)) == recipe
    assert recipe.architecture == "paper"


def test_other_files_beside_a_recording_do_not_replace_or_spoil_it(tmp_path):
    dense, images, clouds = dense_scan(0), tmp_path / "images", tmp_path / "clouds"
    (clouds / "calibration").mkdir(parents=True)
    images.mkdir()
    np.savez(images / "0.npz", range_mm=dense["range"], altitude_deg=np.linspace(16, -16, 64))
    np.save(images / "poses.npy", np.eye(4))
    np.save(clouds / "0.npy", repack_fields(dense))
    np.savez(clouds / "calibration/mount.npz", pose=np.eye(4))
    recorded = load(Recipe(data=(str(images), str(clouds))))
    assert [[scan.range.shape for scan in each] for each in recorded.scans] == [[(64, 512)]] * 2


def test_few_beams_are_refused_or_leave_the_calibration_alone(tmp_path):
    for beams in (16, 32):
        write_drive(tmp_path / str(beams), [dense_scan(0)[:: 64 // beams]])
    with pytest.raises(RecordingError, match="has 16 beams"):
        load(Recipe(data=(str(tmp_path / "16"),)))
    recipe = Recipe(start="fast", data=(str(tmp_path / "32"),), scans=0, steps=1)
    verdict = run(recipe, tmp_path / "my.ckpt").verdict
    assert verdict["calibration"] == Model.load("fast").card.calibration
