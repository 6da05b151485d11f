"""One scan in four ways: the measured beams, a pile of scans, the upsampled cloud and the truth."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_BACKGROUND, _MEASURED, _ADDED = "#10141a", "#ffffff", "#35c4e8"
_BEHIND, _ABOVE, _PITCH = 4.0, 4.0, 0.4  # the camera: metres from the sensor, and radians down
_NEAREST = 0.1  # metres before the camera, from which a point is drawn


def _xyz(points: np.ndarray) -> np.ndarray:
    return np.array([points[axis].ravel() for axis in "xyz"])


def _scatter(axes: Axes, xyz: np.ndarray, colour: str) -> None:
    """Draw (3, N) points in perspective, from behind and above the sensor."""
    ahead = xyz[0] + _BEHIND
    left = xyz[1]
    up = xyz[2] - _ABOVE
    depth = ahead * np.cos(_PITCH) - up * np.sin(_PITCH)
    height = ahead * np.sin(_PITCH) + up * np.cos(_PITCH)
    shown = depth > _NEAREST
    axes.scatter(
        -left[shown] / depth[shown], height[shown] / depth[shown], 1.4, colour, linewidths=0
    )


def draw(
    sparse: np.ndarray, pile: np.ndarray, dense: np.ndarray, truth: np.ndarray, path: Path
) -> None:
    """Save the picture. `pile` holds (3, N) points, and the others are organized clouds."""
    figure = Figure((14, 8.4), facecolor=_BACKGROUND, layout="constrained")
    measured = _xyz(sparse)
    nothing = np.zeros((3, 0))
    generated = _xyz(dense[dense["confidence"] < 1])
    panels = {
        f"{len(sparse)} beams, as measured": (measured, nothing),
        "A pile of the last ten scans": (measured, pile),
        f"Upsampled to {len(dense)} beams": (measured, generated),
        f"A lidar with {len(truth)} beams": (_xyz(truth), nothing),
    }
    for axes, (title, (own, added)) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        _scatter(axes, added, _ADDED)
        _scatter(axes, own, _MEASURED)
        axes.set(xlim=(-0.6, 0.6), ylim=(-0.33, 0.33), aspect="equal")
        axes.set_title(title, color=_MEASURED, fontsize=16)
        axes.set_axis_off()
    figure.savefig(path, dpi=100)
