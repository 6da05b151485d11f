import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud
from support import as_set, generated, returns, scan, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.recordings import cloud_files
from lidar_sr_ros.recordings.events import RecordedScan
from lidar_sr_ros.recordings.source import open_recording

POINTS = scan(width=128)


def sweeps(path, topic=""):
    with open_recording(path, topic, copy=False) as recording:
        return [
            each.read().points.copy() for each in recording.events if isinstance(each, RecordedScan)
        ]


@pytest.mark.parametrize("source", cloud_files.FORMATS)
@pytest.mark.parametrize("target", [*cloud_files.FORMATS, "mcap"])
def test_any_format_converts_to_any_other(cli, tmp_path, source, target):
    cloud_files.write(tmp_path / f"in.{source}", POINTS)
    assert cli("upsample", tmp_path / f"in.{source}", tmp_path / f"out.{target}")[0] == 0
    (cloud,) = sweeps(tmp_path / f"out.{target}", "/lidar_sr/points")
    assert as_set(POINTS) < as_set(cloud)
    assert len(returns(cloud)) == pytest.approx(len(returns(Upsampler()(POINTS))), rel=0.002)


def test_a_folder_keeps_its_names_and_order(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for number in (9, 10):
        cloud_files.write(tmp_path / f"in/{number}.pcd", scan(width=8 * number))
    assert [each.shape[1] for each in sweeps(tmp_path / "in")] == [72, 80]
    assert (
        cli(
            "upsample",
            tmp_path / "in",
            tmp_path / "out",
            "--extra-outputs",
            "topic=/car layout=autoware",
        )[0]
        == 0
    )
    names = {str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.pcd")}
    assert names == {"9.pcd", "10.pcd", "car/9.pcd", "car/10.pcd"}
    assert "holds one cloud" in cli("upsample", tmp_path / "in", tmp_path / "one.pcd")[1]
    assert not (tmp_path / "one.pcd").exists()


def test_pv_rcnn_files_are_what_openpcdet_loads(cli, tmp_path):
    cloud_files.write(tmp_path / "in.npy", POINTS)
    for name in ("out.npy", "out.bin"):
        assert (
            cli(
                "upsample",
                tmp_path / "in.npy",
                tmp_path / name,
                "--layout",
                "pv-rcnn",
                "--mount",
                0,
                0,
                1.8,
                0,
                0,
                -3.14,
            )[0]
            == 0
        )
    rows = np.load(tmp_path / "out.npy")
    assert rows.dtype == np.float32
    np.testing.assert_array_equal(
        rows, np.fromfile(tmp_path / "out.bin", np.float32).reshape(-1, 4)
    )


@pytest.mark.parametrize(
    ("encoding", "edit"),
    [
        (Encoding.BINARY_COMPRESSED, lambda data: data),
        (Encoding.BINARY, lambda data: b"# \xe9t\xe9\n" + data + bytes(4000)),
        (
            Encoding.ASCII,
            lambda data: (
                b"\xef\xbb\xbf" + data.replace(b"\n", b" \r\n").replace(b" ", b" \t") + b"\r\n"
            ),
        ),
    ],
)
def test_pcd_as_other_tools_save_it(tmp_path, encoding, edit):
    path = tmp_path / "scan.pcd"
    cloud_files.write(path, POINTS)
    PointCloud.from_path(path).save(path, encoding)
    path.write_bytes(edit(path.read_bytes()))
    np.testing.assert_allclose(xyz(cloud_files.read(path)), xyz(POINTS), atol=1e-6)


@pytest.mark.parametrize("kind", cloud_files.FORMATS)
@pytest.mark.parametrize("keep", [0, 40, 20003])
def test_a_truncated_file_is_refused(tmp_path, kind, keep):
    path = tmp_path / f"scan.{kind}"
    cloud_files.write(path, POINTS)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(CloudError, match=r"truncated|cut off|empty|no DATA line"):
        cloud_files.read(path)


def test_huge_and_pickled_files_are_refused_unread(tmp_path):
    cloud_files.write(tmp_path / "big.pcd", POINTS)
    (tmp_path / "big.pcd").write_bytes(
        (tmp_path / "big.pcd").read_bytes().replace(b"POINTS 2048", b"POINTS 9000000000")
    )
    with pytest.raises(CloudError, match="limit"):
        cloud_files.read(tmp_path / "big.pcd")
    np.save(tmp_path / "code.npy", np.array([{}]))
    with pytest.raises(CloudError, match="objects"):
        cloud_files.read(tmp_path / "code.npy")


@pytest.mark.parametrize(
    ("name", "thin", "count"),
    [
        ("clouds/os1_16_gen1.pcd", 0, 1),
        ("clouds/vlp16_hires.pcd", 0, 1),
        ("clouds/kitti_000008.bin", 16, 1),
        ("bags/os1_64_ros1_encoding.mcap", 16, 2),
        ("ouster_pcap/OS-1-32-G_v2.1.1_1024x10.pcap", 0, 1),
        ("ouster_pcap/OS-1-128_v2.3.0_1024x10_lb_n3.pcap", 16, 3),
    ],
)
def test_real_recordings(cli, tmp_path, real_data, name, thin, count):
    source = real_data / "formats" / name
    if source.suffix == ".pcap":
        pytest.importorskip("ouster.sdk")
    if thin:
        assert "--keep-beams 16" in cli("upsample", source, tmp_path / "out")[1]
    assert (
        cli("upsample", source, tmp_path / "out", "--keep-beams", thin, "--format", "bag")[0] == 0
    )
    clouds = sweeps(tmp_path / "out", "/lidar_sr/points")
    assert [len(each) for each in clouds] == [64] * count
    measured, original = as_set(clouds[0][clouds[0]["confidence"] == 1]), as_set(sweeps(source)[0])
    assert measured < original if thin else measured == original
    assert generated(clouds[0]).sum() > 0.7 * len(measured)


def test_real_bags_without_clouds_are_read_whole_and_say_what_they_have(cli, tmp_path, real_data):
    from contextlib import ExitStack

    from lidar_sr_ros.recordings.bag_reader import open_bag

    counts = {}
    for path in (real_data / "formats/bags").glob("[!o]*"):
        assert (
            "has no PointCloud2 or lidar packets; it has"
            in cli("upsample", path, tmp_path / "out")[1]
        )
        with ExitStack() as stack:
            bag = open_bag(path, stack)
            counts[path.name] = sum(1 for _ in bag.messages(bag.topics))
    assert (counts["db3_plain"], counts["db3_zstd"], counts["mcap_split"]) == (20, 6, 6074)


def test_a_cut_off_pcap_is_refused(cli, tmp_path, real_data):
    pytest.importorskip("ouster.sdk")
    whole = real_data / "formats/ouster_pcap/OS-1-32-G_v2.1.1_1024x10.pcap"
    (tmp_path / "cut.pcap").write_bytes(whole.read_bytes()[:300_000])
    status, printed = cli(
        "upsample",
        tmp_path / "cut.pcap",
        tmp_path / "out",
        "--metadata",
        whole.with_suffix(".json"),
    )
    assert (status, "is cut off" in printed) == (1, True)
