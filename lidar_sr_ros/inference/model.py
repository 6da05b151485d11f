"""The model file: one .onnx that describes itself."""

import base64
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lidar_sr_ros.errors import ModelError, one_line
from lidar_sr_ros.inference import migration, runtime

FORMAT_VERSION = 5  # `migration` opens the older ones
SHIPPED = ("fast", "paper", "memory")
MAX_BYTES = 2**29
CARD_KEY, CHECKSUM_KEY, GRAPH_PREFIX = "lidar_sr.card", "lidar_sr.sha256", "lidar_sr.graph."
BLANK_CHECKSUM = "?" * 64  # stands in the checksum's place while the file is hashed
_REMEDY = "make one with `lidar-sr train`, or use model fast"


@dataclass(frozen=True)
class Card:
    """What a model is, what it supports, and what it learned from."""

    format_version: int
    architecture: str
    outputs: list[str]
    scales: list[int]
    min_range: float  # metres
    max_range: float
    halo: int  # columns that an output sees to either side
    dropout: float
    keep_shape: list[int]  # of one pass's dropout factors; -1 is the number of output rows
    alpha: float | None  # of the data step, if it has one
    beta: float | None
    training: list[dict[str, Any]]  # every run, oldest first
    calibration: list[float]  # see `calibration.calibrated`
    images: list[str]  # the inputs that have columns
    evidence: int  # the version of the evidence that it reads; 0 for a model of one scan

    def can_scale(self, scale: int) -> bool:
        """Return whether the model learned this scale, or the powers of two on both sides of it."""
        return {1 << (scale - 1).bit_length(), 1 << scale.bit_length() - 1} <= set(self.scales)

    def masks(self) -> tuple[str, ...]:
        """Return the masks that the model can do, best first."""
        able = {"confidence": "confidence" in self.outputs, "mc-dropout": self.dropout > 0}
        return *(name for name, possible in able.items() if possible), "none"

    def dropout_shape(self, passes: int, rows: int) -> tuple[int, ...]:
        """Return the shape of the dropout factors, for an output of so many rows."""
        return passes, *(rows if size < 0 else size for size in self.keep_shape)


def locate(name: str) -> Path:
    """Return the file of a shipped model, or else the name as a path."""
    if name not in SHIPPED:
        return Path(name).expanduser()
    package = Path(__file__).resolve().parents[1]
    installed = package / "models"
    checkout = package.parent / "models"
    return (installed if (installed / f"{name}.onnx").is_file() else checkout) / f"{name}.onnx"


@dataclass(frozen=True)
class Model:
    """A checked model file."""

    name: str
    card: Card
    checksum: str
    graphs: dict[str, bytes]  # `whole` is the file itself; the others are embedded in it

    def input_name(self, name: str) -> str:
        """Return the pipeline's name for an input of the graphs."""
        return migration.input_names(self.card.architecture).get(name, name)

    @classmethod
    def load(cls, name: str) -> "Model":
        """Load and check a model, by a shipped one's name or by path."""
        path = locate(name)
        try:
            with path.open("rb") as file:
                data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES)
        except OSError as error:
            raise ModelError(
                f"model {name}: {error.strerror}; give fast, paper, bilinear, bicubic or a model file"
            ) from error
        if not data:
            raise ModelError(f"{path} is empty, or larger than the limit of {MAX_BYTES} bytes")
        runtime.onnxruntime()
        try:
            notes = runtime.session(data, optimize=False).get_modelmeta().custom_metadata_map
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ModelError(
                f"{path} is damaged, or is no ONNX model: {one_line(error)}"
            ) from error
        try:
            card = json.loads(notes[CARD_KEY])
            checksum = notes[CHECKSUM_KEY]
            version = card["format_version"]
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a lidar_sr_ros model: {_REMEDY}") from error
        if version not in range(1, FORMAT_VERSION + 1):
            raise ModelError(f"{path} has model format {version}: upgrade lidar_sr_ros to run it")
        if (
            hashlib.sha256(data.replace(checksum.encode(), BLANK_CHECKSUM.encode())).hexdigest()
            != checksum
        ):
            raise ModelError(
                f"{path} is damaged, or was edited after export: copy or export it again"
            )
        embedded = {
            key.removeprefix(GRAPH_PREFIX): base64.b64decode(value)
            for key, value in notes.items()
            if key.startswith(GRAPH_PREFIX)
        }
        return cls(name, Card(**migration.card(card)), checksum, {"whole": data} | embedded)
