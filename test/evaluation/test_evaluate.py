import json
import re

import numpy as np
import pytest
from driving import BOXES, dense_scan, still
from support import scan, xyz

pytest.importorskip("skimage")
from lidar_sr_ros import Upsampler
from lidar_sr_ros.evaluation.metrics import Truth
from lidar_sr_ros.evaluation.verdict import verdict
from lidar_sr_ros.experiments.drive import write_drive

ALTITUDE = np.linspace(16, -16, 64)
DENSE = scan(ALTITUDE, 256)
WITHHELD = (np.arange(64) % 4 > 0)[:, None]


def evaluate(cli, folder, *words):
    status, printed = cli("evaluate", *words, "--out", folder / "report.html", "--overwrite")
    assert status == 0, printed
    return json.loads((folder / "report.json").read_text()), printed


def test_the_truth_itself_scores_perfectly():
    figures = Truth(xyz(DENSE), WITHHELD).compare(xyz(DENSE)).figures()
    best = dict.fromkeys(["recovered", "iou", "precision", "recall", "f1", "ssim", "epi"], 1)
    best |= dict.fromkeys(["ghosts", "phantoms", "chamfer", "mae", "mse"], 0)
    assert {name: figures[name] for name in best} == pytest.approx(best)


def test_a_patch_in_free_space_is_counted():
    output, patch = xyz(DENSE), np.s_[41:44, 60:66]
    output[patch] *= 6 / np.linalg.norm(output[patch], axis=-1, keepdims=True)
    comparison = Truth(xyz(DENSE), WITHHELD).compare(output)
    figures, wanted = comparison.figures(), (np.isfinite(DENSE["x"]) & WITHHELD).sum()
    assert (figures["phantoms"], figures["ghosts"], figures["recovered"]) == pytest.approx(
        (18, 18 / wanted, 1 - 18 / wanted)
    )
    assert figures["mae"] == pytest.approx(
        (DENSE["range"][patch] / 1000 - 6).sum() / DENSE.size, rel=1e-3
    )


def test_it_scores_what_the_pipeline_gives_and_writes_a_page_that_stands_alone(cli, tmp_path):
    bag = tmp_path / "<b>$x^$"
    write_drive(bag, [DENSE, DENSE[:, :0], DENSE, DENSE])
    report, printed = evaluate(cli, tmp_path, bag, "--ghost-limit", 0.05)
    expected = Truth(xyz(DENSE), WITHHELD).compare(xyz(Upsampler()(DENSE[::4]))).figures()
    assert report["methods"]["fast, mask confidence"]["mean"] == pytest.approx(
        expected, rel=0.01, abs=1e-3
    )
    assert list(report["methods"])[3:] == ["bilinear", "bicubic", "pile", "input alone"]
    assert (len(report["scans"]), len(report["skipped"])) == (3, 1)
    trade = report["confidence"]
    at_default = np.interp(trade["in_use"], trade["thresholds"], trade["recovered"])
    assert at_default == pytest.approx(expected["recovered"], abs=3e-3)
    page = (tmp_path / "report.html").read_text()
    assert "Suggested threshold" in page
    assert not re.search("ghost|phantom|trail", re.sub('src="[^"]*', "", page) + printed, re.I)
    assert "<b>$x" not in page
    assert "&lt;b&gt;$x" in page
    assert {source[:22] for source in re.findall(r'src="([^"]*)', page)} == {
        "data:image/png;base64,"
    }
    assert "--overwrite" in cli("evaluate", bag, "--out", tmp_path / "report.html")[1]


def test_sixteen_beams_are_halved_and_get_no_threshold(cli, tmp_path):
    write_drive(tmp_path / "bag", [DENSE[::4]] * 5)
    report, printed = evaluate(cli, tmp_path, tmp_path / "bag", "--scans", 2)
    assert (report["kept_beams"], report["restored_beams"], report["confidence"]["suggested"]) == (
        8,
        16,
        None,
    )
    assert [each["name"][-1] for each in report["scans"]] == ["0", "2"]
    assert "its figures do not carry over" in " ".join(printed.split())
    assert "every other one was withheld" in (tmp_path / "report.html").read_text()


def test_range_images_are_a_source(cli, tmp_path):
    np.savez(tmp_path / "scan.npz", range_mm=DENSE["range"], altitude_deg=ALTITUDE)
    report, _ = evaluate(cli, tmp_path, tmp_path / "scan.npz", "--models", "bilinear")
    assert report["methods"]["input alone"]["mean"]["precision"] == 1
    assert 0.4 < report["methods"]["bilinear"]["mean"]["recovered"] < 1


