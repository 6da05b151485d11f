from dataclasses import replace

import numpy as np
import pytest
from support import generated, scan

pytest.importorskip("flwr")
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from lidar_sr_ros import Upsampler
from lidar_sr_ros.errors import FleetError, SettingError
from lidar_sr_ros.federation import server
from lidar_sr_ros.federation.local import LocalGrid, vehicles
from lidar_sr_ros.federation.plan import Plan, SimulatedFleet
from lidar_sr_ros.federation.vehicle import BY_SCALE, COUNT, FAILED, Vehicle, client_app
from lidar_sr_ros.inference.migration import RETIRED
from lidar_sr_ros.inference.model import Model
from lidar_sr_ros.training.data import DenseScan
from lidar_sr_ros.training.recipe import ARCHITECTURES, ON_DRIVES

PLAN = Plan(rounds=1, steps=1, scales=(4,), batch=2, columns=16)
ALTITUDE = np.linspace(16, -16, 64)
STREET = DenseScan(
    scan(ALTITUDE, 64)["range"].astype("f4") / 1000, np.radians(ALTITUDE), np.zeros((64, 64))
)


def answering(change, count=1):
    """A vehicle that returns the server's weights, changed."""
    app = ClientApp()

    @app.train()
    def answer(message, context):
        weights = change(message.content["arrays"].to_torch_state_dict())
        content = {
            "arrays": ArrayRecord(weights),
            "metrics": MetricRecord({COUNT: count, BY_SCALE: [1]}),
        }
        return Message(RecordDict(content), reply_to=message)

    return app


def plus(number):
    return lambda weights: {name: each + number for name, each in weights.items()}


def alphas_gain(*apps):
    run = server.open_run(PLAN, None, "")
    server.federate(LocalGrid(list(apps)), PLAN, run, 60, lambda: None)
    return run.weights["alpha"].item() - 1.6


def test_the_average_is_weighted_by_scans():
    assert alphas_gain(answering(plus(1), 300), answering(plus(5), 100)) == pytest.approx(2)


@pytest.mark.parametrize(
    "bad",
    [
        answering(plus(np.nan)),
        answering(plus(1e30)),
        answering(lambda w: w | {"alpha": torch.ones(2)}),
        answering(lambda w: w | {"alpha": torch.tensor(1)}),
        answering(lambda w: w | {"more": torch.ones(2)}),
        answering(lambda w: dict(list(w.items())[1:])),
        *(answering(plus(5), count) for count in (0, -1, 10**9, float("nan"), [1])),
        client_app(Vehicle([], [])),
    ],
)
def test_an_unsound_answer_does_not_spoil_the_round(bad):
    assert alphas_gain(bad, answering(plus(1))) == pytest.approx(1)
    with pytest.raises(FleetError, match="no vehicle gave a sound answer"):
        alphas_gain(bad)


def test_only_weights_and_counts_leave_a_vehicle():
    class Tapped(LocalGrid):
        def send_and_receive(self, messages, **options):
            replies.extend(super().send_and_receive(messages, **options))
            return replies

    replies, run = [], server.open_run(PLAN, None, "")
    before = {name: each.clone() for name, each in run.weights.items()}
    grid = Tapped([client_app(Vehicle([], [[STREET] * 7])), client_app(Vehicle([], []))])
    server.federate(grid, replace(PLAN, scales=(4, 8)), run, 60, lambda: None)
    sound, failed = replies
    assert run.scales == [4]
    assert set(sound.content) == {"arrays", "metrics"}
    assert dict(sound.content["metrics"]) == {COUNT: 7, BY_SCALE: [7, 0]}
    sent = sound.content["arrays"].to_torch_state_dict()
    assert {k: v.shape for k, v in sent.items()} == {k: v.shape for k, v in before.items()}
    assert 0 < max((sent[k] - before[k]).abs().max() for k in sent) < 0.1
    assert (failed.has_content(), failed.error.reason) == (False, FAILED)


@pytest.mark.parametrize("architecture", [each for each in ARCHITECTURES if each not in RETIRED])
def test_every_architecture_can_be_federated(architecture):
    scales = (2, 4, 8, 16) if architecture in ON_DRIVES else (4,)
    plan = Plan(architecture, rounds=1, steps=1, scales=scales, batch=2, columns=16)
    run = server.open_run(plan, None, "")
    before = torch.cat([each.flatten() for each in run.weights.values()])
    simulated = (
        vehicles(SimulatedFleet(clients=1, scans=1), plan, run.network().evidence)
        if architecture in ON_DRIVES
        else []
    )
    grid = LocalGrid([client_app(*simulated or [Vehicle([STREET], [])])])
    server.federate(grid, plan, run, 60, lambda: None)
    after = torch.cat([each.flatten() for each in run.network().parameters()])
    assert after.isfinite().all()
    assert not torch.equal(before, torch.cat([each.flatten() for each in run.weights.values()]))


@pytest.mark.parametrize(
    "config",
    [
        {"batch": 1024, "columns": 4096},
        {"data": ["/home"]},
        {"architecture": "os.system"},
        {"steps": 10**9},
    ],
)
def test_a_vehicle_takes_only_bounded_settings(config):
    LocalGrid([])
    arrays = ArrayRecord(server.open_run(PLAN, None, "").weights)
    content = RecordDict(
        {"arrays": arrays, "config": ConfigRecord({"scales": [4], "steps": 1} | config)}
    )
    reply = Vehicle([STREET], []).answer(Message(content, 1, "train"), longest=0.1)
    assert reply.has_error() == ("steps" not in config)


def test_simulate_writes_an_ordinary_model(cli, tmp_path):
    out = tmp_path / "fleet.onnx"
    words = "federate", "simulate", "--from", "fast", "--rounds", 2, "--steps", 1, "--scans", 2
    status, printed = cli(*words, "--clients", 2, "--scales", 4, "--out", out)
    assert status == 0, printed
    assert "round 2 of 2: 2 of 2 vehicles" in printed
    assert generated(Upsampler(model=out)(scan())).sum() > 10_000
    assert (
        Model.load(str(out)).card.training[-1]["command"].startswith("lidar-sr federate simulate")
    )
    with pytest.raises(SettingError, match="repeat those options"):
        server.open_run(PLAN, out.with_suffix(".ckpt"), "another")
