"""KISS-ICP's path on each variant of a drive, scored against its own path on the original."""

from typing import Any

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.evaluation.variants import ORIGINAL

SETTLING, SPAN = 3, 5  # scans that are left out at the start; and over which drift is measured


def _kiss_icp(points: np.ndarray) -> Any:
    """Set up KISS-ICP with its defaults, but without deskewing.

    Its voxels are smaller where the (N, 3) points lie close, as indoors.
    """
    from kiss_icp.config import load_config
    from kiss_icp.kiss_icp import KissICP

    voxel = float(np.clip(np.percentile(np.linalg.norm(points, axis=1), 95) / 20, 0.2, 1))
    config = load_config(None)
    config.data.deskew = False
    config.mapping.voxel_size = voxel
    config.data.min_range = 3 * voxel  # the vehicle's own body moves with the sensor
    config.registration.max_num_threads = 1  # so that a result can be repeated
    return KissICP(config)


class Paths:
    """One recording's paths."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._pipelines: dict[str, Any] = {}
        self._poses: dict[str, list[np.ndarray]] = {}

    def add(self, images: dict[str, np.ndarray]) -> None:
        """Add the next scan of every variant, as (rows, columns, 3) with NaN for no point."""
        clouds = {name: xyz[np.isfinite(xyz).all(-1)].astype(float) for name, xyz in images.items()}
        if not self._pipelines:
            self._pipelines = {name: _kiss_icp(clouds[ORIGINAL]) for name in clouds}
        for name, pipeline in self._pipelines.items():
            pipeline.register_frame(clouds[name], np.empty(0))
            self._poses.setdefault(name, []).append(pipeline.last_pose.copy())

    def summary(self) -> dict[str, Any]:
        """Return each variant's mean drift over `SPAN` scans, its error at the end, and its path."""
        poses = {name: np.array(each) for name, each in self._poses.items()}
        if len(poses.get(ORIGINAL, ())) <= SETTLING + SPAN:
            raise RecordingError(
                f"--odometry needs {SETTLING + SPAN + 1} scans in a row, and {self.name} gave fewer"
            )

        def motions(name: str) -> np.ndarray:
            steps: np.ndarray = (
                np.linalg.inv(poses[name][SETTLING:-SPAN]) @ poses[name][SETTLING + SPAN :]
            )
            return steps

        variants = {}
        for name, path in poses.items():
            error = np.linalg.inv(motions(ORIGINAL)) @ motions(name)
            cosine = (np.trace(error, axis1=1, axis2=2) - 2) / 2
            variants[name] = {
                "centimetres": float(100 * np.linalg.norm(error[:, :3, 3], axis=1).mean()),
                "degrees": float(np.degrees(np.arccos(cosine.clip(-1, 1))).mean()),
                "end_metres": float(np.linalg.norm(path[-1, :3, 3] - poses[ORIGINAL][-1, :3, 3])),
                "path": path[:, :3, 3].round(4).tolist(),
            }
        return {"name": self.name, "variants": variants}


def summary(paths: list[Paths]) -> dict[str, Any]:
    """Return each recording's figures, and their means."""
    sources = [each.summary() for each in paths]
    means = {
        name: {
            key: float(np.mean([each["variants"][name][key] for each in sources]))
            for key in ("centimetres", "degrees", "end_metres")
        }
        for name in sources[0]["variants"]
        if name != ORIGINAL
    }
    return {"mean": means, "sources": sources}
