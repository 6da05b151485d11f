"""Recordings through every method, one scan at a time."""

import logging
import math
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.evaluation import odometry, variants, verdict
from lidar_sr_ros.evaluation.detection import Detections
from lidar_sr_ros.evaluation.detector import Detector
from lidar_sr_ros.evaluation.judge import Judge
from lidar_sr_ros.evaluation.metrics import Comparison, Truth
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.evaluation.places import Place
from lidar_sr_ros.evaluation.replay import DENSE, ReplayedScan, replay
from lidar_sr_ros.evaluation.scoreboard import Scoreboard
from lidar_sr_ros.evaluation.totals import ThresholdCurve, Totals
from lidar_sr_ros.evaluation.variants import FOR_DETECTORS, INPUT_ALONE, ONE_SCAN, ORIGINAL, PILE
from lidar_sr_ros.evaluation.withholding import KEPT_BEAMS, Task
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.recordings import cloud_files
from lidar_sr_ros.recordings.sampling import Source, spread
from lidar_sr_ros.settings import AUTO
from lidar_sr_ros.upsampler import Stages

log = logging.getLogger(__name__)
_MOST_JUDGED = 30  # scans of a source, for the verdict


class Example(NamedTuple):
    """A scan that is kept for pictures."""

    name: str
    ours: Comparison
    interpolated: Comparison


@dataclass(frozen=True)
class Evaluation:
    """The figures, as saved in JSON, and the scans for the pictures."""

    figures: dict[str, Any]
    first: Example
    shown: Place  # in the layout that the verdict recommends
    worst: list[Place]  # likewise


class _Scores:
    """What is kept of the scans so far."""

    def __init__(self, names: list[str]) -> None:
        self.main = names[0]
        self.trade = ThresholdCurve()
        self.totals = {name: Totals() for name in (*names, PILE, INPUT_ALONE)}
        self.scans = list[dict[str, Any]]()
        self.first: Example | None = None

    def add(
        self, source: int, name: str, task: Task, clouds: dict[str, np.ndarray], main: Prediction
    ) -> None:
        truth = Truth(task.truth, task.withheld)
        compared = {method: truth.compare(cloud) for method, cloud in clouds.items()}
        if main.mask == "confidence":
            unmasked = truth.compare(task.cloud(main.masked(0)))
            self.trade.add(source, unmasked, task.spread_out(main.confidence))
        figures = {k: self.totals[k].add(source, each) for k, each in compared.items()}
        self.scans.append({"name": name} | figures[self.main])
        self.first = self.first or Example(name, compared[self.main], compared["bilinear"])


