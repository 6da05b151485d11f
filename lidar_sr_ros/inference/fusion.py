"""How a memory network is given the earlier points."""

import numpy as np

from lidar_sr_ros.inference.backend import Arrays, Derived, Images
from lidar_sr_ros.memory.evidence import CHANNELS, evidence
from lidar_sr_ros.memory.slots import Slots
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.tensor_names import ALONE, EVIDENCE, FUSED

EVIDENCE_VERSION = 2  # of the images that a new memory network learns from


class Fuser:
    """The current version of the evidence. `migration` has those of older models."""

    def reach(self, scale: int) -> int:
        """Return the half rows from which a slot may take its point."""
        return scale

    def images(self, scan: Scan, alone: Arrays, slots: Slots) -> Images:
        """Return the network's images, other than the measured ranges."""
        handed_on = {ALONE + name: alone[name] for name in FUSED}
        return {**handed_on, EVIDENCE: Derived(evidence, tuple(slots), scan.dense.altitude)}

    def merge(self, alone: Arrays, revised: Arrays, slots: Slots) -> Arrays:
        """Return one scan's outputs, with the memory network's in their place."""
        return alone | revised

    def blank_images(self, beams: int, scale: int, width: int) -> Images:
        """Return such images with nothing in them, to warm a device up."""
        generated = np.ones((beams, scale - 1, width), np.float32)
        handed_on = {ALONE + name: generated for name in FUSED}
        return {**handed_on, EVIDENCE: np.zeros((CHANNELS, beams * scale, width), np.float32)}
