"""rosbags' reader and writer of ROS 2 bags, with storage plugins that mend two of its limits.

It formats a path into an SQLite URI without quoting, so SQLite would open another file for a path
with `#`, `?` or `%`. And it insists on a type hash, which bags from Humble and ROS 1 do not have.
These are subclasses, so that a program's own use of rosbags is left as it is.
"""

from collections.abc import Mapping
from pathlib import Path, PosixPath
from typing import Any
from urllib.parse import quote_from_bytes

from rosbags import rosbag2
from rosbags.interfaces import Connection
from rosbags.rosbag2.reader import DirectoryReader
from rosbags.rosbag2.storage_mcap import McapWriter
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader, Sqlite3Writer

NO_HASH = "RIHS00_unknown"  # give it to `Writer` for a type without a hash; the bag gets a blank


def _blank_in_yaml(metadata: str) -> str:
    return metadata.replace(f"type_description_hash: {NO_HASH}", "type_description_hash: ''")


def _blank(connection: Connection) -> Connection:
    return connection._replace(digest=connection.digest.replace(NO_HASH, ""))


class _QuotedPath(PosixPath):
    def __format__(self, spec: str) -> str:
        return quote_from_bytes(bytes(self.resolve()))


class _Sqlite3Reader(Sqlite3Reader):
    def __init__(self, path: Any) -> None:
        super().__init__(_QuotedPath(path) if isinstance(path, Path) else path)


class _DirectoryReader(DirectoryReader):
    STORAGE_PLUGINS: Mapping[Any, Any] = {
        **DirectoryReader.STORAGE_PLUGINS,
        "sqlite3": _Sqlite3Reader,
    }


class Reader(rosbag2.Reader):
    """Reads a bag at any path."""

    STORAGE_PLUGINS: Mapping[Any, Any] = {
        **rosbag2.Reader.STORAGE_PLUGINS,
        "dir": _DirectoryReader,
        ".db3": _Sqlite3Reader,
    }


class _Sqlite3Writer(Sqlite3Writer):
    def __init__(self, path: Path, compression: rosbag2.CompressionMode) -> None:
        super().__init__(_QuotedPath(path), compression)

    def add_msgtype(self, connection: Connection) -> None:
        if connection.msgdef.data:  # no definition is better than an empty one
            super().add_msgtype(_blank(connection))

    def add_connection(self, connection: Connection, offered_qos_profiles: str) -> None:
        super().add_connection(_blank(connection), offered_qos_profiles)

    def close(self, version: int, metadata: str) -> None:
        super().close(version, _blank_in_yaml(metadata))


class _McapWriter(McapWriter):
    def close(self, version: int, metadata: str) -> None:
        super().close(version, _blank_in_yaml(metadata))


class Writer(rosbag2.Writer):
    """Writes a bag at any path, and takes `NO_HASH`."""

    STORAGE_PLUGINS: Mapping[Any, Any] = {
        rosbag2.StoragePlugin.SQLITE3: _Sqlite3Writer,
        rosbag2.StoragePlugin.MCAP: _McapWriter,
    }

    def close(self) -> None:
        """Finish the storage and metadata.yaml."""
        super().close()
        listing = self.path / "metadata.yaml"
        listing.write_text(_blank_in_yaml(listing.read_text("utf-8")), "utf-8")
