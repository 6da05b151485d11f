"""The organized cloud: measured and generated points, in the input's own fields."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.codec import fields_of, point_type
from lidar_sr_ros.inference.masks import MOST_CONFIDENT, Generated
from lidar_sr_ros.output import records
from lidar_sr_ros.sensor.dense_grid import DenseGrid
from lidar_sr_ros.sensor.intensity import continues_below, nearer_below
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled

_LEAST_CONFIDENT = 0.001  # for a generated point; 0 marks an empty cell
_SAME_THING = 1.5  # metres of range, as from a bumper to a windscreen


@lru_cache(16)
def output_type(kind: np.dtype) -> np.dtype:
    """Return the output's record type: the input's fields at their offsets, then `confidence`."""
    layout = fields_of(kind)
    if "confidence" in layout:
        layout = {
            ("sensor_confidence" if n == "confidence" else n): entry for n, entry in layout.items()
        }
    for name in fields.present(kind, fields.RING):
        if kind[name] == np.int8:  # too small for row 128
            layout[name] = (np.dtype("u1"), layout[name][1])
    offset = -(-max(at + each.itemsize for each, at in layout.values()) // 4) * 4
    size = -(-max(kind.itemsize, offset + 4) // records.WORD) * records.WORD
    return point_type(layout | {"confidence": (np.dtype("<f4"), offset)}, size)


def _widen(points: np.ndarray, extra: int = 0) -> np.ndarray:
    """Copy flat records into the output type, and append `extra` blank ones."""
    out = np.zeros(len(points) + extra, output_type(points.dtype))
    raw = out.view(np.uint8).reshape(-1, out.itemsize)
    raw[: len(points), : points.itemsize] = points.view(np.uint8).reshape(-1, points.itemsize)
    return out


def _bare(points: np.ndarray) -> np.ndarray:
    """Copy the coordinates and the brightness alone."""
    names = ["x", "y", "z", *fields.present(points.dtype, fields.BRIGHTNESS)]
    out = np.empty(
        len(points), np.dtype([(each, points.dtype[each]) for each in names], align=True)
    )
    for name in names:
        out[name] = points[name]
    return out


def _sources(image: RangeImage, points: np.ndarray) -> np.ndarray:
    """Return a table of records to copy from: the scan's `points`, and then a blank one for each column.

    A blank record has no point, but has its column's time.
    """
    width = image.range.shape[1]
    count = len(points)
    table = _widen(points, width)
    seen, donors = image.top_returns
    if len(seen):
        nearest = np.searchsorted(seen, np.arange(width)).clip(max=len(seen) - 1)
        for name in fields.present(points.dtype, fields.TIME):
            table[name][count:] = points[name][donors[nearest]]
    for axis in "xyz":
        table[axis][count:] = np.nan
    table["confidence"][:count] = 1
    return table


@compiled
def _donors(
    measured: np.ndarray, returned: np.ndarray, cells: np.ndarray, ranges: np.ndarray, blank: int
) -> np.ndarray:
    """Choose the record that each pixel copies, as (H, S, W).

    For a generated one that is the cell above or below whose range is nearer to its own. A pixel
    without a point copies its column's record, counted from `blank`.
    """
    beams, generated, width = ranges.shape
    source = np.empty((beams, generated + 1, width), np.int32)
    for beam in range(beams):
        lower = min(beam + 1, beams - 1)
        for i in range(width):
            source[beam, 0, i] = cells[beam, i] if returned[beam, i] else blank + i
        for new in range(generated):
            for i in range(width):
                distance = ranges[beam, new, i]
                above, below = cells[beam, i], cells[lower, i]
                cell = (
                    below
                    if nearer_below(measured[beam, i], measured[lower, i], distance)
                    else above
                )
                source[beam, new + 1, i] = cell if distance > 0 else blank + i
    return source


def inside(box: tuple[float, ...], xyz: Iterable[np.ndarray]) -> np.ndarray:
    """Return which points lie in a box of x_min, x_max, y_min, y_max, z_min and z_max."""
    bounds = zip(xyz, box[::2], box[1::2], strict=True)
    within: np.ndarray = np.logical_and.reduce(
        [(low <= axis) & (axis <= high) for axis, low, high in bounds]
    )
    return within


def _cloud_xyz(image: RangeImage, dense: DenseGrid, ranges: np.ndarray) -> np.ndarray:
    """Return the x, y and z of generated ranges in the cloud's frame."""
    xyz = dense.points(ranges)
    return image.in_cloud_frame(xyz, ranges) if image.viewpoint else xyz


def allowed(
    image: RangeImage, dense: DenseGrid, ranges: np.ndarray, box: tuple[float, ...]
) -> np.ndarray:
    """Return the generated ranges, with 0 for those beside a lost packet or inside `box`."""
    if (lost := image.lost()).any():
        ranges = ranges * ~(lost | np.append(lost[1:], lost[-1:], 0))[:, None]
    return ranges * ~inside(box, _cloud_xyz(image, dense, ranges)) if box else ranges


