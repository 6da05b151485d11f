"""One scan's step of the tracks: predict, associate, match, judge, and carry along."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lidar_sr_ros.cloud.motion import Pose
from lidar_sr_ros.memory.earlier import EarlierPoints
from lidar_sr_ros.memory.moving import APPEARED
from lidar_sr_ros.memory.things import judgement, kalman
from lidar_sr_ros.memory.things.association import associate
from lidar_sr_ros.memory.things.carrying import WIDE_GAP, carry_along
from lidar_sr_ros.memory.things.creeping import watch_ranges
from lidar_sr_ros.memory.things.footprints import Footprints, footprints_of
from lidar_sr_ros.memory.things.judgement import Sighting
from lidar_sr_ros.memory.things.levelled import LevelScan
from lidar_sr_ros.memory.things.matching import match
from lidar_sr_ros.memory.things.pairs import Pairs
from lidar_sr_ros.memory.things.tracks import (
    MOST_TRACKS,
    Tracks,
    Verdict,
    forget_each,
    members_of,
    renew,
    shift_points,
    undo_sweep,
)
from lidar_sr_ros.sensor.reproject import transformed
from lidar_sr_ros.settings import PERIOD_NS


@dataclass(frozen=True, eq=False)
class Things:
    """What one scan has made of the things round the sensor."""

    level: LevelScan
    tracks: Tracks  # for the next scan
    carried: EarlierPoints
    footprints: Footprints
    moving_pixels: np.ndarray  # flat indices of the returns on things that move
    moving_velocities: np.ndarray  # (3, N) of those, along the sensor's axes

    @cached_property
    def velocity(self) -> np.ndarray:
        """Each measured pixel's velocity over the ground, as (3, H, W) along the sensor's axes."""
        image = np.zeros_like(self.level.scan.xyz)
        image.reshape(3, -1)[:, self.moving_pixels] = self.moving_velocities
        return image

    def far_traffic(self, pose: Pose, time_ns: int) -> np.ndarray:
        """Return the (3, N) places of the far things that move, for a sensor at that pose and time."""
        state = self.tracks.state
        far = np.hypot(*state["centre"].T) * self.level.scan.dense.beam_spacing > WIDE_GAP
        state = state[far & (state["verdict"] == Verdict.MOVING)]
        elapsed = (time_ns - self.level.scan.time_ns) / 1e9
        places = np.zeros((3, len(state)), np.float32)
        places[:2] = (state["centre"] + state["velocity"] * elapsed).T
        motion = np.linalg.inv(pose.matrix) @ self.level.pose.matrix @ self.level.to_sensor
        return transformed(places, motion)

    @property
    def moving(self) -> int:
        """The number of tracks that move."""
        return int(np.count_nonzero(self.tracks.state["verdict"] == Verdict.MOVING))


def track(before: Things | None, level: LevelScan, flags: np.ndarray) -> Things:
    """Take the tracks through a scan. `flags` are those of `moving.compare_with_earlier`."""
    scan = level.scan
    returns = level.returns
    flags = flags.ravel()[returns.pixel]

    tracks = Tracks.none()
    elapsed = PERIOD_NS / 1e9
    if before:
        elapsed = (scan.time_ns - before.level.scan.time_ns) / 1e9
        motion = level.motion_from(before.level)
        tracks = kalman.predict(before.tracks, motion, elapsed, level.terrain)

    room = MOST_TRACKS - len(tracks.state)
    owner, new = associate(tracks, returns, scan.dense.locator, scan.offsets, room)
    tracks = tracks.with_new(kalman.new_states(new))
    state = tracks.state
    members = members_of(owner, len(state))
    sighting = Sighting.of(state, members, owner, flags, returns.xyz)

    lost = judgement.lost_tracks(state, sighting, kalman.significance(state))
    kalman.reopen(state, lost, elapsed)
    forget_each(tracks, lost, 1)

    met = sighting.sizes > 0
    wanted = met & ~sighting.still & (state["hits"] > 0)
    priors = kalman.position_information(state)
    matches = match(tracks, priors, returns, members, wanted, flags & APPEARED > 0, Pairs.room())
    matches.shift[sighting.still] = -elapsed * state["velocity"][sighting.still]
    kalman.correct(state, priors, matches.shift, matches.information, sighting.still)
    sureness = kalman.significance(state)
    turns = kalman.steer(state, matches.turn, sureness * met, elapsed)
    shift_points(tracks, matches.shift, turns, level.terrain)

    judgement.judge(tracks, level, sighting, matches.misfit, sureness, elapsed)
    forget_each(tracks, judgement.note_jolts(state, matches.shift, abs(elapsed)), 1)
    watch_ranges(state, returns, members, abs(elapsed), level.is_resting)
    undo_sweep(tracks)
    carried = carry_along(tracks, level, members, matches.misfit, elapsed)

    moving = np.append(state["verdict"] == Verdict.MOVING, False)[owner]
    intensity = scan.image.intensity.reshape(2, -1)
    return Things(
        level,
        renew(tracks, judgement.survivors(state), returns, members, intensity),
        carried,
        footprints_of(tracks, returns, owner, level.is_resting),
        returns.pixel[moving],
        level.turn_to_sensor(state["velocity"]).take(owner[moving], 1),
    )
