"""A spinning lidar, ray-cast with Embree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from lidar_sr_ros.simulation.mesh import Mesh
from lidar_sr_ros.simulation.triangles import Triangles

_PATCH_WAVES = np.array([[1.3, -0.4, 2.9], [0.5, 1.7, -3.7], [2.1, 1.1, 0.7]], np.float32)
# The spreads of five waves, in radians a metre. The first two make ridges along the road.
_RELIEF_WAVES = np.array([[0.1, 3, 2], [0.2, 2, 3], [2, 2, 2], [2, 2, 2], [0.3, 0.3, 0.3]])
STANDING = -1  # the identity of all that does not move
_GLINT = 8  # the power of the cosine by which a glossy return falls off
_SEE_THROUGH = 3  # panes and leaves that one ray can pass


@dataclass(frozen=True)
class Lidar:
    """A sensor and its mounting. Column 0 looks backwards, and columns run clockwise."""

    altitude: np.ndarray  # radians, top beam first
    columns: int = 1024
    height: float = 1.8  # metres above the ground
    tilt: tuple[float, float] = (0.0, 0.0)  # roll and pitch, radians
    noise: float = 0.01  # standard deviation of range, metres
    reach: float = 90.0  # metres at which a 10% reflector, face on, returns half the time
    dropout: float = 0.002  # share of returns lost at random
    min_range: float = 0.5
    mixing: float = 0.0  # share of the pixels on an edge whose footprint covers both surfaces
    flaws: float = 0.0  # 1 gives each laser a real one's errors of aim, range and sensitivity
    serial: int = 0  # seed of those errors
    relief: float = (
        0.0  # metres by which it finds every surface uneven, as by ruts, rails and tufts
    )

    def errors(self) -> np.ndarray:
        """Return each laser's error of azimuth, altitude, range and log sensitivity, as (4, beams, 1)."""
        random = np.random.default_rng(self.serial)
        beams = len(self.altitude)
        # Destaggering by whole columns leaves a remainder, which repeats every four beams.
        stagger = np.resize(random.uniform(-0.5, 0.5, 4), beams) * 2 * np.pi / self.columns
        others = random.normal(0, (4e-4, 0.008, 0.2), (beams, 3)).T
        return (self.flaws * np.vstack([stagger, others])[..., None]).astype(np.float32)

    def directions(self, *, flawed: bool = False) -> np.ndarray:
        """Return the rays' unit vectors (beams, columns, 3) in the sensor's frame.

        With `flawed`, they have each laser's error of aim.
        """
        azimuth = np.pi - 2 * np.pi * (np.arange(self.columns) + 0.5) / self.columns
        altitude = self.altitude[:, None]
        if flawed and self.flaws:
            aside, up, *_ = self.errors()
            azimuth = azimuth.astype(np.float32) + aside
            altitude = altitude + up
        x, y = np.cos(altitude) * np.cos(azimuth), np.cos(altitude) * np.sin(azimuth)
        return np.stack(np.broadcast_arrays(x, y, np.sin(altitude)), -1).astype(np.float32)


class Caster(Protocol):
    """Something that rays can hit."""

    @property
    def identity(self) -> int:
        """The number of a thing that moves, or `STANDING`."""

    def hits(self, origins: np.ndarray, rays: np.ndarray, random: Generator) -> np.ndarray:
        """Cast the rays as `RayCaster.hits` does."""


