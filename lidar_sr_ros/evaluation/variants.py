"""The clouds that are compared for one scan: each method's, the input, a pile, and the original."""

import re
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.layouts import LAYOUTS
from lidar_sr_ros.evaluation.judge import Added
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.evaluation.replay import ReplayedScan
from lidar_sr_ros.evaluation.withholding import Task
from lidar_sr_ros.inference import classical
from lidar_sr_ros.inference.masks import Generated
from lidar_sr_ros.inference.predictor import Predictor
from lidar_sr_ros.memory.earlier import EarlierPoints, Source
from lidar_sr_ros.memory.scan_memory import with_later
from lidar_sr_ros.output.rendering import added_points, assemble
from lidar_sr_ros.results import Cloud
from lidar_sr_ros.sensor.dense_grid import DenseGrid
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.upsampler import Stages, Upsampler

INPUT_ALONE, PILE, ORIGINAL, LOOKAHEAD = "input alone", "pile", "original", "lookahead"
ONE_SCAN, FOR_DETECTORS = ", memory 0", ", for detectors"  # after a model's name


@dataclass(frozen=True)
class Method:
    """A model and a mask, with or without memory."""

    upsampler: Upsampler

    @property
    def settings(self) -> Settings:
        """The settings with which `lidar-sr upsample` writes the same clouds."""
        return self.upsampler.settings

    @property
    def remembers(self) -> bool:
        """Whether it draws on earlier scans."""
        return bool(self.upsampler.memory)

    def run(self, replayed: ReplayedScan) -> Stages:
        """Take one scan through the pipeline."""
        return self.upsampler.upsample(replayed.scan, replayed.recall if self.remembers else None)

    def added(
        self, scan: Scan, stages: Stages, layout: str = "same"
    ) -> tuple[Generated, EarlierPoints | None]:
        """Return the points that the cloud of a layout has beside the measured ones."""
        output = replace(self.settings.outputs[0], layout=layout)
        return added_points(scan, stages.prediction, stages.earlier, output, self.settings)


def settings_of(options: EvaluationOptions) -> Settings:
    """Return the pipeline's settings that all methods share."""
    names = options.options().keys() & Settings.options().keys() - {"device"}
    layout = "pv-rcnn" if options.export or options.detector else "same"
    return Settings.from_mapping(
        {name: getattr(options, name) for name in names} | {"layout": layout}
    )


def methods(options: EvaluationOptions) -> dict[str, Method]:
    """List each model with each mask that it has, or else with its default, and then interpolation.

    Where a model can use memory, its first mask comes twice: with memory, and without.
    """
    found: dict[str, Method] = {}
    for model in dict.fromkeys([*options.models, *classical.METHODS]):
        learned = model not in classical.METHODS
        device = options.device if learned else "cpu"
        own = replace(settings_of(options), model=model, device=device, memory=-1)
        predictor = Predictor(own)
        possible = predictor.possible_masks
        masks = [mask for mask in options.masks if mask in possible] or possible[:1]
        for mask in masks:
            name = f"{model}, mask {mask}" if learned else model
            if options.memory and predictor.memory_model and mask == masks[0] != "mc-dropout":
                count = f" {options.memory}" if options.memory > 0 else ""
                found[f"{name}, memory{count}"] = Method(Upsampler(own, mask=mask, warm_up=False))
            found[name] = Method(Upsampler(own, mask=mask, memory=0, warm_up=False))
    return found


def _points(scan: Scan, generated: Generated | None, earlier: EarlierPoints | None) -> Added:
    xyz = [np.zeros((3, 0), np.float32)]
    columns = [np.zeros(0, int)]
    sources = [np.zeros(0, np.uint8)]
    if generated:
        new = generated.range > 0
        xyz.append(np.array(scan.dense.points(generated.range))[:, new])
        columns.append(np.nonzero(new)[2])
        sources.append(np.full(len(columns[-1]), Source.GENERATED, np.uint8))
    if earlier:
        xyz.append(earlier.located.xyz)
        columns.append(earlier.generated_pixels(scan.shape)[1])
        sources.append(earlier.source)
    return Added(np.hstack(xyz), np.hstack(columns), np.hstack(sources))


def for_verdict(
    replayed: ReplayedScan, found: dict[str, Method], stages: dict[str, Stages]
) -> dict[str, Added]:
    """Return the points that each method adds to a scan.

    The methods are each model's default path, under its name; the first model's other paths; and
    the baselines.
    """
    scan = replayed.scan
    clouds = dict[str, Added]()

    def points(name: str, layout: str = "same") -> Added:
        return _points(scan, *found[name].added(scan, stages[name], layout))

    for name, method in found.items():
        model = method.settings.model
        is_first = not clouds
        if model not in clouds:
            clouds[model] = points(name)
        if is_first and method.remembers:
            clouds[model + FOR_DETECTORS] = points(name, "annotated")
            clouds[model + ONE_SCAN] = points(name.rpartition(", memory")[0])
    return clouds | {
        PILE: _points(scan, None, replayed.pile),
        INPUT_ALONE: _points(scan, None, None),
    }


def pile_image(replayed: ReplayedScan, task: Task) -> np.ndarray:
    """Return the pile shaped like the truth, with the nearest of its points in each withheld pixel."""
    located = replayed.pile.located
    row, column = (np.rint(each.clip(0)).astype(int) for each in (located.row, located.column))
    index = np.flatnonzero((located.row > -1) & task.withheld[row, 0])
    index = index[np.argsort(-located.range[index])]
    image = task.cloud(None)
    image[row[index], column[index]] = located.xyz[:, index].T
    return image


def for_detector(
    replayed: ReplayedScan, first: Method, stages: dict[str, Stages], *, reference: bool
) -> dict[str, Cloud]:
    """Return every variant in the `pv-rcnn` layout, under a name that suits a folder.

    The `reference` of a sparse recording, which has no original, is its cloud with later scans.
    """
    scan = replayed.scan
    layout = LAYOUTS["pv-rcnn"]
    clouds = {
        INPUT_ALONE: assemble(replace(scan, dense=scan.dense.measured), None, None, layout),
        PILE: assemble(scan, None, replayed.pile, layout),
    }
    if original := replayed.original:
        whole = replace(scan, image=original, dense=DenseGrid(original.grid, 1))
        clouds[ORIGINAL] = assemble(whole, None, None, layout)
    elif reference:
        ahead = replace(replayed, recall=with_later(replayed.recall, replayed.later))
        clouds[LOOKAHEAD] = first.run(ahead).result.cloud
    for name, each in stages.items():
        folder = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[-100:]
        while folder in (*clouds, ORIGINAL, LOOKAHEAD):
            folder += "_"
        clouds[folder] = each.result.cloud
    return {name.replace(" ", "_"): cloud for name, cloud in clouds.items()}
