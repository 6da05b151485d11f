"""The tables of the README and of docs/results.md, from docs/results.json. Run it to update them."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESULTS = json.loads((ROOT / "docs/results.json").read_text())
SETS, JUDGES = ("parked", "moving"), ("Point-GNN", "PointPillars")
LAYOUTS = {
    "The 16 beams": "input alone",
    "A pile": "pile",
    "`bilinear`": "bilinear",
    "One scan, with `memory` 0": "fast, memory 0",
    "The default layout": "fast",
    "A detector's layout": "fast, for detectors",
}


def figures(part, name="all"):
    return RESULTS[part][name]["figures"]


def table(head, rows):
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def detection(degrees):
    variants = *(f"{each}, {degrees}" for each in ("input_alone", "pile", "upsampled")), "64 beams"
    for cars in SETS:
        for judge in JUDGES:
            ap = figures("detection", f"{cars}, {judge}")["ap"]
            cells = ("{:.2f} / {:.2f}".format(*ap[each]) for each in variants)
            yield f"{cars.capitalize()} cars, {judge}", *cells


def headline():
    false = [
        (
            f"False points a scan, {cars} cars' drives",
            *(
                f"{figures('surfaces', cars)[each]['false_points']:,.0f}"
                for each in ("input alone", "pile", "fast, for detectors")
            ),
            "0",
        )
        for cars in SETS
    ]
    head = "AP at IoU 0.5 / 0.7", "16 beams", "A pile of scans", "Upsampled", "64 real beams"
    return table(head, [*detection("1.35"), *false])


def wide_gaps():
    head = "Beams 2° apart", "The beams alone", "A pile of scans", "Upsampled", "64 real beams"
    return table(head, detection("2"))


def surfaces():
    def cells(method):
        drives, junction = (figures("surfaces", each)[method] for each in SETS)
        for row, kind in ((drives, "standing"), (junction, "moving")):
            yield from (f"{row[kind]:.0%}", f"{row['false_points']:,.0f}")

    head = (
        "Cloud",
        "Drives: standing covered",
        "False points",
        "Junction: moving covered",
        "False points",
    )
    return table(head, ((name, *cells(method)) for name, method in LAYOUTS.items()))


def clustering():
    found = figures("clustering")["found"]
    names = {
        "16 beams": "input_alone, 1.35",
        "Upsampled": "upsampled, 1.35",
        "Beams 2° apart": "input_alone, 2",
        "Upsampled from those": "upsampled, 2",
        "64 real beams": "64 beams",
    }
    rows = (
        (name, f"{found[k]['example']:.0%}", f"{found[k]['tuned']:.0%}", found[k]["settings"][3])
        for name, k in names.items()
    )
    return table(("People found", "The example's settings", "Tuned", "Fewest points, tuned"), rows)


def odometry():
    names = {
        "The 16 beams": "input alone",
        "A pile": "pile",
        "`bilinear`": "bilinear",
        "One scan": "fast, mask confidence",
        "The default": "fast, mask confidence, memory",
    }
    drift = figures("odometry")
    rows = (
        (n, f"{drift[k]['centimetres']:.1f} cm", f"{drift[k]['degrees']:.2f}°")
        for n, k in names.items()
    )
    return table(("Drift", "Translation", "Rotation"), rows)


def exactness():
    forms = {"recovered": "{:.1%}", "ghosts": "{:.1%}", "iou": "{:.3f}", "chamfer": "{:.2f}"}
    rows = (
        (name, *(form.format(row[key]) for key, form in forms.items()))
        for name, row in figures("exactness").items()
        if name != "bicubic"
    )
    return table(("Method", "Recovered", "Off the surface", "IoU", "Chamfer, m²"), rows)


def speed():
    rows = (
        (
            f"`{each['model']}`, mask `{each['mask']}`" + ", one scan" * (not each["memory"]),
            each["beams"],
            *(f"{stage['p50']:.1f}" for stage in each["ms"].values()),
            f"{each['ms']['total']['p99']:.0f}",
            f"{each['peak_mb']:.0f}",
            f"{each['times_faster']['published']:.1f}",
        )
        for each in figures("speed")["cases"]
    )
    stages = "Project", "Network", "Memory", "Write", "Total", "p99"
    return table(("Case", "Beams", *stages, "RAM, MB", "Times faster"), rows)


def node():
    rows = (
        (
            f"{beams} beams at {each['rate_hz']} Hz",
            f"{each['received']} of {each['sent']}",
            *(f"{each['ms'][rank]:.0f}" for rank in ("p50", "p99")),
            f"{each['peak_mb']:.0f}",
        )
        for beams, each in figures("speed")["node"].items()
    )
    return table(("The node", "Scans answered", "Median", "p99", "RAM, MB"), rows)


def readme_speed():
    default = figures("speed")["cases"][0]
    times = default["times_faster"]["published"]
    ms = default["ms"]["total"]["p50"]
    return f"A scan takes {ms:.0f} ms on two CPU cores, which is up to {times:.0f} times faster"


def updated(page):
    """The page, with each table that it has brought up to date."""
    text = re.sub(r"A scan takes .* times faster", readme_speed(), page.read_text())
    for make in (headline, wide_gaps, surfaces, clustering, odometry, exactness, speed, node):
        first_cell = re.escape(make().split("|")[1])
        text = re.sub(rf"^\|{first_cell}\|.*(\n\|.*)*", make(), text, flags=re.MULTILINE)
    return text


PAGES = ROOT / "README.md", ROOT / "docs/results.md"
if __name__ == "__main__":
    for each in PAGES:
        each.write_text(updated(each))
