"""Seeded random drives through the pipeline, which may refuse a cloud but not crash or lose a point.

NUMBA_BOUNDSCHECK=1 python test/random_clouds.py COUNT [FIRST_SEED]
"""

import logging
import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
from support import XYZ, as_set, cast, changed, directions, records, relaid, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud.layouts import LAYOUTS
from lidar_sr_ros.errors import CloudError, GeometryError, ModelError, SettingError
from lidar_sr_ros.rig.transforms import matrix_of

TICK = 10**8


@cache
def pipeline(layout, beams):
    extra = [f"topic=/other layout={layout}"]
    return Upsampler(
        beams=beams, threads=1, mount=(0, 0, 1.7, 0, 0, 0), extra_outputs=extra, warm_up=False
    )


def placed(points, coordinates):
    return changed(points, **dict(zip("xyz", np.moveaxis(coordinates, -1, 0), strict=True)))


def drive(random):
    """Scans of boxes, some of which move, by a sensor of any size."""
    beams = random.choice([2, 3, 4, 8, 16, 21, 32], p=[0.04, 0.04, 0.1, 0.2, 0.54, 0.04, 0.04])
    width = int(
        np.exp(random.uniform(2, 5.3) if random.random() < 0.97 else random.uniform(5.3, 7.7))
    )
    altitude = np.linspace(random.uniform(-5, 45), random.uniform(-45, -8), beams)
    span = 2 * np.pi * random.choice([1, 1, 1, 1, 1.03, 0.5, 0.1]) * random.choice([-1, -1, 1])
    size = random.choice([0.2, 1, 1, 1, 4])
    low = random.uniform((-15, -15, -2), (15, 15, -2), (6, 3)) * size
    boxes = np.stack([low, low + random.uniform(1, (5, 5, 6), low.shape) * size], 1)
    room = np.array([[(20, -22, -9), (21, 22, 9)], [(-22, 16, -9), (22, 17, 9)]]) * size
    velocities = random.normal(0, (6, 6, 0), low.shape) * (random.random((6, 1)) < 0.5)
    speed = random.choice([0, 1, 6, 30]) * size
    jitter = random.choice([0, 0, 0.1, 0.5]) * span / width
    wander = random.choice([0, 0, 0.1])
    for index in range(random.integers(2, 30)):
        azimuth = (
            span * np.arange(width) / width + wander * index + jitter * random.normal(size=width)
        )
        rays = directions(altitude, azimuth)
        solids = np.concatenate([boxes + velocities[:, None] * index / 10, room])
        ranges = cast(rays, solids, 1.7 * size, np.array([speed * index / 10, 0, 0]))
        ranges += random.normal(0, 0.005, ranges.shape)
        yield records(rays * ranges[..., None], ranges)


def written(points, form, pose):
    """The scan as some driver writes it."""
    points = placed(points, xyz(points) @ pose[:3, :3].T + pose[:3, 3])
    seen = np.isfinite(points["x"])
    forms = [
        points,
        points.T,
        points[seen],
        points.T[seen.T],
        relaid(points[seen], XYZ),
        np.stack([points, placed(points, xyz(points) * 1.3)], -1).reshape(len(points), -1),
        relaid(
            points,
            XYZ | {"azimuth": "f4", "return_type": "f4"},
            azimuth=points["y"],
            return_type=points["x"],
        ),
        relaid(
            points.T,
            XYZ | {"time": "f4", "signal": "f8"},
            time=points.T["t"] / 1e8,
            signal=points.T["z"],
        ),
    ]
    return forms[form]


def spoilt(points, random):
    """The cloud with one thing wrong."""
    some = random.random(points.shape) < random.choice([0.01, 0.3, 0.9, 1])
    name = random.choice(points.dtype.names)
    kind = random.integers(5)
    if kind == 0:
        extremes = [0, 1, 255] + [np.nan, np.inf, -1e30, 9e3, 1e-7] * (
            points.dtype[name].kind == "f"
        )
        return changed(points, some, **{name: random.choice(extremes)})
    if kind == 1:
        return changed(points, some, x=np.nan)
    if kind == 2:
        return random.permutation(points.ravel())[: random.integers(points.size + 1)]
    if kind == 3:
        return placed(points, xyz(points) * random.choice([1e-3, 0.1, 30, -1]))
    noise = random.normal(0, random.choice([0.01, 0.1, 10]), (*points.shape, 3))
    return placed(points, xyz(points) + noise * some[..., None])


def check(upsampler, points, stamp):
    """What became of one cloud."""
    try:
        result = upsampler.process(points, stamp)
    except GeometryError:
        result = {"": upsampler.pass_through(points, upsampler.settings.outputs[1])}
        assert (
            np.isfinite(xyz(result[""].points)).all()
            or upsampler.settings.outputs[1].form.organized
        )
        return "unfit"
    except (CloudError, ModelError, SettingError):
        return "refused"
    cloud = result.cloud.points
    size = np.abs(xyz(points)).max(-1)
    assert as_set(cloud[cloud["confidence"] == 1]) == as_set(points[(size > 1e-6) & (size < 1e4)])
    assert np.isfinite(xyz(cloud[cloud["confidence"] > 0])).all()
    other = result["/other"].points
    assert other.shape == cloud.shape or np.isfinite(xyz(other)).all()
    return result.status.name


def run(count, first_seed=0):
    """The outcomes of at least so many clouds."""
    outcomes = Counter()
    seed = first_seed
    while outcomes.total() < count:
        random = np.random.default_rng(seed)
        upsampler = pipeline(
            str(random.choice(list(LAYOUTS))), 128 if random.random() < 0.1 else 64
        )
        if random.random() < 0.7:
            upsampler.reset()
        form = random.integers(8)
        mount = random.normal(0, 1, 6) * (random.random() < 0.04)
        stamp = int(random.choice([0, 1, 17 * 10**17]))
        for points in drive(random):
            stamp += (
                TICK if random.random() < 0.9 else int(random.choice([0, 1, -TICK, 3e7, 5e8, 1e10]))
            )
            cloud = written(points, form, matrix_of(mount))
            cloud = spoilt(cloud, random) if random.random() < 0.1 else cloud
            try:
                outcomes[check(upsampler, cloud, max(stamp, 0))] += 1
            except Exception as error:
                raise AssertionError(f"seed {seed}") from error
        seed += 1
    return outcomes


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", RuntimeWarning)  # of this file's arithmetic on NaN
    print(dict(run(*map(int, sys.argv[1:])).most_common()))
