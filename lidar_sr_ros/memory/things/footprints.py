"""What a scan's things mean for the map: a point shares the verdict of the thing that it is part of."""

from typing import NamedTuple

import numpy as np

from lidar_sr_ros.cloud.motion import moved
from lidar_sr_ros.memory.beams import MET, THROUGH, beam_outcome
from lidar_sr_ros.memory.things.segments import AROUND, CELLS, Returns, cell_of
from lidar_sr_ros.memory.things.terrain import patch_of
from lidar_sr_ros.memory.things.tracks import FIRST_X, FIRST_Y, SCANS, Tracks, Verdict
from lidar_sr_ros.sensor.reproject import Located
from lidar_sr_ros.support.jit import compiled

_LOWEST, _HIGHEST = 0.18, 4.2  # metres over the ground, between which a point may be a road user's
_SPREAD = 9  # cells through which a verdict passes from a return to the rest of its thing
_GONE = 1.0  # metres of travel, after which a thing takes its points out of the map at once
_NEAR = 12.0  # metres from a resting sensor, within which it does so from the start
_WAKE_SCANS = 6  # in which a thing's earlier places count as its own
_FEWEST_THROUGH = 3  # of a thing's tested points, from which it may have crept away
_STRIDE = 4  # every so-many of its points are tested
_OCCUPIED, _EMPTY = -1, -2  # cells with and without points of the map, that have no thing yet


class Footprints(NamedTuple):
    """Cells of the view from above, and the things that they belong to. The first claim holds."""

    cells: np.ndarray
    things: np.ndarray
    verdicts: np.ndarray  # by thing


@compiled
def footprints_of(tracks: Tracks, returns: Returns, owner: np.ndarray, resting: bool) -> Footprints:
    """Gather the cells of a scan's returns, and those that its moving things have just left.

    A track that moves or is doubtful is one thing, and so is each other segment.
    """
    count = len(tracks.state)
    verdicts = np.full(count + len(owner), Verdict.STANDING.value, np.uint8)
    for track, state in enumerate(tracks.state):
        verdicts[track] = max(state.verdict, Verdict.STANDING.value)
        if state.adrift:
            verdicts[track] = max(verdicts[track], Verdict.DOUBTFUL.value)
        is_near = resting and np.hypot(state.centre[0], state.centre[1]) < _NEAR
        if state.travelled < _GONE and not is_near:  # a false alarm then costs the map nothing
            verdicts[track] = min(verdicts[track], Verdict.DOUBTFUL.value)
    cells = np.empty(len(owner) + tracks.points.shape[1], np.int32)
    things = np.empty(len(cells), np.int32)
    at = 0
    for of_tracks in (True, False):
        for i, track in enumerate(owner):
            if (track >= 0 and verdicts[track] > Verdict.STANDING.value) == of_tracks:
                cells[at] = returns.cell[i]
                things[at] = track if of_tracks else count + returns.segment[i]
                at += 1
    for track in range(count):
        if verdicts[track] == Verdict.STANDING.value:
            continue
        for i in range(tracks.starts[track], tracks.starts[track + 1]):
            if tracks.points[SCANS, i] > _WAKE_SCANS:
                break
            cells[at] = cell_of(tracks.points[FIRST_X, i], tracks.points[FIRST_Y, i])
            things[at] = track
            at += 1
    segments = returns.segment.max() + 1 if len(owner) else 0
    return Footprints(cells[:at], things[:at], verdicts[: count + segments])


@compiled
def _spread(view: np.ndarray, footprints: Footprints) -> None:
    """Give each occupied cell the thing whose footprint it is most closely joined to."""
    queue = np.empty(len(view), np.int32)
    end = 0
    for i, cell in enumerate(footprints.cells):
        if cell and view[cell] < 0:
            view[cell] = footprints.things[i]
            queue[end] = cell
            end += 1
    start = 0
    for _ in range(_SPREAD):
        front = queue[start:end]
        start = end
        for cell in front:
            for step in AROUND:
                if view[cell + step] == _OCCUPIED:
                    view[cell + step] = view[cell]
                    queue[end] = cell + step
                    end += 1


@compiled
def verdicts_on_map(
    xyz: np.ndarray,
    located: Located,
    steady: np.ndarray,
    passed: int,
    first_old: int,
    ranges: np.ndarray,
    altitude: np.ndarray,
    from_sensor: np.ndarray,
    terrain: np.ndarray,
    footprints: Footprints,
) -> np.ndarray:
    """Return a `Verdict` for each of the map's (3, N) points, which are in the sensor's frame.

    The ground stands, and so does what is out of every road user's reach. A thing is doubtful if
    the scan's beams go through more of its old points than they meet, however slowly it has left.
    Those begin at `first_old`. A young point that was never `steady` gets the verdict `passed` once a beam
    goes through it, though its thing may stand: it was a passer-by's, close to a wall.
    """
    pose = from_sensor.astype(np.float32)
    cells = np.empty(xyz.shape[1], np.uint32)
    patches = np.empty(len(cells), np.uint32)
    heights = np.empty(len(cells), np.float32)
    for i in range(len(cells)):
        x, y, z = moved(pose, xyz[0, i], xyz[1, i], xyz[2, i])
        cells[i] = cell_of(x, y)
        patches[i] = patch_of(x, y)
        heights[i] = z
    ground = terrain.ravel()
    for i in range(len(cells)):
        height = heights[i] - ground[patches[i]]
        cells[i] *= (height > np.float32(_LOWEST)) & (height < np.float32(_HIGHEST))
    view = np.full(CELLS * CELLS, _EMPTY, np.int16)
    for cell in cells:
        view[cell] = _OCCUPIED
    _spread(view, footprints)

    count = len(footprints.verdicts)
    view[0] = count
    verdicts = np.empty(count + 2, np.uint8)
    verdicts[:count] = footprints.verdicts
    verdicts[count] = Verdict.STANDING.value
    verdicts[_OCCUPIED] = Verdict.UNKNOWN.value
    tally = np.zeros((len(verdicts), THROUGH + 1), np.int32)
    for i in range(first_old, len(cells), _STRIDE):
        if cells[i]:
            place = located.row[i], located.column[i], located.range[i]
            tally[view[cells[i]], beam_outcome(ranges, altitude, *place)] += 1
    for thing in range(count):
        if tally[thing, THROUGH] >= max(_FEWEST_THROUGH, tally[thing, MET] + 1):
            verdicts[thing] = max(verdicts[thing], Verdict.DOUBTFUL.value)

    found = np.empty(len(cells), np.uint8)
    for i, cell in enumerate(cells):
        found[i] = verdicts[view[cell]]
    for unsteady in np.flatnonzero((cells[: len(steady)] > 0) & ~steady):
        place = located.row[unsteady], located.column[unsteady], located.range[unsteady]
        if beam_outcome(ranges, altitude, *place) == THROUGH:
            found[unsteady] = max(found[unsteady], passed)
    return found
