"""What the default layout promises, and where nothing may be generated."""

import numpy as np
import pytest
from support import (
    OS1_16,
    TABLES,
    XYZ,
    blanked,
    cast,
    changed,
    directions,
    generated,
    relaid,
    scan,
    xyz,
)

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import SettingError


@pytest.mark.parametrize("beams", [64, 128, 256])
@pytest.mark.parametrize("model", ["fast", "paper", "bilinear", "bicubic"])
def test_measured_points_come_out_bit_for_bit(model, beams):
    points, scale = scan(width=64), beams // 16
    cloud = Upsampler(model=model, beams=beams, mask="none", warm_up=model != "paper")(points)
    seen = np.isfinite(points["x"])
    assert cloud.shape == (beams, 64)
    for name in set(points.dtype.names) - {"ring"}:
        assert cloud[name][::scale][seen].tobytes() == points[name][seen].tobytes()
    np.testing.assert_array_equal(cloud["confidence"][::scale], seen)
    np.testing.assert_array_equal(cloud["confidence"] > 0, np.isfinite(cloud["x"]))
    assert (cloud["confidence"] == 1).sum() == seen.sum() < generated(cloud).sum()
    assert (cloud["ring"] == np.arange(beams)[:, None]).all()


@pytest.mark.parametrize("beams", [64, 128, 256])
def test_generated_points_are_on_the_true_surfaces(clean, beams):
    cloud = Upsampler(beams=beams)(clean[0])
    altitude = OS1_16[0] + np.arange(beams) * (OS1_16[1] - OS1_16[0]) * 16 / beams
    rays, new = directions(altitude, -2 * np.pi * np.arange(512) / 512), generated(cloud)
    truth, ranges = cast(rays), np.linalg.norm(xyz(cloud), axis=-1)
    np.testing.assert_allclose(xyz(cloud)[new], (rays * ranges[..., None])[new], atol=1e-3)
    np.testing.assert_allclose(cloud["range"][new], 1000 * ranges[new], atol=1)
    right = np.abs(ranges - truth) < 0.1 + 0.01 * truth
    assert right[new].mean() > 0.96
    assert right[np.isfinite(truth)].mean() > 0.9


def test_fields_come_from_the_surface_that_a_point_continues():
    points = scan(boxes=[((4, -2, -2), (5, 2, 0.1)), ((30, -30, -2), (31, 30, 20))])
    shade = np.where(points["x"] < 6, 1, 2)
    cloud = Upsampler()(changed(points, intensity=shade, ambient=shade))
    raised = generated(cloud) & (cloud["z"] > -1)
    assert set(cloud["ambient"][raised & (cloud["x"] < 6)]) == {1}
    assert set(cloud["ambient"][raised & (cloud["x"] > 29)]) == {2}
    for part, shade in ((cloud["x"] < 6, 1), (cloud["x"] > 29, 2)):  # intensity is a learned blend
        assert np.median(cloud["intensity"][raised & part]) == pytest.approx(shade, rel=0.1)
    assert 0 < cloud["intensity"][raised].min() <= cloud["intensity"][raised].max() <= 2


def test_times_across_the_seam_are_never_averaged(clean):
    times = np.stack([np.roll(row, 2 * (i % 4)) for i, row in enumerate(clean[0]["t"])])
    cloud = Upsampler()(changed(clean[0], t=times))
    row, column = np.nonzero(generated(cloud))
    above, below = times[row // 4, column], times[(row // 4 + 1).clip(max=15), column]
    assert ((cloud["t"][row, column] == above) | (cloud["t"][row, column] == below)).all()


def test_azimuth_wraps_round(clean):
    turned = Upsampler()(np.roll(clean[0], 201, 1))
    assert (
        np.isclose(xyz(np.roll(turned, -201, 1)), xyz(clean[1]), atol=1e-3, equal_nan=True).mean()
        > 0.9999
    )


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("beams", "height"), [(64, 1.8), (64, 0.5), (256, 1.8)])
def test_a_flat_floor_under_open_sky_stays_flat_and_alone(table, beams, height):
    points = scan(TABLES[table], 128, [], height, noise=0)
    cloud = Upsampler(beams=beams)(points)
    new = xyz(cloud[generated(cloud)])
    assert len(new) > 0.8 * (beams // len(points) - 1) * np.isfinite(points["x"]).sum()
    assert np.abs(new[:, 2] + height).max() < 0.06
    assert np.percentile(np.abs(new[:, 2] + height), 90) < 0.015


@pytest.mark.parametrize("model", ["fast", "paper", "bicubic"])
def test_nothing_is_generated_in_blind_sectors_or_lost_packets(clean, model):
    lost = np.r_[7, 96:112, 300:400]
    cloud = Upsampler(model=model, mask="none", warm_up=False)(blanked(clean[0], np.s_[:, lost]))
    assert np.isnan(cloud["x"][:, lost]).all()
    assert generated(cloud)[:, 113].any()


def test_nothing_is_generated_in_the_vehicle_box_or_past_the_models_range(clean):
    cloud = Upsampler(vehicle_box=(-8, 8, -3, 3, -2, 0))(clean[0])
    inside = (np.abs(clean[1]["x"]) <= 8) & (np.abs(clean[1]["y"]) <= 3) & (clean[1]["z"] <= 0)
    assert (inside & generated(clean[1])).any()
    np.testing.assert_array_equal(generated(cloud), generated(clean[1]) & ~inside)
    np.testing.assert_array_equal(xyz(cloud)[::4], xyz(clean[0]))

    far = changed(clean[0], **{axis: clean[0][axis] * 8 for axis in XYZ})
    cloud = Upsampler(mask="none")(far)
    assert 90 < np.linalg.norm(xyz(cloud[generated(cloud)]), axis=-1).max() <= 100.001
    np.testing.assert_array_equal(xyz(cloud)[::4], xyz(far))


def test_a_drivers_own_confidence_is_kept_under_another_name(clean):
    cloud = Upsampler()(relaid(clean[0], XYZ | {"confidence": "u1"}, confidence=42))
    assert set(cloud["sensor_confidence"][cloud["confidence"] > 0]) == {42}


def test_thresholds_change_while_running_and_other_settings_do_not(clean):
    upsampler = Upsampler()
    upsampler.adjust(threshold=0.95)
    assert generated(upsampler(clean[0])).sum() < generated(clean[1]).sum()
    for change, cause in (
        ({"beams": 128}, "beams cannot"),
        ({"treshold": 0}, "did you mean threshold"),
        ({"threshold": 2}, "0 to 1"),
    ):
        with pytest.raises(SettingError, match=cause):
            upsampler.adjust(**change)
    assert upsampler.settings.threshold == 0.95


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"beams": 100}, "64, 128, 256"),
        ({"beams": True}, "whole number"),
        ({"threshold": float("nan")}, "threshold"),
        ({"mount": (0, 0, 2, 0, 0, 180)}, "radians"),
        ({"vehicle_box": (1, 2)}, "six"),
        ({"vehicle_box": (1, 0, 0, 1, 0, 1)}, "below its max"),
        ({"output_topic": "a b"}, "topic name"),
        ({"extra_outputs": ["layout=autoware"]}, "needs topic"),
        ({"extra_outputs": ["topic=/a layuot=same"]}, "did you mean layout"),
        ({"extra_outputs": ["topic=/lidar_sr/points"]}, "two outputs"),
        ({"model": "paper", "mask": "confidence"}, "use mc-dropout or none"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, cause):
    with pytest.raises(SettingError, match=cause):
        Upsampler(**settings)
