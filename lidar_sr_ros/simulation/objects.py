"""Things that stand in scenes. Each is built round the mesh's current frame, on z = 0."""

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.simulation.mesh import (
    BALL,
    BOX,
    CONE,
    CYLINDER,
    GABLE,
    PILLOW,
    Material,
    Mesh,
)

WHEEL = (np.pi / 2, 0.0, 0.0)


def paint(random: Generator) -> Material:
    """Draw a smooth material, from nearly black to white."""
    return Material(float(np.exp(random.uniform(np.log(0.03), 0))))


def glass(random: Generator) -> Material:
    """Draw the material of a pane that rays mostly pass, or are lost on."""
    return Material(
        random.choice(np.array([0.0005, 0.01, 0.05])), 0, random.choice(np.array([0, 0.7, 1, 1]))
    )


def truck(mesh: Mesh, random: Generator) -> None:
    """Add a lorry, a tanker or a bus, along x."""
    length = random.uniform(5, 11)
    height = random.uniform(1.6, 2.8)
    if random.random() < 0.25:
        lying = (0.0, np.pi / 2, 0.0)
        mesh.add(CYLINDER, (-1, 0, 2), (2.2, 2.4, length - 2), paint(random), lying)
    else:
        mesh.add(BOX, (-1, 0, 0.9 + height / 2), (length - 2, 2.5, height), paint(random))
    mesh.add(PILLOW, (length / 2 - 0.9, 0, 1.6), (2, 2.4, 2.3), paint(random))
    mesh.add(BOX, (0, 0, 0.7), (length, 1.2, 0.4), paint(random))
    for x in (-0.35 * length, -0.35 * length + 1.2, 0.38 * length):
        for y in (-1.05, 1.05):
            mesh.add(CYLINDER, (x, y, 0.5), (1, 1, 0.4), Material(0.05), WHEEL)


def person(mesh: Mesh, random: Generator) -> None:
    """Add someone who stands or is in mid-stride."""
    height = random.uniform(1.3, 1.95)
    stride = random.uniform(0, 0.35)
    coat = paint(random)
    girth = random.uniform(0.85, 1.3)
    mesh.add(BALL, (0, 0, height - 0.12), (0.21, 0.18, 0.26), Material(0.3))
    mesh.add(BALL, (0, 0, height * 0.64), (0.32 * girth, 0.46 * girth, height * 0.5), coat)
    for side in (-1, 1):
        hand = (-side * stride, side * 0.29 * girth, height * 0.45)
        mesh.rod((0, side * 0.1, height * 0.52), (side * stride, side * 0.12, 0), 0.17, coat)
        mesh.rod((0, side * 0.2 * girth, height * 0.8), hand, 0.11, coat)


def cyclist(mesh: Mesh, random: Generator) -> None:
    """Add someone on a bicycle, along x."""
    coat = paint(random)
    frame = paint(random)
    lean = random.uniform(0.1, 0.45)  # metres by which the shoulders are ahead of the saddle
    saddle = -0.25, 0, 0.95
    shoulders = saddle[0] + lean, 0, 1.5 - lean / 4
    spokes = Material(0.1, transparency=0.7)
    for x in (-0.53, 0.53):
        mesh.add(CYLINDER, (x, 0, 0.35), (0.7, 0.7, 0.05), spokes, WHEEL)
        mesh.rod((x, 0, 0.35), (0.6 * x, 0, 0.95), 0.05, frame)
    mesh.rod((-0.1, 0, 0.3), (0.35, 0, 0.9), 0.06, frame)
    mesh.rod(saddle, shoulders, random.uniform(0.32, 0.45), coat)
    mesh.add(BALL, np.add(shoulders, (0.08, 0, 0.2)), (0.24, 0.2, 0.26), Material(0.3))
    for side in (-1, 1):
        knee = 0.1, side * 0.16, 0.72 + side * 0.1
        mesh.rod(np.add(saddle, (0, side * 0.1, 0)), knee, 0.16, coat)
        mesh.rod(knee, (-0.08, side * 0.16, 0.3 + side * 0.14), 0.12, coat)
        mesh.rod(np.add(shoulders, (0, side * 0.2, 0)), (0.4, side * 0.28, 1.02), 0.1, coat)


