"""Cars that answer a laser as real ones do.

Paint is glossy and often dark, so it returns little unless it is seen face on. Beams pass through
the windows, where they may meet seats, and under the sills. Lamps and plates are retroreflective.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.simulation.mesh import BOX, CYLINDER, PILLOW, Material, Mesh, hull
from lidar_sr_ros.simulation.objects import WHEEL, paint

_TRIM = Material(0.04)
_RETROREFLECTIVE = Material(2.0)
_ORIGIN = (0, 0, 0)
# Of hatchbacks, saloons, estates, utility vehicles and vans: length, height and waist in metres;
# then, as shares of the length from the rear, the feet and the tops of rear window and windscreen.
_STYLES = np.array(
    [
        (3.9, 1.48, 0.95, 0.03, 0.16, 0.58, 0.77),
        (4.6, 1.43, 0.95, 0.13, 0.30, 0.56, 0.73),
        (4.6, 1.47, 0.95, 0.02, 0.13, 0.56, 0.73),
        (4.5, 1.70, 1.10, 0.02, 0.10, 0.59, 0.74),
        (4.9, 1.95, 1.15, 0.01, 0.04, 0.68, 0.84),
    ]
)
_STYLE_SHARES = (0.3, 0.25, 0.17, 0.18, 0.1)


@dataclass(frozen=True)
class _Shape:
    """A car's measures in metres, with its rear at -length / 2."""

    length: float
    half_width: float
    height: float
    waist: float
    sill: float
    cabin: np.ndarray  # x of the rear window's foot and top, and of the windscreen's top and foot


def _mirrored(corners: list[tuple[float, float, float]]) -> np.ndarray:
    return hull([(x, side * y, z) for x, y, z in corners for side in (-1, 1)])


def _body(shape: _Shape, random: Generator) -> np.ndarray:
    """Shape a body that is rounded at the corners, is widest at the bumpers, and falls to the nose."""
    end = shape.length / 2
    half = shape.half_width
    waist = shape.waist
    nose = waist * random.uniform(0.68, 0.85)
    corners = [(shape.cabin[3], 0.93 * half, waist), (shape.cabin[3], 0.4 * half, waist + 0.04)]
    for way, top in ((-1, waist), (1, nose)):
        rounding = random.uniform(0.2, 0.55)
        for inset, across in ((0, 0.35), (0.3 * rounding, 0.8), (rounding, 0.97), (0.9, 1)):
            x, y = way * (end - inset), across * half
            corners += [
                (x - way * 0.07, 0.95 * y, shape.sill + 0.14 * (1 - inset / 0.9)),
                (x, y, 0.52),
                (x - way * 0.04, 0.99 * y, 0.5 * (0.6 + top)),
                (x - way * 0.14, 0.92 * y, top + (waist - top) * 0.65 * inset),
            ]
    return _mirrored(corners)


def _cabin(mesh: Mesh, shape: _Shape, body: Material, random: Generator) -> None:
    rear, first, last, front = shape.cabin
    waist = shape.waist - 0.02
    eaves = shape.height - 0.08
    low = 0.9 * shape.half_width
    high = random.uniform(0.66, 0.76) * shape.half_width
    feet = [(rear + 0.1, 0.92 * low, waist), (front - 0.18, low, waist)]
    tops = [(first, high, eaves), (last, high, eaves)]
    bulges = [(rear, 0.3, waist), (front, 0.3, waist), ((rear + front) / 2, low, waist)]
    pane = Material(
        random.uniform(0.005, 0.08), 0, random.choice(np.array([0, 0.3, 0.7, 0.9, 1])), 0.97
    )
    mesh.add(_mirrored(feet + tops + bulges), _ORIGIN, 1, pane)
    crown = [(first + 0.3, 0.7 * high, shape.height - 0.02), (last - 0.3, 0.7 * high, shape.height)]
    mesh.add(_mirrored(tops + crown), _ORIGIN, 1, body)
    middle = last - 0.55
    pillars = [*zip(feet, tops, strict=True), ((middle, low, waist), (middle, high, eaves))]
    for side in np.array([(1, 1, 1), (1, -1, 1)]):
        for (foot, top), width in zip(pillars, (random.uniform(0.1, 0.3), 0.09, 0.12), strict=True):
            inwards = np.array([0, width / 2 - 0.02, 0])
            mesh.rod(side * (foot - inwards), side * (top - inwards), width, body)
        seats = Material(random.uniform(0.03, 0.3))
        for x in (middle, max(middle - 0.9, first + 0.1)):
            mesh.add(PILLOW, side * (x, 0.38, waist), (0.2, 0.5, 0.25), seats)
            mesh.add(PILLOW, side * (x - 0.05, 0.38, waist + 0.22), (0.12, 0.25, 0.2), seats)
        mesh.add(PILLOW, side * (front - 0.55, low + 0.17, waist + 0.08), (0.1, 0.22, 0.13), body)


def car(mesh: Mesh, random: Generator) -> None:
    """Add a car or a van that faces along x, one way or the other."""
    style = _STYLES[random.choice(len(_STYLES), p=_STYLE_SHARES)]
    length, height, waist = style[:3] * random.uniform(0.9, 1.1) * random.uniform(0.96, 1.04, 3)
    cabin = (style[3:] + random.uniform(0, 0.02, 4) - 0.5) * length
    shape = _Shape(
        length, random.uniform(0.8, 0.96), height, waist, random.uniform(0.15, 0.28), cabin
    )
    body = replace(paint(random), gloss=random.uniform(0.5, 0.97))
    if random.random() < 0.25:  # black
        body = replace(body, reflectivity=random.uniform(0.005, 0.04))
    parts = Mesh()
    radius = random.uniform(0.29, 0.36)
    end = length / 2
    parts.place(_ORIGIN, np.pi * random.integers(2))
    parts.add(_body(shape, random), _ORIGIN, 1, body)
    _cabin(parts, shape, body, random)
    for way in (-1, 1):
        parts.add(BOX, (way * end, 0, 0.52), (0.03, 0.5, 0.11), _RETROREFLECTIVE)
        lamps = Material(random.uniform(0.1, 1.5))
        for side in (-1, 1):
            lamp = way * (end - 0.24), side * 0.72 * shape.half_width, waist * (0.77 - 0.08 * way)
            parts.add(PILLOW, lamp, (0.25, 0.3, 0.15), lamps)
            hub = way * 0.3 * length, side * (shape.half_width - 0.1), radius
            parts.add(CYLINDER, hub, (2 * radius, 2 * radius, 0.22), _TRIM, WHEEL)
    mesh.include(parts)
