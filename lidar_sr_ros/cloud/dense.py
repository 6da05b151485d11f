"""From generated ranges back to points, in the input's own fields."""

from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import fields as dataclass_fields
from functools import lru_cache

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.codec import fields_of, point_type
from lidar_sr_ros.cloud.geometry import Beams, Rays
from lidar_sr_ros.cloud.grid import Grid, Scan
from lidar_sr_ros.cloud.intensity import continues_below

MOST_CONFIDENT = 0.999  # for a generated point; 1 marks the measured ones
_LEAST_CONFIDENT = 0.001  # for a generated point; 0 marks an empty cell
_BLOCK_BYTES = 2**19  # of output records that are written together, which fit a processor's cache


class DenseGrid:
    """The rays and rows of the output.

    Measured beam i is row `first_row + i * scale`, counted from the last row if the grid is
    `inverted`.
    """

    def __init__(self, grid: Grid, scale: int) -> None:
        self.grid, self.scale, self.first_row = grid, scale, (scale - 1) * grid.inverted
        beams = grid.rays.beams.divided(scale)
        if grid.table is not None and len(grid.table) == len(beams):
            # Gaps start at the top measured beam, so the last one runs off the table's end.
            self.first_row, table = grid.first_row, grid.table
            names = [each.name for each in dataclass_fields(Beams)]
            listed, spare = table[self.first_row :], beams[len(beams) - self.first_row :]
            beams = Beams(*(np.append(getattr(listed, n), getattr(spare, n)) for n in names))
        self.rays = Rays(beams, grid.rays.columns)
        self._rays = Rays(beams[np.arange(len(beams)) % scale > 0], grid.rays.columns)
        self.altitude = beams.altitude.reshape(-1, scale).astype(np.float32)  # (H, S)

    def output_rows(self, rows: np.ndarray) -> np.ndarray:
        """Convert rows that count from the top measured beam into the output's row numbers."""
        last = self.altitude.size - 1
        rows = (self.first_row + rows).clip(max=last)
        numbers: np.ndarray = last - rows if self.grid.inverted else rows
        return numbers

    def points(self, ranges: np.ndarray) -> list[np.ndarray]:
        """Return the x, y and z of generated ranges, each (H, S - 1, W)."""
        rows = ranges.reshape(-1, ranges.shape[2])
        return [axis.reshape(ranges.shape) for axis in self._rays.points(rows)]


@dataclass(frozen=True)
class Generated:
    """The new pixels, each (H, S - 1, W)."""

    range: np.ndarray  # metres; 0 for no point
    confidence: np.ndarray
    # (2, H, S - 1, W), as `fields.intensities`; without it, a point copies the beam that it continues
    intensity: np.ndarray | None = None


@dataclass(frozen=True)
class Earlier:
    """Points that other scans measured, as this sweep would have."""

    xyz: np.ndarray  # (3, N)
    intensity: np.ndarray  # (2, N)
    row: np.ndarray  # (N,) of the nearest pixel, counted from the top measured beam
    column: np.ndarray


