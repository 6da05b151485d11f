"""The clouds that are compared for one scan: each method's, the input, a pile, and the original."""

import re
from dataclasses import dataclass, replace

import numpy as np

from lidar_sr_ros.cloud.dense import DenseGrid, Earlier, Generated
from lidar_sr_ros.cloud.layouts import Cloud
from lidar_sr_ros.evaluation.later_scans import Added
from lidar_sr_ros.evaluation.options import EvaluationOptions
from lidar_sr_ros.evaluation.replay import ReplayedScan
from lidar_sr_ros.evaluation.withholding import Task
from lidar_sr_ros.inference import classical
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.memory.carry import nearest_pixels
from lidar_sr_ros.memory.scan_memory import with_later
from lidar_sr_ros.rendering import Frame, laid_out, new_points
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.upsampler import Upsampler

INPUT_ALONE, PILE, ORIGINAL, LOOKAHEAD = "input alone", "pile", "original", "lookahead"
ONE_SCAN, FOR_DETECTORS = ", memory 0", ", for detectors"  # after a model's name


@dataclass(frozen=True)
class Method:
    """A mask, with or without memory. A model's methods share one pipeline."""

    model: str
    upsampler: Upsampler
    mask: str
    remembers: bool = False

    def predict(self, replayed: ReplayedScan) -> Prediction:
        """Predict one scan's new pixels."""
        upsampler = self.upsampler
        upsampler.adjust(mask=self.mask)
        fuses = self.remembers and upsampler.predictor.can_fuse(
            upsampler.settings, replayed.frame.dense.scale
        )
        return upsampler.predict(replayed.frame, 0, replayed.localized if fuses else None)


def settings_of(options: EvaluationOptions) -> Settings:
    """Return the pipeline's settings that all methods share."""
    names = "beams", "threshold", "mc_threshold", "mc_passes", "mount", "memory"
    layout = "pv-rcnn" if options.export or options.detector else "same"
    return Settings.from_mapping(
        {name: getattr(options, name) for name in names} | {"layout": layout}
    )


def methods(options: EvaluationOptions) -> dict[str, Method]:
    """List each model with each mask that it has, or else with its default, and then interpolation.

    Where a model can use memory, its first mask comes twice: with memory, and without.
    """
    found: dict[str, Method] = {}
    shared = replace(settings_of(options), memory=-bool(options.memory))
    for model in dict.fromkeys([*options.models, *classical.METHODS]):
        learned = model not in classical.METHODS
        upsampler = Upsampler(
            shared, model=model, device=options.device if learned else "cpu", warm_up=False
        )
        possible = upsampler.predictor.possible_masks
        masks = [mask for mask in options.masks if mask in possible] or possible[:1]
        for mask in masks:
            name = f"{model}, mask {mask}" if learned else model
            if upsampler.memory and mask == masks[0] != "mc-dropout":
                count = f" {options.memory}" * (options.memory > 0)
                found[f"{name}, memory{count}"] = Method(model, upsampler, mask, remembers=True)
            found[name] = Method(model, upsampler, mask)
    return found


def _added(frame: Frame, generated: Generated, earlier: Earlier | None = None) -> Added:
    new = generated.range > 0
    xyz, column = np.array(frame.dense.points(generated.range))[:, new], np.nonzero(new)[2]
    return (
        Added(np.c_[xyz, earlier.xyz], np.r_[column, earlier.column])
        if earlier
        else Added(xyz, column)
    )


def _pile(replayed: ReplayedScan) -> Earlier:
    located, intensity = replayed.pile
    return Earlier(
        located.xyz, intensity, *nearest_pixels(located, replayed.frame.dense.altitude.size)
    )


def for_later_scans(
    replayed: ReplayedScan, found: dict[str, Method], predictions: dict[str, Prediction]
) -> dict[str, Added]:
    """Return the points that each method adds to a scan.

    The methods are each model's default path, under its name; the first model's other paths; and
    the baselines.
    """
    pile, clouds = _pile(replayed), dict[str, Added]()
    for name, method in found.items():
        settings, first = replace(method.upsampler.settings, layout="same"), len(clouds) == 0
        if method.model not in clouds:
            clouds[method.model] = _added(
                replayed.frame, *new_points(replayed.frame, predictions[name], settings, settings)
            )
        if first and method.remembers:
            output, alone = (
                replace(settings, layout="autoware"),
                predictions[name.rpartition(", memory")[0]],
            )
            clouds[method.model + FOR_DETECTORS] = _added(
                replayed.frame, *new_points(replayed.frame, predictions[name], output, settings)
            )
            clouds[method.model + ONE_SCAN] = _added(
                replayed.frame, *new_points(replayed.frame, alone, settings, settings)
            )
    return clouds | {
        PILE: Added(pile.xyz, pile.column),
        INPUT_ALONE: Added(pile.xyz[:, :0], pile.column[:0]),
    }


def pile_image(replayed: ReplayedScan, task: Task) -> np.ndarray:
    """Return the pile shaped like the truth, with the nearest of its points in each withheld pixel."""
    located, pile, image = replayed.pile[0], _pile(replayed), task.cloud(None)
    index = np.flatnonzero((located.row > -1) & task.withheld[pile.row, 0])
    index = index[np.argsort(-located.range[index])]
    image[pile.row[index], pile.column[index]] = located.xyz[:, index].T
    return image


def for_detector(
    replayed: ReplayedScan, first: Method, predictions: dict[str, Prediction], *, reference: bool
) -> dict[str, Cloud]:
    """Return every variant in the `pv-rcnn` layout, under a name that suits a folder.

    The `reference` of a sparse recording, which has no original, is its cloud with later scans.
    """
    upsampler, frame, output = first.upsampler, replayed.frame, first.upsampler.settings
    measured = replace(output, measured_only=True)
    clouds = {
        INPUT_ALONE: upsampler.render(frame, None, measured),
        PILE: laid_out(frame, frame.dense, None, _pile(replayed), output, output, 0),
    }
    if replayed.task:
        whole = DenseGrid(replayed.task.original.grid, 1)
        clouds[ORIGINAL] = upsampler.render(
            Frame(replayed.task.original, whole, whole, mount=frame.mount), None, measured
        )
    elif reference:
        ahead = replace(replayed, localized=with_later(replayed.localized, replayed.later))
        clouds[LOOKAHEAD] = upsampler.render(frame, first.predict(ahead), output)
    for name, prediction in predictions.items():
        folder = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[-100:]
        while folder in (*clouds, ORIGINAL, LOOKAHEAD):
            folder += "_"
        clouds[folder] = upsampler.render(frame, prediction, output)
    return {name.replace(" ", "_"): cloud for name, cloud in clouds.items()}
