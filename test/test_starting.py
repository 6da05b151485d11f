"""The pipeline starts whatever state its cache is in, in any process, and survives random clouds."""

import ast
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from driving import DETECTOR, START, TICK, dense_scan
from support import ROOT, scan

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.errors import DeviceError, GeometryError
from lidar_sr_ros.support.startup import some_home

# A loop of sensor/reproject.py that has `moved` of cloud/motion.py inside it.
PROGRAM = """from pathlib import Path

import numpy as np
from lidar_sr_ros.sensor.reproject import transformed
print(transformed(np.ones((3, 1), np.float32), np.eye(4))[0, 0], len(transformed.stats.cache_hits))
"""


def started(folder, **environment):
    """The loop's result, and whether its code came from a cache."""
    environment = {k: v for k, v in (os.environ | environment).items() if v}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder, env=environment)
    return float(printed.split()[0]), bool(int(printed.split()[1]))


def test_cached_code_is_used_only_while_it_is_whole_and_all_its_source_is_the_same(tmp_path):
    shutil.copytree(ROOT / "lidar_sr_ros", tmp_path / "lidar_sr_ros")
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [started(tmp_path, **cache) for _ in range(2)] == [(1, False), (1, True)]

    (file,) = (tmp_path / "cache/lidar_sr_ros").iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:3000] + bytes(200) + whole[3200:]):
        file.write_bytes(damaged)
        assert started(tmp_path, **cache) == (1, False)

    motion = tmp_path / "lidar_sr_ros/cloud/motion.py"
    motion.write_text(motion.read_text().replace("+ pose[0, 3],", "+ pose[0, 3] + 1,"))
    assert [started(tmp_path, **cache) for _ in range(2)] == [(2, False), (2, True)]
    assert len(list(file.parent.iterdir())) == 1


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert started(ROOT, NUMBA_CACHE_DIR=str(tmp_path / "file/cache"), HOME="") == (1, False)


@pytest.mark.parametrize("settings", [DETECTOR, {"mask": "none", "layout": "autoware-aedt"}])
def test_after_the_warm_up_no_scan_compiles_anything(settings):
    program = f"""
import gc, numba, numpy as np
from driving import START, TICK, dense_scan
from lidar_sr_ros import Upsampler
from lidar_sr_ros.experiments.drive import endless_avenue
from sensor.test_vehicle_clouds import bare, deskewed, fired, moved, overlapping

def loaded():
    loops = (each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher)
    return {{(each.__name__, str(kinds)) for each in loops for kinds in each.signatures}}

upsampler = Upsampler(**{settings!r})
before = loaded()
forms = np.copy, np.transpose, fired, deskewed(6), moved(0, 0, 0, np.pi, 0, 0)
for form in (*forms, lambda p: bare(moved(1, 0, 2, 0, 0.1, 0)(p)), lambda p: fired(overlapping(p))):
    upsampler.reset()
    for index in range(4):
        points = np.ascontiguousarray(form(dense_scan(index)[::4]))
        points.flags.writeable = False
        upsampler.process(points, START + index * TICK)
upsampler.reset()
for index, points in enumerate(endless_avenue(30)):
    upsampler.process(points, START + index * TICK)
print(sorted(loaded() - before))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT / "test") == b"[]\n"


@pytest.mark.usefixtures("clean")
def test_a_start_from_the_cache_loads_neither_numbas_compiler_nor_blas():
    program = "import sys, lidar_sr_ros; lidar_sr_ros.Upsampler(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "numba" in loaded
    assert not {"numba.np.arraymath", "scipy.linalg"} & set(loaded)


def driven(upsampler, first, last):
    results = [upsampler.process(dense_scan(i)[::4], START + i * TICK) for i in range(first, last)]
    return results[-1].status, results[-1].cloud.points.tobytes()


def in_a_fork(work):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(work()), daemon=True)
    child.start()
    assert ours.poll(120), "the child hangs"
    return ours.recv()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_and_a_pickle_go_on_with_the_drive_as_the_original_does():
    upsampler = Upsampler()
    upsampler.add_pose(START, np.eye(4))
    driven(upsampler, 0, 3)
    forked = in_a_fork(lambda: driven(upsampler, 3, 5))
    pickled = driven(pickle.loads(pickle.dumps(upsampler)), 3, 5)
    assert forked == pickled == driven(upsampler, 3, 5)
    assert forked[0] is Status.OK


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_device_that_cannot_follow_a_fork_says_so():
    pytest.importorskip("torch")
    upsampler = Upsampler(backend="torch", device="cpu", memory=0)

    def refusal():
        with pytest.raises(DeviceError) as raised:
            upsampler(scan())
        return str(raised.value)

    assert "cannot be used after a fork" in in_a_fork(refusal)


def test_after_a_reset_nothing_is_left_of_noise_or_of_an_inverted_scan(clean):
    upsampler = Upsampler()
    for seed in range(4):
        with pytest.raises(GeometryError):
            upsampler(np.random.default_rng(seed).normal(0, 9, (900, 3)))
    upsampler.reset()
    points = clean[0].copy()
    points["z"] += 1.5
    np.testing.assert_array_equal(
        upsampler(points)["confidence"], Upsampler()(points)["confidence"]
    )
    points["z"] *= -1
    upsampler(points)
    upsampler.reset()
    assert upsampler(clean[0]).tobytes() == clean[1].tobytes()


def test_random_clouds_stay_within_every_arrays_bounds():
    command = [sys.executable, ROOT / "test/random_clouds.py", "1000"]
    printed = subprocess.check_output(
        command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, text=True
    )
    outcomes = ast.literal_eval(printed)
    assert min(outcomes[name] for name in ("OK", "unfit", "FEATURELESS")) > 20


def test_a_user_without_a_home_is_lent_one(monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with some_home():
        (home := Path.home()).joinpath("settings").touch()
    assert not home.exists()