def _foliage(
    mesh: Mesh, random: Generator, clumps: np.ndarray, spread: float, leaf: float, count: int
) -> None:
    centres = clumps[random.integers(len(clumps), size=count)]
    centres = centres + random.normal(0, spread, (count, 3)).clip(-1.7 * spread, 1.7 * spread)
    leaves = centres[:, None] + leaf * (random.random((count, 3, 3), np.float32) - 0.5)
    material = Material(random.uniform(0.15, 0.6), 0.05, random.uniform(0, 0.3))
    mesh.add(leaves.astype(np.float32), (0, 0, 0), 1, material)


def _in_ball(random: Generator, count: int) -> np.ndarray:
    points = random.normal(size=(count, 3))
    radii = random.random((count, 1)) ** 0.3
    inside: np.ndarray = points / np.linalg.norm(points, axis=1, keepdims=True) * radii
    return inside


def tree(mesh: Mesh, random: Generator) -> None:
    """Add a broad-leaved tree or a conifer, from bare to dense."""
    trunk = random.uniform(1, 5)
    radius = random.uniform(1, 4.5)
    half_height = radius * random.uniform(0.7, 1.8)
    clumps = _in_ball(random, int(10 + 14 * radius))
    if random.random() < 0.25:
        clumps[:, :2] *= (1.1 - clumps[:, 2:]) * 0.6
    clumps = clumps * (radius, radius, half_height) + (0, 0, trunk + half_height)
    bark = Material(random.uniform(0.15, 0.5), 0.02)
    width = radius * random.uniform(0.06, 0.16)
    top = np.array([*random.normal(0, 0.25, 2), trunk + half_height])
    mesh.rod((0, 0, -0.5), top, width, bark)
    for end in clumps[: random.integers(2, 8)]:
        mesh.rod(top * random.uniform(0.5, 0.9), end, width * 0.35, bark)
    leaf = random.choice([0.25, 0.5, 0.7, 0.9, 1.1]) * (0.6 + 0.15 * radius)
    _foliage(mesh, random, clumps, 0.12 * radius + 0.1, leaf, int(1100 * radius))


def bush(mesh: Mesh, random: Generator) -> None:
    """Add a shrub or a stretch of hedge."""
    size = random.uniform((0.4, 0.4, 0.4), (3, 1.3, 2))
    clumps = _in_ball(random, 60) * size
    clumps[:, 2] = np.abs(clumps[:, 2])
    if random.random() < 0.5:
        mesh.add(BALL, (0, 0, 0), size * 1.8, Material(0.4, random.uniform(0.05, 0.25)))
    _foliage(mesh, random, clumps, 0.15, random.uniform(0.12, 0.35), 1200)


def thicket(mesh: Mesh, random: Generator) -> None:
    """Add a wall of shrubs and crowns, along x."""
    size = random.uniform((4, 1, 2), (14, 2.5, 10))
    clumps = _in_ball(random, 250) * size
    clumps[:, 2] = np.abs(clumps[:, 2])
    _foliage(mesh, random, clumps, 0.45, random.uniform(0.4, 1.0), 9000)


def pole(mesh: Mesh, random: Generator) -> None:
    """Add a bollard, a sign or a street lamp."""
    height = random.choice([1, 2.5, 3.5, 6, 9]) * random.uniform(0.8, 1.2)
    metal = paint(random)
    mesh.rod((0, 0, -0.3), (0, 0, height), random.uniform(0.06, 0.3), metal)
    if height > 4.5:
        mesh.rod((0, 0, height - 0.2), (0, random.uniform(-5, 5), height), 0.15, metal)
    if height > 1.5 and random.random() < 0.6:
        size = (0.05, *random.uniform(0.4, 1.4, 2))
        mesh.add(BOX, (0.1, 0, min(height, 4) - 0.2), size, Material(3.0))


