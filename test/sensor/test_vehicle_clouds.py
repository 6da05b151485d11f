"""Clouds as vehicles publish them: deskewed, moved, upside down, with two returns, or thinned."""

from functools import reduce

import numpy as np
import pytest
from driving import BOXES, START, TICK, brisk, dense_scan
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from support import XYZ, as_set, changed, generated, relaid, returns, scan, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import GeometryError
from lidar_sr_ros.rig.transforms import matrix_of

DENSE = scan(np.linspace(16, -16, 64), boxes=BOXES)
SPARSE = changed(DENSE[::4], ring=np.arange(16)[:, None])


def placed(points, coordinates):
    return changed(points, **dict(zip("xyz", np.moveaxis(coordinates, -1, 0), strict=True)))


def moved(*mount):
    pose = matrix_of(mount)
    return lambda points: placed(points, xyz(points) @ pose[:3, :3].T + pose[:3, 3])


def deskewed(speed, turn=0.0, to=0.05):
    def distort(points):
        late = points["t"] / 1e9 - to
        plan = (points["x"] + 1j * points["y"]) * np.exp(1j * turn * late) + speed * late
        return changed(points, x=plan.real, y=plan.imag)

    return distort


def fired(points):
    return points.T[np.isfinite(points.T["x"])]


def bare(points):
    return relaid(points[np.isfinite(points["x"])], XYZ)


def with_second_returns(points):
    behind = np.random.default_rng(0).random(points.shape) < 0.05
    second = placed(points, xyz(points) * np.where(behind, 1.4, np.nan)[..., None])
    return np.stack([points, second], -1).reshape(len(points), -1)


def overlapping(points):
    again = moved(0, 0, 0, 0, 0, -0.003)(points[:, :40])
    return np.concatenate([points, changed(again, t=again["t"] + TICK)], 1)


def quality(cloud, truth):
    """Generated points near true ones, and those near the sensor that float."""
    new = xyz(cloud[generated(cloud)])
    off, distance = cKDTree(returns(truth)).query(new)[0], np.linalg.norm(new, axis=1)
    return (off < 0.1 + 0.01 * distance).sum(), ((off > 0.5) & (distance < 20)).sum()


BASE_LINK = moved(1.2, 0, 1.8, 0.02, 0.03, 1.5)
CASES = {
    "deskewed": ([deskewed(6)], lambda p: p),
    "deskewed at 30 m/s in a bend": ([deskewed(30, 0.2, 0.1)], fired),
    "deskewed, bare": ([deskewed(12)], bare),
    "tilted a little": ([moved(0, 0, 0, 0, 0.012, 0)], lambda p: p),
    "tilted far": ([moved(0, 0, 0, 0.5, 0.7, 0)], fired),
    "base_link": ([BASE_LINK], fired),
    "base_link, bare": ([BASE_LINK], bare),
    "deskewed in base_link": ([deskewed(15, 0.1), BASE_LINK], fired),
    "upside down": ([moved(0, 0, 0, np.pi, 0, 0)], lambda p: p[::-1, ::-1]),
    "overlapping": ([], lambda p: bare(overlapping(p))),
    "two returns, organized": ([], with_second_returns),
    "two returns, flat": ([], lambda p: fired(with_second_returns(p))),
    "two returns, in two blocks": (
        [],
        lambda p: with_second_returns(p)[:, np.r_[:1024:2, 1:1024:2]],
    ),
}


@pytest.mark.parametrize(("distortions", "form"), CASES.values(), ids=CASES)
def test_it_is_as_good_as_the_plain_scan_and_stays_in_the_inputs_frame(distortions, form):
    def distorted(points):
        return reduce(lambda result, each: each(result), distortions, points)

    source, truth = form(distorted(SPARSE)), distorted(DENSE)
    cloud = Upsampler()(source)
    assert len(cloud) == 64
    assert as_set(cloud[cloud["confidence"] == 1]) == as_set(source)
    # The rows past the last beam are left out: upside down, the output has no place for them.
    (good, floating), usual = (
        quality(cloud, truth),
        quality(distorted(Upsampler()(SPARSE)[:-3]), truth),
    )
    assert good > 0.97 * usual[0]
    assert floating < 1.3 * usual[1] + 10


@settings(max_examples=20, phases=[Phase.generate])
@given(
    st.tuples(*[st.floats(-3, 3)] * 6),
    st.floats(-40, 40),
    st.sampled_from([lambda p: p, with_second_returns, overlapping]),
    st.sampled_from([lambda p: p, fired]),
    st.sampled_from([0, 0.003, 0.3]),
)
def test_no_measured_point_is_ever_lost_and_a_bad_fit_generates_nothing(
    mount, speed, kind, form, noise
):
    points = form(moved(*mount)(deskewed(speed)(kind(SPARSE))))
    points = placed(
        points, xyz(points) + np.random.default_rng(0).normal(0, noise, (*points.shape, 3))
    )
    upsampler = Upsampler(model="bilinear", extra_outputs=["topic=/flat layout=lio-sam"])
    try:
        clouds = upsampler.process(points).values()
    except GeometryError:
        assert noise
        clouds = [upsampler.pass_through(points, each) for each in upsampler.settings.outputs]
    for cloud in (each.points for each in clouds):
        assert as_set(cloud[cloud["confidence"] == 1]) == as_set(points)
        assert noise < 0.1 or not generated(cloud).any()