class _Run:
    """Takes each scan through the methods, and hands the clouds to the parts of the report."""

    def __init__(self, options: EvaluationOptions, export: Path | None) -> None:
        self.options = options
        self._export = export
        self.detections = Detections(options) if options.detector or options.boxes else None
        if self.detections and options.boxes:
            self.detections.read(Path(options.boxes))
        self._detector = Detector(options.detector) if options.detector else None
        self.methods = variants.methods(options)
        self.first = next(iter(self.methods.values()))
        self.scores = _Scores(list(self.methods))
        model = self.first.settings.model
        self.board = Scoreboard([model, model + FOR_DETECTORS, model + ONE_SCAN])
        self.drives = list[odometry.Paths]()
        self.shapes = set[tuple[int, int]]()
        self.forgotten = Counter[str]()
        self.placed = 0
        self.threshold = AUTO

    def _withheld(
        self, index: int, replayed: ReplayedScan, task: Task, stages: dict[str, Stages]
    ) -> None:
        self.shapes.add((len(task.ranges), len(task.truth)))
        if len(self.shapes) > 1:
            raise RecordingError(
                f"{replayed.name} has another number of beams than the scans before: "
                "evaluate it apart"
            )
        main = stages[self.scores.main]
        clouds = {
            name: task.cloud(method.added(replayed.scan, stages[name])[0])
            for name, method in self.methods.items()
        }
        clouds |= {PILE: variants.pile_image(replayed, task), INPUT_ALONE: task.cloud(None)}
        self.scores.add(index, replayed.name, task, clouds, main.prediction)
        if main.result.status.is_break:
            self.forgotten[str(main.result.status)] += 1
        self.placed += bool(replayed.earlier)
        self.threshold = main.prediction.threshold
        if self.options.odometry:
            pile = np.vstack([clouds[INPUT_ALONE].reshape(-1, 3), replayed.pile.located.xyz.T])
            self.drives[index].add(clouds | {PILE: pile, ORIGINAL: task.truth})

    def _detect(self, name: str, replayed: ReplayedScan, stages: dict[str, Stages]) -> None:
        detections = (
            self.detections
            if self._detector and self.detections and self.detections.wants(name)
            else None
        )
        if not (detections or self._export):
            return
        clouds = variants.for_detector(
            replayed, self.first, stages, reference=not self.options.labels
        )
        for variant, cloud in clouds.items() if self._export else ():
            (folder := Path(self._export or "", variant)).mkdir(parents=True, exist_ok=True)
            cloud_files.write(folder / f"{name}.npy", cloud.points)
        if detections and self._detector:
            clouds.pop("bicubic", None)  # a detector is slow, and bilinear stands for both
            detections.add(
                name, {k: self._detector(v) for k, v in clouds.items()}, replayed.scan.mount
            )

    def take(self, index: int, source: Source, prefix: str) -> None:
        """Evaluate one source, on the clouds that `lidar-sr upsample` gives.

        Where their pixels have no withheld beams to be compared with, a second pass aims at some.
        """
        options = self.options
        settings = variants.settings_of(options)
        everything = range(source.total)
        if options.odometry:
            chosen = list(everything[: options.scans or None])
        else:
            chosen = spread(everything, options.scans)
        judged = set(chosen[:: math.ceil(len(chosen) / _MOST_JUDGED) or 1])
        self.drives.append(odometry.Paths(source.path.name))
        compared = len(self.scores.scans)

        log.info("%s: upsampling", source.path.name)
        needs_all = source.beams >= DENSE or self._export or self._detector
        for replayed in replay(source, settings, set(chosen) if needs_all else judged):
            stages = self._upsample(index, replayed)
            self._detect(prefix + replayed.stem, replayed, stages)
            if replayed.index in judged:
                self._judge(index, replayed, stages, aimed=False)

        if len(self.scores.scans) == compared:
            log.info("%s: upsampling towards withheld beams", source.path.name)
            for replayed in replay(source, settings, set(chosen), aimed=True):
                stages = self._upsample(index, replayed)
                if replayed.index in judged and not self.board.is_drive:
                    self._judge(index, replayed, stages, aimed=True)

    def _judge(
        self, index: int, replayed: ReplayedScan, stages: dict[str, Stages], *, aimed: bool
    ) -> None:
        clouds = variants.for_verdict(replayed, self.methods, stages)
        self.board.add(index, Judge(replayed), clouds, aimed=aimed)

    def _upsample(self, index: int, replayed: ReplayedScan) -> dict[str, Stages]:
        """Take a scan through every method, and compare them with any withheld beams."""
        stages = {name: each.run(replayed) for name, each in self.methods.items()}
        if replayed.task:
            self._withheld(index, replayed, replayed.task, stages)
        return stages


def evaluate(
    paths: list[Path], options: EvaluationOptions, export: Path | None = None
) -> Evaluation:
    """Compare every method on every source, and write the clouds for a detector into `export`."""
    run = _Run(options, export)
    sources = [Source(p, options.topic, options.metadata) for p in paths]
    for index, source in enumerate(sources):
        run.take(index, source, f"{index}_" if len(sources) > 1 else "")
    scores = run.scores
    skipped = [each for source in sources for each in source.skipped]
    board = run.board
    if not scores.first:
        raise RecordingError(f"there is no scan to evaluate{': ' + skipped[-1] if skipped else ''}")

    ((kept, restored),) = run.shapes
    real_task = kept == KEPT_BEAMS and restored >= DENSE
    confidence = (
        scores.trade.summary(options.ghost_limit)
        if run.first.settings.mask == "confidence"
        else None
    )
    if confidence:
        confidence["in_use"] = (
            round(run.threshold, 3) if options.threshold == AUTO else options.threshold
        )
        if not real_task:
            confidence["suggested"] = None  # nothing shows that this task predicts the real one
    # Where no scan was placed, memory and the pile have added nothing.
    needless = [] if run.placed else [PILE, *(k for k, v in run.methods.items() if v.remembers)]
    methods = {name: each.summary() for name, each in scores.totals.items() if name not in needless}
    if not board.table.scans:
        raise RecordingError("there is nothing to evaluate: next to no point lies within 40 m")
    table = board.summary()
    words = verdict.verdict(table, run.first.settings.model)
    longest = max(each.total for each in sources)
    words["basis"] = verdict.basis(board, longest, kept, restored, real_task=real_task)
    worst = board.table.worst[words["method"]]
    report = {
        "sources": [str(path) for path in paths],
        "options": asdict(options),
        "verdict": words,
        "later_scans": table if board.is_drive else None,
        "withheld_beams": None if board.is_drive else table,
        "kept_beams": kept,
        "restored_beams": restored,
        "real_task": real_task,
        "main": next(iter(methods)),
        "methods": methods,
        "confidence": confidence,
        "worst": [
            {"name": each.name, "false_points": int(each.false.sum()), "obstacles": each.obstacles}
            for each in worst
        ],
        "odometry": odometry.summary(run.drives) if options.odometry else None,
        "detection": run.detections.summary() if run.detections else None,
        "scans": scores.scans,
        "without_memory": dict(run.forgotten),
        "skipped": skipped,
    }
    return Evaluation(report, scores.first, board.table.first[words["method"]], worst)
