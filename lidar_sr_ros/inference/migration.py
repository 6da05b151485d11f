"""Everything that older models and checkpoints need. No other file knows of their formats.

Format 1 has no calibration, and its checkpoints lack some options.
Formats 1 and 2 do not name their images, give every network an alpha and a beta, and have no
intensity. Their memory network is the architecture `memory`, whose input was called `measured`.
Formats 1 to 3 do not name the version of the evidence.
In formats 3 and 4, `fusion` is a slower network, which reads version 2 of the evidence.
"""

from typing import Any

from lidar_sr_ros.errors import ModelError
from lidar_sr_ros.inference.fusion import Fuser
from lidar_sr_ros.inference.old_evidence import PlanesFuser, RangesFuser
from lidar_sr_ros.support.tensor_names import PLANES

RETIRED = {"memory": "fusion"}  # architectures that no new run may have, and their successors
FORMAT_1_RECIPE: dict[str, Any] = {"holdout": 0, "most_scans": 10**6}  # what it did, and omits
_EVIDENCE_VERSIONS = {"memory": 1, "fusion": 2}  # of the cards that name none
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
    if architecture == "fusion" and "of_map.weight" in stored:
        architecture = "fusion of ranges"
    return architecture, {k: v for k, v in stored.items() if k not in ("alpha", "log_beta")}


def checkpoint(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored checkpoint's fields as the current format has them."""
    recipe = FORMAT_1_RECIPE | stored["recipe"]
    _, used = weights(recipe["architecture"], stored["weights"])
    if len(used) < len(stored["weights"]) and stored["optimizer"]:
        del stored["optimizer"][0]["param_groups"][1:]  # Adam's group of alpha and beta
    return stored | {"recipe": recipe, "weights": used}


def fuser(version: int) -> Fuser:
    """Return what gives a memory network the evidence of this version."""
    fusers = {1: PlanesFuser, 2: RangesFuser, 3: Fuser}
    if version not in fusers:
        raise ModelError(f"the memory model reads evidence {version}: upgrade lidar_sr_ros")
    return fusers[version]()
