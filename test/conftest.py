import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # tests run side by side
os.environ["CI"] = "1"  # which switches off Rerun's usage data
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("quick")


def pytest_sessionfinish(session):
    """With LIDAR_SR_SKIPS, fail on a skip that is not listed for that environment."""
    environment = os.environ.get("LIDAR_SR_SKIPS")
    if not environment or hasattr(session.config, "workerinput"):
        return
    lines = (Path(__file__).parent / "allowed_skips.txt").read_text().splitlines()
    rules = [line.partition(": ") for line in lines if not line.startswith("#")]
    allowed = [reason for where, _, reason in rules if environment in where.split()]
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", []):
        if not any(reason in report.longrepr[2] for reason in allowed):
            reporter.write_line(f"\nthis skip is not listed: {report.nodeid}: {report.longrepr[2]}")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("LIDAR_SR_DATA", "no such folder")).resolve()
    if not (folder / "formats").is_dir():
        pytest.skip("LIDAR_SR_DATA names no folder of real recordings")
    return folder


@pytest.fixture(scope="session")
def clean():
    """A street scan as an Ouster driver writes it, and its default output."""
    from support import scan

    from lidar_sr_ros import Upsampler

    points = scan()
    return points, Upsampler()(points)


@pytest.fixture
def cli(capfd):
    """Runs lidar-sr in this process: (exit status, what it printed)."""
    import logging

    from lidar_sr_ros.cli import main

    def run(*words):
        status = main([str(word) for word in words])
        return status, "".join(capfd.readouterr())

    yield run
    package = logging.getLogger("lidar_sr_ros")
    package.handlers, package.propagate = [], True
