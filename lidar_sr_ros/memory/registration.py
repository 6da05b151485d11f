"""Point-to-plane ICP of the map against one scan.

The range image gives each point's neighbours and the planes between the beams, so no tree is
built. The sweep's own motion is part of the fit, and the result says how firmly the scene holds it.
"""

from dataclasses import dataclass

import numpy as np

from lidar_sr_ros.cloud.motion import Pose, advance, twist_between
from lidar_sr_ros.memory.beams import gap_of
from lidar_sr_ros.memory.local_map import JOINED, LocalMap
from lidar_sr_ros.memory.outlines import outline_matches
from lidar_sr_ros.sensor.planes import NOISE, NOISE_SHARE, dot
from lidar_sr_ros.sensor.reproject import Located, nearest, transformed
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.support.jit import compiled

_FROM_NEWEST, _FROM_OLDER = 1500, 3000  # points of the map that take part
_CANDIDATES = 6  # points that are looked at, for each one that takes part
_WIDTHS = (0.5, 0.22, 0.1, 0.05, 0.04)  # metres: the robust kernel, in each iteration
_OFF_PLANE = 0.15  # metres from which a point may match an outline instead
_BEND = 0.04  # error of a plane, for each metre from the beam that holds it
# It holds the guess in directions that the scene leaves free.
_PRIOR = np.diag([400.0] * 3 + [1e4] * 3)
_FITS, _FITS_SHARE = 0.08, 0.006  # metres, and of range
_FACING = 0.5  # cosine from which a surface resists motion in a direction


@dataclass(frozen=True)
class Fit:
    """A registration's result."""

    pose: Pose
    agreement: float  # share of the last scan's points that fit the upright surfaces they meet
    support: int  # points on surfaces that face the direction in which the scene holds least
    support_agreement: float  # the share of the last scan's among those that fit

    @property
    def score(self) -> float:
        """Both shares in one, by which two fits are compared."""
        return (self.agreement + self.support_agreement) / 2


