"""The first triangle that each ray meets, through Embree.

embreex is its lightest binding, but is built for x86-64 alone. Elsewhere, Open3D brings it.
"""

import platform

import numpy as np

if platform.machine() == "x86_64":
    from embreex.mesh_construction import TriangleMesh
    from embreex.rtcore_scene import EmbreeScene

    class Triangles:
        """Triangles of (N, 3 corners, xyz), ready to be hit."""

        def __init__(self, corners: np.ndarray) -> None:
            self._scene = EmbreeScene()
            TriangleMesh(self._scene, corners)

        def first_hits(
            self, origins: np.ndarray, rays: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            """Return each ray's distance and triangle, which is -1 for none."""
            hits = self._scene.run(origins, rays, output=1)
            return hits["tfar"], hits["primID"]

else:
    from open3d.core import Tensor
    from open3d.t.geometry import RaycastingScene

    class Triangles:  # type: ignore[no-redef]
        """Triangles of (N, 3 corners, xyz), ready to be hit."""

        def __init__(self, corners: np.ndarray) -> None:
            self._scene = RaycastingScene()
            faces = np.arange(3 * len(corners), dtype=np.uint32).reshape(-1, 3)
            self._scene.add_triangles(
                Tensor(corners.reshape(-1, 3).astype(np.float32)), Tensor(faces)
            )

        def first_hits(
            self, origins: np.ndarray, rays: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            """Return each ray's distance and triangle, which is -1 for none."""
            hits = self._scene.cast_rays(Tensor(np.hstack([origins, rays]).astype(np.float32)))
            return hits["t_hit"].numpy(), hits["primitive_ids"].numpy().astype(np.int32)
