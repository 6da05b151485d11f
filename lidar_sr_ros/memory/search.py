"""A first guess at the motion between two scans, where no velocity is known yet.

Both scans' upright surfaces are drawn from above, and one drawing is slid and turned over the other.
"""

import numpy as np

from lidar_sr_ros.cloud.motion import advance
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled

_CELLS = 384  # along each side of the drawing
_CELL_SHARE, _SMALLEST, _LARGEST = 0.03, 0.08, 0.3  # of the scene's size; and in metres
_SHIFTS = 14  # cells to each side: 42 m/s at 10 Hz in a street
_TURNS = np.radians(sorted(np.arange(-8, 8.5), key=abs))
_MOST_POINTS = 500  # that are slid over the drawing
# A cosine. Along a wall that the rays graze, sparse points move with the sensor and suggest rest.
_GRAZING = 0.4
_UPRIGHT = 0.5  # the vertical part of a normal, below which its surface counts as upright


def _upright(scan: Scan, cell: float) -> np.ndarray:
    """Return the x and y, in cells, of the points on upright surfaces that face the sensor."""
    surfaces = scan.planes
    facing = (
        np.abs((np.moveaxis(surfaces[..., :3], 2, 0) * scan.xyz).sum(0)) > _GRAZING * scan.range
    )
    upright = (surfaces[..., 3] > 0) & (np.abs(surfaces[..., 2]) < _UPRIGHT)
    cells: np.ndarray = scan.xyz[:2, upright & facing] / np.float32(cell)
    return cells


@compiled
def _overlaps(drawing: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Score how well the points overlap the drawing at each shift."""
    side = 2 * _SHIFTS + 1
    total = np.zeros((side, side), np.float32)
    for i in range(points.shape[1]):
        x, y = int(points[0, i] + _CELLS / 2) - _SHIFTS, int(points[1, i] + _CELLS / 2) - _SHIFTS
        if min(x, y) >= 0 and max(x, y) <= _CELLS - side:
            for row in range(side):
                line = drawing[x + row, y:]
                for column in range(side):
                    total[row, column] += line[column]
    return total


def motion_between(earlier: Scan, scan: Scan) -> np.ndarray:
    """Estimate the 4x4 pose of `scan` in the frame of `earlier`, to about a cell and a degree."""
    cell = min(max(_CELL_SHARE * scan.size, _SMALLEST), _LARGEST)
    drawing = np.zeros((_CELLS, _CELLS), np.float32)
    x, y = (_upright(earlier, cell) + _CELLS / 2).astype(int).clip(1, _CELLS - 2)
    drawing[x - 1, y] = drawing[x + 1, y] = drawing[x, y - 1] = drawing[x, y + 1] = 0.5
    drawing[x, y] = 1
    # One point a cell, so that a near wall or lorry counts by its size and not by its points.
    points = _upright(scan, cell)
    cells = np.floor(points).astype(int)
    points = points[:, np.unique(cells[0] * 2**20 + cells[1], return_index=True)[1]]
    plan = (points[0] + 1j * points[1])[:: points.shape[1] // _MOST_POINTS + 1]
    turned = plan * np.exp(1j * _TURNS)[:, None]
    scores = np.array([_overlaps(drawing, np.array([each.real, each.imag])) for each in turned])
    turn, *shift = np.unravel_index(scores.argmax(), scores.shape)
    pose = advance(np.r_[0, 0, 0, 0, 0, _TURNS[turn]], 1)
    pose[:2, 3] = (np.array(shift) - _SHIFTS) * cell * scores.any()
    return pose
