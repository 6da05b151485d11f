"""Finding a cloud's viewpoint: the one from which each beam's points lie on a cone.

Points come in groups that mostly share a beam. Gauss-Newton steps move the viewpoint, while each
group has an altitude and a small height of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.motion import advance
from lidar_sr_ros.sensor.geometry import SAME_DIRECTION, TURN
from lidar_sr_ros.sensor.viewpoint import Viewpoint

_MOST_POINTS = 2500  # of a cloud, that take part in the fit
_GOLDEN = 0.6180339887  # an irrational stride cannot fall in step with the beams
_NOISE, _NOISE_SHARE = 0.01, 0.001  # metres, and of range
_OWN_HEIGHT = 0.002  # metres: a soft limit on a group's height, which many points can outweigh
# Keeps what the scene leaves open, such as the height over level ground: shift, tilt, and their rates.
_DAMPING = np.array([30] * 3 + [100] * 2 + [0.3] * 3 + [30] * 2)
_RIGID = 5  # unknowns of a fixed viewpoint; a turn about the axis changes no cone
_SEAMS = 24  # azimuths that are tried as the start of a sweep without times
_FASTEST = 70.0  # metres a second


@dataclass(frozen=True)
class Groups:
    """A sample of a cloud's points in its own frame, each labelled with its likely beam."""

    xyz: np.ndarray  # (3, N)
    delays: np.ndarray | None
    label: np.ndarray

    @classmethod
    def of(cls, xyz: np.ndarray, delays: np.ndarray | None, label: np.ndarray) -> "Groups":
        """Take an even sample of the points. One with a negative label is left out."""
        known = np.flatnonzero(label >= 0)
        index = known[np.unique((np.arange(_MOST_POINTS) * _GOLDEN % 1 * len(known)).astype(int))]
        return cls(xyz[:, index], None if delays is None else delays[index], label[index])

    def centred(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Subtract each group's weighted mean from every row of `values`."""
        total = np.bincount(self.label, weights) + 1e-12
        return np.array(
            [row - (np.bincount(self.label, row * weights) / total)[self.label] for row in values]
        )


def _linearised(
    groups: Groups, view: Viewpoint
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's altitude, its (5, N) derivatives by shift and tilt, its delay and its weight."""
    measured, delays = view.to_sensor(groups.xyz, groups.delays)
    x, y, z = measured.astype(float)
    level = np.hypot(x, y) + 1e-6
    square = level * level + z * z
    lean = -z / (level * square)
    slopes = np.array([lean * x, lean * y, level / square, y / level, -x / level])
    return (
        np.arctan2(z, level),
        slopes,
        delays,
        square / (_NOISE + _NOISE_SHARE * np.sqrt(square)) ** 2,
    )


def _robust(
    groups: Groups, altitude: np.ndarray, height: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return weights that leave out the points far from their cones, and the median miss.

    The miss is in units of noise.
    """
    robust = weights
    for _ in range(2):
        miss = _own_share_removed(groups, altitude[None], height, robust)[0] ** 2 * weights
        usual = float(np.median(miss))
        robust = weights / (1 + miss / (6 * usual + 1e-3)) ** 2
    return robust, usual**0.5


def _own_share_removed(
    groups: Groups, rows: np.ndarray, height: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Remove from the rows what each group's own altitude and height explain."""
    centred = groups.centred(np.vstack([rows, height]), weights)
    rows, height = centred[:-1], centred[-1]
    firmness = np.bincount(groups.label, weights * height * height) + _OWN_HEIGHT**-2
    return np.array(
        [
            row
            - (np.bincount(groups.label, weights * height * row) / firmness)[groups.label] * height
            for row in rows
        ]
    )


def _step(
    groups: Groups, slopes: np.ndarray, altitude: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return one Gauss-Newton change of the viewpoint, and the weighted squares that it would leave."""
    rows = _own_share_removed(groups, np.vstack([slopes, altitude]), slopes[2], weights)
    moments = np.einsum("an,bn->ab", rows * weights, rows)
    change = np.linalg.solve(moments[:-1, :-1] + np.diag(_DAMPING[: len(slopes)]), moments[:-1, -1])
    return change, float(moments[-1, -1] - change @ moments[:-1, -1])


def refined(groups: Groups, view: Viewpoint, steps: int = 25) -> Viewpoint:
    """Return the best viewpoint near `view`. It has a motion only if `view` has one."""
    for _ in range(steps):
        altitude, slopes, delays, weights = _linearised(groups, view)
        weights, _ = _robust(groups, altitude, slopes[2], weights)
        slopes = slopes if view.twist is None else np.vstack([slopes, slopes * delays])
        change, _ = _step(groups, slopes, altitude, weights)
        twist = (
            None
            if view.twist is None
            else (view.twist + np.append(change[_RIGID:], 0)).clip(-_FASTEST, _FASTEST)
        )
        view = replace(
            view, pose=view.pose @ advance(np.append(change[:_RIGID], 0), 1), twist=twist
        )
        if np.abs(change[:_RIGID]).max() < SAME_DIRECTION:
            break
    return view


def misfit(groups: Groups, view: Viewpoint) -> float:
    """Return how far the median point lies from its cone, in units of noise."""
    altitude, slopes, _, weights = _linearised(groups, view)
    return _robust(groups, altitude, slopes[2], weights)[1]


def set_moving(groups: Groups, view: Viewpoint) -> Viewpoint:
    """Return the best moving viewpoint near `view`.

    Without point times, the azimuth at which the sweep begins is sought too.
    """
    view = replace(view, twist=np.zeros(6) if view.twist is None else view.twist)
    if groups.delays is not None:
        return refined(groups, view)
    # Without the motion, so that no seam has a head start.
    still = replace(view, twist=None)
    altitude, slopes, _, weights = _linearised(groups, still)
    weights, azimuth = (
        _robust(groups, altitude, slopes[2], weights)[0],
        np.arctan2(slopes[3], -slopes[4]),
    )

    def left(seam: float) -> float:
        delays = replace(still, seam=seam).delays_at(azimuth)
        return _step(groups, np.vstack([slopes, slopes * delays]), altitude, weights)[1]

    coarse = min(np.arange(_SEAMS) * TURN / _SEAMS, key=left)
    view = refined(
        groups,
        replace(view, seam=min(coarse + np.linspace(-0.5, 0.5, 11) * TURN / _SEAMS, key=left)),
    )
    near = (
        replace(view, seam=view.seam + each) for each in np.radians([0, -1, 1, -2, 2, -4, 4, -8, 8])
    )
    return refined(groups, min(near, key=lambda each: _capped_squares(groups, view, each)))


def _capped_squares(groups: Groups, known: Viewpoint, other: Viewpoint) -> float:
    """Sum the squared misses from the `other` viewpoint.

    No point counts for more than a few times the median miss from the `known` one.
    """
    altitude, slopes, _, weights = _linearised(groups, other)
    robust, _ = _robust(groups, altitude, slopes[2], weights)
    miss = _own_share_removed(groups, altitude[None], slopes[2], robust)[0] ** 2 * weights
    return float(np.minimum(miss, 25 * misfit(groups, known) ** 2 + 0.1).sum())


def starts(groups: Groups) -> Iterator[Viewpoint]:
    """Yield viewpoints to refine: the frame's own origin, then some in the middle of the points."""
    yield Viewpoint()
    middle = np.median(groups.xyz, 1).astype(float)
    around = groups.xyz - middle[:, None]
    rays = around / (np.linalg.norm(around, axis=0) + 1e-6)
    # Along a beam, directions differ least in the direction of the axis.
    axis = np.linalg.eigh(np.cov(groups.centred(rays, np.ones(len(groups.label)))))[1][:, 0]
    axis *= 1 if axis[2] >= 0 else -1
    tilt = np.cross((0, 0, 1), axis)
    pose = advance(
        np.r_[0, 0, 0, tilt * np.arccos(min(axis[2], 1)) / (np.linalg.norm(tilt) + 1e-12)], 1
    )
    for rise in (1.0, -1.0):  # metres; most points lie below a sensor, unless it hangs upside down
        pose[:3, 3] = middle + rise * axis
        yield Viewpoint(pose.copy())
