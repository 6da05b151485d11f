"""The report's first words: whether upsampling is worth it on this data, and with which settings."""

from typing import Any

from lidar_sr_ros.evaluation.judge import FEWEST_EARLIER, FEWEST_LATER
from lidar_sr_ros.evaluation.scoreboard import FEWEST_JUDGED, Row, Scoreboard
from lidar_sr_ros.evaluation.variants import FOR_DETECTORS, INPUT_ALONE, ONE_SCAN, PILE

SHORTEST = FEWEST_EARLIER + FEWEST_JUDGED + FEWEST_LATER
_CLEAR_GAIN = 0.03  # of `covered`; also the least difference that the figure can be trusted for
_FEW_FALSE = 10  # points in a scan; below that, ratios are noise
_CLEAR_RATIO = 2  # from which one method clearly has more of something than another
_MOST_FALSE = 0.01  # share of the added points, beyond which no gain makes up for them


def _beats(one: Row, other: Row) -> bool:
    """Return whether `one` is clearly better in one figure, and not clearly worse in the other."""
    gain = one["covered"] - other["covered"]
    ratio = (one["false_points"] + _FEW_FALSE) / (other["false_points"] + _FEW_FALSE)
    covers_more = gain > _CLEAR_GAIN and ratio < _CLEAR_RATIO
    return bool(covers_more or (ratio < 1 / _CLEAR_RATIO and gain > -_CLEAR_GAIN))


def _is_safe(row: Row) -> bool:
    return bool(row["false_points"] <= _MOST_FALSE * row["added"])


def _no_drive(board: Scoreboard, longest: int) -> str:
    """Say why later scans cannot judge a recording, whose longest source has `longest` scans."""
    if longest < SHORTEST:
        return f"The recording is too short for later scans to judge it: that needs {SHORTEST}"
    if board.at_rest > max(board.breaks.values(), default=0):
        return "The lidar stands, or nearly so, and later scans show nothing new of what stands"
    if board.breaks:
        ((cause, _),) = board.breaks.most_common(1)
        return f"The scans cannot be registered: {cause}"
    return "Too few scans were taken for later scans to judge them: give more with --scans"


def basis(board: Scoreboard, longest: int, kept: int, restored: int, *, real_task: bool) -> str:
    """Say what the verdict rests on, and how far it carries."""
    scans = board.table.scans
    if board.is_drive:
        return f"The truth is what later scans measured between the beams of {scans} scans."
    text = (
        f"{_no_drive(board, longest)}. So the truth is {restored - kept} of its beams, "
        f"which were withheld from {scans} scans."
    )
    if not real_task:
        text += (
            f" Going from {kept} beams to {restored} bridges wider gaps than in use, so the verdict "
            "shows whether this scene suits upsampling, but its figures do not carry over."
        )
    if board.at_rest:
        text += (
            " What stands before a lidar at rest is upsampled from one scan, "
            "which helps clustering, but a trained detector little."
        )
    return text


def _on_movers(ours: Row, alone: Row, pile: Row) -> str:
    if ours["moving"] is None:
        return "Nothing moved for long enough to be judged."
    return (
        f"On things that move, it covered {ours['moving']:.0%}, against {alone['moving']:.0%} for "
        f"the beams alone and {pile['moving']:.0%} for the pile."
    )


def verdict(figures: dict[str, Row], model: str) -> dict[str, Any]:
    """Turn the figures into a `text` on the recommended `method`, and the `settings` to use, if any."""
    alone, pile = figures[INPUT_ALONE], figures[PILE]
    settings = {} if model == "fast" else {"model": model}
    method = model
    one_scan, carried = (figures.get(model + each) for each in (ONE_SCAN, FOR_DETECTORS))
    if one_scan and _beats(one_scan, figures[model]):
        method += ONE_SCAN
        settings |= {"memory": "0"}
    elif carried and _is_safe(carried) and not _beats(figures[model], carried):
        method += FOR_DETECTORS
    ours = figures[method]

    covers_more = ours["covered"] > alone["covered"] + _CLEAR_GAIN
    helps = covers_more and _is_safe(ours) and not _beats(pile, ours)
    if not helps:
        opening = "Upsampling does not beat what you can do without it here."
    elif _beats(ours, pile) or ours["covered"] > _CLEAR_RATIO * pile["covered"]:
        opening = "Upsampling helps here, and beats a pile of the last scans."
    else:
        opening = "Upsampling helps here, but does not clearly beat a pile of the last scans."
    text = (
        f"{opening} It covered {ours['covered']:.0%} of the surfaces between the beams, with about "
        f"{ours['false_points']:.0f} false points a scan. {_on_movers(ours, alone, pile)}"
    )

    words = " ".join(f"{name}:={value}" for name, value in settings.items())
    advice = f"Use {words}." if words else "Use the default settings."
    if ours is carried:
        advice += (
            " These figures are for a detector's layout, which has earlier points too: "
            "add layout:=autoware, pv-rcnn or annotated. For a mapper, keep the default layout."
        )
    return {
        "helps": helps,
        "method": method,
        "text": text,
        "advice": advice if helps else "",
        "settings": settings if helps else None,
    }
