import json

import pytest
from driving import dense_scan

pytest.importorskip("torch")
from lidar_sr_ros.experiments.drive import write_drive


@pytest.fixture
def reproduce(cli, tmp_path):
    write_drive(tmp_path / "bag", [dense_scan(0)[:, ::4]])

    def run(name, *words):
        words += "--score", tmp_path / "bag", "--scans", 5, "--out", tmp_path
        status, printed = cli("reproduce", name, *words)
        assert status == 0, printed
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return json.loads((tmp_path / f"{name}.json").read_text()), printed

    return run


def test_comparison_gives_the_papers_figures_beside_ours(reproduce):
    figures, printed = reproduce("comparison", "--architectures", "fl-sr", "--minutes", 0.005)
    assert {name: list(each) for name, each in figures.items()} == {
        name: ["4", "16"] for name in ("bilinear", "bicubic", "fl-sr")
    }
    assert f"{figures['fl-sr']['4']['mae'] / 100:.4f} (0.0223)" in printed


def test_sensitivity_starts_from_each_value_and_can_fix_alpha(reproduce):
    figures, _ = reproduce("sensitivity", "--steps", 2)
    assert figures["--alpha 1.0 --fixed-alpha"]["alpha"] == 1
    assert 0 < abs(figures["--alpha 0.4"]["alpha"] - 0.4) < 0.01
    assert figures["--beta 0.1"]["beta"] == pytest.approx(0.1, rel=0.01)


def test_federated_compares_three_schemes(reproduce):
    pytest.importorskip("flwr")
    words = "--architectures", "unet-small", "--rounds", 2, "--steps", 1
    figures, printed = reproduce("federated", *words)
    assert [len(figures["unet-small"][key]) for key in ("rounds", "alone")] == [2, 5]
    assert f"{figures['unet-small']['centralised']['mae'] / 100:.4f} (0.0336)" in printed
