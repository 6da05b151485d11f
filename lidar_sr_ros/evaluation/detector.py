"""The user's detector: a function from a cloud to boxes."""

import runpy
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from lidar_sr_ros.errors import SettingError, one_line
from lidar_sr_ros.evaluation import boxes
from lidar_sr_ros.evaluation.boxes import Box
from lidar_sr_ros.results import Cloud


class Detector:
    """A detector, named as `module:function` or `file.py:function`.

    A module may lie in the working folder.
    """

    def __init__(self, name: str) -> None:
        place, _, function = name.rpartition(":")
        if not place:
            raise SettingError(
                f"--detector must be module:function or file.py:function, not {name!r}"
            )
        is_file = place.endswith(".py")
        self._name = name
        sys.path.append(str(Path(place).resolve().parent if is_file else Path.cwd()))
        try:
            names = (
                runpy.run_path(place, run_name="detector")
                if is_file
                else vars(import_module(place))
            )
        except Exception as error:
            raise SettingError(
                f"cannot load --detector {name}: {type(error).__name__}: {one_line(error)}"
            ) from error
        if not callable(names.get(function)):
            raise SettingError(f"{place} has no function {function}")
        self._function = names[function]

    def __call__(self, cloud: Cloud) -> list[Box]:
        """Find the boxes in a cloud of the `pv-rcnn` layout."""
        try:
            rows = list(
                self._function(np.array(structured_to_unstructured(cloud.points.reshape(-1))))
            )
        except Exception as error:
            raise SettingError(
                f"--detector {self._name} failed: {type(error).__name__}: {one_line(error)}"
            ) from error
        try:
            return [boxes.parse(list(row), scored=True) for row in rows]
        except (TypeError, ValueError):
            raise SettingError(
                f"--detector {self._name} must give rows of `{boxes.FORM} score`, with sizes above 0"
            ) from None
