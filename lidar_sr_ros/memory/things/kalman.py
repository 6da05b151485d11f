"""Each track's motion over the ground, as a Kalman filter with a slowly changing acceleration."""

import numpy as np

from lidar_sr_ros.memory.things.tracks import STATE, Tracks, Verdict, into_next_frame, shift_points

# Standard deviations: of a new thing's speed and acceleration; and of what no scan foresees, which is
# the poses' slip in metres a scan, a sudden acceleration, and a lasting change of it.
_NEW_SPEED, _NEW_ACCELERATION = 9.0, 2.0
_SLIP, _ACCELERATION, _JERK = 0.03, 1.5, 8.0
_ACCELERATION_KEPT = 0.98  # from scan to scan
_LOST_SPEED = 6.0  # of a thing whose velocity has proved wrong
_AT_REST = 0.05  # metres within which steady returns fix a thing's place
_TURN_KEPT, _TURN_GAIN = 0.9, 0.3  # of the rate of turn, and of an unforeseen turn
# A vehicle faces the way that it goes. From this significance of its velocity, its points follow.
_STEERS_FROM, _STEERING = 8.5, 0.4
_HEADING_DRIFT = 0.05  # the share of a lasting offset that is put down to a wrong first heading


def _on_both_axes(matrix: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Expand a 3x3 matrix over position, velocity and acceleration by a 2x2 one over x and y."""
    both: np.ndarray = (matrix[:, None, :, None] * turn[:, None]).reshape(6, 6)
    return both


def _inverse(matrices: np.ndarray) -> np.ndarray:
    """Invert (T, 2, 2) symmetric matrices. One without any variance gives zeros."""
    determinant = matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] ** 2 + 1e-30
    inverse: np.ndarray = matrices[:, ::-1, ::-1] * [[1, -1], [-1, 1]] / determinant[:, None, None]
    return inverse


def new_states(count: int) -> np.ndarray:
    """Return the states of things whose velocity is not known yet."""
    state = np.zeros(count, STATE)
    state["covariance"] = np.diag(np.repeat([0, _NEW_SPEED**2, _NEW_ACCELERATION**2], 2))
    return state


def predict(tracks: Tracks, motion: np.ndarray, elapsed: float, terrain: np.ndarray) -> Tracks:
    """Return the tracks `elapsed` seconds on, in the frame that the 4x4 `motion` leads into."""
    state = tracks.state.copy()
    turn = motion[:2, :2]
    goes = (state["verdict"] != Verdict.STANDING)[:, None]
    velocity = state["velocity"] @ turn.T * goes
    acceleration = state["acceleration"] @ turn.T * goes
    state["centre"] = state["centre"] @ turn.T + motion[:2, 3]
    state["anchor"] = state["anchor"] @ turn.T + motion[:2, 3]
    state["velocity"] = velocity + acceleration * elapsed
    state["acceleration"] = acceleration * _ACCELERATION_KEPT
    state["heading"] += np.arctan2(turn[1, 0], turn[0, 0])

    half_square = elapsed**2 / 2
    step = np.array([[1, elapsed, half_square], [0, 1, elapsed], [0, 0, _ACCELERATION_KEPT]])
    step = _on_both_axes(step, turn)
    kicks = np.array([[1, 0, 0], [half_square, elapsed, 0], [0, half_square, elapsed]])
    kicks *= [[_SLIP], [_ACCELERATION], [_JERK]]
    noise = _on_both_axes(kicks.T @ kicks, np.eye(2))
    state["covariance"] = step @ state["covariance"] @ step.T + noise

    ahead = Tracks(state, into_next_frame(tracks.points, motion, elapsed), tracks.starts)
    drift = velocity * elapsed + acceleration * half_square
    shift_points(ahead, drift, state["turn_rate"] * elapsed, terrain)
    return ahead


def reopen(state: np.ndarray, lost: np.ndarray, elapsed: float) -> None:
    """Let the `lost` tracks seek their velocities anew, from their last scan."""
    kick = _LOST_SPEED * np.array([[elapsed, 1, 0]])
    state["covariance"][lost] += _on_both_axes(kick.T @ kick, np.eye(2))
    state["hits"][lost] = 1


def position_information(state: np.ndarray) -> np.ndarray:
    """Return the inverse covariances of the tracks' positions."""
    return _inverse(state["covariance"][:, :2, :2])


def correct(
    state: np.ndarray,
    priors: np.ndarray,
    shifts: np.ndarray,
    information: np.ndarray,
    still: np.ndarray,
) -> None:
    """Update the tracks' motion. Those that are `still` are at rest.

    `priors` is their `position_information`. `shifts` are the likeliest corrections of the positions,
    and `information` is what the match adds.
    """
    information[still] = np.eye(2) / _AT_REST**2
    covariance = state["covariance"]
    gain = covariance[:, :, :2] @ priors
    change = (gain @ shifts[..., None])[..., 0]
    goes = ~still[:, None]
    state["velocity"] = (state["velocity"] + change[:, 2:4]) * goes
    state["acceleration"] = (state["acceleration"] + change[:, 4:]) * goes
    learned = covariance[:, :2, :2] - _inverse(priors + information)
    state["covariance"] = covariance - gain @ learned @ gain.swapaxes(1, 2)


def significance(state: np.ndarray) -> np.ndarray:
    """Return each velocity's distance from rest, in standard deviations."""
    velocity = state["velocity"]
    weighted = (_inverse(state["covariance"][:, 2:4, 2:4]) @ velocity[..., None])[..., 0]
    deviations: np.ndarray = np.sqrt((weighted * velocity).sum(1).clip(0))
    return deviations


def steer(state: np.ndarray, turns: np.ndarray, sureness: np.ndarray, elapsed: float) -> np.ndarray:
    """Return the matched `turns`, with what the tracks' new directions of travel add to them.

    `sureness` is each velocity's `significance`, or 0 for a track that was not met.
    """
    course = np.arctan2(state["velocity"][:, 1], state["velocity"][:, 0])
    off = (course - state["heading"] + np.pi / 2) % np.pi - np.pi / 2
    moving = state["verdict"] == Verdict.MOVING
    steers = moving & (sureness > _STEERS_FROM)
    weight = sureness**2 / (sureness**2 + 3 * _STEERS_FROM**2)
    total: np.ndarray = turns + _STEERING * weight * off * steers
    state["heading"] += off * np.where(steers, _HEADING_DRIFT, 1)
    state["turn_rate"] = (_TURN_KEPT * state["turn_rate"] + _TURN_GAIN * total / elapsed) * moving
    return total
