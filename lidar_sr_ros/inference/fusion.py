"""The fuse stage: the images that a memory model asks for, from the map's view."""

from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.geometry import TURN
from lidar_sr_ros.cloud.grid import Scan
from lidar_sr_ros.cloud.intensity import SHARES, blend, plain_shares
from lidar_sr_ros.inference.backend import Arrays, Derived
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.memory import slots as slot
from lidar_sr_ros.memory.evidence import evidence, map_intensity
from lidar_sr_ros.memory.local_map import INTENSITY, REFLECTIVITY
from lidar_sr_ros.memory.scan_memory import Localized
from lidar_sr_ros.memory.slots import EMPTY, Slots, slots_of
from lidar_sr_ros.tensor_names import EVIDENCE, PLANES

_PLANES_REACH = 2  # half rows, with which `memory` networks learned


@dataclass(frozen=True)
class Offer:
    """What the map holds for one scan's pixels. Without `slots`, it holds nothing."""

    localized: Localized | None
    slots: Slots | None
    images: dict[str, Derived]  # those that do not depend on one scan's result

    @classmethod
    def of(cls, localized: Localized | None, wanted: list[str]) -> "Offer":
        """Gather what the map holds for a model whose images are named in `wanted`."""
        if not (localized and len(localized.view.map)):
            return cls(localized, None, {})
        sweep = localized.sweep
        reach = sweep.scale if EVIDENCE in wanted else _PLANES_REACH
        slots = slots_of(
            localized.view, (len(sweep.range), sweep.scale, sweep.range.shape[1]), reach
        )
        if not slots.offered.any():
            return cls(localized, None, {})
        made = Derived(lambda *parts: evidence(Slots(*parts), sweep.altitude), tuple(slots))
        return cls(localized, slots, {EVIDENCE: made} if EVIDENCE in wanted else {})

    def planes(self, alone: Arrays) -> Arrays:
        """Stack the twelve planes that a `memory` network reads as one image.

        They are one scan's range, chance of a return and score; for each slot the range, the angles
        above and beside the ray, and the age; and the number of points that were seen through.
        """
        assert self.slots
        assert self.localized
        measured, altitude = self.localized.sweep.range, self.localized.sweep.altitude
        sure, width = measured > 0, measured.shape[1]
        rows = {"range": measured, "returns": sure, "confidence": sure}
        planes = [
            np.concatenate([row[:, None], alone[name]], 1).reshape(-1, width)
            for name, row in rows.items()
        ]
        step = (altitude[:, 0] - altitude[:, 1]).repeat(altitude.shape[1])[:, None]
        for side in self.slots.points:
            up = (np.arange(len(side))[:, None] - slot.row_of(side)) * step * (side < EMPTY)
            planes += [
                slot.range_of(side),
                up,
                slot.aside_of(side) * TURN / width,
                slot.age_of(side),
            ]
        return {PLANES: np.concatenate([*planes, self.slots.erased[0]], dtype=np.float32)}


def with_intensity(
    prediction: Prediction, outputs: Arrays, scan: Scan, offer: Offer | None
) -> Prediction:
    """Add intensities to a prediction: the map's where it has one, and elsewhere the model's blend."""
    localized, slots = (offer.localized, offer.slots) if offer else (None, None)
    if outputs.keys() >= set(SHARES):
        shares = [outputs[name] for name in SHARES]
    elif slots:
        shares = plain_shares(scan.range, prediction.range)
    else:
        return replace(prediction, localized=localized)
    intensity = blend(scan.intensity, scan.range, *shares)
    if localized and slots:
        measured = localized.view.map.points.values[INTENSITY : REFLECTIVITY + 1]
        map_intensity(slots.points, prediction.range, measured, intensity)
    return replace(prediction, intensity=intensity, localized=localized)
