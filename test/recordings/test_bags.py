import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from bags import POINTS, cloud, make_bag
from rosbags import rosbag1
from rosbags.convert.converter import LATCH
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionMode, Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from support import as_set, generated, ouster_metadata, scan, xyz

from lidar_sr_ros import Upsampler
from lidar_sr_ros.cloud.codec import as_records, stamp_ns
from lidar_sr_ros.recordings.bag_writer import write_text
from lidar_sr_ros.recordings.events import CLOUD, IMU, STRING, TF, TYPES, read_cloud
from lidar_sr_ros.recordings.storage import Writer as QuotingWriter

OUT = "/lidar_sr/points"


def contents(path):
    with Reader(path) as reader:
        found = {each.topic: [] for each in reader.connections}
        for connection, time_ns, data in reader.messages():
            found[connection.topic].append((time_ns, bytes(data)))
    return found


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("storage", list(StoragePlugin))
@pytest.mark.parametrize(
    "compression", [CompressionMode.NONE, CompressionMode.FILE, CompressionMode.MESSAGE]
)
def test_a_bag_is_copied_whole_and_gains_the_dense_topic(cli, tmp_path, storage, compression):
    source = make_bag(tmp_path / "in", None, storage, compression)
    before = snapshot(source)
    status, printed = cli("upsample", source, tmp_path / "out")
    assert (status, snapshot(source)) == (0, before)
    assert "3 scans upsampled" in printed
    result = contents(tmp_path / "out")
    added = [read_cloud(data) for _, data in result.pop(OUT)]
    assert result == contents(source)
    assert [(each.stamp_ns, each.frame_id) for each in added] == [
        (10**9 + i, "os_lidar") for i in range(3)
    ]
    np.testing.assert_array_equal(xyz(added[0].points), xyz(Upsampler()(POINTS)))
    with AnyReader([tmp_path / "out"]) as reader:
        assert reader.topics["/note"].connections[0].ext.offered_qos_profiles == LATCH


def test_bare_files_go_in_and_come_out(cli, tmp_path):
    source = make_bag(tmp_path / "in") / "in.mcap"
    assert cli("upsample", source, tmp_path / "out.mcap")[0] == 0
    assert len(contents(tmp_path / "out.mcap")[OUT]) == 3
    with AnyReader([tmp_path / "out.mcap"]) as reader:
        assert reader.message_count == 7


def test_a_type_that_a_humble_bag_does_not_define_is_copied(cli, tmp_path):
    source = make_bag(tmp_path / "in", storage=StoragePlugin.SQLITE3) / "in.db3"
    with closing(sqlite3.connect(source)) as database, database:
        database.execute("DELETE FROM message_definitions")
        database.execute("UPDATE topics SET type_description_hash = ''")
        database.execute("UPDATE topics SET type = 'my_msgs/msg/Secret' WHERE name = '/note'")
    assert cli("upsample", source, tmp_path / "out")[0] == 0
    assert contents(tmp_path / "out")["/note"] == contents(source)["/note"]
    with AnyReader([tmp_path / "out"]) as reader:
        assert reader.topics["/note"].msgtype == "my_msgs/msg/Secret"
        assert [each.digest for each in reader.topics["/note"].connections] == [""]


@pytest.mark.parametrize("storage", ["db3", "mcap"])
def test_a_type_without_a_hash_gets_no_made_up_one(cli, tmp_path, storage):
    source = make_bag(tmp_path / "in", storage=StoragePlugin.SQLITE3) / "in.db3"
    with closing(sqlite3.connect(source)) as database, database:
        for table in ("topics", "message_definitions"):
            database.execute(f"UPDATE {table} SET type_description_hash = ''")
    assert cli("upsample", source, tmp_path / "out", "--format", storage)[0] == 0
    assert not any(b"RIHS00" in each.read_bytes() for each in (tmp_path / "out").iterdir())
    with AnyReader([tmp_path / "out"]) as reader:  # it refuses a hash that is not the type's
        assert [each.digest for each in reader.topics["/note"].connections] == [""]


