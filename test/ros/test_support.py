"""The parts of the node and the launch file that need no ROS."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from support import ROOT

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.ros import dds, launching, parameter_files
from lidar_sr_ros.ros.health import LossDetector


@pytest.mark.parametrize(
    ("milliseconds", "lost"),
    [
        ([0, 100, 200, 500, 600], 2),
        ([0, 96, 207, 298, 405, 499], 0),
        ([0, 100, 200, 0, 100, 200], 0),
        ([0, 100, 200, 90_000, 90_100], 0),
        ([0, 0, 0, 0], 0),
    ],
)
def test_lost_scans_show_in_the_stamps(milliseconds, lost):
    detector = LossDetector()
    assert sum(detector(each * 10**6) for each in milliseconds) == lost


@pytest.mark.parametrize("seed", range(20))
def test_jitter_is_no_loss_and_hides_none(seed):
    stamps = np.arange(1, 121) * 100 + np.random.default_rng(seed).uniform(-20, 20, 120)
    whole, holed = LossDetector(), LossDetector()
    assert sum(whole(int(each * 1e6)) for each in stamps) == 0
    assert sum(holed(int(each * 1e6)) for each in np.delete(stamps, [30, 50, 51, 90])) == 4


def test_heavy_loss_is_counted():
    arrived, detector = np.flatnonzero(np.random.default_rng(0).random(300) < 0.3), LossDetector()
    lost = sum(detector(int(each + 1) * 10**8) for each in arrived)
    assert lost == pytest.approx(np.ptp(arrived) + 1 - len(arrived), rel=0.15)


@pytest.mark.skipif(not dds.has_shared_memory(), reason="/dev/shm is small")
@pytest.mark.parametrize("limit", [212992, 2**22])
def test_the_node_takes_input_by_udp_only_where_the_kernel_allows(tmp_path, monkeypatch, limit):
    (tmp_path / "limit").write_text(f"{limit}\n")
    monkeypatch.setattr(dds, "_BUFFER_LIMIT", tmp_path / "limit")
    confined = {"ROS_DISTRO": "jazzy", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    profile = ElementTree.parse(
        dds.environment(confined, tmp_path)["FASTRTPS_DEFAULT_PROFILES_FILE"]
    )
    found = [
        each.text
        for tag in ("receiveBufferSize", "address")
        for each in profile.iterfind(f".//{{*}}{tag}")
    ]
    assert found == ([str(limit), "127.0.0.1"] if limit > 2**20 else [])
    assert ("sysctl" in dds.remedy(confined)) == (not found)


def test_a_sensor_that_slows_down_soon_stops_counting_as_loss():
    detector = LossDetector()
    lost = [detector(each * 10**6) for each in [*range(0, 5000, 50), *range(5000, 9000, 100)]]
    assert sum(lost[-30:]) == 0


def test_the_users_own_dds_set_up_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        dds.environment({"FASTDDS_DEFAULT_PROFILES_FILE": "mine", "CYCLONEDDS_URI": "mine"}) == {}
    )
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert list(dds.environment({})) == ["CYCLONEDDS_URI"]


@pytest.mark.skipif(not dds.has_shared_memory(), reason="/dev/shm is small")
@pytest.mark.parametrize(
    ("environ", "variable", "transports"),
    [
        ({"ROS_DISTRO": "jazzy"}, "FASTRTPS", ["SHM", "UDPv4"]),
        (
            {"ROS_DISTRO": "kilted", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"},
            "FASTDDS",
            ["SHM"],
        ),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, "FASTRTPS", ["SHM"]),
        ({"ROS_DISTRO": "kilted", "ROS_LOCALHOST_ONLY": "1"}, "FASTDDS", ["SHM", "UDPv4"]),
        (
            {"ROS_DISTRO": "humble", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"},
            "FASTRTPS",
            ["SHM", "UDPv4"],
        ),
    ],
)
def test_the_profile_suits_the_distribution_and_never_undoes_localhost_only(
    environ, variable, transports
):
    profile = ElementTree.parse(dds.environment(environ)[f"{variable}_DEFAULT_PROFILES_FILE"])
    assert [each.text for each in profile.iterfind(".//{*}type")] == transports


def test_launch_arguments_get_their_types():
    typed = {
        "beams": "128",
        "threshold": "1",
        "model": "123",
        "mask": "",
        "autostart": "False",
        "mount": "[0, 0, 2, 0, 0, 3.14]",
        "extra_outputs": "['topic=/a layout=autoware', 'topic=/b']",
    }
    settings = launching.settings_of(launching.from_arguments(typed))
    assert (settings.beams, settings.threshold, settings.model, settings.mask) == (
        128,
        1.0,
        "123",
        "auto",
    )
    assert (settings.autostart, settings.mount[2], settings.outputs[1].layout) == (
        False,
        2.0,
        "autoware",
    )


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("/car/lidar_sr", {"beams": 128, "seed": 2}),
        ("/rear/lidar_sr", {"beams": 256, "seed": 1}),
        ("/van/lidar_sr", {"beams": 128, "seed": 3}),
    ],
)
def test_a_node_gets_its_own_sections_of_a_parameter_file(tmp_path, node, expected):
    (path := tmp_path / "params.yaml").write_text(
        "car:\n  lidar_sr:\n    ros__parameters: {seed: 2}\n"
        "/rear/lidar_sr: {ros__parameters: {beams: 256}}\n"
        "lidar_sr: {ros__parameters: {seed: 3}}\n"
        "/**:\n  ros__parameters: {beams: 128, seed: 1, robot_radius: 0.3, treshold: 1}\n"
    )
    values, (warning,) = launching.from_file(path, node, {})
    assert values == expected
    assert "treshold is ignored; did you mean threshold" in warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("upsample_node:\n  ros__parameters: {beams: 128}", "for the node /lidar_sr"),
        ("/**/lidar_sr:\n  ros__parameters: {beems: 128}", "did you mean beams"),
        ("/**:\n\tros__parameters: {beams: 128}", r"params.yaml.*\\t"),
        ("beams: 128", "does not stand under"),
        ("[1, 2]", "params.yaml"),
    ],
)
def test_a_bad_parameter_file_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "params.yaml").write_text(text)
    with pytest.raises(SettingError, match=cause):
        launching.from_file(path, "/lidar_sr", {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_parameter_file_means_the_same_however_it_was_saved(tmp_path, encoding):
    text = (
        "/**:\r\n  ros__parameters:\r\n    threshold: 5e-1\r\n    mount: [0, 0, 1.8, 0, 0, 3]\r\n"
    )
    (path := tmp_path / "params.yaml").write_bytes(text.encode(encoding))
    values, _ = launching.from_file(path, "/lidar_sr", {})
    assert values == {"threshold": 0.5, "mount": [0, 0, 1.8, 0, 0, 3]}
    assert {type(each) for each in values["mount"]} == {float}


def test_the_example_parameter_file_is_valid():
    values, _ = launching.from_file(ROOT / "config/mapper_and_detector.yaml", "/lidar_sr", {})
    assert len(launching.settings_of(values).outputs) == 3


def test_the_launch_files_need_no_library_but_yaml():
    program = "import sys; sys.modules['numpy'] = None; from lidar_sr_ros.ros import dds, launching"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_lists_are_read_as_launch_ros_writes_them_and_no_other_python_tag_is(tmp_path):
    lists = {"mount": (0.0, 0.0, 1.8, 0.0, 0.0, 3.14), "extra_outputs": ("topic=/a",)}
    (path := tmp_path / "launch_params").write_text(
        yaml.dump({"/lidar_sr": {"ros__parameters": lists}})
    )
    assert "!!python/tuple" in path.read_text()
    assert parameter_files.read(path) == {"/lidar_sr": {k: list(v) for k, v in lists.items()}}
    path.write_text("/**: {ros__parameters: {seed: !!python/object/apply:os.getpid []}}")
    with pytest.raises(SettingError, match="cannot read"):
        parameter_files.read(path)


def test_sections_of_one_name_merge_as_in_ros(tmp_path):
    (path := tmp_path / "params.yaml").write_text(
        "/**:\n  ros__parameters: {measured_only: true, seed: 1}\n  ros__parameters: {beams: 128}\n"
        "/**:\n  ros__parameters: {seed: 2}\n/**:\n"
    )
    assert launching.from_file(path, "/lidar_sr", {})[0] == {
        "measured_only": True,
        "seed": 2,
        "beams": 128,
    }


@pytest.mark.parametrize(
    "key", ["MEASURED_ONLY", "only_measured", "measuredOnly", "lidar_sr.measured-only", "measured"]
)
def test_a_shared_key_that_is_nearly_the_one_for_safety_is_named(key):
    assert parameter_files.lookalikes([key, "robot_radius"]) == [
        f"the shared parameter {key} is ignored; did you mean measured_only?"
    ]


@pytest.mark.parametrize(
    ("middleware", "limit", "advice"),
    [
        ("rmw_zenoh_cpp", 2**16, "rmw_zenohd"),
        ("rmw_cyclonedds_cpp", 2**22, "sysctl"),
        ("rmw_cyclonedds_cpp", 2**25, "CYCLONEDDS_URI"),
        ("", 2**22, "PROFILES_FILE"),
    ],
)
def test_the_advice_on_lost_scans_suits_the_middleware(monkeypatch, middleware, limit, advice):
    monkeypatch.setattr(dds, "_buffer_limit", lambda: limit)
    assert advice in dds.remedy({"RMW_IMPLEMENTATION": middleware})


def test_a_process_that_imports_the_executable_starts_no_node():
    program = f"import runpy; runpy.run_path({str(ROOT / 'scripts/upsample_node')!r}, run_name='__mp_main__')"
    assert subprocess.run([sys.executable, "-c", program], timeout=30).returncode == 0
