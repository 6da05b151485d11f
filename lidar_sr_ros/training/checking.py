"""After training: calibrate the confidence, and compare with the starting model on unseen scans."""

from typing import Any

import numpy as np
import torch

from lidar_sr_ros.cloud.tolerances import PHANTOM_GAP, RIGHT, RIGHT_SHARE
from lidar_sr_ros.evaluation.metrics import Truth
from lidar_sr_ros.evaluation.totals import mean_of
from lidar_sr_ros.evaluation.withholding import MAX_RANGE, MIN_RANGE, Task
from lidar_sr_ros.inference.backend import padded
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.networks import Network
from lidar_sr_ros.training.data import INPUT_BEAMS, DenseScan

_KNOTS = 41  # evenly spaced scores at which the calibration is stored
_COMPARED = {"recovered": "{:.1%}", "ghosts": "{:.2%}", "iou": "{:.3f}"}
_HEADS = "recovered", "off the surface", "iou"
_LEAST_GAIN = 0.002  # of recovered or iou, that counts as better
_GHOST_SLACK = 1.05  # times the starting model's ghosts, above which the result has more


@torch.no_grad()
def predictions(network: Network, tasks: list[Task], *, masked: bool = False) -> list[Prediction]:
    """Predict each task, with the confidence mask if `masked`.

    The scores are not yet calibrated.
    """
    network = network.for_inference()
    found = []
    for task in tasks:
        feed, crop = padded(
            {"measured": task.ranges}, network.halo, 1, closed=task.dense.grid.closed
        )
        feed["altitude"] = task.dense.altitude[None]
        inputs = {name: torch.from_numpy(each) for name, each in feed.items()}
        outputs = {k: v[0, ..., crop].numpy() for k, v in network(inputs).items()}
        mask = "confidence" if masked else "none"
        found.append(Prediction.of(mask, outputs, task.ranges, (MIN_RANGE, MAX_RANGE)))
    return found


def calibration(predicted: list[Prediction], tasks: list[Task]) -> list[float]:
    """Return the share of right points at evenly spaced scores, made to rise strictly."""
    scores = np.linspace(0, 1, _KNOTS)
    points, right = np.full(_KNOTS, 20.0), 20 * scores  # a score with few points stays as it is
    for prediction, task in zip(predicted, tasks, strict=True):
        made = Truth(task.truth, task.withheld).compare(task.cloud(prediction.masked(0)))
        knot = np.rint(task.spread_out(prediction.confidence) * (_KNOTS - 1)).astype(int)
        points += np.bincount(knot[made.new], minlength=_KNOTS)
        right += np.bincount(knot[made.right], minlength=_KNOTS)
    share = right / points
    # Where the shares fall somewhere, the mean of the rising curves above and below them.
    rising = (np.maximum.accumulate(share) + np.minimum.accumulate(share[::-1])[::-1]) / 2
    return [round(float(each), 5) for each in 0.99 * rising + 0.01 * scores]


def figures(predicted: list[Prediction], tasks: list[Task]) -> dict[str, float]:
    """Score the predictions, and return the means over the scans."""
    rows = [
        Truth(task.truth, task.withheld).compare(task.cloud(each.masked())).figures()
        for each, task in zip(predicted, tasks, strict=True)
    ]
    return mean_of(rows)


@torch.no_grad()
def drive_figures(network: Network, scans: list[DenseScan]) -> dict[str, float]:
    """Score a memory network by ranges: the shares of the truth recovered, and of its points astray."""
    network = network.for_inference()
    rows = []
    for scan in scans:
        dense = scan.range.astype(np.float32).reshape(INPUT_BEAMS, -1, scan.range.shape[1])
        measured = dense[:, 0]
        truth = dense[:, 1:]
        feed, crop = padded({**scan.images, "measured": measured}, network.halo, 1, closed=True)
        feed["altitude"] = scan.altitude.reshape(1, *dense.shape[:2])
        inputs = {name: torch.from_numpy(each) for name, each in feed.items()}
        outputs = {k: v[0, ..., crop].numpy() for k, v in network(inputs).items()}
        ranges = (
            Prediction.of("confidence", outputs, measured, (MIN_RANGE, MAX_RANGE)).masked().range
        )
        right = (ranges > 0) & (np.abs(ranges - truth) < RIGHT + RIGHT_SHARE * truth)
        astray = (ranges > 0) & (ranges < truth - PHANTOM_GAP)
        rows.append(
            {
                "recovered": right.sum() / max(int(np.count_nonzero(truth)), 1),
                "astray": astray.sum() / max(int(np.count_nonzero(ranges)), 1),
            }
        )
    return mean_of(rows)


def drive_table(drives: dict[str, dict[str, dict[str, float]]]) -> str:
    """Format a memory network's figures on the drives held out."""
    return "\n".join(
        f"On held-out {kind} drives, {when}: {each['recovered']:.1%} recovered, "
        f"{each['astray']:.2%} in free space"
        for kind, figures in drives.items()
        for when, each in figures.items()
    )


def table(verdict: dict[str, Any]) -> str:
    """Format the figures before and after training, on the scans held out."""
    beams = " or ".join(map(str, verdict["beams"]))
    lines = [
        f"On {verdict['held_out']} held-out scans, from 16 beams to {beams}:",
        " " * 26 + "".join(f"{name:>17}" for name in _HEADS),
    ]
    for mask in verdict["after"]:
        for when in (each for each in ("before", "after") if each in verdict):
            cells = (form.format(verdict[when][mask][name]) for name, form in _COMPARED.items())
            lines.append(f"{f'{when}, mask {mask}':26}" + "".join(f"{cell:>17}" for cell in cells))
    return "\n".join(lines)


def faults(verdict: dict[str, Any]) -> list[str]:
    """List the reasons to keep the starting model, judged with the first mask."""
    before, after = (next(iter(verdict[when].values())) for when in ("before", "after"))
    gains = [after[name] - before[name] for name in ("recovered", "iou")]
    found = []
    if max(gains) < _LEAST_GAIN or min(gains) < -_LEAST_GAIN:
        found.append("is no better")
    if after["ghosts"] > _GHOST_SLACK * before["ghosts"] + 1e-4:
        found.append("has more points off the surface")
    return found
