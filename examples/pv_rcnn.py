"""OpenPCDet's PV-RCNN as a function, for `lidar-sr evaluate --detector` and the other examples.

From OpenPCDet's tools folder:
    export PV_RCNN_WEIGHTS=pv_rcnn_8369.pth
    lidar-sr evaluate my_bag --detector /path/to/pv_rcnn.py:detect
"""

import logging
import os
from functools import cache
from typing import Any

import numpy as np
import torch
from pcdet.config import cfg, cfg_from_yaml_file
from pcdet.datasets import DatasetTemplate
from pcdet.models import build_network, load_data_to_gpu


class PvRcnn:
    """The detector, loaded from OpenPCDet's configuration file and weights."""

    def __init__(self, config: str, weights: str) -> None:
        cfg_from_yaml_file(config, cfg)
        self._steps = DatasetTemplate(cfg.DATA_CONFIG, cfg.CLASS_NAMES, training=False)
        self._network = build_network(cfg.MODEL, len(cfg.CLASS_NAMES), self._steps)
        self._network.load_params_from_file(weights, logging.getLogger(), to_cpu=True)
        self._network.cuda().eval()

    @torch.no_grad()
    def __call__(self, points: np.ndarray) -> list[tuple[Any, ...]]:
        """Find rows of x y z dx dy dz heading class score in (N, 4) points of `pv-rcnn`."""
        sample = self._steps.prepare_data({"points": points, "frame_id": 0})
        if len(sample["voxels"]) < 2:  # OpenPCDet fails on a scan with nothing in its range
            return []
        load_data_to_gpu(batch := self._steps.collate_batch([sample]))
        found = self._network(batch)[0][0]
        columns = (found[f"pred_{key}"].tolist() for key in ("boxes", "labels", "scores"))
        return [
            (*box[:7], cfg.CLASS_NAMES[label - 1], score)
            for box, label, score in zip(*columns, strict=True)
        ]


@cache
def _detector() -> PvRcnn:
    config = os.environ.get("PV_RCNN_CONFIG", "cfgs/kitti_models/pv_rcnn.yaml")
    return PvRcnn(config, os.environ["PV_RCNN_WEIGHTS"])


def detect(points: np.ndarray) -> list[tuple[Any, ...]]:
    """Find boxes with the weights that `PV_RCNN_WEIGHTS` names."""
    return _detector()(points)
