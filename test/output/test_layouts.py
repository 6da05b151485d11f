"""Each layout, read as its consumer reads it: by name, type and offset."""

from types import SimpleNamespace as Space

import numpy as np
import pytest
from support import (
    OS1_16,
    STREET,
    XYZ,
    as_set,
    cast,
    directions,
    generated,
    records,
    relaid,
    returns,
    scan,
    velodyne,
    xyz,
)
from transforms3d.euler import euler2mat

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud import codec
from lidar_sr_ros.errors import SettingError

U8, U16, U32, F32 = 2, 4, 6, 7
STAMP = 1_700_000_000 * 10**9
MOUNT = (0, 0, 1.8, 0, 0, 0)
IRC = [
    ("x", F32, 0),
    ("y", F32, 4),
    ("z", F32, 8),
    ("intensity", U8, 12),
    ("return_type", U8, 13),
    ("channel", U16, 14),
]
AEDT = [
    ("azimuth", F32, 16),
    ("elevation", F32, 20),
    ("distance", F32, 24),
    ("time_stamp", U32, 28),
]


def output(points, **settings):
    return Upsampler(**settings).process(points, STAMP)["/lidar_sr/points"]


def described(cloud):
    message = Space(**codec.describe(cloud.points, Space))
    return [(f.name, f.datatype, f.offset) for f in message.fields], message.point_step


@pytest.mark.parametrize(("layout", "light"), [("lio-sam", "noise"), ("fast-lio", "ambient")])
def test_mappers_get_their_pcl_type_in_time_order(clean, layout, light):
    points, organized = clean
    cloud = output(points, layout=layout)
    wanted = dict.fromkeys(["x", "y", "z", "intensity"], F32) | {
        "t": U32,
        "reflectivity": U16,
        "ring": U8,
        light: U16,
        "range": U32,
    }
    assert wanted.items() <= {name: kind for name, kind, _ in described(cloud)[0]}.items()
    flat = cloud.points[0]
    assert cloud.is_dense
    assert np.isfinite(xyz(flat)).all()
    assert (np.diff(flat["t"].astype(int)) >= 0).all()
    assert flat["t"][-1] == points["t"].max()
    assert as_set(flat) == as_set(organized)
    np.testing.assert_array_equal(flat["ring"] % 4 > 0, generated(flat))
    assert (flat[light] == 5).all()


def test_times_before_the_stamp_move_the_stamp(clean):
    cloud = output(velodyne(clean[0]), layout="lio-sam")
    assert cloud.shift_ns == pytest.approx(-(10**8), abs=100)
    np.testing.assert_allclose(np.unique(cloud.points["t"]), clean[0]["t"][0], atol=100)


@pytest.mark.parametrize(("clock", "start"), [(STAMP / 1e9 + 0.01, 10**7), (5000.0, 0)])
def test_absolute_times_become_relative(clean, clock, start):
    points = relaid(clean[0], XYZ | {"timestamp": "f8"}, timestamp=clock + clean[0]["t"] / 1e9)
    cloud = output(points, layout="fast-lio")
    assert cloud.shift_ns == 0
    np.testing.assert_allclose(np.unique(cloud.points["t"]), start + clean[0]["t"][0], atol=1000)


def test_more_beams_than_the_consumer_holds_are_refused(clean):
    with pytest.raises(SettingError, match="fast-lio holds 128"):
        Upsampler(layout="fast-lio", beams=256)
    assert output(clean[0], layout="lio-sam", beams=256).points["ring"].max() == 255


def test_autoware_gets_exactly_its_types(clean):
    short, long = (output(clean[0], layout=name) for name in ("autoware", "autoware-aedt"))
    assert described(short) == (IRC, 16)
    assert described(long) == (IRC + AEDT, 32)
    flat = long.points[0]
    assert set(flat["intensity"][flat["channel"] % 4 == 0]) == {10, 70}
    assert set(flat["return_type"]) == {1}
    level = flat["distance"] * np.cos(flat["elevation"])
    polar = (
        level * np.cos(flat["azimuth"]),
        level * np.sin(flat["azimuth"]),
        flat["distance"] * np.sin(flat["elevation"]),
    )
    np.testing.assert_allclose(np.stack(polar, -1), xyz(flat), atol=1e-3)


