"""From a scan and its prediction to one output's cloud."""

from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.dense import (
    DenseGrid,
    Earlier,
    Generated,
    allowed,
    as_measured,
    assemble,
    extra_points,
    inside,
    with_extra,
)
from lidar_sr_ros.cloud.flat import Flat
from lidar_sr_ros.cloud.grid import Scan
from lidar_sr_ros.cloud.layouts import DETECTORS, Cloud, lay_out
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.memory.carry import carried
from lidar_sr_ros.settings import Output, Settings


@dataclass(frozen=True)
class Frame:
    """One projected scan, with the rays of its outputs."""

    scan: Scan
    dense: DenseGrid
    sparse: DenseGrid  # the measured rows alone
    frame_id: str = ""
    mount: tuple[float, ...] = ()  # where the settings have none

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of measured beams, of output rows for each, and of columns."""
        return len(self.scan.range), self.dense.scale, self.scan.range.shape[1]


def _earlier_in_output(earlier: Earlier, frame: Frame) -> Earlier:
    """Move earlier points into the cloud's frame, and give each a generated row.

    No ring then passes one off as measured in this scan.
    """
    scan, dense, xyz = frame.scan, frame.dense, earlier.xyz
    if scan.viewpoint:
        xyz = scan.viewpoint.to_cloud(xyz, scan.column_delays[earlier.column])
    return replace(
        earlier, xyz=xyz, row=dense.output_rows(earlier.row + (earlier.row % dense.scale == 0))
    )


def new_points(
    frame: Frame, prediction: Prediction, output: Output, settings: Settings
) -> tuple[Generated, Earlier | None]:
    """Return the generated and the earlier points that an output adds, in the sensor's frame."""
    scan, box, localized = frame.scan, settings.vehicle_box, prediction.localized
    generated = prediction.masked(output.threshold, output.mc_threshold)
    ranges = allowed(scan, frame.dense, generated.range, box)
    if not (output.layout in DETECTORS and localized and localized.scans):
        return replace(generated, range=ranges), None
    xyz, outside = localized.view.located.xyz, np.ones(len(localized.view.state), bool)
    if box:
        outside = ~inside(box, scan.viewpoint.to_cloud(xyz, np.zeros(1)) if scan.viewpoint else xyz)
    points = np.array(frame.dense.points(ranges))
    earlier, gaps = carried(localized.view, localized.sweep, ranges, points, outside)
    return replace(generated, range=ranges * gaps), earlier


def laid_out(
    frame: Frame,
    dense: DenseGrid,
    generated: Generated | None,
    earlier: Earlier | None,
    output: Output,
    settings: Settings,
    stamp_ns: int,
) -> Cloud:
    """Put the measured, generated and earlier points together in an output's layout."""
    (beams, width), scan = frame.scan.range.shape, frame.scan
    generated = generated or Generated(*np.zeros((2, beams, dense.scale - 1, width), np.float32))
    points, extra = assemble(scan, dense, generated), extra_points(scan, dense)
    if output.layout == "same":
        return Cloud(with_extra(points, *extra))
    flat = Flat(points, extra, earlier and _earlier_in_output(earlier, frame))
    return lay_out(output.layout, flat, stamp_ns, settings.mount or frame.mount)


def render(
    frame: Frame, prediction: Prediction | None, output: Output, settings: Settings, stamp_ns: int
) -> Cloud:
    """Return one output's cloud. Without a prediction, the generated rows stay empty."""
    if output.measured_only:
        return laid_out(frame, frame.sparse, None, None, output, settings, stamp_ns)
    generated, earlier = (
        new_points(frame, prediction, output, settings) if prediction else (None, None)
    )
    return laid_out(frame, frame.dense, generated, earlier, output, settings, stamp_ns)


def passed_through(
    points: np.ndarray, output: Output, mount: tuple[float, ...], stamp_ns: int
) -> Cloud:
    """Return the points of a cloud that fits no lidar as one row, with nothing generated."""
    index = np.flatnonzero(fields.coordinates(points.reshape(-1))[1])
    measured = as_measured(points.reshape(-1), index)
    if output.layout == "same":
        return Cloud(measured[None], is_dense=True)
    rings = fields.rings(points, index)
    flat = Flat(measured[None, :0], (measured, np.zeros_like(index) if rings is None else rings))
    return lay_out(output.layout, flat, stamp_ns, mount)
