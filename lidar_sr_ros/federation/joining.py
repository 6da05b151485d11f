"""A real vehicle: a SuperNode that outlasts its server's restarts."""

import logging
import socket
import ssl
import time
from pathlib import Path
from urllib.parse import urlsplit

from lidar_sr_ros.errors import FleetError, SettingError
from lidar_sr_ros.federation import keys
from lidar_sr_ros.federation.processes import SCANS, child, free_port, last_words, workplace
from lidar_sr_ros.federation.vehicle import Vehicle
from lidar_sr_ros.training.recipe import Recipe

log = logging.getLogger(__name__)
# Flower gives an unknown key the same answer as one whose last SuperNode died under a minute ago.
_REFUSED, _PATIENCE = "Failed to activate SuperNode", 75.0
_ADMITTED, _CUT_OFF = "SuperNode ID", "Connection attempt failed"


def _address(server: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{server}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SettingError(f"--server must be HOST:PORT, not {server!r}")


def _wait_for(address: tuple[str, int], authority: Path) -> None:
    """Until the server answers. Flower would retry a wrong certificate for ever, and not say why."""
    trusted, said = ssl.create_default_context(cafile=authority), False
    while True:
        try:
            with socket.create_connection(address, 30) as plain:
                trusted.wrap_socket(plain, server_hostname=address[0]).close()
            return
        except ssl.SSLCertVerificationError as error:
            raise FleetError(
                f"{address[0]} is not this fleet's server ({error.verify_message}): check the folder, "
                "and that `federate keys` had this address among --hosts"
            ) from error
        except OSError as error:
            if not said:
                log.info("waiting for the server: %s", error.strerror or error)
            said = True
            time.sleep(2)


def _attend(server: str, authority: Path, key: Path, scans: Path) -> str:
    """Run a SuperNode until it ends, and give its output."""
    words = ["--superlink", server, "--root-certificates", authority, "--host", "127.0.0.1"]
    words += ["--port", free_port(), "--auth-supernode-private-key", key]
    with workplace() as (work, relay), (work / "supernode.log").open("w") as output:
        (work / SCANS).symlink_to(scans)
        with child(work, "flower-supernode", *words, stdout=output) as node:
            admitted = False
            while node.poll() is None:
                time.sleep(0.5)
                relay()
                if not admitted and (admitted := _ADMITTED in Path(output.name).read_text()):
                    log.info("admitted to the fleet")
        return Path(output.name).read_text()


def join(folder: Path, server: str, recipe: Recipe) -> None:
    """Train whenever the server asks, until interrupted or refused."""
    (authority, key), address = keys.found(folder, keys.AUTHORITY, keys.KEY), _address(server)
    with workplace() as (store, _):
        Vehicle.of(recipe).save(store / SCANS)
        deadline = None
        while True:
            _wait_for(address, authority)
            output = _attend(server, authority, key, store / SCANS)
            if _REFUSED in output:
                if deadline is None:
                    deadline = time.monotonic() + _PATIENCE
                    log.warning("refused by the server; trying again for %g s", _PATIENCE)
                if time.monotonic() > deadline:
                    raise FleetError("refused: the server does not know this key, or it is in use")
                time.sleep(10)
            elif _ADMITTED in output or _CUT_OFF in output:
                deadline = None
                log.info("the server has gone")
            else:
                raise FleetError(f"the SuperNode failed: {last_words(output)}")
