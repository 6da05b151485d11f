"""How a memory network is given the earlier points."""

import numpy as np

from lidar_sr_ros.inference.backend import Arrays, Derived, Images
from lidar_sr_ros.memory.evidence import CANDIDATES, FEATURES, candidates, features
from lidar_sr_ros.memory.slots import Slots
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.tensor_names import ALONE, EVIDENCE, FUSED, OFFERED, OFFSETS


class Fuser:
    """The current version of the evidence. `old_evidence` has those of older models."""

    def reach(self, scale: int) -> int:
        """Return the half rows from which a slot may take its point."""
        return scale

    def images(self, scan: Scan, alone: Arrays, slots: Slots) -> Images:
        """Return the network's images, other than the measured ranges."""
        altitude = scan.dense.altitude
        own = {ALONE + name: alone[name] for name in FUSED}
        return {
            **own,
            OFFERED: slots.offered.reshape(scan.shape)[:, 1:],
            OFFSETS: Derived(candidates, (slots.points, slots.closest, alone["range"]), altitude),
            EVIDENCE: Derived(features, (*slots, scan.range, *own.values()), altitude),
        }

    def merge(self, alone: Arrays, revised: Arrays, slots: Slots) -> Arrays:
        """Return one scan's outputs, with the memory network's in their place."""
        return alone | revised

    def blank_images(self, beams: int, scale: int, width: int) -> Images:
        """Return such images with nothing in them, to warm a device up."""
        generated = np.ones((beams, scale - 1, width), np.float32)
        return {
            **{ALONE + name: generated for name in FUSED},
            OFFERED: generated,
            OFFSETS: np.zeros((CANDIDATES, *generated.shape), np.float32),
            EVIDENCE: np.zeros((FEATURES, beams * scale, width), np.float32),
        }
