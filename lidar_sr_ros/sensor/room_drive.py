"""A small drive through a room, which takes the pipeline through all of its compiled loops."""

import numpy as np

from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.sensor.geometry import TURN, Beams, Rays
from lidar_sr_ros.sensor.grouping import by_nearness
from lidar_sr_ros.sensor.projection import Projector

ROOM_HEIGHT, _STEP = 1.5, 0.3  # metres of the sensor over the floor, and metres a scan
_ROOM = np.array([(-9, -6, -ROOM_HEIGHT), (12, 7, 3)])[:, :, None, None]


def room_drive(beams: int, columns: int, scans: int = 3) -> list[np.ndarray]:
    """Return the drive's clouds, each (N, 4) with x, y, z and intensity."""
    table = Beams(np.linspace(0.3, -0.3, beams), *np.zeros((4, beams)))
    azimuth = -TURN * (np.arange(columns) + 0.5) / columns
    rays = np.array(Rays(table, azimuth).points(np.ones((beams, columns), np.float32)))
    rooms = (_ROOM - np.reshape((_STEP * index, 0, 0), (3, 1, 1)) for index in range(scans))
    return [
        np.dstack([*rays * (room / rays).max(0).min(0), np.ones_like(rays[0])]).reshape(-1, 4)
        for room in rooms
    ]


def rehearse_discovery(beams: int, columns: int) -> None:
    """Run the loops that only uneven firings, and the search for a moved sensor, need."""
    (points,) = room_drive(beams, columns, 1)
    by_nearness(points[:columns, :3].T.astype(np.float32, order="C"))
    firings = points.reshape(beams, columns, -1).swapaxes(0, 1)
    past_a_turn = np.concatenate([firings, firings[: columns // 8]]).reshape(-1, 4)
    Projector(quiet=True)(as_records(past_a_turn))
