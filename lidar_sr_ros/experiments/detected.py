"""What detectors of cars gain, on labelled drives."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.evaluation import variants
from lidar_sr_ros.evaluation.detection import Detections
from lidar_sr_ros.evaluation.detector import Detector
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.evaluation.replay import replay
from lidar_sr_ros.experiments.labelled import MOUNT, SPACINGS, labels_of, scans_of
from lidar_sr_ros.recordings.sampling import Source
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.upsampler import Upsampler

_SETTINGS = Settings(layout="pv-rcnn", mount=MOUNT)


def _clouds(folder: Path, chosen: set[int]) -> Iterator[tuple[int, str, Cloud]]:
    """Yield each chosen scan's index with the name and the cloud of each variant."""
    whole = Upsampler(_SETTINGS, measured_only=True, memory=0, beams=128, warm_up=False)
    for index, points in enumerate(scans_of(folder)):
        if index in chosen:
            yield index, "64 beams", whole.process(points).cloud
    method = variants.Method(Upsampler(_SETTINGS, warm_up=False))
    for degrees, step in SPACINGS.items():
        with tempfile.TemporaryDirectory() as thinned:
            for index, points in enumerate(scans_of(folder, step)):
                np.save(Path(thinned, f"{index}.npy"), points)
            for replayed in replay(Source(Path(thinned)), _SETTINGS, chosen):
                stages = {"upsampled": method.run(replayed)}
                clouds = variants.for_detector(replayed, method, stages, reference=False)
                for name, cloud in clouds.items():
                    yield replayed.index, f"{name}, {degrees}", cloud


def measure(folders: list[Path], function: str) -> dict[str, Any]:
    """Return the number of labelled cars, and a detector's AP on each variant of the drives' clouds."""
    detector = Detector(function)
    detections = Detections(EvaluationOptions())
    for number, folder in enumerate(folders):
        labels = labels_of(folder)
        for index, variant, cloud in _clouds(folder, set(labels)):
            detections.add(f"{number}_{index}", {variant: detector(cloud)}, MOUNT, labels[index])
    rows = [each for each in detections.summary()["rows"] if each["class"] == "car"]
    precision = {each["variant"]: [each["ap_50"], each["ap_70"]] for each in rows}
    return {"cars": rows[0]["boxes"], "ap": precision}