def test_a_programs_own_use_of_rosbags_is_left_alone(cli, tmp_path):
    assert cli("upsample", make_bag(tmp_path / "in"), tmp_path / "out", "--format", "db3")[0] == 0
    plugins = [*Writer.STORAGE_PLUGINS.values(), *Reader.STORAGE_PLUGINS.values()]
    assert {each.__module__.partition(".")[0] for each in plugins} == {"rosbags"}


def test_a_split_bag_whose_index_disagrees_on_qos_loses_nothing(cli, tmp_path):
    first, second = make_bag(tmp_path / "in"), make_bag(tmp_path / "more")
    (second / "more.mcap").rename(first / "more.mcap")
    index = (
        (first / "metadata.yaml").read_text().replace("  - in.mcap", "  - in.mcap\n  - more.mcap")
    )
    (first / "metadata.yaml").write_text(index.replace("transient_local", "volatile"))
    assert cli("upsample", first, tmp_path / "out")[0] == 0
    assert {topic: len(each) for topic, each in contents(tmp_path / "out").items()} == {
        "/silent": 0,
        "/note": 2,
        "/lidar": 6,
        OUT: 6,
    }


def test_a_ros1_bag_becomes_a_ros2_bag(cli, tmp_path):
    noetic = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "in.bag") as writer:
        for topic, kind, data in (
            ("/note", STRING, write_text("hello")),
            ("/lidar", CLOUD, cloud(0)),
        ):
            writer.write(
                writer.add_connection(topic, kind, typestore=noetic),
                5,
                TYPES.cdr_to_ros1(data, kind),
            )
    assert cli("upsample", tmp_path / "in.bag", tmp_path / "out")[0] == 0
    with AnyReader([tmp_path / "out"]) as reader:
        found = {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}
    assert (found["/note"].data, found["/lidar"].height, found[OUT].height) == ("hello", 16, 64)


def test_metadata_recorded_late_serves_from_the_first_scan(cli, tmp_path):
    text = ouster_metadata(16, 1024, beam_altitude_angles=[0] * 16, beam_azimuth_angles=[0] * 16)
    source = make_bag(
        tmp_path / "in",
        [("/os/points", CLOUD, cloud(0)), ("/os/metadata", STRING, write_text(text))],
    )
    assert (
        "not trusted: its beam angles are all zero" in cli("upsample", source, tmp_path / "out")[1]
    )


def test_a_bad_scan_is_skipped_by_name_and_still_copied(cli, tmp_path):
    source = make_bag(
        tmp_path / "in", [("/lidar", CLOUD, data) for data in (cloud(0), cloud(1)[:900], cloud(2))]
    )
    status, printed = cli("upsample", source, tmp_path / "out")
    assert status == 0
    assert "skipped scan 000001" in printed
    assert [len(contents(tmp_path / "out")[topic]) for topic in ("/lidar", OUT)] == [3, 2]


def test_several_cloud_topics_or_none_are_listed(cli, tmp_path):
    source = make_bag(tmp_path / "two", [("/a", CLOUD, cloud(0)), ("/b", CLOUD, cloud(1))])
    assert "choose with --topic: /a, /b" in cli("upsample", source, tmp_path / "out")[1]
    assert cli("upsample", source, tmp_path / "out", "--topic", "/b")[0] == 0
    assert (
        "already has /lidar_sr/points"
        in cli("upsample", tmp_path / "out", tmp_path / "again", "--topic", "/a")[1]
    )
    empty = make_bag(tmp_path / "none", [("/note", STRING, write_text("x"))])
    assert (
        "/note (std_msgs/msg/String, 1 messages)" in cli("upsample", empty, tmp_path / "again")[1]
    )


