"""Whether a registration, and an odometry, can be believed."""

from dataclasses import dataclass, field, replace

import numpy as np

from lidar_sr_ros.cloud.motion import twist_between
from lidar_sr_ros.memory.registration import Fit
from lidar_sr_ros.status import LONGEST_TRUST, OdometryFault

_LEAST_SUPPORT = 30  # points that must resist motion in the direction that the scene holds least
# Shares of the last scan's points that fit: below which a pose is wrong, and that a right one has.
_LEAST_AGREEMENT, _USUAL_AGREEMENT = 0.45, 0.7
_SUPPORT_SLACK = 0.75  # what faces the way of travel is often traffic, so less of it need fit
_WINDOW = 20  # scans over which an odometry is compared
_SHORTEST = 0.3  # seconds; over less, the lag of a late odometry looks like an error
_LEAST_SHIFT, _LEAST_TURN = 0.25, np.radians(0.5)  # metres and radians that count as motion
_SLACK = 0.4  # share of the motion by which an odometry may differ from the scans
_DEAD_STILL, _UNDER_WAY = (
    1e-6,
    0.25,
)  # metres a second; no vehicle gets from one to the other in a scan


def is_held(fit: Fit) -> bool:
    """Return whether the scene resists motion in every direction, as a tunnel or a field does not."""
    return fit.support >= _LEAST_SUPPORT


def fits(fit: Fit) -> bool:
    """Return whether nothing in the scans speaks against the pose."""
    return fit.agreement >= _LEAST_AGREEMENT or not (fit.agreement or is_held(fit))


def is_sound(fit: Fit, *, doubtful: bool = True) -> bool:
    """Return whether the scans alone fix the pose.

    Without `doubtful`, they must fix it so well that no other pose is worth trying.
    """
    least = _LEAST_AGREEMENT if doubtful else _USUAL_AGREEMENT
    return is_held(fit) and min(fit.agreement, fit.support_agreement / _SUPPORT_SLACK) >= least


@dataclass(frozen=True)
class OdometryRecord:
    """The latest steps, as the odometry told them and as the scans showed them."""

    # (steps, 13): both motions as twists over one second, and the step's seconds
    steps: np.ndarray = field(default_factory=lambda: np.zeros((0, 13)))
    trusted: bool = False
    disagrees: bool = False
    unchecked: float = 0.0  # seconds since the scans last fixed a pose by themselves
    speed: float = 0.0  # that it told last, other than by standing dead still
    frozen: bool = False

    @property
    def fault(self) -> OdometryFault | None:
        """Why the odometry may not carry the pose, if that is known."""
        if self.disagrees:
            return OdometryFault.DISAGREES
        if self.frozen:
            return OdometryFault.FROZEN
        return (
            OdometryFault.UNCONFIRMED if self.trusted and self.unchecked > LONGEST_TRUST else None
        )

    def after_unchecked(self, told: np.ndarray, seconds: float) -> "OdometryRecord":
        """Return the record after a step whose 4x4 motion the scans could not show."""
        speed = float(np.linalg.norm(told[:3, 3])) / seconds
        frozen = speed < _DEAD_STILL and self.speed > _UNDER_WAY
        unchecked = self.unchecked + seconds
        return replace(
            self, unchecked=unchecked, speed=self.speed if frozen else speed, frozen=frozen
        )

    def after(self, told: np.ndarray, seen: np.ndarray, seconds: float) -> "OdometryRecord":
        """Return the record with one more step, from its two 4x4 motions.

        At rest, the odometry neither gains nor loses trust.
        """
        step = np.r_[(*(twist_between(np.eye(4), each, 1) for each in (told, seen)), seconds)]
        speed = float(np.linalg.norm(step[:3])) / seconds
        steps = np.vstack([self.steps[1 - _WINDOW :], step])
        # From each of the steps up to now, so that a turn and the turn back do not cancel.
        sums = steps[::-1].cumsum(0)
        shift, turn, true_shift, true_turn = np.split(sums[sums[:, 12] >= _SHORTEST, :12], 4, 1)
        distance = np.linalg.norm(true_shift, axis=1)
        angle = np.linalg.norm(turn, axis=1)
        astray = np.linalg.norm(shift - true_shift, axis=1) > _LEAST_SHIFT + _SLACK * distance
        # Wheels know no pitch or roll, so only a turn that the odometry claims is held against it.
        shown = (true_turn * turn).sum(1) / (angle + 1e-9)
        untrue = (angle - shown > _LEAST_TURN + _SLACK * angle)[-1:]
        if astray.any() or untrue.any():
            return OdometryRecord(steps, False, True, speed=speed)
        if (distance > 4 * _LEAST_SHIFT).any() and not self.disagrees:
            return OdometryRecord(steps, True, speed=speed)
        cleared = (
            len(steps) == _WINDOW
            and (angle > 4 * _LEAST_TURN).any()
            and (distance > 4 * _LEAST_SHIFT).any()
        )
        return OdometryRecord(steps, self.trusted, self.disagrees and not cleared, speed=speed)