def fence(mesh: Mesh, random: Generator) -> None:
    """Add a wall, a wire fence or railings, along x."""
    length = random.uniform(4, 25)
    height = random.uniform(0.6, 2.6)
    material = paint(random)
    kind = random.integers(3)
    if kind < 2:
        panel = Material(material.reflectivity, 0, kind * random.uniform(0.3, 0.9))
        mesh.add(BOX, (0, 0, height / 2 - 0.3), (length, 0.02 if kind else 0.25, height), panel)
    if kind > 0:
        for x in np.arange(-length / 2, length / 2, random.uniform(0.3, 2.5)):
            mesh.add(BOX, (x, 0, height / 2 - 0.2), (0.06, 0.06, height + 0.4), material)
        for z in np.linspace(height, 0.3, random.integers(1, 4)):
            mesh.add(BOX, (0, 0, z), (length, 0.05, random.uniform(0.04, 0.25)), material)


def building(mesh: Mesh, random: Generator, length: float = 0.0) -> None:
    """Add a house or a block. Its front lies along x, and its depth towards +y."""
    length = length or random.uniform(6, 35)
    depth = random.uniform(6, 18)
    floors = int(random.choice([1, 1, 2, 2, 3, 4, 6, 9]))
    storey = random.uniform(2.8, 4)
    height = floors * storey
    wall = Material(random.uniform(0.1, 0.8), random.choice(np.array([0, 0, 0.02])))
    recess = random.choice(np.array([0, 0.1, 0.25, 0.5, 1.5, 4]))
    core = (length - 0.02, depth - recess, height + 2)
    mesh.add(BOX, (0, (depth + recess) / 2, height / 2 - 1), core, wall)
    if floors < 3 and random.random() < 0.6:
        rise = random.uniform(1, 4)
        mesh.add(GABLE, (0, depth / 2, height + rise / 2), (length + 1, depth + 1, rise), wall)
    if not recess:
        return
    if random.random() < 0.5:
        mesh.add(BOX, (0, 0.08, height / 2), (length, 0.01, height), glass(random))
    band = random.uniform(0.6, 2)
    pier = random.uniform(0.3, 2.2)
    for z in np.arange(floors + 1) * storey:
        mesh.add(BOX, (0, recess / 2, z), (length, recess, band), wall)
    for x in np.linspace(-length / 2, length / 2, int(length / random.uniform(2.5, 5)) + 2):
        mesh.add(BOX, (x, 0.14, height / 2 - 0.5), (pier, 0.3, height + 1), wall)
    for _ in range(random.integers(4)):
        centre = (random.uniform(-0.4, 0.4) * length, -0.5, storey * random.integers(1, floors + 1))
        mesh.add(BOX, centre, random.uniform((2, 1, 0.1), (7, 3, 1)), paint(random))


def clutter(mesh: Mesh, random: Generator) -> None:
    """Add a few shapes in a heap, which stand for crates, bins, rocks and machines."""
    scale = np.exp(random.uniform(-1, 0.8))
    for _ in range(random.integers(1, 5)):
        shape = (BOX, BOX, PILLOW, CYLINDER, BALL, CONE)[random.integers(6)]
        size = scale * random.uniform(0.3, 1.5, 3)
        centre = (*random.normal(0, 0.4 * scale, 2), size[2] * random.choice([0.4, 0.5, 1.2]))
        tilt = random.normal(0, 0.6, 2) * (random.random() < 0.3)
        mesh.add(shape, centre, size, paint(random), (tilt[0], tilt[1], random.uniform(0, 3)))


def furniture(mesh: Mesh, random: Generator) -> None:
    """Add a table, a chair or loaded shelves."""
    length = random.uniform(0.5, 3)
    depth = random.uniform(0.4, 1.1)
    levels = int(random.choice([1, 1, 3, 5]))
    material = paint(random)
    heights = np.arange(1, levels + 1) * random.uniform(0.45, 0.85)
    for z in heights:
        mesh.add(BOX, (0, 0, z), (length, depth, 0.05), material)
        for _ in range(random.integers(4)):
            size = random.uniform(0.1, 0.5, 3)
            centre = (random.uniform(-0.4, 0.4) * length, 0, z + size[2] / 2)
            mesh.add(BOX, centre, size, paint(random))
    for x in (-length / 2, length / 2):
        for y in (-depth / 2, depth / 2):
            mesh.add(BOX, (x, y, heights[-1] / 2), (0.05, 0.05, heights[-1]), material)
