"""Folders as drives, Velodyne's packets, and what may not end a conversion or be overwritten."""

import struct
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from bags import POINTS, cloud, make_bag
from numpy.lib.recfunctions import repack_fields
from support import generated, scan

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.recordings.bag_writer import BagWriter
from lidar_sr_ros.recordings.events import CLOUD, STRING, TF, Message, Topic
from lidar_sr_ros.recordings.source import open_recording
from lidar_sr_ros.recordings.storage import Reader

EPOCH = 1_700_000_000 * 10**9


def folder_of(path, names):
    path.mkdir(parents=True, exist_ok=True)
    for name in names:
        np.save(path / f"{name}.npy", repack_fields(POINTS))
    return path


def times_of(path):
    with open_recording(path) as recording:
        return {each.name: each.time_ns for each in recording.scans()}


@pytest.mark.parametrize(
    "names",
    [
        ["1700000000.05", "1700000000.15", "1700000000.3"],
        ["cloud_1700000000.050000", "cloud_1700000000.150000", "cloud_1700000000.300000"],
        ["1700000000_50000000", "1700000000_150000000", "1700000000_300000000"],
        ["1700000000050", "1700000000150", "1700000000300"],
        ["top__1700000000050000.pcd", "top__1700000000150000.pcd", "top__1700000000300000.pcd"],
    ],
)
def test_names_give_the_times_and_the_order(tmp_path, names):
    expected = [
        (name, EPOCH + each * 10**6) for name, each in zip(names, (50, 150, 300), strict=True)
    ]
    assert list(times_of(folder_of(tmp_path, names)).items()) == expected


def test_numbered_files_leave_room_for_a_missing_one(tmp_path):
    assert np.diff(list(times_of(folder_of(tmp_path, [8, 9, 10, 12])).values())).tolist() == [
        1e8,
        1e8,
        2e8,
    ]


@pytest.mark.parametrize(
    ("clouds", "listing", "text"),
    [
        ("", "times.txt", "\ufeff5.0\r\n5.25\r\n\r\n"),
        ("velodyne", "times.txt", "5.000000e+00\n5.250000e+00\n5.4\n"),
        (
            "velodyne_points/data",
            "velodyne_points/timestamps.txt",
            "1970-01-01 00:00:05.000000000\n1970-01-01 00:00:05.250000000\n",
        ),
    ],
)
def test_a_list_gives_the_times_also_from_kittis_parent_folder(tmp_path, clouds, listing, text):
    folder_of(tmp_path / clouds, ["000000", "000001"])
    (tmp_path / listing).write_bytes(text.encode())
    for source in (tmp_path, tmp_path / clouds):
        assert list(times_of(source).values()) == [5 * 10**9, 525 * 10**7]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"1\n", "1 times for 2"),
        (b"1\nsoon\n", "no number"),
        ("1\n2".encode("utf-16"), "UTF-8"),
        (b"1\nnan", "each line"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(tmp_path, text, cause):
    (folder_of(tmp_path, "ab") / "times.txt").write_bytes(text)
    with pytest.raises(RecordingError, match=cause):
        times_of(tmp_path)


def test_velodynes_packets_give_the_same_points_from_a_bag_and_a_pcap(real_data, tmp_path):
    packets = pytest.importorskip("lidar_sr_ros.recordings.velodyne_packets")
    bag = real_data / "formats/recordings/vlp16_packets"
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    with Reader(bag) as reader:
        for connection, _, raw in reader.messages():
            for each in packets._types().deserialize_cdr(raw, connection.msgtype).packets:
                link = bytes(12) + struct.pack(
                    ">HBBHHHBBH8x", 0x800, 0x45, 0, 1234, 0, 0, 64, 17, 0
                )
                frame = link + struct.pack(">HHHH", 2368, 2368, 1214, 0) + each.data.tobytes()
                data += (
                    struct.pack("<IIII", each.stamp.sec, each.stamp.nanosec // 1000, 1248, 1248)
                    + frame
                )
    (pcap := tmp_path / "drive.pcap").write_bytes(data)

    counts = []
    for source in (bag, pcap):
        clouds = [each.cloud.points for each in Upsampler().run(source)]
        counts.append(sum(np.count_nonzero(each["confidence"] == 1) for each in clouds))
        assert sum(generated(each).sum() for each in clouds) > 2 * counts[-1]
        assert np.ptp(clouds[1]["time"]) == pytest.approx(0.1, abs=0.005)
    assert counts[1] == pytest.approx(counts[0], rel=0.001)
    pcap.write_bytes(data[:-9])
    with pytest.raises(RecordingError, match="cut off"):
        list(Upsampler().run(pcap))


@pytest.mark.parametrize(
    ("topic", "kind", "advice"),
    [
        (
            "/points/draco",
            "point_cloud_interfaces/msg/CompressedPointCloud2",
            "in_transport:=draco",
        ),
        ("/pandar_packets", "pandar_msgs/msg/PandarScan", "ROS driver"),
    ],
)
def test_scans_in_a_form_that_is_not_read_get_advice(tmp_path, topic, kind, advice):
    with ExitStack() as stack:
        own = Topic(topic, kind, "uint8[] data")
        BagWriter(tmp_path / "in", "db3", [own], stack).write(Message(own, 1, bytes(8)))
    with pytest.raises(RecordingError, match=advice):
        times_of(tmp_path / "in")


@pytest.mark.parametrize(
    ("topic", "kind"), [("/tf", TF), ("/tf_static", TF), ("/metadata", STRING)]
)
def test_a_damaged_message_beside_the_scans_ends_nothing(cli, tmp_path, topic, kind):
    make_bag(tmp_path / "in", [(topic, kind, b"\0\1\0\0\x09\0\0\0"), ("/lidar", CLOUD, cloud(0))])
    status, printed = cli("upsample", tmp_path / "in", tmp_path / "out")
    assert (status, f"a message on {topic} is damaged" in printed) == (0, True)


@pytest.mark.parametrize(
    ("kind", "own"),
    [("mcap", "data/labels.txt"), ("mcap", "out"), ("db3", "name"), ("bin", "labels/0.bin")],
)
def test_overwriting_spares_whatever_a_user_has_added(cli, tmp_path, kind, own):
    words = "upsample", make_bag(tmp_path / "in"), tmp_path / "out", "--format", kind, "--overwrite"
    assert [cli(*words)[0] for _ in range(2)] == [0, 0]
    (file := tmp_path / "out" / own).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    assert cli(*words)[0] == 1
    assert file.read_text() == "mine"


def test_running_out_of_memory_is_one_line(tmp_path):
    np.save(tmp_path / "in.npy", repack_fields(scan(width=16384)))
    program = """
import re, resource, sys
from lidar_sr_ros import Upsampler, cli
import lidar_sr_ros.recordings.conversion
Upsampler(beams=256, threads=1)
used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
sys.exit(cli.main(["upsample", "in.npy", "out.npy", "--beams", "256", "--threads", "1"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("error: the machine's memory has run out")
