"""The ground under a lidar, from one scan."""

import numpy as np

from lidar_sr_ros.sensor.range_image import RangeImage

_COLUMNS = 128  # that are looked at
_REACH = 25.0  # metres
_SLOPES = np.tan(np.radians(np.arange(-30, 31, 3)))  # of the sensor against the ground
_BIN = 0.2  # metres of height
_WIDTHS = (0.3, 0.2, 0.1, 0.06)  # metres within which a point counts as ground, in each iteration
_LEAST_SHARE, _FEWEST_POINTS = 0.08, 40  # of the points near the sensor, that must lie on the plane
_MOST_BELOW = 0.15  # points under the plane, for each on it; a roof or a table has more
_LEAST_SPREAD = 0.5  # metres of standard deviation, in the narrowest direction


def ground_plane(image: RangeImage) -> np.ndarray | None:
    """Find the ground's plane in the sensor's frame, or return None if the scan shows no clear one.

    The plane is (a, b, c, d), such that a x + b y + c z + d is the height over it.
    """
    sample = np.s_[:: len(image.range) // 32 + 1, :: max(image.range.shape[1] // _COLUMNS, 1)]
    ranges = image.range[sample]
    x, y, z = (axis[sample][(ranges > 0) & (ranges < _REACH)].astype(float) for axis in image.xyz)
    if len(z) < _FEWEST_POINTS:
        return None
    # A vote among tilts and heights below the sensor, of a few hundred points.
    few = np.s_[:: len(z) // 300 + 1]
    bins = int(_REACH / _BIN)
    along, across = (each.ravel()[:, None] for each in np.meshgrid(_SLOPES, _SLOPES))
    depth = ((along * x[few] + across * y[few] - z[few]) / _BIN).astype(int).clip(0, bins)
    votes = np.bincount((depth + (bins + 1) * np.arange(len(depth))[:, None]).ravel())
    votes[:: bins + 1] = votes[bins :: bins + 1] = 0
    tilt, level = divmod(int(votes.argmax()), bins + 1)
    plane = np.array([along[tilt, 0], across[tilt, 0], -(level + 0.5) * _BIN])
    for width in _WIDTHS:
        above = z - plane[0] * x - plane[1] * y - plane[2]
        near = np.abs(above) < width
        if near.sum() < max(_FEWEST_POINTS, _LEAST_SHARE * len(z)):
            return None
        plane = np.linalg.lstsq(np.c_[x, y, np.ones_like(x)][near], z[near], rcond=None)[0]
    spread = np.linalg.eigvalsh(np.cov(x[near], y[near]))[0]
    if (above < -_BIN).sum() > _MOST_BELOW * near.sum() or spread < _LEAST_SPREAD**2:
        return None
    found: np.ndarray = np.r_[-plane[:2], 1, -plane[2]] / np.hypot(np.hypot(*plane[:2]), 1)
    return found


def ground_of(image: RangeImage) -> np.ndarray | None:
    """Return the `ground_plane` in the cloud's frame."""
    plane = ground_plane(image)
    if plane is None or not image.viewpoint:
        return plane
    in_cloud: np.ndarray = plane @ np.linalg.inv(image.viewpoint.pose)
    return in_cloud
