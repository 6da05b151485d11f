"""Triangle meshes with materials, put together from a few shapes."""

from dataclasses import astuple, dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull
from transforms3d.euler import euler2mat


@dataclass(frozen=True)
class Material:
    """How a surface answers a laser."""

    reflectivity: float
    roughness: float = 0.0  # metres of relief too fine for the mesh: gravel, grass, bark
    transparency: float = 0.0  # share of rays that pass through
    gloss: float = 0.0  # share of its reflectivity that it has only when seen face on


def hull(corners: ArrayLike) -> np.ndarray:
    """Return the triangles of the corners' convex hull."""
    points = np.asarray(corners, np.float32)
    triangles: np.ndarray = points[ConvexHull(points).simplices]
    return triangles


def _rings(heights: ArrayLike, radii: ArrayLike, sides: int) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    rings = zip(np.asarray(heights), np.asarray(radii), strict=True)
    triangles: np.ndarray = (
        hull([(r * np.cos(a), r * np.sin(a), z) for z, r in rings for a in turn]) / 2
    )
    return triangles


_LATITUDES = np.linspace(-1.45, 1.45, 8)

# Shapes of size 1, centred on the origin, as (triangles, 3 corners, xyz).
BOX = hull(list(product((-0.5, 0.5), repeat=3)))
CYLINDER = _rings([-1, 1], [1, 1], 14)
CONE = _rings([-1, 1], [1, 0.05], 10)
BALL = _rings(np.sin(_LATITUDES), np.cos(_LATITUDES), 12)
GABLE = BOX * np.where(BOX[..., 2:] > 0, [1, 0.02, 1], 1).astype(np.float32)
PILLOW = hull([c * np.roll([1, 0.86, 0.86], k) for c in BOX.reshape(-1, 3) for k in range(3)])


class Mesh:
    """A scene under construction. Shapes go into the frame that `place` last set."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._materials: list[tuple[float, ...]] = []
        self.place((0, 0, 0))

    def place(self, origin: ArrayLike, yaw: float = 0.0) -> None:
        """Set the frame of the shapes that follow."""
        self._origin = np.asarray(origin, np.float32)
        self._rotation = euler2mat(0, 0, yaw).astype(np.float32)

    def add(
        self,
        shape: np.ndarray,
        centre: ArrayLike,
        size: ArrayLike,
        material: Material,
        angles: tuple[float, float, float] | None = None,
    ) -> None:
        """Add a shape, scaled to `size` and turned by roll, pitch and yaw."""
        rotation = self._rotation if angles is None else self._rotation @ euler2mat(*angles)
        linear = np.asarray(rotation * np.asarray(size), np.float32)
        shift = self._origin + self._rotation @ np.asarray(centre, np.float32)
        self._parts.append(shape.reshape(-1, 3) @ linear.T + shift)
        self._materials.append(astuple(material))

    def include(self, other: "Mesh") -> None:
        """Add all of another mesh."""
        self._parts += [part @ self._rotation.T + self._origin for part in other._parts]
        self._materials += other._materials

    def rod(self, start: ArrayLike, end: ArrayLike, width: float, material: Material) -> None:
        """Add a cylinder between two points."""
        x, y, z = along = np.subtract(end, start)
        angles = (0.0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
        size = (width, width, float(np.linalg.norm(along)))
        self.add(CYLINDER, np.add(start, end) / 2, size, material, angles)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the triangles (N, 3, 3), and the fields of each one's material (N, 4)."""
        counts = [len(part) // 3 for part in self._parts]
        materials = np.repeat(np.array(self._materials, np.float32), counts, axis=0)
        return np.concatenate(self._parts).reshape(-1, 3, 3), materials
