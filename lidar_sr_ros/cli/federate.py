"""Train across a fleet that shares weights, and no scans."""

import argparse
import shlex
from functools import partial
from pathlib import Path

from lidar_sr_ros.cli import export
from lidar_sr_ros.cli.arguments import (
    add_options,
    add_overwrite,
    check_new,
    given_options,
    read_options,
)
from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.federation import plan as plans
from lidar_sr_ros.federation.plan import Listener, Plan, SimulatedFleet, VehicleLimits
from lidar_sr_ros.training.recipe import ON_DRIVES, TUNING, Recipe


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's own commands."""
    commands = parser.add_subparsers(dest="part", required=True)
    simulate, keys, serve, join = (
        commands.add_parser(name, help=part.__doc__, description=part.__doc__)
        for name, part in _PARTS.items()
    )
    keys.add_argument("folder", type=Path, help="Where to write them")
    keys.add_argument("--vehicles", nargs="+", required=True, help="Names of the vehicles to add")
    keys.add_argument("--hosts", nargs="+", default=[], help="Names or addresses of the server")
    serve.add_argument("keys", type=Path, help="The server's folder of `federate keys`")
    join.add_argument("keys", type=Path, help="This vehicle's folder of `federate keys`")
    join.add_argument("--server", default=f"127.0.0.1:{Listener.port}", help="HOST:PORT")
    add_options(join, SimulatedFleet, "scans", "topic", "metadata", "most_scans")
    add_options(join, Recipe, "data")
    add_options(join, VehicleLimits)
    for each, own in ((simulate, SimulatedFleet), (serve, Listener)):
        each.add_argument(
            "--out",
            type=Path,
            default=Path("fleet.onnx"),
            help="Model file; its checkpoint lies beside it",
        )
        each.add_argument("--preset", choices=("paper",), help="The federated paper's settings")
        add_overwrite(each)
        add_options(each, own)
        add_options(each, Plan)


def _plan(args: argparse.Namespace) -> Plan:
    given = given_options(args, Plan)
    preset = dict(plans.PAPER_SETTINGS if args.preset else {})
    if given.keys() & {"steps", "seconds"}:
        preset.pop("epochs", None)
    if "start" in given:
        preset.pop("architecture", None)
    check_new(args.out, ".onnx", args)
    return Plan.asked(preset | given)


def _simulate(args: argparse.Namespace) -> None:
    """Run a whole fleet on this machine. The same command resumes."""
    plan = _plan(args)
    given = given_options(args, SimulatedFleet)
    path = args.out.with_suffix(".ckpt")
    if "data" in given and given.setdefault("clients", len(given["data"])) != len(given["data"]):
        raise SettingError("--clients must be the number of recordings, or be left out")
    simulated = SimulatedFleet.from_mapping(
        (plans.PAPER_FLEET if args.preset and "data" not in given else {}) | given
    )
    from lidar_sr_ros.federation import local, server

    words = ["lidar-sr", "federate", "simulate", *plan.words(), *simulated.words()]
    run = server.open_run(plan, path, shlex.join(words))
    if run.step < plan.rounds:
        fleet = local.vehicles(simulated, plan, run.network().evidence)
        local.simulate(fleet, plan, run, partial(run.save, path))
    server.finish(run, path)
    export.write(run, args.out)


def _keys(args: argparse.Namespace) -> None:
    """Make the server's certificate and the vehicles' keys, or add vehicles."""
    from lidar_sr_ros.federation import keys

    keys.make(args.folder, args.hosts, args.vehicles)
    print(f"keep {args.folder / keys.SERVER} on the server; move each other folder to its vehicle")


def _serve(args: argparse.Namespace) -> None:
    """Run the SuperLink and the rounds, and write the model. The same command resumes."""
    plan = _plan(args)
    path = args.out.with_suffix(".ckpt")
    listener = Listener.from_mapping(
        (plans.PAPER_TIMEOUT if args.preset else {}) | given_options(args, Listener)
    )
    if plan.architecture in ON_DRIVES:
        raise SettingError("the memory network cannot learn from vehicles' recordings")
    if not (plan.steps or plan.epochs) and listener.timeout < plan.seconds + 10:
        raise SettingError("--timeout must be at least 10 more than --seconds")
    from lidar_sr_ros.federation import server, serving

    run = server.open_run(plan, path, shlex.join(["lidar-sr", "federate", "serve", *plan.words()]))
    if run.step < plan.rounds:
        run = serving.serve(args.keys, listener, plan, run, path)
    server.finish(run, path)
    export.write(run, args.out)


def _join(args: argparse.Namespace) -> None:
    """Train for a server whenever it asks, until interrupted."""
    recipe = Recipe(**TUNING | given_options(args, Recipe))
    if not recipe.data:
        raise SettingError("a vehicle needs --data: its recordings")
    from lidar_sr_ros.federation import joining

    joining.join(args.keys, args.server, recipe, read_options(args, VehicleLimits).most_seconds)


_PARTS = {"simulate": _simulate, "keys": _keys, "serve": _serve, "join": _join}


def run(args: argparse.Namespace) -> None:
    """Run the part of `federate` that was named."""
    _PARTS[args.part](args)