def test_beams_that_wobble_too_much_generate_nothing():
    wobble = np.random.default_rng(0).normal(0, np.radians(0.3), SPARSE.shape)
    with pytest.raises(GeometryError, match="spinning lidar"):
        Upsampler()(changed(SPARSE, z=SPARSE["z"] + wobble * SPARSE["range"] / 1000))


def test_memory_works_on_a_deskewed_drive_in_base_link_and_undoes_no_motion_twice():
    def distorted(index):
        return BASE_LINK(deskewed(12)(dense_scan(index, brisk)))

    upsampler = Upsampler(mount=(0, 0, 1.73, 0, 0, 0), extra_outputs=["topic=/all layout=pv-rcnn"])
    for index in range(8):
        dense, flat = upsampler.process(distorted(index)[::4], START + index * TICK).values()
    truth, alone = distorted(7), Upsampler(memory=0)(distorted(7)[::4])
    assert upsampler.memory.last.scans == 7
    assert quality(dense.points, truth)[0] > quality(alone, truth)[0]
    back = np.linalg.inv(matrix_of((1.2, 0, 1.8, 0.02, 0.03, 1.5)))
    world = returns(flat.points) @ back[:3, :3].T + back[:3, 3] + (12 * 0.75, 0, 0)
    wall = world[(world[:, 0] > 39.3) & (world[:, 0] < 40.7) & (world[:, 2] > 4.5), 0]
    assert np.percentile(np.abs(wall - 40), 95) < 0.1


@pytest.mark.parametrize(("count", "beams", "rows"), [(40, 128, 120), (20, 64, 60), (48, 256, 240)])
def test_any_number_of_uneven_beams_gets_the_nearest_scale(count, beams, rows, caplog):
    caplog.set_level("INFO")
    points, upsampler = (
        scan(20 * np.linspace(0.8, -1, count) ** 3 + np.linspace(4, -4, count)),
        Upsampler(beams=beams),
    )
    assert [len(upsampler(points)) for _ in range(2)] == [rows, rows]
    assert caplog.text.count("is no multiple") == 1


def test_a_dome_is_upsampled():
    room = [((-6, -6, 3), (6, 6, 4)), ((5, -6, -2), (6, 6, 4)), ((-6, 4, -2), (6, 5, 4))]
    points = scan(np.linspace(88, 2, 32), boxes=room)
    cloud = Upsampler()(fired(points))
    new = xyz(cloud[generated(cloud)])
    assert len(new) > 0.8 * len(returns(points))
    assert np.percentile(np.abs(new - (5, 4, 3)).min(1), 99) < 0.1


def test_open_ground_with_one_small_house_keeps_its_beams():
    points = scan(boxes=[((20, -1, -2), (22, 1, 6))])
    noisy = placed(
        points, xyz(points) + np.random.default_rng(0).normal(0, 0.005, (*points.shape, 3))
    )
    cloud = Upsampler()(bare(noisy))
    assert len(cloud) == 64
    assert np.median(np.abs(cloud["z"][generated(cloud)] + 1.8)) < 0.02
    assert generated(cloud).sum() > 2 * len(returns(points))


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_nothing_floats_between_the_vehicles_roof_and_the_world(model):
    body = [((-1.5, -0.7, -0.31), (0.6, 0.7, -0.3)), ((0.6, -0.9, -0.6), (2.6, 0.9, -0.55))]
    dense = scan(np.linspace(16, -16, 64), boxes=[*BOXES, *body])
    cloud = Upsampler(model=model, mc_passes=2, mc_threshold=1, warm_up=False)(dense[::4])
    new = xyz(cloud[generated(cloud)])
    near = new[np.linalg.norm(new, axis=1) < 4]
    assert (cKDTree(returns(dense)).query(near)[0] > 0.5).sum() == 0


def test_raw_signal_gives_a_detector_a_usable_intensity():
    signal = np.random.default_rng(0).lognormal(6, 0.8, SPARSE.shape)
    points = relaid(SPARSE, XYZ | {"intensity": "f4"}, intensity=signal)
    low, high = np.percentile(
        Upsampler(layout="pv-rcnn", mount=(0, 0, 1.8, 0, 0, 0))(points)["intensity"], [5, 95]
    )
    assert 0.05 < low < high / 2 < 0.4


def voxel_filtered(points, leaf=0.4):
    coordinates = returns(points)
    voxel = np.unique(np.floor(coordinates / leaf), axis=0, return_inverse=True)[1].ravel()
    return np.stack([np.bincount(voxel, each) / np.bincount(voxel) for each in coordinates.T], -1)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (returns(SPARSE) * 1000, "millimetres"),
        (returns(SPARSE) * 100, "centimetres"),
        (voxel_filtered(scan(width=2048)), "voxel|downsampled"),
    ],
    ids=["mm", "cm", "voxels"],
)
def test_what_cannot_be_right_is_refused_with_its_cause(points, cause):
    with pytest.raises(GeometryError, match=cause):
        Upsampler()(points)
