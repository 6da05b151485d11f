"""Beams that go through a car's windows do not refute its roof, and spare nothing else."""

import numpy as np
import pytest
from driving import START
from support import directions, records

from lidar_sr_ros import Upsampler
from lidar_sr_ros.memory.earlier import Doubt
from lidar_sr_ros.memory.local_map import LocalMap
from lidar_sr_ros.memory.moving import APPEARED, compare_with_earlier

HEIGHT, REAR = 1.8, 20.0


def recalled(waist, roof=None, rear=REAR, floor=0.0):
    """A body up to `waist` stands before a far wall. At `REAR`, beams pass at 0.75, 1.45 and 2.15 m.

    A `roof` at that distance meets the second of those.
    """
    azimuth = np.pi - 2 * np.pi * (np.arange(1024) + 0.5) / 1024
    rays = directions(np.linspace(15, -15, 16), azimuth)
    ranges = np.minimum(np.where(rays[..., 2] < 0, -HEIGHT / rays[..., 2], np.inf), 70)
    for distance, low, high in [(rear, floor, waist)] + [(roof, 1.3, 1.6)] * bool(roof):
        reach = distance / rays[..., 0]
        _, y, z = np.moveaxis(rays * reach[..., None], -1, 0)
        hit = (reach > 0) & (np.abs(y) < 1) & (z + HEIGHT > low) & (z + HEIGHT < high)
        ranges = np.where(hit, reach, ranges)
    upsampler = Upsampler()
    return upsampler.remember(upsampler.project(records(rays * ranges[..., None], ranges), START))


def is_refuted(waist, setback, height, aside=0.0, rear=REAR, floor=0.0):
    level = recalled(waist, None, rear, floor).things.level
    located = level.locate(np.array([[rear + setback], [aside], [height]], np.float32))
    return level.doubts_of(located)[0] == Doubt.REFUTED


def test_a_roof_over_a_body_is_not_refuted():
    assert not is_refuted(waist=1.0, setback=1.0, height=1.6)


@pytest.mark.parametrize(
    "place",
    [
        {"waist": 0.0},  # the car has gone
        {"aside": 1.5},
        {"setback": 0.1},  # the head of someone who stood at its bumper
        {"setback": 3.0},  # or beyond it
        {"height": 2.0},
        {"height": 1.48},  # a beam passes its own place
        {"rear": 10.0, "waist": 0.7, "height": 1.05},  # a child behind a low wall
        {"rear": 5.0, "floor": 1.3, "waist": 1.45, "height": 1.75},  # behind a barrier's arm
    ],
)
def test_what_cannot_be_its_roof_is_refuted(place):
    assert is_refuted(**{"waist": 1.0, "setback": 1.0, "height": 1.6} | place)


@pytest.mark.parametrize(("waist", "appears"), [(1.0, False), (0.0, True)])
def test_a_roof_over_an_earlier_body_has_not_appeared_in_free_space(waist, appears):
    before = recalled(waist)
    now = recalled(1.0, roof=REAR + 1)
    points = now.scan.xyz.reshape(3, -1)
    on_roof = (np.abs(points[0] - REAR - 1) < 0.1) & (np.abs(points[1]) < 0.7) & (points[2] > -1)
    raised = points + np.float32([[0], [0], [0.25]])  # between the earlier scan's beams
    earlier = LocalMap(recent=((before.scan, before.pose),))
    flags = compare_with_earlier(earlier, now.things.level, raised).ravel()
    assert on_roof.sum() > 5
    assert ((flags[on_roof] & APPEARED > 0) == appears).all()