@pytest.mark.parametrize("storage", list(StoragePlugin))
def test_a_cut_off_bag_is_one_line_and_leaves_nothing(cli, tmp_path, storage):
    source = make_bag(tmp_path / "in", storage=storage)
    (file,) = source.glob("in.*")
    file.write_bytes(file.read_bytes()[:-60000])
    status, printed = cli("upsample", source, tmp_path / "out")
    assert status == 1
    assert "damaged or cut off" in printed.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_nothing_is_overwritten_unasked_and_never_the_source(cli, tmp_path):
    source, old = make_bag(tmp_path / "in"), make_bag(tmp_path / "old")
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/thesis.tex").write_text("precious")
    (tmp_path / "link").symlink_to(source)
    before = snapshot(tmp_path)
    assert "--overwrite" in cli("upsample", source, old)[1]
    for target in (
        source,
        source / "inside",
        source / "in.mcap",
        tmp_path,
        tmp_path / "link",
        tmp_path / "papers",
    ):
        assert cli("upsample", source, target, "--overwrite")[0] == 1
    assert cli("upsample", source, old, "--overwrite", "--model", "missing.onnx")[0] == 1
    assert snapshot(tmp_path) == before
    assert cli("upsample", source, old, "--overwrite")[0] == 0
    assert OUT in contents(old)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_conversion_leaves_nothing_that_looks_complete(tmp_path, stop):
    source = make_bag(tmp_path / "in", [("/lidar", CLOUD, cloud(i)) for i in range(300)])
    command = [
        sys.executable,
        "-m",
        "lidar_sr_ros.cli",
        "upsample",
        source,
        tmp_path / "out",
        "--model",
        "paper",
        "--mc-passes",
        "2",
    ]
    command = ["env", "--default-signal=HUP", *command]  # the tests may run under nohup
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(tmp_path.glob(".out*/out/*.mcap")):
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert [path.parent.name for path in tmp_path.rglob("metadata.yaml")] == ["in"]
    assert not (tmp_path / "out").exists()
    assert stop == signal.SIGKILL or [path.name for path in tmp_path.iterdir()] == ["in"]


def test_ouster_packets_in_a_bag_become_scans(cli, tmp_path):
    core = pytest.importorskip("ouster.sdk.core")
    core.init_logger("off")
    text = ouster_metadata(16, 512)
    info, packets = core.SensorInfo(text), []
    for number in range(2):
        frame = core.LidarFrame(info)
        frame.frame_id = number + 1
        frame.status[:], frame.measurement_id[:] = 1, np.arange(512)
        frame.timestamp[:] = 10**9 + (512 * number + np.arange(512)) * 1000
        frame.packet_timestamp[:] = 1
        frame.field("RANGE")[:] = 4000
        packets += [
            bytes(each.buf)
            for each in core.frame_to_packets(frame, core.PacketFormat(info), info.init_id, info.sn)
        ]
    del packets[40]
    with Writer(tmp_path / "in", version=9) as writer:
        kind = "ouster_sensor_msgs/msg/PacketMsg"
        topic = writer.add_connection(
            "/ouster/lidar_packets", kind, msgdef="uint8[] buf", rihs01="RIHS01_" + "0" * 64
        )
        writer.write(
            writer.add_connection("/ouster/metadata", STRING, typestore=TYPES), 0, write_text(text)
        )
        for index, packet in enumerate(packets, 1):
            writer.write(topic, index, b"\0\1\0\0" + len(packet).to_bytes(4, "little") + packet)
    status, printed = cli("upsample", tmp_path / "in", tmp_path / "out")
    assert status == 0, printed
    assert "comes from the metadata" in printed
    result = contents(tmp_path / "out")
    whole, holed = (read_cloud(data) for _, data in result[OUT])
    assert len(result["/ouster/lidar_packets"]) == 63
    assert whole.stamp_ns == 10**9
    assert [(each.points["confidence"] == 1).sum() for each in (whole, holed)] == [
        16 * 512,
        16 * (512 - 16),
    ]
    assert np.abs(whole.points["range"][generated(whole.points)].astype(int) - 4000).mean() < 30


def test_overwrite_never_takes_a_folder_of_other_recordings(cli, tmp_path):
    source, shelf = make_bag(tmp_path / "in"), make_bag(tmp_path / "shelf/one").parent
    (make_bag(tmp_path / "old") / "weights.bin").touch()
    before = snapshot(tmp_path)
    for target in (shelf, tmp_path / "old"):
        assert "holds something else" in cli("upsample", source, target, "--overwrite")[1]
    assert snapshot(tmp_path) == before


def test_a_link_is_written_through(cli, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "out").symlink_to(tmp_path / "disk")
    assert cli("upsample", make_bag(tmp_path / "in"), tmp_path / "out")[0] == 0
    assert len(contents(tmp_path / "disk")[OUT]) == 3


