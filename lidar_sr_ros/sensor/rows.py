"""Which beam measured each point. A cloud's shape and `ring` are hints; its xyz decide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from lidar_sr_ros.cloud import fields
from lidar_sr_ros.cloud.fields import MAX_BEAMS
from lidar_sr_ros.errors import GeometryError
from lidar_sr_ros.sensor.geometry import SAME_DIRECTION, TURN, extend, fit_lines, wrap
from lidar_sr_ros.support.jit import compiled

NOT_SPINNING = (
    "the points do not lie on the beams of a spinning lidar: "
    "the cloud must be one scan of one sensor, not merged, piled up or downsampled"
)
_FEWEST_POINTS = 8  # for each beam, on average
APART = np.radians(0.06)  # beams that are closer need more than their altitudes to tell them apart
_NEAREST_BEAMS = 2 * SAME_DIRECTION  # radians that are kept between two rows
_RANGE_NOISE = 0.08  # metres; smaller changes of range say nothing of where a beam starts
_STRAYS = 0.02  # a group with less than this share of a usual beam's points may be strays
_THIN = 0.12  # a cluster with less than this share of the beams' points on both sides is no beam
_SHARPER = 0.9  # share of the blur that another origin must beat; noise alone gains less
_BLUR_BIN = 3e-4  # radians of elevation that count as one value
_CORE = 0.03  # share of the largest cluster's points, from which a cluster is surely a beam
_OWN_BEAM = 0.4  # spacings from such a beam, beyond which a cluster is one of its own
_EVEN = 0.2  # error in gaps, within which beams count as evenly spaced
_NEW_BEAM = -0.3  # radians by which azimuth falls back where the next beam's points begin
_MOST_OFF_TABLE = 0.002  # share of the points that may miss the beams of a known table
# A point is astray beyond this share of a gap, or that angle, from its cone.
_ASTRAY_SHARE, _ASTRAY_ANGLE = 0.35, np.radians(1)
_MOST_ASTRAY = 0.05  # share of the points that may be astray, in a guess that is right
_HIGHEST_ORIGIN, OFF_AXIS = 0.24, 0.05  # metres of a laser over the origin, and from the axis
Table = tuple[np.ndarray, np.ndarray]  # altitudes, top first, and where each beam meets the axis


@dataclass(frozen=True)
class Returns:
    """The points that returned, in cylindrical coordinates."""

    index: np.ndarray  # into the flattened cloud
    radius: np.ndarray
    azimuth: np.ndarray
    z: np.ndarray

    @classmethod
    def of(cls, xyz: np.ndarray, returned: np.ndarray) -> "Returns":
        """Take the returns from flattened (3, N) coordinates."""
        index = np.flatnonzero(returned)
        x, y, z = xyz.take(index, 1).astype(np.float32, copy=False)
        return cls(index, np.sqrt(x * x + y * y).clip(0.01), np.arctan2(y, x), z)


@dataclass(frozen=True)
class Rows:
    """The row of each return, top beam first. Beams that saw nothing have rows too."""

    row: np.ndarray
    altitude: np.ndarray
    height: np.ndarray
    lattice: np.ndarray | None  # of an organized cloud: (rows, columns) indices into it
    misfit: float  # radians from its cone, within which three points of four lie
    gap: float  # the median angle between two beams


@dataclass(frozen=True)
class _Guess:
    label: np.ndarray
    numbered: bool = False  # whether labels count the sensor's beams, seen or not
    lattice: np.ndarray | None = None
    total: int = 0  # the sensor's beams, where that is known


def _by_elevation(returns: Returns, height: float, inset: float) -> np.ndarray:
    """Label clusters of elevation, as seen from `height` above the origin and `inset` out from it."""
    elevation = np.arctan2(returns.z - height, returns.radius - inset)
    ordered = np.sort(elevation)
    edges = np.flatnonzero(np.diff(ordered, prepend=-np.inf, append=np.inf) > APART)
    centres, sizes = ordered[(edges[:-1] + edges[1:]) // 2], np.diff(edges)
    cores = centres[sizes > _CORE * sizes.max()]
    if len(cores) > 1:  # strays near a large cluster belong to it
        distance = np.abs(centres[:, None] - cores).min(1)
        spacing, solid = np.median(np.diff(cores)), sizes >= _FEWEST_POINTS
        apart = (distance == 0) | (distance > _OWN_BEAM * spacing)
        # A few points are a beam only near the others, and if the sensor has one to spare.
        steps = np.diff(centres, prepend=-np.inf, append=np.inf)
        in_row = (np.abs(np.array([steps[:-1], steps[1:]]) / spacing - 1) < _EVEN).any(0)
        # A beam between two that saw much sees much too.
        around = np.minimum(np.maximum.accumulate(sizes), np.maximum.accumulate(sizes[::-1])[::-1])
        apart &= sizes > _THIN * around
        likely = apart & (solid | in_row | (distance < 4 * spacing))
        spare = likely.sum() <= _usual_count((apart & solid).sum())
        centres = centres[likely if spare else apart & solid]
    label: np.ndarray = np.searchsorted((centres[:-1] + centres[1:]) / 2, elevation)
    return _split_twins(label, elevation, returns.azimuth)


def _split_twins(label: np.ndarray, elevation: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Part each cluster that holds two sharp elevations, whose points take turns along the sweep."""
    order = np.lexsort((azimuth, label))
    upper = np.zeros(len(label), bool)
    for own in np.split(order, np.flatnonzero(np.diff(label[order])) + 1):
        low, high = np.percentile(elevation[own], [20, 80])
        place = (elevation[own] - low) / (high - low + 1e-12)
        sharp = high - low > _NEAREST_BEAMS and np.mean(np.abs(place - 0.5) < 1 / 4) < _MOST_ASTRAY
        if sharp and np.count_nonzero(np.diff(place > 1 / 2)) > max(len(own) / 2, _FEWEST_POINTS):
            upper[own] = place > 1 / 2
    parted: np.ndarray = np.unique(2 * label + upper, return_inverse=True)[1]
    return parted