def test_the_default_model_keeps_its_accuracy_on_real_scans(cli, tmp_path, real_data):
    report, _ = evaluate(
        cli, tmp_path, *sorted((real_data / "score").iterdir()), "--masks", "confidence"
    )
    mean = report["methods"][report["main"]]["mean"]
    assert (
        mean["iou"] > 0.345,
        mean["chamfer"] < 0.5,
        mean["ghosts"] < 0.01,
        mean["recovered"] > 0.675,
    ) == (True,) * 4


def test_a_sixteen_beam_drive_gets_a_verdict_from_its_later_scans(cli, tmp_path):
    def scene(index):  # a van crosses the way, and leaves its trail in a pile
        van = ((18, 6 - index, -1.5), (20, 10 - index, 0.5))
        return dense_scan(index, boxes=[*BOXES, van])[::4]

    write_drive(tmp_path / "bag", map(scene, range(13)))
    report, printed = evaluate(cli, tmp_path, tmp_path / "bag", "--masks", "confidence")
    alone, pile, bilinear, ours = (
        report["later_scans"][name] for name in ("input alone", "pile", "bilinear", "fast")
    )
    assert alone["covered"] + 0.2 < pile["covered"] < ours["covered"] > bilinear["covered"]
    none, few, *many = (each["false_points"] for each in (alone, ours, pile, bilinear))
    assert 0 == none <= 3 * few < min(many)
    assert report["verdict"]["settings"] == {}
    assert "Upsampling helps here, and beats a pile" in printed
    assert "The worst places" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("scans", "cause"),
    [
        ([dense_scan(0)] * 3, "too short"),
        ([dense_scan(0, still)] * 12, "lidar stands"),
        ([scan(ALTITUDE, boxes=[])] * 12, "cannot be registered"),
    ],
    ids=["short", "slow", "open field"],
)
def test_what_later_scans_cannot_judge_is_judged_by_withheld_beams(cli, tmp_path, scans, cause):
    write_drive(tmp_path / "bag", [each[::4] for each in scans])
    report, _ = evaluate(cli, tmp_path, tmp_path / "bag", "--models", "bilinear", "--scans", 4)
    assert report["later_scans"] is None
    assert cause in report["verdict"]["basis"]
    assert report["withheld_beams"]["input alone"]["false_points"] == 0


@pytest.mark.parametrize(
    ("pile", "ours", "helps"),
    [((0.9, 5), (0.7, 200), False), ((0.3, 0), (0.7, 900), False), ((0.3, 0), (0.7, 20), True)],
    ids=["a pile is better", "too many false points", "at rest"],
)
def test_the_verdict_owns_up(pile, ours, helps):
    figures = {"input alone": (0.3, 0), "pile": pile, "fast": ours}
    rows = {
        name: {"covered": covered, "false_points": false, "added": 40_000, "moving": None}
        for name, (covered, false) in figures.items()
    }
    result = verdict(rows, "fast")
    assert (result["helps"], result["settings"]) == (helps, {} if helps else None)


@pytest.mark.parametrize("every", [1, 4], ids=["64 beams", "16 beams"])
def test_it_scores_the_very_clouds_that_upsample_writes(cli, tmp_path, every):
    """Of a late scan too, which draws on more scans than the pile has."""
    write_drive(tmp_path / "bag", (dense_scan(index)[::every] for index in range(26)))
    shared = "--mount", 0, 0, 1.8, 0, 0, 0, "--vehicle-box", -8, 8, -3, 3, -2, 0
    words = "--format", "npy", "--layout", "pv-rcnn", "--keep-beams", 16
    assert cli("upsample", tmp_path / "bag", tmp_path / "written", *words, *shared)[0] == 0
    words = "--scans", 2, "--masks", "confidence", "--export", tmp_path / "scored"
    report, _ = evaluate(cli, tmp_path, tmp_path / "bag", *words, *shared)
    scored = sorted((tmp_path / "scored/fast_mask_confidence_memory").iterdir())
    assert [each.name for each in scored] == ["000000.npy", "000013.npy"]
    for each in scored:
        assert each.read_bytes() == (tmp_path / "written" / each.name).read_bytes()
    if every == 1:
        upsampler = Upsampler(keep_beams=16, vehicle_box=shared[8:])
        cloud = list(upsampler.run(tmp_path / "bag"))[13].cloud.points
        expected = Truth(xyz(dense_scan(13)), WITHHELD).compare(xyz(cloud)).figures()
        assert report["scans"][1]["recovered"] == expected["recovered"]


def test_beams_that_lie_far_from_the_outputs_rows_are_aimed_at(cli, tmp_path):
    uneven = ALTITUDE + np.resize([0, 0.22, 0.44, 0.66], 64)
    write_drive(tmp_path / "bag", [scan(uneven, 256)])
    report, printed = evaluate(cli, tmp_path, tmp_path / "bag", "--masks", "confidence")
    assert "towards withheld beams" in printed
    assert report["methods"][report["main"]]["mean"]["recovered"] > 0.85
