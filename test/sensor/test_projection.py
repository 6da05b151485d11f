import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    OS1_16,
    TABLES,
    XYZ,
    as_set,
    blanked,
    cast,
    changed,
    directions,
    generated,
    records,
    relaid,
    returns,
    scan,
    velodyne,
    xyz,
)

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud.codec import as_records
from lidar_sr_ros.errors import CloudError, SettingError
from lidar_sr_ros.sensor.projection import Projector


def flat(points):
    return points[np.isfinite(points["x"])]


def zeroed(points):
    return changed(points, **{axis: np.nan_to_num(points[axis]) for axis in XYZ})


def first_generation(offset):
    def form(points):
        full = np.zeros((64, points.shape[1]), points.dtype)
        full[offset::4] = zeroed(points)
        full["ring"] = np.arange(64)[:, None]
        return full.T.reshape(full.shape) if offset % 2 else full

    return form


def hesai(points):
    layout = XYZ | {"intensity": "f4", "ring": "u2", "timestamp": "f8"}
    return relaid(zeroed(points), layout, timestamp=1.7e9 + points["t"] / 1e9).T.ravel()


def autoware(points):
    """Channels in firing order, which is not that of altitude."""
    layout = XYZ | {"intensity": "u1", "return_type": "u1", "channel": "u2"}
    channel = points["ring"] % 8 * 2 + points["ring"] // 8
    return flat(relaid(points, layout, intensity=9, return_type=1, channel=channel).T)


FORMS = {
    "zeros": zeroed,
    "stale fields where nothing returned": lambda p: changed(
        p, np.isnan(p["x"]), ring=77, t=5, range=9000
    ),
    "doubles": lambda p: relaid(p, dict.fromkeys("xyz", "f8")),
    "unorganized": flat,
    "unorganized xyz": lambda p: returns(p),
    "shuffled xyz": lambda p: np.random.default_rng(0).permutation(returns(p)),
    "staggered": lambda p: np.stack(
        [np.roll(row, (6, 2, -2, -6)[i % 4]) for i, row in enumerate(p)]
    ),
    "v_reduction": lambda p: changed(p, ring=p["ring"] * 8),
    "v_reduction, unorganized": lambda p: flat(changed(p, ring=p["ring"] * 4)),
    "rings from 1": lambda p: flat(changed(p, ring=p["ring"] + 1)),
    "useless rings": lambda p: flat(changed(p, ring=0)),
    "bottom beam first": lambda p: p[::-1],
    "velodyne": velodyne,
    "velodyne, unorganized": lambda p: flat(velodyne(p)),
    "robosense": lambda p: relaid(velodyne(p), XYZ | {"intensity": "f4"}),
    "hesai": hesai,
    "autoware": autoware,
    **{f"first OS1-16, offset {offset}": first_generation(offset) for offset in range(4)},
}


def aligned(cloud, reference):
    """Rolled, so that columns of both clouds look the same way."""
    row = 4 * np.isfinite(reference["x"][::4]).all(1).argmax()
    shift = np.linalg.norm(xyz(cloud[row]) - xyz(reference[row, 0]), axis=-1).argmin()
    return np.roll(cloud, -shift, 1)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_drivers_form_gives_the_same_cloud(clean, form):
    points, expected = clean
    cloud = Upsampler()(form(points))
    assert cloud.shape == expected.shape
    assert as_set(cloud[cloud["confidence"] == 1]) == as_set(points)
    same = np.isclose(xyz(aligned(cloud, expected)), xyz(expected), atol=0.003, equal_nan=True)
    assert same.all(-1).mean() > 0.998


@given(
    st.sampled_from(list(TABLES)),
    st.sampled_from([512, 900, 1024, 4096]),
    st.floats(-3, 3),
    st.sampled_from([lambda p: p, flat, returns, velodyne]),
)
def test_projection_finds_any_table_width_and_heading(table, width, heading, form):
    room = [((-9, 6, -2), (9, 7, 30)), ((-9, -8, -2), (9, -7, 30))]
    points = scan(TABLES[table], boxes=room, azimuth=heading - 2 * np.pi * np.arange(width) / width)
    found = Projector()(as_records(form(points)))
    assert found.range.shape == points.shape
    assert found.grid.closed
    np.testing.assert_allclose(
        np.degrees(found.grid.rays.beams.altitude), TABLES[table], atol=0.002
    )
    rebuilt = np.stack(found.grid.rays.points(found.range), -1)[found.returned]
    np.testing.assert_allclose(
        rebuilt, xyz(found.points[found.grid.cells[found.returned]]), atol=1e-3
    )
    assert found.returned.sum() == len(returns(points))


