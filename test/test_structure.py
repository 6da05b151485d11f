"""No import runs against the arrows of docs/design.md."""

import ast

import pytest
from support import ROOT

PARTS = {each.name for each in (ROOT / "lidar_sr_ros").iterdir() if (each / "__init__.py").exists()}
PIPELINE = {"support", "cloud", "sensor", "memory", "inference", "rig", "output"}
SENSOR = {"support", "cloud", "sensor"}
MAY_USE = {
    "support": set(),
    "cloud": {"support"},
    "sensor": {"support", "cloud"},
    "memory": SENSOR,
    "rig": SENSOR | {"memory"},
    "networks": SENSOR | {"memory"},
    "inference": SENSOR | {"memory", "networks"},
    "output": PIPELINE,
    "recordings": SENSOR | {"memory"},
    "simulation": SENSOR,
    "ros": PIPELINE,
    "evaluation": PIPELINE | {"recordings"},
    "training": PIPELINE | {"recordings", "networks", "simulation", "evaluation"},
    "federation": PARTS - {"ros", "experiments", "cli"},
}


@pytest.mark.parametrize("part", MAY_USE)
def test_a_part_uses_only_those_below_it(part):
    trees = [ast.parse(each.read_text()) for each in (ROOT / "lidar_sr_ros" / part).rglob("*.py")]
    names = [n.module for tree in trees for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    used = {name.split(".")[1] for name in names if name.startswith("lidar_sr_ros.")}
    assert used & PARTS <= MAY_USE[part] | {part}
