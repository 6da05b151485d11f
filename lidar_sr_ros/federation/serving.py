"""A real fleet's server: a SuperLink on loopback, behind the gateway."""

import json
import logging
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from lidar_sr_ros.errors import FleetError, SettingError
from lidar_sr_ros.federation import apps, keys
from lidar_sr_ros.federation.gateway import gateway
from lidar_sr_ros.federation.plan import Listener, Plan
from lidar_sr_ros.federation.processes import JOB_FILE, child, free_port, last_words, workplace
from lidar_sr_ros.training.checkpoint import Checkpoint

log = logging.getLogger(__name__)
_START_UP = 120.0  # seconds


def _flwr(work: Path, *words: object, meanwhile: Callable[[], None] = lambda: None) -> None:
    with (work / "flwr.log").open("w+") as output:
        with child(work, "flwr", *words, stdout=output) as process:
            while process.poll() is None:
                meanwhile()
                time.sleep(0.1)
        output.seek(0)
        if process.returncode:
            raise FleetError(f"flwr {words[0]} failed: {last_words(output.read())}")


def _wait_for(port: int, superlink: "subprocess.Popen[str]", output: Path) -> None:
    deadline = time.monotonic() + _START_UP
    while superlink.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.2)
    raise FleetError(f"the SuperLink did not start: {last_words(output.read_text())}")


def serve(folder: Path, listener: Listener, plan: Plan, run: Checkpoint, path: Path) -> Checkpoint:
    """Take `run` through its rounds, saved at `path`, with the vehicles that `folder` admits."""
    authority, certificate, key, admitted = keys.found(
        folder, keys.AUTHORITY, keys.CERTIFICATE, keys.KEY, keys.ADMITTED
    )
    if not (vehicles := [keys.public_key(each) for each in sorted(admitted.glob("*.pub"))]):
        raise SettingError(f"{admitted} admits no vehicle: add some with `lidar-sr federate keys`")
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    with (
        socket.create_server((listener.host, listener.port), family=family) as listening,
        workplace() as (work, relay),
        (work / "superlink.log").open("w") as output,
    ):
        run.save(path)
        port = free_port()
        bundle = work / "bundle"
        bundle.mkdir()
        for name, text in apps.BUNDLE.items():
            (bundle / name).write_text(text)
        (work / "config.toml").write_text(
            f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "127.0.0.1:{port}"\n'
            f"root-certificates = {json.dumps(str(authority), ensure_ascii=False)}\n"
        )
        job = {
            "checkpoint": str(path.resolve()),
            "plan": asdict(plan),
            "vehicles": len(vehicles),
        }
        (work / JOB_FILE).write_text(json.dumps(job | {"timeout": listener.timeout}))
        words = ["--host", "127.0.0.1", "--port", port, "--enable-supernode-auth"]
        words += [
            "--ssl-ca-certfile",
            authority,
            "--ssl-certfile",
            certificate,
            "--ssl-keyfile",
            key,
        ]
        with child(work, "flower-superlink", *words, stdout=output) as superlink:
            _wait_for(port, superlink, Path(output.name))
            for public in dict.fromkeys(vehicles):
                (work / "vehicle.pub").write_bytes(public)
                _flwr(work, "supernode", "register", work / "vehicle.pub")

            def watch() -> None:
                relay()
                if superlink.poll() is not None:
                    raise FleetError("the SuperLink ended; the same command resumes")

            with gateway(listening, f"https://127.0.0.1:{port}", authority, certificate, key):
                log.info("listening on %s, port %d", listener.host, listener.port)
                _flwr(work, "run", bundle, "--stream", meanwhile=watch)
        relay()
        run = Checkpoint.load(path)
        if run.step < plan.rounds:
            cause = last_words((work / "flwr.log").read_text())
            raise FleetError(f"stopped after round {run.step}; the same command resumes ({cause})")
    return run
