import json
import logging
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import changed, generated, ouster_metadata, records, returns, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import MetadataError
from lidar_sr_ros.sensor.metadata import Metadata


class Sensor:
    """Points by ouster-sdk's own geometry."""

    def __init__(self, text, frame="os_lidar"):
        self.core = pytest.importorskip("ouster.sdk.core")
        self.core.init_logger("off")
        self.info = self.core.SensorInfo(text)
        if frame == "os_lidar":
            self.info.lidar_to_sensor_transform = np.eye(4)
        self.shape = self.info.h, self.info.w

    def points(self, millimetres):
        """A destaggered cloud, from a destaggered range image."""
        staggered = self.core.destagger(self.info, millimetres.astype(np.uint32), inverse=True)
        coordinates = self.core.destagger(self.info, self.core.XYZLut(self.info)(staggered))
        return records(
            np.where(millimetres[..., None] > 0, coordinates, np.nan), millimetres / 1000
        )

    def room(self):
        wave = 2500 + 1800 * np.sin(np.arange(self.shape[1]) * 6 * np.pi / self.shape[1])
        return self.points(np.round(np.tile(wave, (self.shape[0], 1))))


def check_against_sdk(text, frame, stride, offset, form=lambda points: points):
    sensor = Sensor(text, frame)
    dense, upsampler = sensor.room(), Upsampler(beams=sensor.shape[0], mask="none")
    upsampler.set_metadata(text)
    cloud = upsampler(form(dense[offset::stride]))
    np.testing.assert_array_equal(xyz(cloud)[offset::stride], xyz(dense)[offset::stride])
    new = generated(cloud)
    assert new[offset:].mean() > 0.9 * (1 - 1 / stride)
    assert not new[:offset].any()
    assert (
        np.linalg.norm(xyz(cloud) - xyz(sensor.points(cloud["range"])), axis=-1)[new].max() < 0.001
    )


@pytest.mark.parametrize("frame", ["os_lidar", "os_sensor"])
@pytest.mark.parametrize(
    ("beams", "stride", "offset"), [(64, 4, 0), (64, 4, 3), (64, 2, 1), (128, 8, 0)]
)
def test_generated_points_lie_on_the_sdks_rays_to_the_millimetre(frame, beams, stride, offset):
    check_against_sdk(ouster_metadata(beams, 1024), frame, stride, offset)


def test_near_things_at_4096_columns_do_not_bend_the_columns():
    check_against_sdk(ouster_metadata(64, 4096), "os_lidar", 4, 0)


def test_the_first_os1_16_keeps_its_rows_among_64():
    def with_empty_rows(points):
        full = np.zeros((64, points.shape[1]), points.dtype)
        full[2::4] = points
        return full

    check_against_sdk(ouster_metadata(), "os_lidar", 4, 2, with_empty_rows)


@pytest.mark.parametrize("frame", ["os_lidar", "os_sensor"])
def test_without_metadata_the_points_give_the_same_geometry(frame, caplog):
    text = ouster_metadata(16, 1024)
    points, told = Sensor(text, frame).room(), Upsampler(mask="none")
    told.set_metadata(text)
    with caplog.at_level(logging.INFO):
        expected = told(points)
    assert "comes from the metadata" in caplog.text
    np.testing.assert_allclose(xyz(Upsampler(mask="none")(points)), xyz(expected), atol=0.002)
    bare = Upsampler(mask="none")(returns(points))
    assert bare.shape == expected.shape
    assert (bare["confidence"] == 1).sum() == points.size


def test_every_firmwares_metadata_is_trusted(real_data, caplog):
    for path in sorted((real_data / "formats/ouster_metadata").glob("*.json")):
        text = path.read_text()
        # ouster-sdk refuses a table of 64 beams for a sensor of fewer.
        early = path.name.startswith(("1_12", "1_13"))
        sensor = Sensor(json.dumps(json.loads(text) | {"prod_line": "OS-1-64"}) if early else text)
        points, real = sensor.room(), np.array(sensor.info.beam_azimuth_angles) != 0
        points = changed(points, ~real, x=0, y=0, z=0) if (~real).sum() > 1 else points
        caplog.clear()
        with caplog.at_level(logging.INFO):
            cloud = Upsampler(beams=256, metadata=path, model="bilinear")(points)
        assert "comes from the metadata" in caplog.text, path.name
        assert (cloud["confidence"] == 1).sum() == len(returns(points)), path.name
        if len(Metadata.parse(text).altitude) >= 64 and "16A0" not in path.name:
            check_against_sdk(text, "os_sensor", sensor.shape[0] // 16, 0)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            ouster_metadata(16, beam_altitude_angles=[0] * 16, beam_azimuth_angles=[0] * 16),
            "all zero",
        ),
        (ouster_metadata(16), "degrees off"),
        (ouster_metadata(16, 2048), "2048 columns"),
        (ouster_metadata(24), "lists 24 beams"),
        (
            ouster_metadata(
                16,
                beam_altitude_angles=list(np.linspace(16.6, -15, 16)),
                lidar_origin_to_beam_origin_mm=0,
                beam_azimuth_angles=[0.35, 0.01] * 8,
            ),
            "azimuths",
        ),
        ("{", "not Ouster's JSON"),
        ("{}", "has no 'beam_altitude_angles'"),
    ],
    ids=lambda each: each[:20],
)
def test_metadata_that_does_not_fit_is_not_trusted(clean, caplog, text, reason):
    upsampler = Upsampler()
    upsampler.set_metadata(text)
    np.testing.assert_array_equal(xyz(upsampler(clean[0])), xyz(clean[1]))
    assert "not trusted" in caplog.text
    assert reason in caplog.text


def test_the_current_layout_and_a_windows_file_read_alike(tmp_path):
    legacy = json.loads(ouster_metadata())
    beams = {key: legacy[key] for key in legacy if "beam" in key}
    current = {"beam_intrinsics": beams, "lidar_data_format": legacy["data_format"]}
    path = tmp_path / "sensor.json"
    path.write_text(json.dumps(current, indent=1), "utf-8-sig", newline="\r\n")
    points, told = Sensor(ouster_metadata()).room()[::4], Upsampler()
    told.set_metadata(ouster_metadata())
    np.testing.assert_array_equal(xyz(Upsampler(metadata=path)(points)), xyz(told(points)))


JUNK = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=17) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=20,
)


@given(
    st.sampled_from([*json.loads(ouster_metadata()), "beam_to_lidar_transform", "sensor_info"]),
    JUNK,
)
def test_junk_in_any_key_gives_our_error_or_a_finite_table(key, junk):
    with suppress(MetadataError):
        table = Metadata.parse(ouster_metadata(**{key: junk}))
        assert np.isfinite([*table.altitude, *table.origin]).all()
