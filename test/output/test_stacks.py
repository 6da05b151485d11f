"""What Autoware's filters, CenterPoint and OpenPCDet make of the layouts, by the rules in their sources."""

import numpy as np
import pytest
from driving import DETECTOR, START, TICK, dense_scan
from support import XYZ, as_set, changed, relaid, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.rig.transforms import matrix_of

ON_ROOF = (1.2, 0.1, 1.8, 0.01, 0.02, 1.5)
NEBULA = XYZ | {"intensity": "u1", "return_type": "u1", "channel": "u2"}
NEBULA |= {"azimuth": "f4", "elevation": "f4", "distance": "f4", "time_stamp": "u4"}


def clockwise_from(zero, points):
    return (zero - np.arctan2(points["y"], points["x"])) % (2 * np.pi)


def as_nebula(points, zero):
    """Its azimuth runs clockwise: from x for a Velodyne, and from y for a Hesai."""
    points = points.T[np.isfinite(points.T["x"])]
    distance = np.linalg.norm(xyz(points), axis=-1)
    return relaid(
        points,
        NEBULA,
        intensity=points["reflectivity"],
        return_type=6,
        channel=points["ring"] // 4,
        azimuth=clockwise_from(zero, points),
        elevation=np.arcsin(points["z"] / distance),
        distance=distance,
        time_stamp=points["t"],
    )


def last_result(upsampler, form=lambda points: points):
    for index in range(8):
        result = upsampler.process(form(dense_scan(index)[::4]), START + index * TICK, "lidar")
    return result


def kept_by_the_ring_filter(points):
    """A walk along a ring ends at a step of 3% in distance, and is kept if its ends lie 5 cm apart."""
    points = points[np.argsort(points["channel"], kind="stable")]
    distance = points["distance"]
    step = np.maximum(distance[1:], distance[:-1]) / np.minimum(distance[1:], distance[:-1])
    starts = np.flatnonzero(np.r_[True, (step >= 1.03) | (np.diff(points["channel"]) > 0)])
    ends = np.r_[starts[1:], len(points)]
    length = np.linalg.norm(xyz(points[ends - 1]) - xyz(points[starts]), axis=1)
    return (ends - starts)[length >= 0.05].sum() / len(points)


@pytest.mark.parametrize("zero", [0, np.pi / 2])
def test_added_points_follow_nebulas_conventions_and_pass_autowares_filters(zero):
    extra = ["topic=/organized layout=same"]
    upsampler = Upsampler(layout="autoware-aedt", extra_outputs=extra)
    result = last_result(upsampler, lambda points: as_nebula(points, zero))
    points = result.cloud.points[0]
    assert len(as_set(points) - as_set(result["/organized"].points)) > 3000
    assert set(points["return_type"]) == {6}  # the polar voxel filter counts other types as noise
    assert 0 <= points["azimuth"].min() < points["azimuth"].max() <= np.float32(2 * np.pi)
    assert (
        np.abs(np.angle(np.exp(1j * (points["azimuth"] - clockwise_from(zero, points))))).max()
        < 0.01
    )

    alone = last_result(Upsampler(layout="autoware-aedt", memory=0), lambda p: as_nebula(p, zero))
    assert kept_by_the_ring_filter(points) > kept_by_the_ring_filter(alone.cloud.points[0]) - 0.01


def test_centerpoint_gets_its_cloud_in_base_link(caplog):
    upsampler = Upsampler(layout="autoware")
    plain = last_result(upsampler).cloud
    assert plain.frame_id is None
    assert caplog.text.count("publish the transform from base_link") == 1

    upsampler.reset()
    upsampler.add_transform("base_footprint", "base_link", matrix_of((0, 0, 0.3, 0, 0, 0)))
    upsampler.add_transform("base_link", "lidar", pose := matrix_of(ON_ROOF))
    by_mount = Upsampler(layout="autoware", mount=ON_ROOF)
    for cloud in (last_result(each).cloud for each in (upsampler, by_mount)):
        assert cloud.frame_id == "base_link"
        np.testing.assert_allclose(
            xyz(cloud.points), xyz(plain.points) @ pose[:3, :3].T + pose[:3, 3], atol=1e-4
        )
        np.testing.assert_allclose(cloud.pose, pose @ plain.pose @ np.linalg.inv(pose), atol=1e-6)


def test_a_cap_on_voxels_meets_the_trained_view_first_and_there_the_earlier_points():
    extra = [*DETECTOR["extra_outputs"], "topic=/annotated layout=annotated"]
    result = last_result(Upsampler(mount=DETECTOR["mount"], extra_outputs=extra))
    known = result["/annotated"].points[0]
    sources = dict(zip(map(tuple, xyz(known).tolist()), known["source"].tolist(), strict=True))
    points = result["/detector"].points[0]
    source = np.array([sources[tuple(each)] for each in xyz(points).tolist()])
    rank = np.where(source == 0, 0, 1 + (source == 1) + 2 * (np.abs(points["y"]) > points["x"]))
    assert set(rank) == {0, 1, 2, 3, 4}
    assert (np.diff(rank) >= 0).all()


@pytest.mark.parametrize(
    ("name", "white", "bright"),
    [("intensity", 100, 256), ("reflectivity", 100, 9000), ("intensity", 1, 1.5)],
)
def test_one_bright_return_changes_no_others_intensity(clean, name, white, bright):
    points = relaid(clean[0], XYZ | {name: "f4"}, **{name: clean[0]["reflectivity"] * white / 100})
    plain, lit = (
        Upsampler(layout="pv-rcnn", mount=DETECTOR["mount"]).process(each).cloud.xyzi()[:, 3]
        for each in (points, changed(points, np.s_[-1, 0], **{name: bright}))
    )
    assert np.median(plain) == pytest.approx(0.7, abs=0.02)
    assert 0 < np.count_nonzero(plain != lit) < 12


def test_counts_of_photons_stay_counts_while_few_are_high(clean):
    upsampler = Upsampler(layout="annotated", memory=0)
    points = relaid(clean[0], XYZ | {"signal": "u2"}, signal=clean[0]["intensity"])
    dim = changed(changed(points, signal=100), np.s_[-1, :40], signal=700)
    assert [np.median(upsampler(each)["intensity"]).round() for each in (points, dim)] == [25, 25]