def test_pv_rcnn_gets_a_level_forward_cloud_at_kittis_height():
    """The lidar sits 0.9 m up, backwards and pitched, with a wall 10 m ahead of the vehicle."""
    rays = directions(OS1_16, -2 * np.pi * np.arange(512) / 512)
    ranges = cast(rays @ euler2mat(0.02, 0.1, np.pi).T, [((10, -3, -1), (11, 3, 3))], height=0.9)
    cloud = output(
        records(rays * ranges[..., None], ranges),
        layout="pv-rcnn",
        mount=(1, 0, 0.9, 0.02, 0.1, np.pi),
    )
    x, _, z, intensity = np.frombuffer(cloud.points.tobytes(), "<f4").reshape(-1, 4).T
    assert cloud.frame_id == "lidar_sr_detector"
    assert np.median(z) == pytest.approx(-1.73, abs=0.005)
    assert np.median(x[z > -1]) == pytest.approx(10, abs=0.01)
    assert 0 < intensity.min() <= intensity.max() <= 1


def test_a_voxel_cap_cuts_no_whole_beam(clean):
    points, count = clean[0], len(returns(clean[0]))
    organized = Upsampler(beams=256)(points)
    flat = output(points, layout="pv-rcnn", beams=256, mount=(0, 0, 1.73, 0, 0, 0)).points[0]
    assert as_set(flat[:count]) == as_set(points)
    capped = as_set(flat[: len(flat) // 3])
    assert all(as_set(row) & capped for row in organized if len(returns(row)) > 30)
    with pytest.raises(SettingError, match="needs mount"):
        Upsampler(layout="pv-rcnn")(points)


def test_one_inference_feeds_outputs_with_thresholds_of_their_own(clean):
    extra = ["topic=/strict threshold=0.9", "topic=/measured measured_only=true"]
    main, strict, measured = (
        each.points for each in Upsampler(extra_outputs=extra).process(clean[0]).values()
    )
    assert as_set(clean[0]) == as_set(measured) < as_set(strict) < as_set(main)
    assert strict["confidence"][generated(strict)].min() >= 0.9
    assert measured.shape == clean[0].shape


def test_kiss_icp_follows_the_same_layout():
    pytest.importorskip("kiss_icp")
    from kiss_icp.config import load_config
    from kiss_icp.kiss_icp import KissICP

    config = load_config(None)
    config.data.deskew, config.registration.max_num_threads = False, 1
    odometry, upsampler = KissICP(config), Upsampler()
    # No floor: the rings on a perfect plane would hold any ICP in place.
    walls = [*STREET, ((20, -11, -2), (22, 9, 6)), ((-22, -11, -2), (-20, 9, 6))]
    for step in range(8):
        cloud = upsampler(
            scan(width=1024, boxes=np.array(walls) - (0.25 * step, 0, 0), height=99)
        ).ravel()
        # As its ROS wrapper does: every point, NaN too, with times scaled by their extremes.
        times = (cloud["t"] - cloud["t"].min()) / np.ptp(cloud["t"])
        odometry.register_frame(xyz(cloud).astype(float), times)
    np.testing.assert_allclose(odometry.last_pose[:3, 3], (1.75, 0, 0), atol=0.1)


@pytest.mark.parametrize("bad", [0, np.nan])
def test_one_bad_time_spoils_no_other(clean, bad):
    points = relaid(
        clean[0], XYZ | {"timestamp": "f8"}, timestamp=STAMP / 1e9 + clean[0]["t"] / 1e9
    )
    points["timestamp"][15, 9] = bad
    flat = output(points.T.ravel(), layout="lio-sam").points
    assert as_set(clean[0]) <= as_set(flat)
    np.testing.assert_allclose(
        np.percentile(flat["t"], [0, 100]), [0, clean[0]["t"].max()], atol=1000
    )


@pytest.mark.parametrize("kind", ["i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f4", "<f8"])
@pytest.mark.parametrize("offset", [0, 1, 2, 5])
def test_a_field_of_any_type_and_place_is_written_as_numpy_would(kind, offset):
    from lidar_sr_ros.output import records

    layout = {"names": ["own", "ring"], "formats": [kind, "<u2"], "offsets": [offset, 14]}
    random = np.random.default_rng(offset)
    table = random.integers(0, 100, 9 * 16, np.uint8).view(np.dtype(layout | {"itemsize": 16}))
    source = random.integers(0, 9, (2, 3, 7), np.int32)
    values = random.uniform(-100 * ("u" not in kind), 100, (1, 2, 2, 7)).astype(np.float32)
    expected = table.view("V16")[source].view(table.dtype)
    expected["own"][:, 1:] = values[0]
    expected["ring"] = np.arange(6).reshape(2, 3, 1)
    out = np.empty((6, 7), table.dtype)
    planes = records.Planes(("own",), values)
    records.fill(out, table, source, planes, ("ring",), np.arange(6, dtype=np.uint8))
    assert out.view("V16").tobytes() == expected.view("V16").tobytes()