@compiled
def _where_generated(
    ranges: np.ndarray, values: np.ndarray, gain: float, shift: float, empty: float, out: np.ndarray
) -> None:
    """Write scaled and shifted values into `out`, and `empty` where there is no range."""
    distances, given, written = ranges.ravel(), values.ravel(), out.ravel()
    for i in range(len(written)):
        value = given[i] * np.float32(gain) + np.float32(shift)
        written[i] = value if distances[i] > 0 else np.float32(empty)


def _own_fields(
    image: RangeImage, dense: DenseGrid, generated: Generated, kind: np.dtype
) -> records.Planes:
    """Compute the fields that generated points do not copy from a neighbour."""
    ranges = generated.range
    own = dict(zip("xyz", _cloud_xyz(image, dense, ranges), strict=True))
    own["confidence"] = generated.confidence.clip(_LEAST_CONFIDENT, MOST_CONFIDENT)
    own |= dict.fromkeys(fields.present(kind, fields.RANGE), ranges)
    if generated.intensity is not None:
        named = zip(fields.intensity_names(kind), generated.intensity, strict=True)
        own |= {name: values for name, values in named if name}
    elevations = fields.present(kind, ("elevation",))
    planes = np.empty((len(own) + len(elevations), *ranges.shape), np.float32)
    planes[len(own) :] = dense.altitude[:, 1:, None] * (-1 if image.grid.inverted else 1)
    for (name, values), plane in zip(own.items(), planes, strict=False):
        whole = kind[name].kind != "f"
        gain = 1000.0 if whole and name in fields.RANGE else 1.0
        empty = np.nan if name in ("x", "y", "z") else 0.0
        _where_generated(ranges, values, gain, 0.5 * whole, empty, plane)
    return records.Planes((*own, *elevations), planes)


def interleave(
    image: RangeImage, dense: DenseGrid, generated: Generated, *, bare: bool
) -> np.ndarray:
    """Interleave measured and generated points into the organized (H * S, W) cloud.

    A `bare` one has only the coordinates, the brightness and the confidence.
    """
    rows = dense.altitude.size
    first = dense.first_row
    table = _sources(image, _bare(image.points) if bare else image.points)
    blank = len(image.points)
    returned, cells = map(np.ascontiguousarray, (image.returned, image.grid.cells))
    source = _donors(image.range, returned, cells, generated.range, blank)
    planes = _own_fields(image, dense, generated, table.dtype)
    rings = tuple(fields.present(table.dtype, fields.RING))
    numbers = np.arange(first + rows)
    numbers = (rows - 1 - numbers if image.grid.inverted else numbers).astype(np.uint8)
    out = np.empty((first + rows, image.range.shape[1]), table.dtype)
    records.fill(out[first:], table, source, planes, rings, numbers[first:])
    raw = f"V{table.itemsize}"
    out[:first].view(raw)[...] = table.view(raw)[blank:]
    for name in rings:
        out[name][:first] = numbers[:first, None]
    out = out[:rows]
    return out.view(raw)[::-1].copy().view(out.dtype) if image.grid.inverted else out


def as_measured(points: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Copy the flat records with these indices into the output type, marked as measured."""
    raw = points.view(f"V{points.itemsize}")  # a copy of records would lose their padding
    out = _widen(raw[index].view(points.dtype))
    out["confidence"] = 1
    return out


def extra_points(image: RangeImage, dense: DenseGrid) -> tuple[np.ndarray, np.ndarray]:
    """Return the measured points that have no cell in the image, and their output rows."""
    index, row = image.grid.extra
    return as_measured(image.points, index), dense.output_rows(row * dense.scale)


def with_extra(organized: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Add points that have no cell to an organized cloud, in as many new columns as their rows need."""
    if not len(points):
        return organized
    height, width = organized.shape
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    raw = f"V{organized.itemsize}"
    columns = width + np.arange(len(rows)) - np.searchsorted(rows, rows)
    out = np.zeros((height, columns.max() + 1), organized.dtype)
    out["x"] = out["y"] = out["z"] = np.nan
    out.view(raw)[:, :width] = organized.view(raw)
    out.view(raw)[rows, columns] = points.view(raw)[order]
    for name in fields.present(out.dtype, fields.RING):
        out[name] = organized[name][:, :1]
    return out


def velocities(scan: Scan, ranges: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return each output pixel's velocity along the cloud's axes, from the (3, H, W) measured ones.

    A generated range takes that of the beam which it continues, if both may lie on one thing.
    """
    below = continues_below(scan.range, ranges)

    def of_nearer_beam(image: np.ndarray) -> np.ndarray:
        lower = np.concatenate([image[..., 1:, :], image[..., -1:, :]], -2)
        return np.where(below, lower[..., None, :], image[..., None, :])

    same_thing = np.abs(of_nearer_beam(scan.range) - ranges) < _SAME_THING
    gaps = np.concatenate([measured[:, :, None], of_nearer_beam(measured) * same_thing], 2)
    rows = scan.dense.altitude.size
    image = np.zeros((3, rows, ranges.shape[2]), np.float32)
    inside_image = rows - scan.dense.first_row
    own_rows = scan.dense.output_rows(np.arange(inside_image))
    image[:, own_rows] = gaps.reshape(image.shape)[:, :inside_image]
    return scan.viewpoint.turned_to_cloud(image)
