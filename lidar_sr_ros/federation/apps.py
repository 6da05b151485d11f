"""The app that Flower's SuperLink runs. It finds its work in a private folder of the command's."""

import json
import logging
import os
import threading
import time
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from lidar_sr_ros.errors import LidarSrError
from lidar_sr_ros.federation.plan import Plan
from lidar_sr_ros.federation.processes import JOB_FILE, LOG_FILE, WORK
from lidar_sr_ros.federation.server import federate
from lidar_sr_ros.training.checkpoint import Checkpoint

log = logging.getLogger(__name__)
# Flower wants an app for the vehicles too. They never fetch it.
BUNDLE = {
    "pyproject.toml": """\
[project]
name = "lidar-sr"
version = "1.0.0"
description = "Federated training of lidar_sr_ros"
license = "Apache-2.0"

[tool.flwr.app]
publisher = "lidarsr"

[tool.flwr.app.components]
serverapp = "lidar_sr_server:app"
clientapp = "lidar_sr_vehicle:app"
""",
    "lidar_sr_server.py": f"from {__name__} import server\napp = server()\n",
    "lidar_sr_vehicle.py": "from flwr.clientapp import ClientApp\napp = ClientApp()\n",
}


def _end_with(parent: int) -> None:
    """Exit when the parent has gone.

    Flower's own watch can hang, calling a SuperLink that was killed with it.
    """
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _work() -> Path:
    """Settle in this process, and give the folder, in which the log then goes too."""
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    work = Path(os.environ[WORK])
    package = logging.getLogger("lidar_sr_ros")
    package.addHandler(logging.FileHandler(work / LOG_FILE))
    package.setLevel(logging.INFO)
    return work


def server() -> ServerApp:
    """Make the app that runs all rounds that remain."""
    app = ServerApp()
    job = json.loads((_work() / JOB_FILE).read_text())

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        path = Path(job["checkpoint"])
        timeout = job["timeout"]
        began = time.monotonic()
        run = Checkpoint.load(path)
        log.info("waiting up to %g s for %d vehicles", timeout, job["vehicles"])
        while (
            len(list(grid.get_node_ids())) < job["vehicles"] and time.monotonic() < began + timeout
        ):
            time.sleep(0.5)
        try:
            federate(grid, Plan(**job["plan"]), run, timeout, lambda: run.save(path))
        except LidarSrError as error:
            log.error("%s", error)

    return app
