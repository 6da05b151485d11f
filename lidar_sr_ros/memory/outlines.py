"""The part of a registration that posts, trunks and leaves give.

They have no plane, so their ranges say nothing of a shift aside. But a point that falls beside
its thing's outline shows which way the pose must go.
"""

import numpy as np

from lidar_sr_ros.sensor.planes import NOISE
from lidar_sr_ros.sensor.reproject import Located, nearest
from lidar_sr_ros.support.jit import compiled

# Metres, and share of range, within which a return is on a point's thing.
_SAME, _SAME_SHARE = 0.08, 0.004
_DOUBT = 0.7  # columns by which such a return may lie aside
_EDGE = 0.35  # columns from a return, within which a point is surely on its thing
_KERNEL = 2.0  # columns from which a match counts less


@compiled
def outline_matches(
    located: Located,
    wanted: np.ndarray,
    ranges: np.ndarray,
    xyz: np.ndarray,
    lever: np.ndarray,
    pixel: tuple[int, float],
    width: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Match those `wanted` points whose range is not in their own column, but in one beside it.

    `pixel` has the output's rows for each beam, and the radians between its columns.
    Return the Jacobians and the sideways residuals (7, M), and the weights.
    """
    beams, columns = ranges.shape
    scale, angle = pixel
    rows = np.empty((7, len(wanted)), np.float32)
    weights = np.empty(len(wanted), np.float32)
    count = 0
    for i in np.flatnonzero(wanted & (located.row > -1)):
        beam = min(np.int64(nearest(max(located.row[i] / scale, 0))), beams - 1)
        own = np.int64(nearest(located.column[i]))
        distance = located.range[i]
        same = _SAME + _SAME_SHARE * distance
        if abs(ranges[beam, own] - distance) < same:
            continue
        nearer = 1 if located.column[i] > own else -1
        for side in (nearer, -nearer):
            column = (own + side) % columns
            if abs(ranges[beam, column] - distance) >= same:
                continue
            x, y, z = located.xyz[0, i], located.xyz[1, i], located.xyz[2, i]
            reach = np.sqrt(x * x + y * y) + 1e-6
            a, b = -y / reach, x / reach
            step = distance * angle
            aside = -a * xyz[0, beam, column] - b * xyz[1, beam, column]
            # Measured to the return itself, the least shift would look like half a column.
            residual = aside - min(max(aside, -_EDGE * step), _EDGE * step)
            doubt = 1 + residual * residual / (width * width + (_KERNEL * step) ** 2)
            variance = NOISE * NOISE + (_DOUBT * step) ** 2 + 0.25 * width * width
            weights[count] = 1 / (variance * doubt * doubt)
            for axis, slope in enumerate((a, b, 0.0, -z * b, z * a, reach)):
                rows[axis, count] = slope * lever[own]
            rows[6, count] = residual
            count += 1
            break
    return rows[:, :count].copy(), weights[:count]
