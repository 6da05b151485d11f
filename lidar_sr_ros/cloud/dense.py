"""From generated ranges back to points, in the input's own fields."""

from dataclasses import dataclass
from dataclasses import fields as dataclass_fields
from functools import lru_cache

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.codec import fields_of, point_type
from lidar_sr_ros.cloud.geometry import Beams, Rays
from lidar_sr_ros.cloud.projection import Grid, Scan

MOST_CONFIDENT = 0.999  # for a generated point; 1 marks the measured ones


class DenseGrid:
    """The output's rows. Measured beam i is row `first_row + i * scale`."""

    def __init__(self, grid: Grid, scale: int) -> None:
        self.grid, self.scale, self.first_row = grid, scale, 0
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

    def points(self, ranges: np.ndarray) -> list[np.ndarray]:
        """The x, y and z of generated ranges, (H, S - 1, W)."""
        rows = ranges.reshape(-1, ranges.shape[2])
        return [axis.reshape(ranges.shape) for axis in self._rays.points(rows)]


@dataclass(frozen=True)
class Generated:
    """The new pixels, each (H, S - 1, W)."""

    range: np.ndarray  # metres; 0 for no point
    confidence: np.ndarray


@lru_cache(16)
def output_type(kind: np.dtype) -> np.dtype:
    """The input's fields at their offsets, and `confidence` after the last one."""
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
    """Flat records in the output type, followed by `extra` blank ones."""
    out = np.zeros(len(points) + extra, output_type(points.dtype))
    raw = out.view(np.uint8).reshape(-1, out.itemsize)
    raw[: len(points), : points.itemsize] = points.view(np.uint8).reshape(-1, points.itemsize)
    return out


def _sources(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Records to copy from, and the index of a blank one for each column, with its time."""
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
    """For each new pixel, the cell above or below whose range is nearer to its own; else `blank`.

    Arithmetic on the masks is several times faster than `np.where`.
    """
    cells = (scan.grid.cells - blank).astype(np.int32)
    upper, lower = scan.range, np.append(scan.range[1:], scan.range[-1:], 0)
    to_lower = np.append(cells[1:], cells[-1:], 0) - cells
    lower_is_far = lower > upper
    far = cells + to_lower * lower_is_far
    near = cells + to_lower * ~lower_is_far
    # Halfway in inverse range; 0 beside a beam that saw nothing, so that the other one gives.
    halfway = 2 * upper * lower / (upper + lower + 1e-9)
    chosen = near[:, None] + (far - near)[:, None] * (ranges > halfway[:, None])
    return chosen * new + blank.astype(np.int32)


def assemble(
    scan: Scan, dense: DenseGrid, generated: Generated, box: tuple[float, ...] = ()
) -> np.ndarray:
    """The organized (H * S, W) cloud. Nothing is generated inside `box`: x, y and z, low and high."""
    (beams, width), scale, ranges = scan.range.shape, dense.scale, generated.range
    lost = scan.lost()
    new = (ranges > 0) & ~(lost | np.append(lost[1:], lost[-1:], 0))[:, None]
    if box:
        xyz = zip(dense.points(ranges), box[::2], box[1::2], strict=True)
        new &= ~np.logical_and.reduce([(low <= axis) & (axis <= high) for axis, low, high in xyz])
    ranges = ranges * new

    table, blank = _sources(scan)
    source = np.empty((dense.first_row + beams * scale, width), np.intp)
    source[: dense.first_row] = blank
    gaps = source[dense.first_row :].reshape(beams, scale, width)
    gaps[:, 0] = np.where(scan.returned, scan.grid.cells, blank)
    gaps[:, 1:] = _donors(scan, ranges, new, blank)
    out = table.view(f"V{table.itemsize}").take(source, mode="clip").view(table.dtype)

    added = out[dense.first_row :].reshape(beams, scale, width)[:, 1:]
    with np.errstate(invalid="ignore"):
        added["x"], added["y"], added["z"] = dense.points(ranges / new)  # 0 / 0 is NaN
    added["confidence"] = generated.confidence.clip(0.001, MOST_CONFIDENT) * new
    for name in fields.present(out.dtype, fields.RANGE):
        added[name] = ranges if out.dtype[name].kind == "f" else ranges * 1000 + 0.5
    for name in fields.present(out.dtype, ("elevation",)):
        added[name] = dense.altitude[:, 1:, None]
    out = out[: beams * scale]
    for name in fields.present(out.dtype, fields.RING):
        out[name] = np.arange(len(out), dtype=np.uint8)[:, None]
    return out


def second_returns(scan: Scan, dense: DenseGrid) -> tuple[np.ndarray, np.ndarray]:
    """The measured points that the organized cloud has no cell for, in its type, and their rows."""
    index, row = scan.grid.seconds
    points = widened(scan.points[index])
    points["confidence"] = 1
    return points, dense.first_row + row * dense.scale
