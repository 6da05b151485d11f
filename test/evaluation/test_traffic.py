"""What `evaluate`, `view` and the clustering example make of things that move."""

import os
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from driving import BOXES, dense_scan, still
from support import ROOT, returns

pytest.importorskip("skimage")
from lidar_sr_ros import Upsampler
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.evaluation.run import evaluate
from lidar_sr_ros.experiments.drive import write_drive
from lidar_sr_ros.memory import free_space, scan_memory
from lidar_sr_ros.memory.earlier import Source
from lidar_sr_ros.memory.things.tracks import Verdict

QUICK = EvaluationOptions(masks=("confidence",), scans=6)
DETECTORS = "fast, for detectors"


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    """A van drives past a lidar at rest, at 8 m/s."""
    path = tmp_path_factory.mktemp("pole") / "bag"
    vans = (((6 + 0.8 * n, -3, -1.5), (11 + 0.8 * n, -1, 0.4)) for n in range(18))
    write_drive(path, (dense_scan(0, still, [*BOXES, van])[::4] for van in vans))
    return path


def test_a_lidar_at_rest_gets_a_verdict_with_moving_things_apart(pole):
    figures = evaluate([pole], replace(QUICK, scans=0)).figures
    ours, alone, pile = (figures["withheld_beams"][k] for k in (DETECTORS, "input alone", "pile"))
    assert figures["verdict"]["helps"]
    assert "The lidar stands" in figures["verdict"]["basis"]
    assert ours["standing"] > pile["standing"] + 0.3
    assert ours["moving"] > alone["moving"] + 0.3
    assert pile["false_points"] >= pile["left_behind"] > 50 > 10 * ours["left_behind"]


def test_it_catches_the_ghost_behind_a_following_car(real_data, monkeypatch):
    drive = [real_data / "sequences/kitti_town"]
    usual = evaluate(drive, QUICK).figures["later_scans"][DETECTORS]

    # A map that decides point by point keeps the bonnet, which the car then hides.
    standing_points = scan_memory.standing_points
    nothing = np.zeros(0, int)
    monkeypatch.setattr(
        scan_memory, "standing_points", lambda *given: standing_points(*given[:2], nothing, nothing)
    )
    monkeypatch.setattr(
        free_space, "verdicts_on_map", lambda xyz, *_: np.full(len(xyz.T), Verdict.STANDING, "u1")
    )
    evaluation = evaluate(drive, QUICK)
    faulty = evaluation.figures["later_scans"][DETECTORS]
    assert faulty["left_behind"] > 3 * usual["left_behind"] + 10
    assert evaluation.figures["verdict"]["method"] in (DETECTORS, "fast")


def test_the_pictures_show_the_layout_that_the_verdict_recommends(tmp_path):
    write_drive(tmp_path / "bag", (dense_scan(index)[::4] for index in range(13)))
    evaluation = evaluate([tmp_path / "bag"], replace(QUICK, scans=0))
    assert evaluation.figures["verdict"]["method"] == DETECTORS
    assert all(Source.STANDING in each.source for each in (evaluation.shown, *evaluation.worst))


def components(file, entity, name):
    from rerun.chunk import RrdReader

    chunks = (each for each in RrdReader(file).stream() if each.entity_path == f"/world/{entity}")
    batches = [each.to_record_batch() for each in chunks]
    return [row for each in batches if name in each.schema.names for row in each[name].to_pylist()]


def test_view_saves_both_clouds_the_path_and_the_velocities_and_no_usage_data(pole, tmp_path):
    pytest.importorskip("rerun_bindings")
    file = tmp_path / "pole.rrd"
    home = {"XDG_CONFIG_HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    program = "import lidar_sr_ros.cli as c, os, sys; c.main(sys.argv[1:]); print(os.environ['CI'])"
    environment = {k: v for k, v in os.environ.items() if k != "CI"} | home
    words = [sys.executable, "-c", program, "view", pole, "--out", file]
    printed = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    assert printed.stdout.split("\n")[-3:] == [f"{file} has 18 scans", "1", ""]
    assert list(tmp_path.iterdir()) == [file]

    last = list(Upsampler(layout="annotated").run(pole))[-1].cloud
    shown = components(file, "lidar/upsampled", "Points3D:positions")
    np.testing.assert_array_equal(shown[-1], last.xyzi()[:, :3])
    inputs = components(file, "lidar/input", "Points3D:positions")
    assert len(inputs[-1]) == np.count_nonzero(last.points["source"] == 0)
    assert len(set(components(file, "lidar/upsampled", "Points3D:colors")[-1])) == 4
    (arrow,) = components(file, "lidar/tracks", "Arrows3D:vectors")[-1]
    carried = last.points[last.points["source"] == Source.MOVING][0]
    assert arrow == pytest.approx([carried["vx"], carried["vy"], 0])
    assert arrow[0] == pytest.approx(8, abs=0.5)
    assert len(components(file, "path", "LineStrips3D:strips")[0][0]) == len(shown) == 18


def test_view_names_its_problem_and_leaves_no_file(cli, pole, tmp_path, monkeypatch):
    pytest.importorskip("rerun_bindings")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "there is no display" in cli("view", pole)[1]
    assert cli("view", tmp_path / "missing", "--out", tmp_path / "out.rrd")[0] == 1
    assert not list(tmp_path.iterdir())


def test_the_example_makes_one_obstacle_of_a_person_whom_sixteen_beams_split():
    pytest.importorskip("pypatchworkpp")
    example = runpy.run_path(str(ROOT / "examples/clustering.py"))
    sparse = dense_scan(0, still, [((17, -0.4, -1.8), (17.4, 0.4, 0))])[::4]

    def found(cloud):
        clusters = example["clusters"](example["above_ground"](returns(cloud), 1.8), fewest=3)
        return [each for each in clusters if each[:, 2].max() > -1.5]

    (person,) = found(Upsampler()(sparse))
    assert person.mean(0)[:2] == pytest.approx((17, 0), abs=0.2)
    assert len(found(sparse)) > 1