@lru_cache(16)
def output_type(kind: np.dtype) -> np.dtype:
    """Return the output's record type: the input's fields at their offsets, then `confidence`."""
    layout = fields_of(kind)
    if "confidence" in layout:
        layout = {"sensor_" * (n == "confidence") + n: entry for n, entry in layout.items()}
    for name in fields.present(kind, fields.RING):
        if kind[name] == np.int8:  # too small for row 128
            layout[name] = (np.dtype("u1"), layout[name][1])
    offset = -(-max(at + each.itemsize for each, at in layout.values()) // 4) * 4
    return point_type(
        layout | {"confidence": (np.dtype("<f4"), offset)}, max(kind.itemsize, offset + 4)
    )


def widened(points: np.ndarray, extra: int = 0) -> np.ndarray:
    """Copy flat records into the output type, and append `extra` blank ones."""
    out = np.zeros(len(points) + extra, output_type(points.dtype))
    raw = out.view(np.uint8).reshape(-1, out.itemsize)
    raw[: len(points), : points.itemsize] = points.view(np.uint8).reshape(-1, points.itemsize)
    return out


def _sources(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Return a table of records to copy from, and the index of each column's blank record in it.

    A blank record has no point, but has its column's time.
    """
    width, count = scan.range.shape[1], len(scan.points)
    table = widened(scan.points, width)
    seen = np.flatnonzero(scan.returned.any(0))
    if len(seen):
        donors = scan.grid.cells[scan.returned.argmax(0), np.arange(width)]
        nearest = seen[np.searchsorted(seen, np.arange(width)).clip(max=len(seen) - 1)]
        for name in fields.present(scan.points.dtype, fields.TIME):
            table[name][count:] = scan.points[name][donors[nearest]]
    for axis in "xyz":
        table[axis][count:] = np.nan
    table["confidence"][:count] = 1
    return table, np.arange(count, count + width)


def _donors(scan: Scan, ranges: np.ndarray, new: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Choose the record that each new pixel copies.

    That is the cell above or below whose range is nearer to its own, or `blank` where it has no
    point.

    Arithmetic on the masks is several times faster than `np.where`.
    """
    cells = (scan.grid.cells - blank).astype(np.int32)
    to_lower = np.append(cells[1:], cells[-1:], 0) - cells
    chosen = cells[:, None] + to_lower[:, None] * continues_below(scan.range, ranges)
    donors: np.ndarray = chosen * new + blank.astype(np.int32)
    return donors


def inside(box: tuple[float, ...], xyz: Iterable[np.ndarray]) -> np.ndarray:
    """Return which points lie in a box of x_min, x_max, y_min, y_max, z_min and z_max."""
    bounds = zip(xyz, box[::2], box[1::2], strict=True)
    within: np.ndarray = np.logical_and.reduce(
        [(low <= axis) & (axis <= high) for axis, low, high in bounds]
    )
    return within


def placed(scan: Scan, dense: DenseGrid, ranges: np.ndarray) -> Iterable[np.ndarray]:
    """Return the x, y and z of generated ranges in the cloud's frame."""
    xyz = dense.points(ranges)
    return scan.in_cloud_frame(np.array(xyz), ranges) if scan.viewpoint else xyz


def allowed(scan: Scan, dense: DenseGrid, ranges: np.ndarray, box: tuple[float, ...]) -> np.ndarray:
    """Return the generated ranges, with 0 for those beside a lost packet or inside `box`."""
    if (lost := scan.lost()).any():
        ranges = ranges * ~(lost | np.append(lost[1:], lost[-1:], 0))[:, None]
    return ranges * ~inside(box, placed(scan, dense, ranges)) if box else ranges


def _own_fields(
    scan: Scan, dense: DenseGrid, generated: Generated, kind: np.dtype
) -> dict[str, np.ndarray]:
    """Compute the fields that generated points do not copy from a neighbour, each (H, G, W)."""
    ranges, new = generated.range, generated.range > 0
    with np.errstate(invalid="ignore"):
        own = dict(zip("xyz", placed(scan, dense, ranges / new), strict=True))  # 0 / 0 is NaN
    own["confidence"] = generated.confidence.clip(_LEAST_CONFIDENT, MOST_CONFIDENT) * new
    for name in fields.present(kind, fields.RANGE):
        own[name] = ranges if kind[name].kind == "f" else ranges * 1000 + 0.5
    if generated.intensity is not None:
        for name, values in zip(fields.intensity_names(kind), generated.intensity, strict=True):
            if name:
                own[name] = (values if kind[name].kind == "f" else values + np.float32(0.5)) * new
    for name in fields.present(kind, ("elevation",)):
        own[name] = dense.altitude[:, 1:, None] * (-1 if scan.grid.inverted else 1)
    return own


def assemble(scan: Scan, dense: DenseGrid, generated: Generated) -> np.ndarray:
    """Interleave measured and generated points into the organized (H * S, W) cloud."""
    (beams, width), scale, first = scan.range.shape, dense.scale, dense.first_row
    table, blank = _sources(scan)
    own, raw = _own_fields(scan, dense, generated, table.dtype), f"V{table.itemsize}"
    source = np.empty((beams, scale, width), np.intp)
    source[:, 0] = np.where(scan.returned, scan.grid.cells, blank)
    source[:, 1:] = _donors(scan, generated.range, generated.range > 0, blank)
    out = np.empty((first + beams * scale, width), table.dtype)
    out[:first].view(raw)[...] = table.view(raw)[blank]
    gaps, rings = out[first:].reshape(source.shape), fields.present(out.dtype, fields.RING)
    numbers = np.arange(len(out))[:, None]
    numbers = (beams * scale - 1 - numbers if scan.grid.inverted else numbers).astype(np.uint8)
    for name in rings:
        out[name][:first] = numbers[:first]
    # A few gaps at a time, so that the records stay in cache while their fields are written.
    step = max(_BLOCK_BYTES // gaps[0].nbytes, 1)
    for block in (np.s_[start : start + step] for start in range(0, beams, step)):
        table.view(raw).take(source[block], out=gaps[block].view(raw), mode="clip")
        for name, values in own.items():
            gaps[name][block, 1:] = values[block]
        for name in rings:
            gaps[name][block] = numbers[first:].reshape(beams, scale, 1)[block]
    out = out[: beams * scale]
    return out.view(raw)[::-1].copy().view(out.dtype) if scan.grid.inverted else out


def as_measured(points: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Copy the flat records with these indices into the output type, marked as measured."""
    raw = points.view(f"V{points.itemsize}")  # a copy of records would lose their padding
    out = widened(raw[index].view(points.dtype))
    out["confidence"] = 1
    return out


def extra_points(scan: Scan, dense: DenseGrid) -> tuple[np.ndarray, np.ndarray]:
    """Return the measured points that have no cell in the image, and their output rows."""
    index, row = scan.grid.extra
    return as_measured(scan.points, index), dense.output_rows(row * dense.scale)


def with_extra(organized: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Add points that have no cell to an organized cloud, in as many new columns as their rows need."""
    if not len(points):
        return organized
    (height, width), order = organized.shape, np.argsort(rows, kind="stable")
    rows, raw = rows[order], f"V{organized.itemsize}"
    columns = width + np.arange(len(rows)) - np.searchsorted(rows, rows)
    out = np.zeros((height, columns.max() + 1), organized.dtype)
    out["x"] = out["y"] = out["z"] = np.nan
    out.view(raw)[:, :width], out.view(raw)[rows, columns] = (
        organized.view(raw),
        points.view(raw)[order],
    )
    for name in fields.present(out.dtype, fields.RING):
        out[name] = organized[name][:, :1]
    return out
