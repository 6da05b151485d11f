"""The evidence that older memory networks read."""

import numpy as np

from lidar_sr_ros.inference.backend import Arrays, Derived, Images
from lidar_sr_ros.inference.fusion import Fuser
from lidar_sr_ros.memory import slots as slot
from lidar_sr_ros.memory.evidence import (
    ABOVE,
    BELOW,
    PLANE,
    continue_slots,
    describe_slots,
    squashed,
)
from lidar_sr_ros.memory.slots import EMPTY, Slots
from lidar_sr_ros.sensor.geometry import TURN
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled
from lidar_sr_ros.support.tensor_names import (
    ALONE,
    EVIDENCE,
    FUSED,
    OLD_CANDIDATES,
    OLD_FEATURES,
    PLANES,
    STACKED_PLANES,
)

# The channels of version 2, after its candidates.
_OFFERED, _APART, _FAR_APART, _REFUTED, _EXPIRED = range(OLD_CANDIDATES, OLD_CANDIDATES + 5)
_MEASURED_ROW, _ALTITUDE, _SPACING, _FIRST_SLOT = range(_EXPIRED + 1, _EXPIRED + 5)
_CHANNELS = OLD_CANDIDATES + OLD_FEATURES


class PlanesFuser(Fuser):
    """Version 1 of the evidence."""

    def reach(self, scale: int) -> int:
        """Return 2 at any scale."""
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
        """Take the network's outputs only where a point is offered, which it does not see to itself."""
        beams, generated, width = alone["range"].shape
        offered = slots.offered.reshape(beams, generated + 1, width)[:, 1:]
        return alone | {name: np.where(offered, revised[name], alone[name]) for name in FUSED}

    def blank_images(self, beams: int, scale: int, width: int) -> Images:
        """Return this version's images with nothing in them."""
        return {PLANES: np.zeros((STACKED_PLANES * beams * scale, width), np.float32)}


@compiled
def _ranges_and_features(
    points: np.ndarray, offered: np.ndarray, erased: np.ndarray, altitude: np.ndarray
) -> np.ndarray:
    """Return the candidates in metres, or 0 for none, and then the features, from -1 to 1."""
    _, rows, width = points.shape
    scale = altitude.shape[1]
    out = np.empty((_CHANNELS, rows, width), np.float32)
    for row in range(rows):
        gap = altitude[row // scale]
        angle = gap[row % scale]
        step = gap[0] - gap[1]
        continue_slots(points, row, angle, step, out)
        describe_slots(points, row, step, out[_FIRST_SLOT:])
        for i in range(width):
            above, below = out[ABOVE, row, i], out[BELOW, row, i]
            apart = (above - below) / (above + below + 1e-6) * (out[PLANE, row, i] > 0)
            out[_OFFERED, row, i] = offered[row, i]
            out[_APART, row, i] = squashed(apart * 100)
            out[_FAR_APART, row, i] = squashed(abs(apart) * 15)
            out[_REFUTED, row, i] = squashed(np.float32(erased[0, row, i]))
            out[_EXPIRED, row, i] = squashed(np.float32(erased[1, row, i]))
        out[_MEASURED_ROW, row] = row % scale == 0
        out[_ALTITUDE, row] = squashed(4 * angle)
        out[_SPACING, row] = squashed(100 * step - 1)
    return out


class RangesFuser(Fuser):
    """Version 2 of the evidence, which the network itself compares with one scan's ranges."""

    def images(self, scan: Scan, alone: Arrays, slots: Slots) -> Images:
        """Return the first network's outputs, and one image of the slots."""
        parts = slots.points, slots.offered, slots.erased
        evidence = Derived(_ranges_and_features, parts, scan.dense.altitude)
        return {**{ALONE + name: alone[name] for name in FUSED}, EVIDENCE: evidence}

    def blank_images(self, beams: int, scale: int, width: int) -> Images:
        """Return this version's images with nothing in them."""
        evidence = np.zeros((_CHANNELS, beams * scale, width), np.float32)
        return {**super().blank_images(beams, scale, width), EVIDENCE: evidence}
