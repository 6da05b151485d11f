import json
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, scan

from lidar_sr_ros.recordings import cloud_files

LIDAR_SR = sys.executable, "-m", "lidar_sr_ros.cli"


@pytest.mark.parametrize("way", ["over DDS", "through a bag"])
def test_the_demo_draws_its_picture(cli, tmp_path, way):
    pytest.importorskip("embreex")
    if way == "over DDS":
        pytest.importorskip("rclpy")
    status, printed = cli(
        "demo", "--out", tmp_path / "demo.png", *["--no-ros"] * (way != "over DDS")
    )
    assert status == 0
    assert way in printed
    assert "Of 30 simulated scans, 30 " in printed
    assert (tmp_path / "demo.png").stat().st_size > 50_000


def test_bench_reports_every_stage_with_its_ratios(cli, tmp_path):
    pytest.importorskip("onnx")
    options = [
        "--models",
        "fast",
        "--masks",
        "confidence",
        "--beams",
        64,
        "--columns",
        128,
        "--seconds",
        0.2,
    ]
    status, printed = cli(
        "bench", *options, "--devices", "cpu", "torch-cpu", "--json", tmp_path / "bench.json"
    )
    assert status == 0, printed
    report = json.loads((tmp_path / "bench.json").read_text())
    cpu, torch = report["cases"]
    assert list(cpu["ms"]) == ["project", "network", "memory", "points", "total"]
    assert (
        cpu["times_faster"]["published"]
        == report["baselines"]["published"]["ms"] / cpu["ms"]["total"]["p50"]
    )
    assert torch["agreement_with_cpu"] > 0.999
    assert report["baselines"]["published"]["weights"] == 111_744
    assert 30e6 < report["baselines"]["unet"]["weights"] < 36e6
    assert report["hardware"]["cores"] > 0
    assert "bag to bag" in printed


def test_a_missing_dependency_prints_its_install_command(tmp_path):
    cloud_files.write(tmp_path / "in.npy", scan())
    program = "import sys; sys.modules['onnxruntime'] = None; import lidar_sr_ros.cli.__main__"
    done = subprocess.run(
        [sys.executable, "-c", program, "upsample", "in.npy", "out.npy"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.startswith(
        "error: onnxruntime is not installed: it comes with the extra cpu"
    )


def test_a_wheel_runs_outside_the_checkout_and_asks_for_no_onnx_runtime(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "install", "log", "*.egg-info")
    )
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--ignore-installed",
    ]
    subprocess.run([*pip, "--prefix", prefix, source], check=True, capture_output=True)
    shutil.rmtree(source)
    (site,) = prefix.glob("lib/python*/site-packages")
    program = (
        "from lidar_sr_ros.inference.model import Model, locate;"
        "from lidar_sr_ros.ros.dds import config_file;"
        "Model.load('fast'), Model.load('paper'); print(locate('fast'), config_file('fastdds.xml'))"
    )
    found = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert [path.startswith(str(prefix)) for path in found.split()] == [True, True]
    assert os.access(prefix / "lib/lidar_sr_ros/upsample_node", os.X_OK)
    assert (prefix / "share/lidar_sr_ros/launch/upsample.launch.py").is_file()
    required = [
        line
        for line in next(site.glob("*.dist-info/METADATA")).read_text().splitlines()
        if line.startswith("Requires-Dist")
    ]
    assert not [
        line
        for line in required
        if "extra ==" not in line and ("onnx" in line or "torch" in line or "ros-" in line)
    ]


def test_the_version_is_the_packages():
    done = subprocess.run([*LIDAR_SR, "--version"], capture_output=True, text=True, check=True)
    assert f"<version>{done.stdout.strip()}</version>" in (ROOT / "package.xml").read_text()


@pytest.mark.parametrize("module", ["cli", "ros.main"])
def test_an_interrupt_while_the_libraries_load_is_quiet(module):
    if module != "cli":
        pytest.importorskip("rclpy")
    program = (
        "import runpy, signal, sys\n"
        "sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'numpy' and signal.raise_signal(2))\n"
        f"runpy.run_module('lidar_sr_ros.{module}', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert (done.stderr, done.returncode) == ("", 130 * (module == "cli"))


def test_a_python_without_the_libraries_hands_over_to_the_packages_environment(tmp_path):
    (python := tmp_path / "bin/python").parent.mkdir()
    python.write_text(
        f'#!/bin/sh\necho handed over; exec {sys.executable} -m lidar_sr_ros.cli "$5"'
    )
    python.chmod(0o755)
    bare = [sys.executable, "-S", "-m", "lidar_sr_ros.cli", "--version"]  # -S hides site-packages
    environment = os.environ | {"LIDAR_SR_VENV": str(tmp_path)}
    done = subprocess.run(
        bare, cwd=ROOT, env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("handed over\n0.")
