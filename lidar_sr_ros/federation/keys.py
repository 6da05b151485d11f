"""A fleet's credentials: a certificate for the server, and a key for each vehicle."""

import ipaddress
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
    load_ssh_public_key,
)

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.support.files import staged

SERVER, AUTHORITY, CERTIFICATE, KEY, ADMITTED = "server", "ca.crt", "server.crt", "key", "vehicles"
_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_HOST = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", re.ASCII | re.IGNORECASE)
_LIFETIME = timedelta(days=3650)


def _address(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not _HOST.fullmatch(host):
            raise SettingError(f"{host!r} is no host name or address; leave out any port") from None
        return x509.DNSName(host)


def _certificate(
    name: str,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    addresses: list[x509.GeneralName],
) -> bytes:
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN=lidar-sr {n}") for n in (name, "fleet"))
    now = datetime.now(timezone.utc)
    signs = key is signer
    usage = x509.KeyUsage(True, False, False, False, False, signs, signs, False, False)
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(signs, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if addresses:
        builder = builder.add_extension(x509.SubjectAlternativeName(addresses), critical=False)
    return builder.sign(signer, hashes.SHA384()).public_bytes(Encoding.PEM)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    with staged(folder) as draft:
        draft.mkdir(0o700)
        for name, data in files.items():
            (draft / name).touch(0o600)
            (draft / name).write_bytes(data)


def make(folder: Path, hosts: list[str], vehicles: list[str]) -> None:
    """Write the server's folder unless it exists, and one for each new vehicle. Nothing is replaced."""
    server = folder / SERVER
    addresses = [_address(each) for each in dict.fromkeys(["127.0.0.1", "localhost", *hosts])]
    for name in vehicles:
        if not _NAME.fullmatch(name) or name == SERVER or vehicles.count(name) > 1:
            raise SettingError(
                f"{name!r}: a vehicle needs a name of its own, of letters and digits"
            )
        if (folder / name).exists() or (server / ADMITTED / f"{name}.pub").exists():
            raise SettingError(f"the vehicle {name} has a key already")
    if server.exists() and hosts:
        raise SettingError(
            f"{server} has its certificate already: for other hosts, use a new folder"
        )
    if not server.exists():
        # The authority signs this one certificate, and its key is not kept.
        signer, key = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
        files = {
            AUTHORITY: _certificate("fleet", signer, signer, []),
            CERTIFICATE: _certificate(SERVER, key, signer, addresses),
            KEY: key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        }
        _write(server, files)
    (server / ADMITTED).mkdir(exist_ok=True)
    for name in vehicles:
        key = ec.generate_private_key(ec.SECP384R1())
        private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        _write(folder / name, {AUTHORITY: (server / AUTHORITY).read_bytes(), KEY: private})
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        (server / ADMITTED / f"{name}.pub").write_bytes(public)


def _key_text(path: Path) -> bytes:
    return path.read_text("utf-8-sig").strip().encode()


def public_key(path: Path) -> bytes:
    """Read an admitted vehicle's key, in the form that Flower takes."""
    try:
        return load_ssh_public_key(_key_text(path)).public_bytes(
            Encoding.OpenSSH, PublicFormat.OpenSSH
        )
    except (ValueError, UnsupportedAlgorithm) as error:
        raise SettingError(f"{path} is not an OpenSSH public key in UTF-8 text") from error


def private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    """Read a vehicle's own key."""
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(
            key := load_ssh_private_key(_key_text(path) + b"\n", None), ec.EllipticCurvePrivateKey
        ):
            return key
    raise SettingError(f"{path} is not a vehicle's key of `lidar-sr federate keys`")


def found(folder: Path, *names: str) -> list[Path]:
    """Return the paths of these files in a folder that `make` wrote, or say which is missing."""
    for name in names:
        if not (folder / name).exists():
            raise SettingError(f"{folder} has no {name}: give a folder of `lidar-sr federate keys`")
    return [(folder / name).resolve() for name in names]
