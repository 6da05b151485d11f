"""A real vehicle. It runs only the code that is installed on it, and outlasts its server's restarts."""

import logging
import socket
import ssl
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from flwr.supercore.inflatable.inflatable_utils import ObjectPullError

from lidar_sr_ros.errors import FleetError, SettingError
from lidar_sr_ros.federation import keys
from lidar_sr_ros.federation.link import Link, clock_problem, linked
from lidar_sr_ros.federation.vehicle import Vehicle
from lidar_sr_ros.training.recipe import Recipe

log = logging.getLogger(__name__)
# Flower gives an unknown key the same answer as one whose last node died under a minute ago.
_PATIENCE, _PAUSE, _POLL = 75.0, 5.0, 1.0  # seconds
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's codes


def _address(server: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{server}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SettingError(f"--server must be HOST:PORT, not {server!r}")


def _wait_for(address: tuple[str, int], authority: Path) -> None:
    """Wait until the server answers. A certificate that is wrong will stay so, and is an error."""
    trusted = ssl.create_default_context(cafile=authority)
    said = False
    while True:
        try:
            with socket.create_connection(address, 30) as plain:
                trusted.wrap_socket(plain, server_hostname=address[0]).close()
            return
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in (_NOT_YET_VALID, _EXPIRED):
                raise FleetError(
                    f"{error.verify_message}: check this vehicle's clock, which says {time.asctime()}"
                ) from error
            raise FleetError(
                f"{address[0]} is not this fleet's server ({error.verify_message}): check the folder, "
                "and that `federate keys` had this address among --hosts"
            ) from error
        except OSError as error:
            if not said:
                log.info("waiting for the server: %s", error.strerror or error)
            said = True
            time.sleep(2)


def _attend(link: Link, vehicle: Vehicle, longest: float) -> None:
    """Answer the server until the connection ends."""
    log.info("admitted to the fleet")
    try:
        while True:
            if message := link.receive():
                log.info("training for a round")
                began = time.monotonic()
                reply = vehicle.answer(message, longest)
                try:
                    link.send(reply, time.monotonic() - began)
                except httpx.HTTPStatusError:
                    log.warning("the server no longer wanted this round's answer")
            time.sleep(_POLL)
    except (httpx.HTTPError, ObjectPullError):
        log.info("the server has gone")


def join(folder: Path, server: str, recipe: Recipe, longest: float) -> None:
    """Train whenever the server asks, for at most `longest` seconds a round, until interrupted or refused."""
    authority, path = keys.found(folder, keys.AUTHORITY, keys.KEY)
    address = _address(server)
    key = keys.private_key(path)
    vehicle = Vehicle.of(recipe)
    deadline = None
    while True:
        _wait_for(address, authority)
        try:
            with linked(server, authority, key) as link:
                deadline = None
                _attend(link, vehicle, longest)
        except httpx.HTTPStatusError as error:
            if problem := clock_problem(error.response):
                raise FleetError(problem) from error
            if deadline is None:
                deadline = time.monotonic() + _PATIENCE
                log.warning("refused by the server; trying again for %g s", _PATIENCE)
            if time.monotonic() > deadline:
                raise FleetError(
                    "refused: the server does not know this key, or it is in use"
                ) from error
            time.sleep(_PAUSE)
        except httpx.TransportError:
            time.sleep(_POLL)
