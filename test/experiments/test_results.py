"""The command that writes the manual's figures."""

import json

import numpy as np
import pytest
from driving import ALTITUDE, BOXES, dense_scan, still
from support import ROOT, xyz

pytest.importorskip("shapely")
pytest.importorskip("pypatchworkpp")

CALIBRATION = """P2: 700 0 620 0 0 700 190 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""
LABELS = """Car 0 0 0 0 100 50 200 1.5 1.8 4 2 1.8 12 1.5708
Pedestrian 0 0 0 0 100 50 200 1.8 0.8 0.4 -1.5 1.8 17.2 1.5708
"""
# It sees the car only in a cloud with more points than the 16 beams have.
DETECTOR = "def detect(p): return [(12, -2, -1.05, 4, 1.8, 1.5, 0, 'Car', 1)] * (len(p) > 9000)"


def test_each_part_goes_into_the_one_file(cli, tmp_path):
    drive = tmp_path / "drive"
    (drive / "label_2").mkdir(parents=True)
    things = ((10, -2.9, -1.8), (14, -1.1, -0.3)), ((17, 1.1, -1.8), (17.4, 1.9, 0))
    ranges = np.nan_to_num(np.linalg.norm(xyz(dense_scan(0, still, [*BOXES, *things])), axis=-1))
    ranges = np.roll(ranges, len(ranges.T) // 2, 1)  # a stored image begins behind the sensor
    for index in range(11):
        np.savez(drive / f"{index:02}.npz", range_mm=1000 * ranges, altitude_deg=ALTITUDE)
    (drive / "calib.txt").write_text(CALIBRATION)
    (drive / "label_2/10.txt").write_text(LABELS)
    (tmp_path / "cars.py").write_text(DETECTOR)

    out = "--out", tmp_path / "results.json"
    functions = {
        "detection": f"{tmp_path}/cars.py:detect",
        "clustering": ROOT / "examples/clustering.py",
    }
    for part, function in functions.items():
        status, printed = cli("results", part, drive, "--detector", function, *out)
        assert status == 0, printed
    results = json.loads(out[1].read_text())
    precision = results["detection"]["all"]["figures"]["ap"]
    assert precision["input_alone, 1.35"] == precision["input_alone, 2"] == [0, 0]
    assert precision["upsampled, 1.35"] == precision["64 beams"] == [1, 1]
    found = results["clustering"]["all"]["figures"]["found"]
    assert (found["input_alone, 1.35"]["example"], found["upsampled, 1.35"]["example"]) == (0, 1)

    out[1].write_text("notes")
    assert "is no results file" in cli("results", "speed", drive, *out)[1]
