"""The surface across each gap between two beams, from its neighbours in the range image."""

import numpy as np

from lidar_sr_ros.support.jit import compiled, inlined

NOISE, NOISE_SHARE = 0.02, 0.001  # metres, and of range
_REACH = 3  # columns to either side over which a tangent is taken
_STRAIGHT = 0.985  # cosine between two gaps of one plane
_ROUGH = 0.3  # weight of an upright surface without a tangent, such as a post or a bush


@inlined
def _between(
    xyz: np.ndarray, start: tuple[int, int], end: tuple[int, int]
) -> tuple[float, float, float]:
    a, b = start
    c, d = end
    return xyz[0, c, d] - xyz[0, a, b], xyz[1, c, d] - xyz[1, a, b], xyz[2, c, d] - xyz[2, a, b]


@inlined
def dot(a: tuple[float, float, float], b: tuple[float, float, float]) -> float:
    """Return the scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _in_line(a: tuple[float, float, float], b: tuple[float, float, float], cosine: float) -> bool:
    along = dot(a, b)
    aligned: bool = along * abs(along) > cosine * cosine * dot(a, a) * dot(b, b)
    return aligned


@compiled
def planes(ranges: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Return the normal and the weight of the surface across each gap, as (H, W, 4).

    They are 0 where the gap has no surface.
    """
    beams, width = ranges.shape
    found = np.zeros((beams, width, 4), np.float32)
    for row in range(beams - 1):
        for column in range(width):
            top = (row, column)
            foot = (row + 1, column)
            if ranges[top] == 0 or ranges[foot] == 0:
                continue
            down = _between(xyz, top, foot)
            upright = down[0] * down[0] + down[1] * down[1] < down[2] * down[2]
            above = _between(xyz, (max(row - 1, 0), column), top)
            below = _between(xyz, foot, (min(row + 2, beams - 1), column))
            if not (
                upright or _in_line(above, down, _STRAIGHT) or _in_line(down, below, _STRAIGHT)
            ):
                continue
            left = column - _REACH
            right = column + _REACH - width
            x = y = z = np.float32(0)
            for beam in (row, row + 1):
                a, b, c = ranges[beam, left], ranges[beam, column], ranges[beam, right]
                if min(a, c) > 0 and abs(2 * a * c / (a + c) - b) < 2 * NOISE + 2 * NOISE_SHARE * b:
                    along = _between(xyz, (beam, left), (beam, right))
                    x, y, z = x + along[0], y + along[1], z + along[2]
            weight = 1.0
            if x == 0 and y == 0:
                x = -xyz[1, row, column]
                y = xyz[0, row, column]
                weight = _ROUGH * upright
            normal = y * down[2] - z * down[1], z * down[0] - x * down[2], x * down[1] - y * down[0]
            length = np.sqrt(dot(normal, normal)) + 1e-12
            for axis in range(3):
                found[row, column, axis] = normal[axis] / length
            found[row, column, 3] = weight
    return found