def _sharpest_origin(returns: Returns) -> tuple[float, float]:
    """Return the height and the inset of the origin from which the beams' elevations are sharpest."""
    sample = np.s_[:: len(returns.z) // 2000 + 1]
    radius, z = returns.radius[sample], returns.z[sample]

    def blur(origin: np.ndarray) -> int:
        return len(np.unique(np.round(np.arctan2(z - origin[0], radius - origin[1]) / _BLUR_BIN)))

    best = np.zeros(2)
    # Coarse to fine, upwards and outwards in turn, twice over.
    for span, axis in product(
        [1, 1 / 6, 1 / 36, 1 / 216] * 2, np.diag([_HIGHEST_ORIGIN, OFF_AXIS])
    ):
        tried = (best + axis * span * each for each in np.linspace(-1, 1, 13))
        best = min((origin for origin in tried if origin[1] >= 0), key=blur)
    return (best[0], best[1]) if blur(best) < _SHARPER * blur(np.zeros(2)) else (0, 0)


def by_order(returns: Returns) -> np.ndarray:
    """Label beams that are stored one after another, each starting on the x axis, as in KITTI's files."""
    direction = np.sign(np.median(wrap(np.diff(returns.azimuth))))
    turned = (direction * returns.azimuth - np.pi * np.round(returns.azimuth[0] / np.pi)) % TURN
    label = np.cumsum(np.diff(turned, prepend=turned[0]) < _NEW_BEAM)
    # A point just short of the axis, among a beam's first, starts no beam of its own.
    merged: np.ndarray = np.cumsum(np.bincount(label) > _FEWEST_POINTS)[label]
    return merged


@compiled
def _nearest_cones(
    radius: np.ndarray, z: np.ndarray, slopes: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    beams = np.empty(len(z), np.int64)
    misses = np.empty(len(z), np.float32)
    usual = np.sort(heights)[len(heights) // 2]
    for i in range(len(z)):
        slope = (z[i] - usual) / radius[i]
        below = 0
        for each in slopes:
            below += each > slope
        least = np.float32(np.inf)
        # Lasers with origins of their own can look a few beams off.
        for beam in range(max(below - 2, 0), min(below + 2, len(slopes))):
            miss = abs(z[i] - heights[beam] - slopes[beam] * radius[i])
            beams[i] = beam if miss <= least else beams[i]
            least = min(least, miss)
        misses[i] = least / (radius[i] * (1 + slope * slope))
    return beams, misses


def nearest_beams(returns: Returns, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the known beam that is nearest to each return, and about by what angle it misses."""
    altitude, height = table
    cones = np.tan(altitude).astype(np.float32), height.astype(np.float32)
    return _nearest_cones(returns.radius, returns.z, *cones)


def _by_table(returns: Returns, table: Table) -> _Guess | None:
    """Guess the nearest of known beams for each return, if nearly every one lies on such a beam."""
    beam, misfit = nearest_beams(returns, table)
    return (
        None
        if np.mean(misfit > APART) > _MOST_OFF_TABLE
        else _Guess(beam, True, total=len(table[0]))
    )


def _guesses(points: np.ndarray, returns: Returns, known: Sequence[Table]) -> Iterator[_Guess]:
    """Yield guesses at each return's beam, the cheapest and surest first."""
    beams, cells = min(points.shape), np.arange(points.size)
    if 1 < beams <= MAX_BEAMS:
        yield _Guess(returns.index // (points.size // beams), True, cells.reshape(beams, -1))
        yield _Guess(returns.index % beams, True, cells.reshape(-1, beams).T)
    yield from filter(None, (_by_table(returns, table) for table in known))
    if (ring := fields.rings(points, returns.index)) is not None:
        yield _Guess(ring, numbered=True)


def _usual_count(needed: int) -> int:
    """Return the smallest power of two, from 16, that holds so many beams."""
    return max(16, 1 << int(needed - 1).bit_length())


def _likely_count(needed: int, altitude: np.ndarray) -> int:
    """Guess how many beams the sensor has, if so many are needed for those seen.

    Only evenly spaced beams can be continued far.
    """
    gaps, usual = -np.diff(altitude), _usual_count(needed)
    if (
        needed <= 16
        or 4 * needed > 3 * usual
        or np.abs(wrap(gaps / np.median(gaps), 1)).max() < _EVEN
    ):
        return usual
    return -(-needed // 4) * 4


def _numbered_rows(
    guess: _Guess, labels: np.ndarray, altitude: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the rows of labels that rise or fall with altitude, and the number of rows.

    A regular stride in the labels skips empty rows.
    """
    total = guess.total if guess.lattice is None else len(guess.lattice)
    if not total:
        from_one = labels.min() > 0 and labels.max() == _usual_count(labels.max())
        labels = labels - from_one
        stride = max(int(np.gcd.reduce(np.diff(labels))), 1)
        total = (
            _likely_count(labels.max() + 1, altitude)
            if stride == 1
            else _usual_count(labels.max() + 1)
        )
    stride = int(np.gcd.reduce([total, *np.diff(labels)])) if len(labels) >= 3 else 1
    rows, count = labels // stride, total // stride
    return (rows if labels[0] < labels[-1] else count - 1 - rows), count


def _unnumbered_rows(altitude: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """Return rows from the angles alone, and the number of rows.

    Unseen beams fill regular gaps first, and then even out the field of view.
    """
    gaps = -np.diff(altitude)
    steps = gaps / np.median(gaps)
    regular = (
        np.abs(wrap(steps, 1)).max() < _EVEN and np.round(steps).all() and steps.sum() < count - 0.5
    )
    rows = np.cumsum([0, *np.round(steps)]).astype(int) if regular else np.arange(len(altitude))
    missing = max(count - 1 - rows[-1], 0)
    lean = -(altitude[0] + altitude[-1]) / np.median(gaps)
    return rows + int(np.clip(np.round((missing + lean) / 2), 0, missing)), rows[-1] + 1 + missing


def _cones(returns: Returns, label: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a cone to each label, and return the slopes, the heights and each point's miss as an angle."""
    nearness, groups, used = 1 / returns.radius, int(label.max()) + 1, np.ones(len(label), bool)
    slope = returns.z * nearness
    for _ in range(2):  # the second time without strays
        tangent, height = fit_lines(
            nearness[used], slope[used], label[used], groups, _RANGE_NOISE * nearness[used] ** 2
        )
        misfit = np.abs(slope - height[label] * nearness - tangent[label]) / (1 + tangent**2)[label]
        mean = np.bincount(label, misfit) / np.bincount(label).clip(1)
        if (used := misfit <= 10 * mean[label] + APART).all():
            break
    return tangent, height, misfit


def _are_two(first: np.ndarray, second: np.ndarray, gap: float) -> bool:
    """Return whether points at these azimuths, a small `gap` apart in altitude, come from two lasers.

    Second returns look just where first ones do, and one laser's stretches lie one after the other.
    """
    fewer, more = sorted((first, second), key=len)
    more = np.r_[-np.inf, np.sort(more), np.inf]
    after = np.searchsorted(more, fewer)
    aside = np.median(np.minimum(more[after] - fewer, fewer - more[after - 1]))
    return bool(
        len(fewer) >= _FEWEST_POINTS
        and np.hypot(aside, gap) > _NEAREST_BEAMS
        and aside < 10 * APART
    )


def _confirm(guess: _Guess, returns: Returns) -> Rows | None:
    """Return the rows of a guess if the points of each label lie on one cone, and otherwise None."""
    label, groups = guess.label, int(guess.label.max()) + 1
    seen = np.flatnonzero(np.bincount(label))
    if not 2 <= len(seen) <= min(MAX_BEAMS, len(label) / _FEWEST_POINTS):
        return None
    tangent, height, misfit = _cones(returns, label)
    seen, sizes = seen[np.argsort(-tangent[seen])], np.bincount(label)
    full = seen[sizes[seen] > _STRAYS * np.median(sizes[seen])]
    if not guess.numbered and len(seen) > len(full) == _usual_count(len(full)):
        # The sensor has no beam to spare for the small groups, so they join their nearest.
        nearest = full[np.abs(tangent[:, None] - tangent[full]).argmin(1)]
        return _confirm(_Guess(nearest[label]), returns)
    altitude = np.arctan(tangent[seen])
    gaps = -np.diff(altitude)
    astray = misfit > min(_ASTRAY_SHARE * np.median(gaps), _ASTRAY_ANGLE)
    if astray.mean() > _MOST_ASTRAY or np.abs(height[seen]).max() > 1:
        return None
    close = np.flatnonzero(gaps < APART / 3)
    if 4 * len(close) > len(gaps) or not all(
        _are_two(
            returns.azimuth[label == seen[at]], returns.azimuth[label == seen[at + 1]], gaps[at]
        )
        for at in close
    ):
        return None
    room = _NEAREST_BEAMS * np.arange(len(altitude))
    altitude = np.minimum.accumulate(altitude + room) - room

    if guess.numbered and abs(np.sign(np.diff(seen)).sum()) == len(gaps):
        rows, count = _numbered_rows(guess, seen, altitude)
    else:
        count = _likely_count(len(seen), altitude) if guess.lattice is None else len(guess.lattice)
        rows, count = _unnumbered_rows(altitude, count)
    row_of = np.zeros(groups, int)
    row_of[seen] = rows
    lattice, every = None, np.arange(count)
    if guess.lattice is not None:
        lattice = np.full((count, guess.lattice.shape[1]), -1)
        lattice[rows] = guess.lattice[seen]
    altitude, height = extend(every, rows, altitude), np.interp(every, rows, height[seen])
    usual = float(np.percentile(misfit[:: len(misfit) // 1000 + 1], 75))
    return Rows(row_of[label], altitude, height, lattice, usual, float(np.median(gaps)))


def find_rows(points: np.ndarray, returns: Returns, known: Sequence[Table] = ()) -> Rows | None:
    """Try the cloud's shape, the `known` beams and its rings, and then its elevations or its order."""
    if len(returns.index) < 2 * _FEWEST_POINTS:
        raise GeometryError(f"only {len(returns.index)} points returned: too few to find the beams")
    for guess in _guesses(points, returns, known):
        if rows := _confirm(guess, returns):
            return rows
    labels = _by_elevation(returns, *_sharpest_origin(returns)), by_order(returns)
    found = filter(None, (_confirm(_Guess(label), returns) for label in labels))
    return min(found, key=lambda rows: rows.misfit, default=None)
