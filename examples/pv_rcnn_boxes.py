"""Run OpenPCDet's PV-RCNN on a folder of `lidar-sr evaluate --export`, and write its boxes there.

From OpenPCDet's tools folder:
    python3 pv_rcnn_boxes.py cfgs/kitti_models/pv_rcnn.yaml pv_rcnn_8369.pth FOLDER
"""

import logging
import sys
from pathlib import Path

import numpy as np
import torch
from pcdet.config import cfg, cfg_from_yaml_file
from pcdet.datasets import DatasetTemplate
from pcdet.models import build_network, load_data_to_gpu


@torch.no_grad()
def main(config: str, weights: str, folder: str) -> None:
    cfg_from_yaml_file(config, cfg)
    steps = DatasetTemplate(cfg.DATA_CONFIG, cfg.CLASS_NAMES, training=False)
    detector = build_network(cfg.MODEL, len(cfg.CLASS_NAMES), steps).cuda().eval()
    detector.load_params_from_file(weights, logging.getLogger())
    for path in sorted(Path(folder).glob("*/*.npy")):
        batch = steps.collate_batch([steps.prepare_data({"points": np.load(path), "frame_id": 0})])
        load_data_to_gpu(batch)
        found = detector(batch)[0][0]
        columns = (found[f"pred_{key}"].tolist() for key in ("boxes", "labels", "scores"))
        with path.with_suffix(".txt").open("w") as file:
            for box, label, score in zip(*columns, strict=True):
                print(*box[:7], cfg.CLASS_NAMES[label - 1], score, file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
