"""The report's first words: whether upsampling is worth it on this data, and with which settings."""

from typing import Any

from lidar_sr_ros.evaluation import later_scans
from lidar_sr_ros.evaluation.variants import FOR_DETECTORS, INPUT_ALONE, ONE_SCAN, PILE

SHORTEST = later_scans.FEWEST_EARLIER + later_scans.FEWEST_JUDGED + later_scans.FEWEST_LATER
_CLEAR_GAIN = 0.03  # of `covered`; also the least difference that the figure can be trusted for
_FEW_TRAILS = 10  # in a scan; below that, ratios are noise
_CLEAR_RATIO = 2  # of `trails`, from which one method clearly has more than another


def _beats(one: dict[str, float], other: dict[str, float]) -> bool:
    """Return whether `one` is clearly better in one figure, and not clearly worse in the other."""
    gain = one["covered"] - other["covered"]
    ratio = (one["trails"] + _FEW_TRAILS) / (other["trails"] + _FEW_TRAILS)
    return (gain > _CLEAR_GAIN and ratio < _CLEAR_RATIO) or (
        ratio < 1 / _CLEAR_RATIO and gain > -_CLEAR_GAIN
    )


def without_verdict(totals: later_scans.DriveTotals, longest: int) -> str:
    """Say why a recording cannot be judged as a drive. Its longest source has `longest` scans."""
    start = "There is no verdict against later scans, because"
    if longest < SHORTEST:
        return f"{start} the drive is too short: it has {longest} scans, and needs {SHORTEST} in a row."
    if totals.too_slow > max(totals.breaks.values(), default=0):
        return f"{start} the drive is too slow: later scans see next to nothing new. Record it in motion."
    if totals.breaks:
        ((cause, _),) = totals.breaks.most_common(1)
        return f"{start} the scans cannot be registered: {cause}."
    return f"{start} too few scans were taken: give more with --scans."


def verdict(figures: dict[str, Any], model: str, judged: int) -> dict[str, Any]:
    """Turn the figures against later scans into a `text`, and the `settings` to use, if any."""
    ours, alone, pile = (figures[name] for name in (model, INPUT_ALONE, PILE))
    carried, one_scan = (figures.get(model + each, ours) for each in (FOR_DETECTORS, ONE_SCAN))
    settings = {} if model == "fast" else {"model": model}
    if _beats(one_scan, ours):
        ours = one_scan
        carried = one_scan
        settings = settings | {"memory": "0"}
    helps = ours["covered"] > alone["covered"] + _CLEAR_GAIN and not (
        _beats(pile, ours) and _beats(pile, carried)
    )
    if not helps:
        opening = "Upsampling does not beat what you can do without it on this drive."
    elif _beats(ours, pile) or _beats(carried, pile):
        opening = "Upsampling helps on this drive, and beats a pile of the last scans."
    else:
        opening = (
            "Upsampling helps on this drive, but does not clearly beat a pile of the last scans."
        )
    text = (
        f"{opening} In {judged} scans, it covered {ours['covered']:.0%} of the points that later scans "
        f"measured between the beams. Its false points came to about {ours['trails']:.0f} a scan. "
        f"The beams alone covered {alone['covered']:.0%}. A pile of the last ten scans covered "
        f"{pile['covered']:.0%}, with {pile['trails']:.0f} points in free space."
    )
    words = " ".join(f"{name}:={value}" for name, value in settings.items())
    advice = f"Use {words}." if words else "Use the default settings."
    if carried is not ours:
        advice += (
            f" For a detector, add layout:=pv-rcnn or layout:=autoware, which carry earlier points too: "
            f"they covered {carried['covered']:.0%}, with {carried['trails']:.0f} points in free space."
        )
    return {
        "helps": helps,
        "text": text,
        "advice": advice if helps else "",
        "settings": settings if helps else None,
    }
