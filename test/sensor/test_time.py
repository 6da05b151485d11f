"""Stamps and point times, as drivers give them."""

import logging

import numpy as np
import pytest
from driving import START, TICK, dense_scan
from hypothesis import assume, example, given
from hypothesis import strategies as st
from support import XYZ, relaid, scan

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.cloud.times import Stamping
from lidar_sr_ros.sensor.clock import Clock
from lidar_sr_ros.sensor.projection import Projector

POINTS = scan(width=256)
IMAGE = Projector()(POINTS)
SECONDS = POINTS["t"].ravel() / 1e9
EPOCH = 1_700_000_000


@pytest.mark.parametrize(
    ("kind", "per_second", "start"),
    [
        *((kind, per_second, 0) for kind in ("f4", "f8", "u4") for per_second in (1e6, 1e9)),
        ("f4", 1, 0),
        ("f4", 1e3, 0),
        ("u1", 1e3, 0),
        ("f4", 10, 0),
        *(("f8", per_second, EPOCH) for per_second in (1, 1e3, 1e6, 1e9)),
        ("f8", 1, 4321),
        ("f8", 1, -4321),
    ],
)
def test_point_times_in_any_unit_are_the_same_seconds(kind, per_second, start):
    points = relaid(POINTS.ravel(), {"time": kind}, time=(SECONDS + start) * per_second)
    np.testing.assert_allclose(Stamping().after_stamp(points, EPOCH * 10**9), SECONDS, atol=1e-3)


@pytest.mark.parametrize("value", [-1e300, 1e300, np.nan])
def test_absurd_point_times_end_nothing(value):
    points = relaid(POINTS, XYZ | {"time": "f8"}, time=value)
    assert not Upsampler(layout="lio-sam").process(points, START).cloud.points["t"].any()


@pytest.mark.parametrize(("latency", "first"), [(0.003, -0.1), (0.104, 0), (0, 0)])
def test_on_another_clock_a_stamp_just_before_the_arrival_marks_the_end(latency, first):
    points = relaid(POINTS.ravel(), {"timestamp": "f8"}, timestamp=SECONDS + 4321)
    times = Stamping(latency=latency).after_stamp(points, EPOCH * 10**9)
    assert times.min() == pytest.approx(first, abs=1e-3)


def steps(stamps, arrivals=None):
    clock = Clock()
    arrivals = stamps * 0 if arrivals is None else arrivals
    return (
        np.diff([clock(IMAGE, int(a), int(b))[0] for a, b in zip(stamps, arrivals, strict=True)])
        / TICK
    )


def look_steady(gaps):
    """Whether a gap is like most before it, which right stamps at another rate are too."""
    return any(2 * (abs(gaps[:n] - gap) <= 0.03 * gap).sum() > n for n, gap in enumerate(gaps))


@example(0, 0.9)
@given(st.integers(0, 999), st.sampled_from([0.1, 0.5, 0.9]))
def test_stamps_that_are_late_by_varying_amounts_give_steady_turns(seed, latest):
    lateness = np.random.default_rng(seed).uniform(0, latest, 40)
    assume(latest == 0.1 or not look_steady(1 + np.diff(lateness)))
    np.testing.assert_allclose(steps(START + (np.arange(40) + lateness) * TICK)[1:], 1, atol=0.07)


@pytest.mark.parametrize(
    "turns", [[1, 1, 2, 1, 3, 1], [0.5] * 4 + [1, 0.5], [1.5] * 5, [1, 1.01, 0.99, 1]]
)
def test_stamps_that_are_right_are_taken_as_they_are(turns):
    np.testing.assert_allclose(steps(START + np.cumsum([0, *turns]) * TICK), turns)


def test_without_stamps_the_arrivals_count_whole_turns():
    turns = np.array([0, 1, 2, 4, 5, 6])
    arrivals = START + (turns + np.random.default_rng(0).uniform(0, 0.4, 6)) * TICK
    np.testing.assert_allclose(steps(turns * 0, arrivals), np.diff(turns), atol=1e-3)


def halves(index):
    return dense_scan(index // 2)[::4, index % 2 * 256 :][:, :256]


@pytest.mark.parametrize(
    ("cloud", "status"),
    [
        (lambda i: (dense_scan(i)[::4], 0), Status.NO_STAMP),
        (lambda i: (dense_scan(i)[::4], START + 6 * i * TICK), Status.GAP),
        (lambda i: (dense_scan(i)[::4], START + i * TICK, "ab"[i % 2]), Status.TWO_LIDARS),
        (lambda i: (halves(i), START + i * TICK // 2), Status.PART_OF_A_TURN),
    ],
)
def test_a_program_is_told_once_why_memory_is_not_used(cloud, status, caplog):
    upsampler = Upsampler()
    assert [upsampler.process(*cloud(i)).status for i in range(4)][1:] == [status] * 3
    warnings = [each.message for each in caplog.records if each.levelno == logging.WARNING]
    assert warnings == [f"memory is not used: {status}"]


def test_a_mask_without_memory_is_named_and_leaves_no_gap_to_blame():
    upsampler = Upsampler(mc_passes=2)
    statuses = []
    for index, mask in enumerate(["auto", "auto", "mc-dropout", "auto"]):
        upsampler.adjust(mask=mask)
        statuses.append(upsampler.process(dense_scan(index)[::4], START + index**2 * TICK).status)
    assert statuses[1:] == [Status.OK, Status.MASK_WITHOUT_MEMORY, Status.FIRST_SCAN]
