"""From a scan and its prediction to one output's cloud."""

from dataclasses import replace

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.brightness import Brightness
from lidar_sr_ros.cloud.layouts import Layout
from lidar_sr_ros.cloud.motion import Base
from lidar_sr_ros.cloud.times import Stamping
from lidar_sr_ros.inference.masks import Generated, Prediction
from lidar_sr_ros.memory.earlier import EarlierPoints
from lidar_sr_ros.memory.things.tracker import Things
from lidar_sr_ros.output import organized
from lidar_sr_ros.output.appended import Appended
from lidar_sr_ros.output.carry import carry, continues_ring
from lidar_sr_ros.output.consumers import Context, lay_out
from lidar_sr_ros.output.flat import Flat
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import AUTO, Output, Settings


def render(
    scan: Scan,
    prediction: Prediction | None,
    earlier: EarlierPoints | None,
    output: Output,
    settings: Settings,
    things: Things | None = None,
) -> Cloud:
    """Return one output's cloud. Without a prediction, the generated rows stay empty.

    `things` give the velocities, for a layout that has them.
    """
    if output.measured_only:
        return assemble(replace(scan, dense=scan.dense.measured), None, None, output.form, things)
    if not prediction:
        return assemble(scan, None, None, output.form)
    added = added_points(scan, prediction, earlier, output, settings)
    return assemble(scan, *added, output.form, things)


def added_points(
    scan: Scan,
    prediction: Prediction,
    earlier: EarlierPoints | None,
    output: Output,
    settings: Settings,
) -> tuple[Generated, EarlierPoints | None]:
    """Return the generated and the earlier points that an output adds, in the sensor's frame."""
    box = settings.vehicle_box
    generated = prediction.masked(output.threshold, output.mc_threshold)
    ranges = organized.allowed(scan.image, scan.dense, generated.range, box)
    if not (earlier and output.form.carries_earlier):
        return replace(generated, range=ranges), None
    allowed = np.ones(len(earlier), bool)
    if output.threshold != AUTO:
        allowed &= earlier.confidence >= output.threshold
    if output.form.walks_rings:
        allowed &= continues_ring(scan, earlier, ranges)
    if box:
        allowed &= ~organized.inside(box, scan.viewpoint.to_cloud(earlier.located.xyz, np.zeros(1)))
    carried, gaps = carry(scan, earlier, allowed, ranges)
    return replace(generated, range=ranges * gaps), carried


def assemble(
    scan: Scan,
    generated: Generated | None,
    earlier: EarlierPoints | None,
    layout: Layout,
    things: Things | None = None,
) -> Cloud:
    """Put the measured, generated and earlier points together in a layout."""
    beams, scale, width = scan.shape
    generated = generated or Generated(*np.zeros((2, beams, scale - 1, width), np.float32))
    points = organized.interleave(scan.image, scan.dense, generated, bare=layout.bare)
    extra = organized.extra_points(scan.image, scan.dense)
    if layout.organized:
        return Cloud(organized.with_extra(points, *extra))
    appended = Appended(scan, earlier) if earlier else None
    images = {}
    if things and "vx" in layout.fields:
        images["vx"], images["vy"], _ = organized.velocities(scan, generated.range, things.velocity)
    context = Context(scan.stamp_ns, scan.stamping, scan.image.brightness, scan.mount, scan.base)
    return lay_out(layout, Flat(points, extra, appended, images), context)


def passed_through(
    points: np.ndarray, output: Output, stamp_ns: int, mount: tuple[float, ...], base: Base | None
) -> Cloud:
    """Return the points of a cloud that fits no lidar as one row, with nothing generated."""
    index = np.flatnonzero(fields.coordinates(points.reshape(-1))[1])
    measured = organized.as_measured(points.reshape(-1), index)
    if output.form.organized:
        return Cloud(measured[None], is_dense=True)
    rings = fields.rings(points, index)
    flat = Flat(measured[None, :0], (measured, np.zeros_like(index) if rings is None else rings))
    brightness = Brightness.of(measured, np.arange(len(measured)))
    return lay_out(output.form, flat, Context(stamp_ns, Stamping(), brightness, mount, base))