def test_one_odd_first_scan_does_not_end_a_conversion(cli, tmp_path):
    clouds = cloud(0, scan(np.linspace(16, -16, 64), 64)), cloud(1), cloud(2)
    source = make_bag(tmp_path / "in", [("/lidar", CLOUD, each) for each in clouds])
    assert "2 scans upsampled, 1 skipped" in cli("upsample", source, tmp_path / "out")[1]


@pytest.mark.parametrize("storage", list(StoragePlugin))
def test_a_full_disk_is_one_line(tmp_path, storage):
    source = make_bag(tmp_path / "in", storage=storage)
    command = [sys.executable, "-m", "lidar_sr_ros.cli", "upsample", source, tmp_path / "out"]
    done = subprocess.run(
        ["sh", "-c", 'ulimit -f 200; exec "$@"', "-", *command], capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1].startswith("error: cannot write")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("name", ["run#1", "what?", "a%41", "50% & more"])
@pytest.mark.parametrize("compression", [CompressionMode.NONE, CompressionMode.FILE])
def test_any_name_serves_for_a_db3_bag(cli, tmp_path, name, compression):
    source, first = make_bag(tmp_path / "in"), tmp_path / name
    for more in ((), ("--overwrite",)):
        assert cli("upsample", source, first, "--format", "db3", *more)[0] == 0
    assert {each.name for each in tmp_path.iterdir()} == {"in", name}
    assert {each.name for each in first.iterdir()} == {"metadata.yaml", f"{name}.db3"}
    odd, single = tmp_path / f"{name}s" / name, tmp_path / f"{name}z/out.db3"
    make_bag(odd, None, StoragePlugin.SQLITE3, compression, QuotingWriter)
    assert cli("upsample", odd, single)[0] == 0
    with closing(sqlite3.connect(single)) as database:
        assert database.execute("SELECT count(*) FROM messages").fetchone() == (7,)


def test_a_scan_that_fits_no_geometry_keeps_its_points_and_only_such_scans_are_an_error(
    cli, tmp_path
):
    noise = as_records(np.random.default_rng(0).normal(0, 10, (3000, 3)).astype("f4"))
    source = make_bag(
        tmp_path / "in", [("/lidar", CLOUD, each) for each in (cloud(0), cloud(1, noise))]
    )
    assert (
        "1 scans went out with their measured points alone"
        in cli("upsample", source, tmp_path / "out")[1]
    )
    assert as_set(read_cloud(contents(tmp_path / "out")[OUT][1][1]).points) == as_set(noise)
    status, printed = cli(
        "upsample",
        make_bag(tmp_path / "bad", [("/lidar", CLOUD, cloud(1, noise))]),
        tmp_path / "no",
    )
    assert status == 1
    assert "spinning lidar" in printed.splitlines()[-1]


def test_a_pcaps_imu_and_frames_go_into_a_bag_that_humble_plays(cli, tmp_path, real_data):
    pytest.importorskip("ouster.sdk.core")
    pcap = real_data / "formats/ouster_pcap/OS-1-128_v2.3.0_1024x10_lb_n3.pcap"
    assert cli("upsample", pcap, tmp_path / "out", "--keep-beams", 16)[0] == 0
    assert (tmp_path / "out/out.db3").exists()
    found = contents(tmp_path / "out")
    samples = [TYPES.deserialize_cdr(data, IMU) for _, data in found["/ouster/imu"]]
    assert len(samples) == 30
    assert np.mean([each.linear_acceleration.z for each in samples]) == pytest.approx(9.8, abs=0.7)
    assert abs(stamp_ns(samples[0].header) - read_cloud(found[OUT][0][1]).stamp_ns) < 10**8
    ((_, data),) = found["/tf_static"]
    links = {
        each.child_frame_id: each.transform for each in TYPES.deserialize_cdr(data, TF).transforms
    }
    assert (links["os_lidar"].translation.z, abs(links["os_lidar"].rotation.z)) == pytest.approx(
        (0.03618, 1)
    )
    assert links[samples[0].header.frame_id].translation.y == pytest.approx(-0.011775)
    with AnyReader([tmp_path / "out"]) as reader:
        assert reader.topics["/tf_static"].connections[0].ext.offered_qos_profiles == LATCH
