"""A recording's results in Rerun: the input beside the upsampled cloud, the path, and the tracks."""

import os
import socket
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.memory.earlier import Source
from lidar_sr_ros.results import Result

# Rerun has no switch for one run but this, and its viewer inherits the environment.
os.environ["CI"] = "1"
os.environ.pop("FORCE_RERUN_ANALYTICS", None)
os.environ["TELEMETRY_ENABLED"] = "false"

import rerun as rr
from rerun import blueprint

LIDAR, PATH = "world/lidar", "world/path"
INPUT, UPSAMPLED, TRACKS = (f"{LIDAR}/{each}" for each in ("input", "upsampled", "tracks"))
_WHITE, _BLUE, _GREEN = (255, 255, 255), (53, 196, 232), (0, 190, 120)
_ORANGE, _RED = (255, 160, 0), (235, 50, 50)
_OLDEST_SHOWN = 2.0  # seconds
# Each field's values at which it has a colour, those colours, and their meaning.
_SCALES: dict[str, tuple[list[float], list[tuple[int, int, int]], str]] = {
    "source": (
        list(Source),
        [_WHITE, _BLUE, _GREEN, _ORANGE],
        "measured white, generated blue, earlier green, earlier and moving orange",
    ),
    "age": (
        [0, _OLDEST_SHOWN / 2, _OLDEST_SHOWN],
        [_WHITE, _ORANGE, _RED],
        "new white, 1 s orange, 2 s or older red",
    ),
    "confidence": (
        [0.3, 0.65, 0.999, 1],
        [_RED, _ORANGE, _BLUE, _WHITE],
        "doubtful red, sure blue, measured white",
    ),
}
_RADIUS = -0.7  # negative for a size on the screen


def _colours(points: np.ndarray, field: str) -> np.ndarray:
    knots, colours, _ = _SCALES[field]
    values = np.abs(points[field])
    channels = [np.interp(values, knots, each) for each in zip(*colours, strict=True)]
    return np.stack(channels, 1).astype(np.uint8)


def _tracks(points: np.ndarray, xyz: np.ndarray) -> rr.Arrows3D:
    """Return an arrow for each thing that moves, as long as its way in one second."""
    velocity = points["vx"] + 1j * points["vy"]
    moves = velocity != 0
    velocities, track, counts = np.unique(velocity[moves], return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(track, each, len(counts)) / counts for each in xyz[moves].T], 1)
    return rr.Arrows3D(
        origins=centres,
        vectors=np.c_[velocities.real, velocities.imag, np.zeros(len(counts))],
        labels=[f"{abs(each):.1f} m/s" for each in velocities],
        show_labels=True,
        colors=_ORANGE,
        radii=0.06,
    )


def _layout(field: str) -> blueprint.Blueprint:
    def view(name: str, *contents: str) -> blueprint.Spatial3DView:
        eye = blueprint.EyeControls3D(position=(-18, 0, 16), look_target=(4, 0, -2))
        return blueprint.Spatial3DView(
            name=name, origin=LIDAR, contents=[PATH, *contents], eye_controls=eye, line_grid=False
        )

    return blueprint.Blueprint(
        blueprint.Horizontal(
            view("Input", INPUT), view(f"Upsampled: {_SCALES[field][2]}", UPSAMPLED, TRACKS)
        ),
        blueprint.TimePanel(timeline="scan", fps=10),
        collapse_panels=True,
    )


def _start_viewer(stream: rr.RecordingStream) -> None:
    """Start a viewer of its own, since one that runs already may send usage data."""
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise SettingError("there is no display: give --out FILE.rrd, and open that elsewhere")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    viewer = str(files("rerun_cli") / "rerun")
    rr.spawn(port=port, hide_welcome_screen=True, executable_path=viewer, recording=stream)


def show(results: Iterable[Result], field: str, file: Path | None) -> int:
    """Send results in the `annotated` layout to a new viewer or into a file, and return their number.

    The upsampled points are coloured by a `field`.
    """
    with rr.RecordingStream("lidar-sr") as stream:
        pose = np.eye(4)
        path = list[np.ndarray]()
        for index, result in enumerate(results):
            if not index:  # only now is the recording known to be good
                stream.save(file) if file else _start_viewer(stream)
                stream.send_blueprint(_layout(field))
                stream.log("world", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
            pose = pose if result.pose is None else result.pose
            path.append(pose[:3, 3])
            points = result.cloud.points.ravel()
            xyz = structured_to_unstructured(points[["x", "y", "z"]])
            measured = xyz[points["source"] == Source.MEASURED]
            stream.set_time("scan", sequence=index)
            stream.log(LIDAR, rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
            stream.log(INPUT, rr.Points3D(measured, colors=_WHITE, radii=_RADIUS))
            stream.log(UPSAMPLED, rr.Points3D(xyz, colors=_colours(points, field), radii=_RADIUS))
            stream.log(TRACKS, _tracks(points, xyz))
        stream.log(PATH, rr.LineStrips3D([np.array(path)], colors=_RED), static=True)
    return len(path)