class RayCaster:
    """A finished mesh, ready to be scanned from anywhere."""

    identity = STANDING

    def __init__(self, mesh: Mesh) -> None:
        triangles, self._materials = mesh.arrays()
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        self._normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)
        self.radius = float(np.linalg.norm(triangles[..., :2], axis=-1).max())  # seen from above
        self._triangles = Triangles(triangles)

    def _cast(
        self, origins: np.ndarray, rays: np.ndarray, random: Generator, depth: int = _SEE_THROUGH
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance to the face that stops each ray, and that face, which is -1 for none."""
        distance, face = self._triangles.first_hits(origins, rays)
        distance = np.where(face >= 0, distance, 0)
        passes = random.random(len(rays), np.float32) < self._materials[face, 2]
        on = np.flatnonzero(passes & (face >= 0))
        if depth and len(on):
            distance[on] += 0.03
            beyond = origins[on] + rays[on] * distance[on, None]
            further, face[on] = self._cast(beyond, rays[on], random, depth - 1)
            distance[on] += further
        return distance, face

    def hits(self, origins: np.ndarray, rays: np.ndarray, random: Generator) -> np.ndarray:
        """Return each ray's distance, reflectivity, roughness and cosine of incidence, as (4, rays).

        The distance of a miss is infinite.
        """
        distance, face = self._cast(origins, rays, random)
        facing = np.abs(np.einsum("ij,ij->i", self._normals[face], rays)).clip(0.02)
        reflectivity, roughness, _, gloss = self._materials[face].T
        reflectivity = reflectivity * (1 - gloss + gloss * facing**_GLINT)
        return np.array([np.where(face >= 0, distance, np.inf), reflectivity, roughness, facing])


def _mixed(image: np.ndarray, share: float, random: Generator) -> np.ndarray:
    """Add the mixed pixels of footprints that cover two surfaces.

    Close surfaces give one echo between them. Others give the nearer echo, or two that are both too
    weak.
    """
    draw, blend = random.random((2, *image.shape), np.float32)
    other = np.where(blend < 0.5, np.roll(image, 1, 1), np.roll(image, -1, 1))
    jump = np.abs(other - image)
    edge = (draw < share) & (image > 0) & (other > 0) & (jump > 0.1 + 0.02 * image)
    apart = np.minimum(image, other) * (draw > 0.35 * share)
    return np.where(edge, np.where(jump < 1.2, image + (other - image) * blend, apart), image)


def _with_relief(
    origins: np.ndarray, rays: np.ndarray, distance: np.ndarray, facing: np.ndarray, lidar: Lidar
) -> np.ndarray:
    """Return the distances to surfaces with ridges and bumps, which are fixed to the world."""
    waves = np.random.default_rng(lidar.serial).normal(0, _RELIEF_WAVES).T.astype(np.float32)
    uneven = distance
    for _ in range(3):  # a ray that grazes a surface meets a bump well before its foot
        a, b, c, d, e = np.sin((origins + rays * uneven[:, None]) @ waves).T
        height = lidar.relief * (np.tanh(3 * a * b) + c * d * (1 + e))
        uneven = (uneven + distance / (1 + height / (facing * distance + 0.3))) / 2
    return uneven


def scan(
    casters: Sequence[Caster], lidar: Lidar, poses: np.ndarray, random: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cast one turn from a 4x4 pose for each column, and return ranges, reflectivities and identities.

    A range is in metres, and 0 for no return.
    """
    poses = poses.astype(np.float32)
    shape = (len(lidar.altitude), lidar.columns)
    turned = lidar.directions(flawed=True).swapaxes(0, 1) @ poses[:, :3, :3].swapaxes(1, 2)
    rays = turned.swapaxes(0, 1).reshape(-1, 3)
    origins = np.tile(poses[:, :3, 3], (shape[0], 1))
    nearest = casters[0].hits(origins, rays, random)
    identity = np.full(len(rays), casters[0].identity)
    for caster in casters[1:]:
        hits = caster.hits(origins, rays, random)
        nearer = np.flatnonzero(hits[0] < nearest[0])
        nearest[:, nearer] = hits[:, nearer]
        identity[nearer] = caster.identity
    distance, reflectivity, roughness, facing = nearest
    distance = np.nan_to_num(distance, posinf=0)
    if lidar.relief:
        distance = _with_relief(origins, rays, distance, facing, lidar)
    relief, jitter, speckle = random.standard_normal((3, len(rays)), np.float32)
    _, _, bias, gain = lidar.errors().repeat(lidar.columns, 2).reshape(4, -1)

    # Stains and tufts: patches a metre or so across, fixed to the world.
    patches = np.sin((origins + rays * distance[:, None]) @ _PATCH_WAVES)
    patchiness = patches[:, 0] * patches[:, 1] + 0.5 * patches[:, 2]
    reflectivity = reflectivity * np.exp(0.4 * patchiness)
    relief = roughness * np.abs(relief) * (0.6 + 0.35 * patchiness)
    distance = distance / (1 + relief / (facing * distance + 0.05))

    signal = 10 * reflectivity * facing**0.7 * (lidar.reach / distance.clip(0.1)) ** 2
    distance = distance + bias + lidar.noise * jitter * (0.7 + 1.5 / np.sqrt(1 + signal))
    returns = (signal * np.exp(0.35 * speckle + gain) > 1) & (distance > lidar.min_range)
    returns &= np.isfinite(nearest[0]) & (random.random(len(rays), np.float32) >= lidar.dropout)
    image = (distance * returns).reshape(shape)
    if lidar.mixing:
        image = _mixed(image, lidar.mixing, random)
    reflectivity = (reflectivity * np.exp(0.1 * speckle)).reshape(shape) * (image > 0)
    return image, reflectivity, np.where(image > 0, identity.reshape(shape), STANDING)