@pytest.mark.parametrize("form", [lambda p: p, flat, returns, velodyne, hesai])
def test_beams_that_see_only_sky_keep_their_rows(form):
    points = scan(TABLES["VLP-16"], boxes=[])
    cloud = Upsampler()(form(points))
    assert cloud.shape == (64, 512)
    np.testing.assert_array_equal(
        (cloud["confidence"][::4] == 1).any(1), np.isfinite(points["x"]).any(1)
    )


@pytest.mark.parametrize("form", [velodyne, lambda p: flat(velodyne(p))])
def test_uneven_firings_past_a_full_turn_lose_no_point(form):
    steps = np.radians(0.4) * np.random.default_rng(1).normal(1, 0.03, 915)
    points = scan(TABLES["VLP-16"], azimuth=1 - np.cumsum(steps))
    cloud = Upsampler()(form(points))
    assert as_set(points) == as_set(cloud[cloud["confidence"] == 1])
    new = xyz(cloud[generated(cloud)])
    distance = np.linalg.norm(new, axis=1)
    assert len(new) > 2 * len(returns(points))
    assert np.mean(np.abs(cast(new / distance[:, None]) - distance) < 0.1 + 0.01 * distance) > 0.97


def test_a_cropped_view_keeps_its_columns_and_does_not_wrap(clean):
    found = Projector()(as_records(clean[0][:, 100:300]))
    assert found.range.shape == (16, 200)
    assert not found.grid.closed


def test_lasers_with_origins_of_their_own_are_told_apart_by_order():
    """KITTI's files: no ring, one laser after another, and two blocks at different heights."""
    rays = directions(np.linspace(2, -24, 64), 2 * np.pi * (np.arange(600) + 0.5) / 600)
    origins = np.repeat([[[0, 0, 0.2]], [[0, 0, 0.12]]], 32, 0)
    ranges = cast(rays, origins=origins)
    found = Projector(16)(as_records(returns(records(origins + rays * ranges[..., None], ranges))))
    np.testing.assert_allclose(found.grid.rays.beams.height[:10], origins[:40:4, 0, 2], atol=0.01)
    assert found.returned.sum() == np.isfinite(ranges[::4]).sum()


@pytest.mark.parametrize("form", [lambda p: p, flat, returns])
def test_of_two_returns_on_a_ray_the_nearer_has_the_cell_and_both_come_out(clean, form):
    near = clean[0]
    far = changed(near, **{axis: near[axis] * 1.5 for axis in XYZ})
    both = np.stack([velodyne(far), velodyne(near)], 1).reshape(-1, 16)
    upsampler = Upsampler(extra_outputs=["topic=/flat layout=lio-sam"])
    organized, listed = (each.points for each in upsampler.process(form(both)).values())
    image = organized[:, : near.shape[1]]
    assert as_set(image[image["confidence"] == 1]) == as_set(near)
    assert as_set(organized[organized["confidence"] == 1]) == as_set(both)
    assert as_set(listed[listed["confidence"] == 1]) == as_set(both)
    assert upsampler.project(form(both)).image.grid.extra.shape[1] == len(returns(far))


def test_earlier_scans_do_not_change_the_result(clean):
    upsampler = Upsampler()
    others = [
        blanked(clean[0], np.s_[:5]),
        scan(width=1024),
        scan(OS1_16 + 0.3),
        blanked(clean[0], np.s_[::2]),
        np.roll(clean[0], 7, 1),
    ]
    for other in others:
        upsampler(other)
        np.testing.assert_allclose(xyz(upsampler(clean[0])), xyz(clean[1]), atol=1e-3)


def depth_camera():
    up, left = np.meshgrid(np.linspace(0.6, -0.6, 32), np.linspace(1, -1, 200), indexing="ij")
    return np.stack([np.ones_like(up), left, up], -1) * 3


