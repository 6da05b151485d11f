"""The report's pictures."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter, ScalarFormatter
from scipy.spatial import cKDTree

from lidar_sr_ros.cloud.tolerances import PHANTOM_REACH
from lidar_sr_ros.evaluation.later_scans import Place
from lidar_sr_ros.evaluation.metrics import Comparison
from lidar_sr_ros.evaluation.run import Example
from lidar_sr_ros.evaluation.variants import INPUT_ALONE, ORIGINAL

_PLACE_SIZE = 16.0  # metres
_OUTCOMES = {
    "no return": "#ffffff",
    "measured or recovered": "#c9d3dc",
    "left out": "#56b4e9",
    "inexact, but on a surface": "#f0c442",
    "ghost": "#c4161c",
}


def _figure(height: float) -> Figure:
    return Figure((11, height), layout="constrained")


def _outcomes(each: Comparison) -> np.ndarray:
    cases = [each.ghosts, each.new & ~each.right, each.wanted & ~each.new, each.range > 0]
    return np.select(cases, [4, 3, 2, 1])


def images(example: Example) -> Figure:
    """Draw the range images, and what became of each pixel."""
    ours = example.ours
    figure = _figure(7.5)
    panels = figure.subplots(5)
    truth = ours.truth
    near, far = np.percentile(truth.range[truth.range > 0], [1, 99])
    scale = LogNorm(near, far, clip=True)
    ranges = {"Input": truth.range * ~truth.withheld, "Upsampled": ours.range, "Truth": truth.range}
    for axes, (title, image) in zip(panels, ranges.items(), strict=False):
        shown = axes.imshow(
            np.ma.masked_equal(image, 0),
            colormaps["turbo"],
            scale,
            aspect="auto",
            interpolation="nearest",
        )
        axes.set(ylabel=title, xticks=[], yticks=[])
    bar = figure.colorbar(
        shown, ax=panels[:3], label="range (m)", pad=0.01, format=ScalarFormatter()
    )
    bar.set_ticks([each for each in (1, 2, 5, 10, 20, 50) if near <= each <= far])
    bar.minorticks_off()
    colours = ListedColormap(list(_OUTCOMES.values()))
    for axes, title, each in (
        (panels[3], "Errors", ours),
        (panels[4], "Errors of\nbilinear", example.interpolated),
    ):
        axes.imshow(
            _outcomes(each), colours, vmin=0, vmax=4, aspect="auto", interpolation="nearest"
        )
        axes.set(ylabel=title, xticks=[], yticks=[])
    keys = [
        Patch(facecolor=colour, edgecolor="grey", label=name) for name, colour in _OUTCOMES.items()
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    return figure


def views(each: Comparison) -> Figure:
    """Draw the points near the sensor, from above and from the side."""
    figure = _figure(5.2)
    near = (each.range > 0) & (each.range < PHANTOM_REACH)
    groups = (
        ("generated", near & each.new, "#56b4e9", 0.5),
        ("measured", near & ~each.new, "#222222", 0.5),
        ("phantom", each.phantoms, _OUTCOMES["ghost"], 9),
    )
    for axes, title, up in zip(
        figure.subplots(1, 2), ("From above", "From the side"), (1, 2), strict=True
    ):
        for label, chosen, colour, size in groups:
            axes.scatter(
                each.xyz[chosen][:, 0],
                each.xyz[chosen][:, up],
                size,
                colour,
                linewidths=0,
                label=label,
            )
        axes.plot(0, 0, "k+", label="sensor")
        axes.set(title=title, xlabel="x (m)", ylabel=f"{'xyz'[up]} (m)")
        axes.set_aspect("equal", "datalim")
    axes.legend(handles=[Patch(color=colour, label=label) for label, _, colour, _ in groups])
    return figure


def places(worst: list[Place]) -> Figure:
    """Draw the surroundings of each scan's thickest cluster of points in free space, from above."""
    figure = _figure(4.3)
    for axes, place in zip(figure.subplots(1, len(worst), squeeze=False)[0], worst, strict=True):
        trails = place.trails[:, :2]
        centre = np.zeros(2)
        if len(trails):
            centre = trails[
                cKDTree(trails).query_ball_point(trails, 1, return_length=True).argmax()
            ]
        groups = (
            ("generated", place.added, "#56b4e9", 1),
            ("measured", place.measured, "#222222", 1),
            ("in free space", trails, _OUTCOMES["ghost"], 12),
        )
        for _, points, colour, size in groups:
            axes.scatter(points[:, 0], points[:, 1], size, colour, linewidths=0)
        half = min(_PLACE_SIZE / 2, np.percentile(np.linalg.norm(place.measured, axis=1), 90))
        title = f"{place.name[-32:]}\n{len(trails)} points in free space".replace("$", r"\$")
        axes.set(
            xlim=(centre[0] - half, centre[0] + half),
            ylim=(centre[1] - half, centre[1] + half),
            xlabel="x (m)",
            aspect=1,
        )
        axes.set_title(title, fontsize=10)
    keys = [Patch(color=colour, label=label) for label, _, colour, _ in groups]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _numbers(values: list[float | None]) -> np.ndarray:
    return np.array(values, float)


