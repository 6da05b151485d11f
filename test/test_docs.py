"""The manual is held to the code. A failure of a table prints the rows to paste."""

import re
import shlex

import figures
import numpy as np
import pytest
from driving import dense_scan
from support import ROOT, scan

from lidar_sr_ros.cli import parser
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.experiments.drive import write_drive
from lidar_sr_ros.federation import plan as fleet
from lidar_sr_ros.ros import launching
from lidar_sr_ros.ros.settings import NodeSettings
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.training.recipe import Recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def rows(definition, flags):
    for name, option in definition.options().items():
        if definition is EvaluationOptions and name in (*Settings.options(), "topic"):
            continue
        default = " ".join(map(str, option.default)) if option.many else str(option.default)
        default = f"`{default.lower() if option.kind is bool else default}`" if default else ""
        cells = (
            f"`{definition.flag(name) if flags else name}`",
            default,
            option.allowed(),
            option.help,
        )
        yield "| " + " | ".join(cells) + " |"


@pytest.mark.parametrize(
    ("page", "definition"),
    [
        ("settings", NodeSettings),
        ("evaluate", EvaluationOptions),
        *(("train", each) for each in (Recipe, fleet.VehicleLimits, fleet.Listener)),
    ],
)
def test_every_setting_has_its_row(page, definition):
    text = (ROOT / f"docs/{page}.md").read_text()
    missing = [row for row in rows(definition, page != "settings") if row not in text]
    assert not missing, "\n".join(missing)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def examples(language):
    """The manual's code blocks in that language, each with its page's name."""
    for page in PAGES:
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S):
            yield page.name, block


def commands(start):
    lines = (line for _, block in examples("sh") for line in block.replace("\\\n", "").splitlines())
    return [line for line in lines if line.startswith(start)]


@pytest.mark.parametrize("line", commands("lidar-sr "))
def test_every_command_has_only_options_that_exist(line):
    words = shlex.split(line, comments=True)[1:]
    assert parser().parse_args(words).command == words[0]


@pytest.mark.parametrize("line", commands("ros2 launch lidar_sr_ros "))
def test_every_launch_has_only_arguments_that_the_node_takes(line):
    _, _, _, file, *words = shlex.split(line, comments=True)
    arguments = dict(word.split(":=") for word in words)
    for drivers in ("sensor_hostname", "lidar_mode") if file == "ouster.launch.py" else ():
        arguments.pop(drivers, None)
    values = launching.from_arguments(arguments)
    launching.settings_of(values)
    assert (ROOT / "launch" / file).is_file()
    assert values.keys() == arguments.keys()


def run_example(page):
    (block,) = (block for name, block in examples("python") if name == page)
    exec(block, names := {})
    return names


def test_every_python_example_is_tested_here():
    assert [name for name, _ in examples("python")] == [
        "README.md",
        "evaluate.md",
        "python.md",
        "train.md",
    ]


def test_the_example_of_the_upsampler_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_drive(tmp_path / "my_bag", [dense_scan(index)[::4] for index in range(3)])
    np.save("scan.npy", points := scan())
    names = run_example("python.md")
    assert capsys.readouterr().out.splitlines() == ["0 [] []"] * 3
    assert names["dense"].shape == (128, points.shape[1])
    assert len(names["generated"]) > points.size


def test_the_readmes_program_gives_the_files_of_its_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_drive(tmp_path / "my_bag", [dense_scan(index)[::4] for index in range(4)])
    names = run_example("README.md")
    (command,) = re.findall(r"command `lidar-sr (.*?)` writes the same", PAGES[0].read_text())
    assert cli(*command.split())[0] == 0
    files = [np.fromfile(each, "f4") for each in sorted(tmp_path.glob("scans/*.bin"))]
    assert [each.tobytes() for each in names["clouds"]] == [each.tobytes() for each in files]
    np.testing.assert_allclose(np.loadtxt("scans/times.txt") * 1e9, names["stamps"])
    poses = np.loadtxt("scans/poses.txt").reshape(4, 3, 4)
    np.testing.assert_array_equal(poses, np.array(names["poses"])[:, :3])


def test_the_example_of_the_simulator_runs():
    pytest.importorskip("embreex")
    assert [each.shape for each in run_example("train.md")["clouds"]] == [(16, 1024)] * 20


def test_the_example_of_a_detector_gives_a_box():
    pytest.importorskip("shapely")
    from lidar_sr_ros.evaluation import boxes

    (row,) = run_example("evaluate.md")["detect"](np.zeros((1, 4), np.float32))
    assert boxes.parse(list(row), scored=True).kind == "car"


@pytest.mark.parametrize("page", figures.PAGES, ids=lambda page: page.name)
def test_the_figures_are_those_of_the_results_file(page):
    assert page.read_text() == figures.updated(page), "run python test/figures.py"
    assert figures.headline() in page.read_text()