@pytest.mark.parametrize(
    "points",
    [
        np.random.default_rng(0).normal(0, 10, (20000, 3)),
        np.random.default_rng(0).normal(0, 10, (16, 512, 3)),
        np.random.default_rng(0).normal(0, 10, (60, 3)),
        depth_camera(),
    ],
    ids=[
        "noise",
        "organized noise",
        "a few points",
        "depth camera",
    ],
)
def test_a_cloud_from_no_spinning_lidar_is_refused(points):
    with pytest.raises(CloudError, match="spinning lidar"):
        Upsampler()(points)


def test_infinities_are_counted_and_are_no_returns(clean):
    upsampler, points = Upsampler(), changed(clean[0], np.s_[12, :9], x=np.inf)
    assert upsampler.project(points).image.infinite == 9
    assert np.isnan(xyz(upsampler(points))[48, :9]).all()
    with pytest.raises(CloudError, match="infinite"):
        upsampler(changed(clean[0], x=np.inf))


def test_a_dense_cloud_is_thinned_only_when_asked():
    dense = scan(np.linspace(16, -16, 64))
    with pytest.raises(SettingError, match=r"already has 64 beams.*--keep-beams 16"):
        Upsampler()(dense)
    np.testing.assert_array_equal(xyz(Upsampler(keep_beams=16)(dense))[::4], xyz(dense)[::4])


@pytest.mark.parametrize("stray", [(-10, 0.02, 20), (7, 7, -0.02)])
def test_a_stray_point_is_no_beam(clean, stray):
    cloud = Upsampler()(np.vstack([returns(clean[0]), stray]).astype("f4"))
    assert as_set(clean[0][15]) <= as_set(cloud[60])
    assert generated(cloud).sum() == pytest.approx(generated(clean[1]).sum(), rel=0.02)


def test_bare_points_near_walls_from_lasers_off_the_axis():
    azimuth = -2 * np.pi * np.arange(900) / 900
    rays, origins = directions(TABLES["VLP-32C"], azimuth), 0.042 * directions(np.zeros(1), azimuth)
    room = [((-9, 0.6, -2), (9, 1, 9)), ((-9, -2, -2), (9, -1.5, 9))]
    ranges = cast(rays, room, origins=origins)
    found = Projector()(as_records(returns(records(origins + rays * ranges[..., None], ranges))))
    np.testing.assert_allclose(
        np.degrees(found.grid.rays.beams.altitude), TABLES["VLP-32C"], atol=0.01
    )


def test_a_flat_cloud_keeps_its_rows_when_half_its_beams_come_to_see_sky():
    points, upsampler = scan(TABLES["gradient-32"]), Upsampler(model="bilinear")
    upsampler(returns(points))
    cloud = upsampler(returns(blanked(points, np.r_[:17, 20])))
    assert [as_set(row) for row in cloud[42::2]] == [as_set(row) for row in points[21:]]


@pytest.mark.parametrize(
    ("order", "most"), [(lambda p: p[::-1], 912), (np.random.default_rng(0).permutation, 1200)]
)
def test_point_order_does_not_inflate_a_scan_that_overlaps_itself(order, most):
    points = scan(TABLES["VLP-16"], azimuth=1 - np.radians(0.4) * np.arange(910) * 1.0004)
    found = Projector()(as_records(order(returns(points.T))))
    assert found.range.shape[1] < most
    assert found.returned.sum() + found.grid.extra.shape[1] == len(returns(points))


def test_nothing_is_generated_beside_a_lost_packet_that_destaggering_spread_out(clean):
    shifts = [(0, 4, 8, 12)[row % 4] for row in range(16)]
    moment = (np.arange(512) - np.array(shifts)[:, None]) % 512
    lost = (moment >= 96) & (moment < 112)
    cloud = Upsampler()(blanked(changed(clean[0], t=moment * 195_000), lost))
    beside = (lost | np.append(lost[1:], lost[-1:], 0)).repeat(4, 0)
    assert not generated(cloud)[beside].any()
    assert (
        generated(cloud)[-8:][~beside[-8:]].sum()
        > 0.95 * generated(clean[1])[-8:][~beside[-8:]].sum()
    )
