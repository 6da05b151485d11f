"""The report's pictures."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter, ScalarFormatter

from lidar_sr_ros.evaluation.judge import ANKLE
from lidar_sr_ros.evaluation.metrics import Comparison
from lidar_sr_ros.evaluation.places import Place
from lidar_sr_ros.evaluation.run import Example
from lidar_sr_ros.evaluation.variants import INPUT_ALONE, ORIGINAL
from lidar_sr_ros.memory.earlier import Source

_PLACE_SIZE, _SCAN_REACH = 16.0, 25.0  # metres
_GROUND, _FALSE = "#dde2e7", "#c4161c"
_SOURCES = {
    Source.GENERATED: ("generated", "#56b4e9"),
    Source.STANDING: ("earlier, standing", "#009e73"),
    Source.MOVING: ("earlier, moving", "#e69f00"),
    Source.MEASURED: ("measured", "#222222"),
}
_OUTCOMES = {
    "no return": "#ffffff",
    "measured or recovered": "#c9d3dc",
    "left out": "#56b4e9",
    "inexact, but on a surface": "#f0c442",
    "off the surface": "#7b3294",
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


def _from_above(axes: Axes, place: Place, shown: np.ndarray, size: float) -> None:
    """Draw some of a place's points by their source, with the ground in grey."""
    raised = place.heights > ANKLE
    groups = [(~raised, _GROUND, size)]
    groups += [
        (raised & (place.source == key), colour, size) for key, (_, colour) in _SOURCES.items()
    ]
    for chosen, colour, area in (*groups, (place.false, _FALSE, 9 * size)):
        x, y, _ = place.xyz[chosen & shown].T
        axes.scatter(x, y, area, colour, linewidths=0)
    axes.plot(0, 0, "k+")
    axes.set(xlabel="x (m)", aspect=1)


def _with_key(figure: Figure) -> Figure:
    colours = [("ground", _GROUND), *_SOURCES.values(), ("false", _FALSE)]
    keys = [Patch(color=colour, label=label) for label, colour in colours]
    figure.legend(handles=keys, loc="outside lower center", ncols=6, frameon=False)
    return figure


def _usual_reach(place: Place) -> float:
    return float(np.percentile(np.linalg.norm(place.xyz, axis=1), 90))


def scan(place: Place) -> Figure:
    """Draw one scan from above: the input, and beside it the upsampled cloud."""
    figure = _figure(5.6)
    reach = min(_usual_reach(place), _SCAN_REACH)
    parts = {"Input": place.source == Source.MEASURED, "Upsampled": np.ones(len(place.xyz), bool)}
    for axes, (title, shown) in zip(figure.subplots(1, 2), parts.items(), strict=True):
        _from_above(axes, place, shown, 0.7)
        axes.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach))
    return _with_key(figure)


def places(worst: list[Place]) -> Figure:
    """Draw the surroundings of each scan's largest false obstacle, or else of a false point."""
    figure = _figure(4.7)
    for axes, place in zip(figure.subplots(1, len(worst), squeeze=False)[0], worst, strict=True):
        centres = [(each["x"], each["y"]) for each in place.obstacles]
        x, y = next(iter([*centres, *place.xyz[place.false, :2], (0, 0)]))
        half = min(_PLACE_SIZE / 2, _usual_reach(place))
        _from_above(axes, place, np.ones(len(place.xyz), bool), 1.3)
        axes.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
        title = f"{place.name[-32:]}\n{place.false.sum()} false points".replace("$", r"\$")
        axes.set_title(title, fontsize=10)
    return _with_key(figure)


def _numbers(values: list[float | None]) -> np.ndarray:
    return np.array(values, float)


def by_distance(methods: dict[str, Any]) -> Figure:
    """Plot each method's figures in bands of range."""
    figure = _figure(3.6)
    titles = {
        "recovered": "Recovered",
        "ghosts": "Off the surface",
        "error": "Mean range error (m)",
    }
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
    trade.set(title="What each threshold gives", xlabel="off the surface", ylabel="recovered")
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
        color=_OUTCOMES["off the surface"],
        label="of these, off the surface",
    )
    meaning.set(title="What a confidence means here", xlabel="confidence", ylim=(0, 1))
    for axes in (trade, meaning):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure
