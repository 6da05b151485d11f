"""The figures on which the verdict rests, summed over the scans."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from lidar_sr_ros.evaluation.judge import Added, Judge, Judged, Wanted
from lidar_sr_ros.evaluation.places import Place
from lidar_sr_ros.status import Status

FEWEST_JUDGED = 3  # scans
_WORST = 3  # scans that are kept for pictures
Row = dict[str, Any]  # a figure is None where nothing is known of it


def _mean(rows: list[Row]) -> Row:
    known = {name: [row[name] for row in rows if row[name] is not None] for name in rows[0]}
    return {name: float(np.mean(values)) if values else None for name, values in known.items()}


class Table:
    """Each method's figures against one kind of truth, and the places of those that may be shown."""

    def __init__(self) -> None:
        self.scans = 0  # in which the truth showed what stands
        self.first = dict[str, Place]()
        self.worst = defaultdict[str, list[Place]](list)
        self._rows = defaultdict[str, dict[int, list[Row]]](lambda: defaultdict(list))

    def add(self, source: int, rows: dict[str, Row], places: dict[str, Place]) -> None:
        """Count one scan."""
        self.scans += any(row["covered"] is not None for row in rows.values())
        for method, row in rows.items():
            self._rows[method][source].append(row)
        if self.scans <= FEWEST_JUDGED:  # by then the memory has something to show
            self.first = places
        for method, place in places.items():
            ranked = sorted([*self.worst[method], place], key=lambda each: each.harm, reverse=True)
            self.worst[method] = ranked[:_WORST]

    def summary(self) -> dict[str, Row]:
        """Return means over each source's scans, and then over the sources."""
        return {
            method: _mean([_mean(scans) for scans in sources.values()])
            for method, sources in self._rows.items()
        }


class Scoreboard:
    """Judges scans by the later ones, and by withheld beams for as long as those are needed."""

    def __init__(self, shown: list[str]) -> None:
        self._shown = shown  # the methods that the verdict may recommend
        self.later = Table()
        self.withheld = Table()
        self.at_rest = 0  # scans of which the later ones saw next to nothing new that stands
        self.breaks = Counter[Status]()

    @property
    def is_drive(self) -> bool:
        """Whether later scans have shown enough for a verdict."""
        return self.later.scans >= FEWEST_JUDGED

    def add(self, source: int, judge: Judge, clouds: dict[str, Added], *, aimed: bool) -> None:
        """Count one scan of each method. An `aimed` one has been thinned to be judged."""
        judged = {method: judge.judge(added) for method, added in clouds.items()}
        places = {each: Place.of(judge, judged[each]) for each in self._shown if each in judged}
        if not aimed:
            self._add_later(source, judge, judged, places)
        if not self.is_drive and (wanted := judge.withheld):
            rows = {method: judge.figures(each, wanted) for method, each in judged.items()}
            self.withheld.add(source, rows, places)

    def _add_later(
        self, source: int, judge: Judge, judged: dict[str, Judged], places: dict[str, Place]
    ) -> None:
        if (status := judge.replayed.recall.placement.status).is_break:
            self.breaks[status] += 1
        if not (truth := judge.later):
            return
        self.at_rest += not truth.shows_what_stands
        unknown = {} if truth.shows_what_stands else {"covered": None, "standing": None}
        wanted = Wanted(truth.wanted, truth.moves)
        rows = {method: judge.figures(each, wanted) | unknown for method, each in judged.items()}
        self.later.add(source, rows, places)

    @property
    def table(self) -> Table:
        """The table on which the verdict rests."""
        return self.later if self.is_drive else self.withheld

    def summary(self) -> dict[str, Row]:
        """Return that table's figures. Later scans show what moves, also to a lidar at rest."""
        figures = self.table.summary()
        for method, row in self.later.summary().items():
            if method in figures and row["moving"] is not None:
                figures[method] |= {"moving": row["moving"]}
        return figures