@compiled
def _matches(
    located: Located,
    xyz: np.ndarray,
    surfaces: np.ndarray,
    lever: np.ndarray,
    scale: int,
    width: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's Jacobian and residual (7, N), and its weight, which is 0 if it meets no plane."""
    rows = np.zeros((7, len(located.row)), np.float32)
    weights = np.zeros(len(located.row), np.float32)
    for i in range(len(weights)):
        if located.row[i] < -1:
            continue
        gap = gap_of(located.row[i], scale)
        column = nearest(located.column[i])
        weight = surfaces[gap, column, 3]
        if weight == 0:
            continue
        beam = nearest(max(located.row[i] / scale, 0))
        x, y, z = located.xyz[0, i], located.xyz[1, i], located.xyz[2, i]
        a, b, c = surfaces[gap, column, 0], surfaces[gap, column, 1], surfaces[gap, column, 2]
        apart = x - xyz[0, beam, column], y - xyz[1, beam, column], z - xyz[2, beam, column]
        residual = dot(apart, (a, b, c))
        noise = NOISE + NOISE_SHARE * located.range[i]
        variance = noise * noise + _BEND * _BEND * dot(apart, apart)
        doubt = 1 + residual * residual / (width * width + variance)  # Geman and McClure's kernel
        weights[i] = weight / ((variance + 0.25 * width * width) * doubt * doubt)
        for axis, slope in enumerate((a, b, c, y * c - z * b, z * a - x * c, x * b - y * a)):
            rows[axis, i] = slope * lever[column]
        rows[6, i] = residual
    return rows, weights


@compiled
def _moments(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted products of the rows, which form the normal equations."""
    moments = np.empty((len(rows), len(rows)))
    for a in range(len(rows)):
        for b in range(a + 1):
            total = np.float32(0)
            for i in range(len(weights)):
                total += weights[i] * rows[a, i] * rows[b, i]
            moments[a, b] = moments[b, a] = total
    return moments


@compiled
def _unit_normals(rows: np.ndarray) -> np.ndarray:
    normals = np.empty((3, rows.shape[1]), np.float32)
    for i in range(rows.shape[1]):
        length = np.sqrt(rows[0, i] ** 2 + rows[1, i] ** 2 + rows[2, i] ** 2 + np.float32(1e-12))
        for axis in range(3):
            normals[axis, i] = rows[axis, i] / length
    return normals


@compiled
def _agreement(
    normals: np.ndarray, weights: np.ndarray, fits: np.ndarray, freest: np.ndarray, newest: int
) -> tuple[float, int, float]:
    """Return the last three fields of a `Fit`. The first `newest` points are the last scan's."""
    upright = upright_fits = support = facing = facing_fits = 0
    for i in np.flatnonzero(weights > 0):
        along = normals[0, i] * freest[0] + normals[1, i] * freest[1] + normals[2, i] * freest[2]
        support += abs(along) > _FACING
        if i < newest and abs(along) > _FACING:
            facing += 1
            facing_fits += fits[i]
        # The ground agrees with any pose that keeps the height, so it has no say.
        if i < newest and abs(normals[2, i]) < _FACING:
            upright += 1
            upright_fits += fits[i]
    return upright_fits / max(upright, 1), support, facing_fits / max(facing, 1)


@compiled
def _spread(among: int, most: int) -> np.ndarray:
    count = min(among, most)
    return np.arange(count) * among // max(count, 1)


@compiled
def _sample(flags: np.ndarray, most: int) -> np.ndarray:
    """Return the rising indices of at most so many points, up to half of them on upright surfaces.

    Only those fix the place and the heading, and in a park they are a small share of the map.
    """
    candidates = _spread(len(flags), _CANDIDATES * most)
    is_upright = flags[candidates] & JOINED > 0
    upright, others = np.flatnonzero(is_upright), np.flatnonzero(~is_upright)
    chosen = np.zeros(len(candidates), np.bool_)
    chosen[upright[_spread(len(upright), most // 2)]] = True
    chosen[others[_spread(len(others), most - int(chosen.sum()))]] = True
    index: np.ndarray = candidates[chosen]
    return index


def register(local_map: LocalMap, scan: Scan, guess: np.ndarray) -> Fit:
    """Fit the sweep's pose in the map, from a 4x4 guess that is within about half a metre."""
    last = local_map.keyframes[0]
    newest = int(local_map.starts[1])
    flags = local_map.points.flags
    of_newest = _sample(flags[:newest], _FROM_NEWEST)
    of_older = _sample(flags[newest:], _FROM_OLDER)
    sample = local_map.sample(np.append(of_newest, newest + of_older))
    elapsed = (scan.time_ns - last.time_ns) / 1e9
    points = sample.seen_from(guess)
    # The motion during a map's first sweep is not known, so the second is left as skewed as it.
    undone = scan.viewpoint.twist
    skew = float(last.pose.twist.any() and undone is None)
    lever = 1 + scan.offsets * np.float32(skew / elapsed)
    steady = twist_between(last.pose.matrix, guess, elapsed)
    pixel = scan.scale, float(scan.dense.rays.step)
    change = np.zeros(6)
    for width in _WIDTHS:
        moved = transformed(points, advance(change, -1))
        located = scan.locate(
            moved, skew * (steady + change / elapsed) if undone is None else undone
        )
        rows, weights = _matches(located, scan.xyz, scan.planes, lever, scan.scale, width)
        loose = (weights == 0) | (np.abs(rows[6]) > _OFF_PLANE)
        beside = outline_matches(located, loose, scan.range, scan.xyz, lever, pixel, width)
        moments = _moments(rows, weights) + _moments(*beside)
        change += np.linalg.solve(moments[:6, :6] + _PRIOR, moments[:6, 6] - _PRIOR @ change)
    pose = guess @ advance(change, 1)

    fits = np.abs(rows[6]) < _FITS + _FITS_SHARE * located.range
    normals = _unit_normals(rows)
    freest = np.linalg.eigh(_moments(normals, (fits & (weights > 0)).astype(np.float32)))[1][:, 0]
    shares = _agreement(normals, weights, fits, freest.copy(), int(sample.starts[1]))

    placed = Pose(pose, twist_between(last.pose.matrix, pose, elapsed), undone)
    return Fit(placed, *shares)
