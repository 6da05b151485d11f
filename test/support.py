"""Scenes with closed-form ranges, and the ways that drivers write them."""

import json
from pathlib import Path

import numpy as np

from lidar_sr_ros.cloud.fields import OUSTER_POINT

ROOT = Path(__file__).resolve().parent.parent
XYZ = {"x": "f4", "y": "f4", "z": "f4"}
OS1_16 = np.linspace(16.6, -15.0, 16)
TABLES = {
    "OS1-16": OS1_16,
    "OS0-32": np.linspace(43.9, -45.4, 32),
    "OS2-32": np.linspace(10.9, -10.5, 32),
    "VLP-16": np.linspace(15, -15, 16),
    "HDL-32E": np.linspace(10.67, -30.67, 32),
    "gradient-32": np.r_[
        12.8,
        10,
        7.3,
        4.5,
        3.4,
        np.linspace(2.4, -3, 16),
        -3.7,
        -4.4,
        -5.1,
        np.linspace(-5.8, -15.3, 8),
    ],
    "VLP-32C": np.r_[
        15,
        10.3,
        7,
        4.7,
        3.3,
        2.3,
        np.linspace(1.67, -4, 18),
        -4.7,
        -5.3,
        -6.1,
        -7.3,
        -8.8,
        -11.3,
        -15.6,
        -25,
    ],
}
# Boxes as (low corner, high corner): two house fronts, a van and a post.
STREET = [
    ((-30, 9, -2), (25, 15, 7)),
    ((-12, -20, -2), (40, -11, 4)),
    ((6, -3.5, -2), (11, -1.5, 0.3)),
    ((-5, 3, -2), (-4.7, 3.3, 2)),
]


def directions(altitude, azimuth):
    altitude = np.radians(altitude)[:, None]
    parts = np.cos(altitude) * np.cos(azimuth), np.cos(altitude) * np.sin(azimuth), np.sin(altitude)
    return np.stack(np.broadcast_arrays(*parts), -1)


def cast(rays, boxes=STREET, height=1.8, origins=0.0):
    """Distance to a floor and some boxes; NaN beyond 90 m."""
    origins = np.zeros_like(rays) + origins
    with np.errstate(all="ignore"):
        nearest = np.where(rays[..., 2] < 0, (-height - origins[..., 2]) / rays[..., 2], np.inf)
        inverse, start = (np.moveaxis(each, -1, 0).copy() for each in (1 / rays, origins))
        for corners in boxes:
            low, high = (
                (np.reshape(at, (3, *[1] * nearest.ndim)) - start) * inverse for at in corners
            )
            enter, leave = np.minimum(low, high).max(0), np.maximum(low, high).min(0)
            nearest = np.where((enter > 0) & (enter < leave), np.minimum(nearest, enter), nearest)
    return np.where(nearest < 90, nearest, np.nan)


def records(coordinates, ranges):
    points, (beams, width) = np.zeros(ranges.shape, OUSTER_POINT), ranges.shape
    points["x"], points["y"], points["z"] = np.moveaxis(coordinates, -1, 0)
    points["intensity"] = np.where(coordinates[..., 2] < -1.7, 100, 700)
    points["reflectivity"] = points["intensity"] / 10
    points["ambient"] = 5
    points["t"] = np.arange(width) * (10**8 // width)
    points["ring"] = np.arange(beams)[:, None]
    points["range"] = np.round(np.nan_to_num(ranges) * 1000)
    return points


def scan(altitude=OS1_16, width=512, boxes=STREET, height=1.8, azimuth=None, noise=0.005):
    azimuth = -2 * np.pi * np.arange(width) / width if azimuth is None else azimuth
    rays = directions(altitude, azimuth)
    ranges = cast(rays, boxes, height)
    ranges += np.random.default_rng(0).normal(0, 1, ranges.shape) * noise
    return records(rays * ranges[..., None], ranges)


def moving_scan(pose_at, start, altitude=OS1_16, boxes=STREET, width=512):
    """A turn that begins at `start` seconds. `pose_at` gives x, y and yaw for an array of times."""
    x, y, yaw = np.broadcast_arrays(*pose_at(start + np.arange(width) / width / 10))
    azimuth = -2 * np.pi * np.arange(width) / width
    ranges = cast(directions(altitude, azimuth + yaw), boxes, origins=np.c_[x, y, 0 * x])
    ranges += np.random.default_rng(0).normal(0, 0.005, ranges.shape)
    return records(directions(altitude, azimuth) * ranges[..., None], ranges)


def planar_pose(x, y, yaw):
    cosine, sine = np.cos(yaw), np.sin(yaw)
    return np.array([[cosine, -sine, 0, x], [sine, cosine, 0, y], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def xyz(points):
    return np.stack([points[axis] for axis in "xyz"], -1)


def returns(points):
    coordinates = xyz(points).reshape(-1, 3)
    return coordinates[np.isfinite(coordinates).all(1) & coordinates.any(1)]


def generated(cloud):
    return (cloud["confidence"] > 0) & (cloud["confidence"] < 1)


def as_set(points):
    return {row.tobytes() for row in returns(points).astype("<f4") + np.float32(0)}


def relaid(points, layout, **values):
    out = np.zeros(points.shape, list(layout.items()))
    for name in layout:
        out[name] = values[name] if name in values else points[name]
    return out


def changed(points, where=np.s_[...], **values):
    out = points.copy()
    for name, value in values.items():
        out[name][where] = value
    return out


def blanked(points, where):
    return changed(points, where, x=np.nan, y=np.nan, z=np.nan)


def velodyne(points):
    """Beams across the width, ring 0 at the bottom, and seconds before the stamp."""
    layout = XYZ | {"intensity": "f4", "ring": "u2", "time": "f4"}
    ring = len(points) - 1 - points["ring"]
    return relaid(
        points, layout, ring=ring, time=points["t"] / 1e9 - 0.1, intensity=points["reflectivity"]
    )[::-1].T


def ouster_metadata(beams=64, width=512, **changes):
    """Of an OS-1 on firmware 2: four staggered groups of beams, and a beam-origin offset."""
    azimuth = np.tile([4.22, 1.41, -1.4, -4.2], beams // 4) + np.linspace(0, 0.05, beams)
    keys = {
        "beam_altitude_angles": list(np.round(22 * np.sin(np.linspace(1.0, -1.05, beams)), 2)),
        "beam_azimuth_angles": list(azimuth.round(2)),
        "lidar_origin_to_beam_origin_mm": 15.806,
        "lidar_to_sensor_transform": [-1, 0, 0, 0, 0, -1, 0, 0, 0, 0, 1, 36.18, 0, 0, 0, 1],
        "imu_to_sensor_transform": [1, 0, 0, 6.253, 0, 1, 0, -11.775, 0, 0, 1, 7.645, 0, 0, 0, 1],
        "lidar_mode": f"{width}x10",
        "prod_line": f"OS-1-{beams}",
        "prod_pn": "840-102145-A",
        "prod_sn": "992000000001",
        "build_rev": "v2.1.2",
        "status": "RUNNING",
        "udp_port_lidar": 7502,
        "udp_port_imu": 7503,
        "data_format": {
            "pixels_per_column": beams,
            "columns_per_packet": 16,
            "columns_per_frame": width,
            "column_window": [0, width - 1],
            "pixel_shift_by_row": [round((each + 4.2) * width / 360) for each in azimuth],
        },
    }
    return json.dumps(keys | changes)