def by_distance(methods: dict[str, Any]) -> Figure:
    """Plot each method's figures in bands of range."""
    figure = _figure(3.6)
    titles = {"recovered": "Recovered", "ghosts": "Ghosts", "error": "Mean range error (m)"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name, method in methods.items():
            edges = method["by_distance"]["edges"]
            if name != INPUT_ALONE:
                bands = [f"{low}-{high}" for low, high in pairwise(edges)]
                axes.plot(
                    bands,
                    _numbers(method["by_distance"][key]),
                    "o-",
                    label=name.replace("$", r"\$"),
                )
        axes.set(title=title, xlabel="range (m)", ylim=(0, None))
        if key != "error":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def paths(source: dict[str, Any]) -> Figure:
    """Plot KISS-ICP's path on each variant, and its distance from the path on the original."""
    figure = _figure(4.2)
    true = np.array(source["variants"][ORIGINAL]["path"])
    above, apart = figure.subplots(1, 2)
    for name, variant in source["variants"].items():
        path = np.array(variant["path"])
        style = "k--" if name == ORIGINAL else "-"
        above.plot(path[:, 0], path[:, 1], style, label=name.replace("$", r"\$"))
        apart.plot(np.linalg.norm(path - true, axis=1), style)
    above.set(title="From above", xlabel="x (m)", ylabel="y (m)")
    above.set_aspect("equal", "datalim")
    apart.set(title="Distance from the original's path", xlabel="scan", ylabel="m")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def confidence(figures: dict[str, Any]) -> Figure:
    """Plot the trade that the threshold makes, and what a confidence turns out to mean."""
    figure = _figure(3.9)
    thresholds = _numbers(figures["thresholds"])
    trade, meaning = figure.subplots(1, 2)
    ghosts = _numbers(figures["ghosts"])
    recovered = _numbers(figures["recovered"])
    trade.plot(ghosts, recovered, ".-")
    for index in range(2, len(thresholds), 2):
        trade.annotate(
            f"{thresholds[index]:.1f}",
            (ghosts[index], recovered[index]),
            (4, -11),
            textcoords="offset points",
        )
    for value, marker, label in (
        (figures["in_use"], "s", "in use"),
        (figures["suggested"], "*", "suggested"),
    ):
        if value is not None:
            at = (np.interp(value, thresholds, each) for each in (ghosts, recovered))
            trade.plot(*at, marker, markersize=11, label=f"{label}: {value:g}")
    trade.set(title="What each threshold gives", xlabel="ghosts", ylabel="recovered")
    trade.xaxis.set_major_formatter(PercentFormatter(1))
    middles = thresholds + 0.025
    calibration = figures["calibration"]
    meaning.bar(
        middles,
        _numbers(calibration["points"]) / max(sum(calibration["points"]), 1),
        0.045,
        color="#c9d3dc",
        label="share of all points",
    )
    meaning.plot((0, 1), (0, 1), ":", color="grey", label="right, if calibrated")
    meaning.plot(middles, _numbers(calibration["right"]), ".-", label="of these, right")
    meaning.plot(
        middles,
        _numbers(calibration["ghosts"]),
        ".-",
        color=_OUTCOMES["ghost"],
        label="of these, ghosts",
    )
    meaning.set(title="What a confidence means here", xlabel="confidence", ylim=(0, 1))
    for axes in (trade, meaning):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure
