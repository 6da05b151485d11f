"""Everything that older models and checkpoints need. No other file knows of their formats.

Format 1 has no calibration, and its checkpoints lack some options.
Formats 1 and 2 do not name their images, give every network an alpha and a beta, and have no
intensity. Their memory network is the architecture `memory`, whose input was called `measured`.
Formats 1 to 3 do not name the version of the evidence.
"""

from typing import Any

import numpy as np

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.inference.backend import Arrays, Images
from lidar_sr_ros.inference.fusion import EVIDENCE_VERSION, Fuser
from lidar_sr_ros.memory import slots as slot
from lidar_sr_ros.memory.slots import EMPTY, Slots
from lidar_sr_ros.sensor.geometry import TURN
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.tensor_names import FUSED, PLANES, STACKED_PLANES

RETIRED = {"memory": "fusion"}  # architectures that no new run may have, and their successors
FORMAT_1_RECIPE: dict[str, Any] = {"holdout": 0, "most_scans": 10**6}  # what it did, and omits
_EVIDENCE_VERSIONS = {"memory": 1, "fusion": 2}
_WITH_DATA_STEP = ("fast", "paper", "fl-sr")


def card(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored model's card with every field that the current format has."""
    architecture = stored["architecture"]
    implied = {
        "calibration": [],
        "images": [PLANES] if architecture == "memory" else ["measured"],
        "evidence": _EVIDENCE_VERSIONS.get(architecture, 0),
    }
    return implied | stored


def input_names(architecture: str) -> dict[str, str]:
    """Return the pipeline's names for the inputs that a stored graph may call otherwise."""
    return {"measured": PLANES} if architecture == "memory" else {}


def weights(architecture: str, stored: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the network that holds these stored weights, and those of them that it uses."""
    if architecture == "fast" and "shares" not in stored:
        return "fast without intensity", stored
    if architecture in _WITH_DATA_STEP:
        return architecture, stored
    return architecture, {k: v for k, v in stored.items() if k not in ("alpha", "log_beta")}


def checkpoint(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored checkpoint's fields as the current format has them."""
    recipe = FORMAT_1_RECIPE | stored["recipe"]
    _, used = weights(recipe["architecture"], stored["weights"])
    if len(used) < len(stored["weights"]) and stored["optimizer"]:
        del stored["optimizer"][0]["param_groups"][1:]  # Adam's group of alpha and beta
    return stored | {"recipe": recipe, "weights": used}


class _PlanesFuser(Fuser):
    """Version 1 of the evidence."""

    def reach(self, scale: int) -> int:
        return 2

    def images(self, scan: Scan, alone: Arrays, slots: Slots) -> Images:
        """Stack twelve planes as one image.

        They are one scan's range, chance of a return and score; for each slot the range, the angles
        above and beside the ray, and the age; and the number of points that were seen through.
        """
        _, scale, width = scan.shape
        altitude = scan.dense.altitude
        sure = scan.range > 0
        rows = {"range": scan.range, "returns": sure, "confidence": sure}
        planes = [
            np.concatenate([row[:, None], alone[name]], 1).reshape(-1, width)
            for name, row in rows.items()
        ]
        step = (altitude[:, 0] - altitude[:, 1]).repeat(scale)[:, None]
        for side in slots.points:
            up = (np.arange(len(side))[:, None] - slot.row_of(side)) * step * (side < EMPTY)
            aside = slot.aside_of(side) * TURN / width
            planes += [slot.range_of(side), up, aside, slot.age_of(side)]
        return {PLANES: np.concatenate([*planes, slots.erased[0]], dtype=np.float32)}

    def merge(self, alone: Arrays, revised: Arrays, slots: Slots) -> Arrays:
        beams, generated, width = alone["range"].shape
        offered = slots.offered.reshape(beams, generated + 1, width)[:, 1:]
        return alone | {name: np.where(offered, revised[name], alone[name]) for name in FUSED}

    def blank_images(self, beams: int, scale: int, width: int) -> Images:
        return {PLANES: np.zeros((STACKED_PLANES * beams * scale, width), np.float32)}


def fuser(version: int) -> Fuser:
    """Return what gives a memory network the evidence of this version."""
    fusers = {1: _PlanesFuser, EVIDENCE_VERSION: Fuser}
    if version not in fusers:
        raise ModelError(f"the memory model reads evidence {version}: upgrade lidar_sr_ros")
    return fusers[version]()


def evidence_version(architecture: str) -> int:
    """Return the version of the evidence that an architecture reads, or 0 if it reads none."""
    return _EVIDENCE_VERSIONS.get(architecture, 0)
