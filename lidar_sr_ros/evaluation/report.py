"""An evaluation in words: for the terminal, and as one self-contained page."""

import base64
import io
import textwrap
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from lidar_sr_ros.evaluation import plots
from lidar_sr_ros.evaluation.run import Evaluation
from lidar_sr_ros.inference.classical import METHODS

FORMATS = {
    **dict.fromkeys(("recovered", "ghosts"), "{:.1%}"),
    **dict.fromkeys(("iou", "precision", "recall", "f1"), "{:.3f}"),
    **dict.fromkeys(("chamfer", "mae"), "{:.2f}"),
    **dict.fromkeys(("mse", "psnr"), "{:.1f}"),
    **dict.fromkeys(("ssim", "epi"), "{:.3f}"),
}
_DRIFT = {"centimetres": "{:.2f}", "degrees": "{:.3f}", "end_metres": "{:.2f}"}
_JUDGED = {
    "standing": "{:.0%}",
    "moving": "{:.0%}",
    "false_points": "{:.0f}",
    "left_behind": "{:.0f}",
}
_HEADS = "standing covered", "moving covered", "false points", "of those, left behind"
_BOXES = {"boxes": "{}"} | dict.fromkeys(
    ("precision", "recall", "f1", "ap_50", "ap_70", "centre_error"), "{:.2f}"
)
Cells = dict[str, dict[str, str]]


def _formatted(values: dict[str, Any], forms: dict[str, str]) -> dict[str, str]:
    return {k: "-" if values[k] is None else form.format(values[k]) for k, form in forms.items()}


def _cells(figures: dict[str, Any]) -> Cells:
    return {name: _formatted(each["mean"], FORMATS) for name, each in figures["methods"].items()}


def _task(figures: dict[str, Any]) -> str:
    kept, restored = figures["kept_beams"], figures["restored_beams"]
    done = (
        f"{len(figures['scans'])} scans were thinned from {restored} beams to {kept}, upsampled, "
    )
    done += "and compared with the beams withheld."
    for cause, count in figures["without_memory"].items():
        done += f" For {count} of them the memory could not be used: {cause}."
    if figures["real_task"]:
        return done
    return (
        f"The recording has only {restored} beams, so every other one was withheld. {done} "
        "That is another task than going from 16 beams to 64: take the figures as a rough guide only."
    )


def _advice(figures: dict[str, Any]) -> str:
    trade = figures["confidence"]
    limit = f"{100 * figures['options']['ghost_limit']:g}%"
    if not trade:
        return "No threshold is suggested: the first method does not use the confidence mask."
    if not figures["real_task"]:
        return "No threshold is suggested: that needs a recording with 64 beams or more."
    if trade["suggested"] is None:
        return f"No threshold keeps the points off the surface within {limit} on this data."
    at = trade["thresholds"].index(trade["suggested"])
    return (
        f"Suggested threshold: {trade['suggested']:g}, the lowest that keeps the points off the "
        f"surface within {limit}. It recovers {trade['recovered'][at]:.0%}."
    )


def _judged(figures: dict[str, Any]) -> Cells:
    rows = figures["later_scans"] or figures["withheld_beams"]
    return {name: _formatted(each, _JUDGED) for name, each in rows.items()}


def _drift(figures: dict[str, Any]) -> Cells:
    means = figures["odometry"]["mean"] if figures["odometry"] else {}
    return {name: _formatted(each, _DRIFT) for name, each in means.items()}


def _boxes(figures: dict[str, Any]) -> Cells:
    rows = figures["detection"]["rows"] if figures["detection"] else []
    return {f"{each['class']}: {each['variant']}": _formatted(each, _BOXES) for each in rows}


def _table(cells: Cells) -> list[str]:
    rows = {"": {key: key for key in next(iter(cells.values()))}} | cells
    width = max(map(len, rows))
    return [
        name.ljust(width) + "".join(cell.rjust(max(len(key), 6) + 2) for key, cell in row.items())
        for name, row in rows.items()
    ]


def text(figures: dict[str, Any]) -> str:
    """Write the verdict and its table for a terminal, and any table that an option asked for."""
    words = (figures["verdict"][key] for key in ("text", "advice", "basis"))
    lines = [textwrap.fill(each, 100, break_on_hyphens=False) + "\n" for each in words if each]
    rows = {
        name: dict(zip(_HEADS, cells.values(), strict=True))
        for name, cells in _judged(figures).items()
        if name not in METHODS or name in figures["options"]["models"]
    }
    lines += _table(rows)
    if figures["odometry"]:
        title = (
            "KISS-ICP's drift over five scans, and at the end, against its path on the original:"
        )
        lines += ["", title, *_table(_drift(figures))]
    if found := figures["detection"]:
        title = f"The detector's boxes in {found['scans']} scans, against {found['against']}:"
        lines += [
            "",
            title,
            *(_table(_boxes(figures)) if found["rows"] else ["There is no box to compare with."]),
        ]
    return "\n".join(lines)


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def page(evaluation: Evaluation) -> str:
    """Write the report as HTML that needs no other file."""
    figures = evaluation.figures
    trade = evaluation.figures["confidence"]
    drives = figures["odometry"]["sources"] if figures["odometry"] else []
    templates = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        figures=figures,
        cells=_cells(figures),
        judged=_judged(figures),
        places=_embedded(plots.places(evaluation.worst)),
        shown=evaluation.shown.name,
        scan=_embedded(plots.scan(evaluation.shown)),
        task=_task(figures),
        advice=_advice(figures),
        first=evaluation.first.name,
        images=_embedded(plots.images(evaluation.first)),
        distance=_embedded(plots.by_distance(figures["methods"])),
        confidence=trade and _embedded(plots.confidence(trade)),
        drift=_drift(figures),
        paths={each["name"]: _embedded(plots.paths(each)) for each in drives},
        boxes=_boxes(figures),
    )
