"""What the papers' experiments share: their options, real scans to score on, and their files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.evaluation.totals import mean_of
from lidar_sr_ros.evaluation.withholding import Task, tasks_of
from lidar_sr_ros.networks import Network
from lidar_sr_ros.recordings.sampling import Source, spread
from lidar_sr_ros.support.files import staged
from lidar_sr_ros.training import checking

Figures = dict[str, float]
UNIT = 100.0  # metres; the papers give errors as a share of it
_MOST_SCANS = 20  # of a recording


@dataclass(frozen=True)
class Scored:
    """Scans to score on, by recording."""

    groups: list[list[Task]]

    @classmethod
    def of(cls, names: tuple[str, ...], beams: int) -> "Scored":
        """Read those of the recordings' scans that have so many beams."""
        groups = []
        for source in (Source(Path(name)) for name in names):
            tasks = tasks_of(source, beams, spread(range(source.total), _MOST_SCANS))
            groups.append([task for _, task in tasks if len(task.truth) == beams])
        if beams == 64 and not any(groups):
            raise RecordingError("--score needs a recording of 64 beams or more")
        return cls([each for each in groups if each])

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    def score(self, network: Network) -> Figures:
        """Score a network without a mask."""
        return mean_of([checking.figures(checking.predictions(network, g), g) for g in self.groups])


def markdown(rows: list[list[str]]) -> str:
    """Format a table whose first row is its head."""
    head, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([head, "|" + "---|" * len(rows[0]), *body])


def save(folder: Path, name: str, text: str, figures: Any, plot: Figure) -> None:
    """Print the text, and write it with the figures and the plot."""
    print(text)
    for suffix, content in ((".md", text), (".json", json.dumps(figures, indent=1))):
        with staged(folder / f"{name}{suffix}") as draft:
            draft.write_text(content + "\n")
    with staged(folder / f"{name}.png") as draft:
        plot.savefig(draft, dpi=100)
    print(f"saved {folder / name}.md, .json and .png")
