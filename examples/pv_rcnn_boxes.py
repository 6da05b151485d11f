"""Run OpenPCDet's PV-RCNN on a folder of `lidar-sr evaluate --export`, and write its boxes there.

From OpenPCDet's tools folder:
    python3 pv_rcnn_boxes.py cfgs/kitti_models/pv_rcnn.yaml pv_rcnn_8369.pth FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from pv_rcnn import PvRcnn


def main(config: str, weights: str, folder: str) -> None:
    """Write a .txt file of boxes beside each cloud in the folder."""
    detector = PvRcnn(config, weights)
    for path in sorted(Path(folder).glob("*/*.npy")):
        with path.with_suffix(".txt").open("w") as file:
            for box in detector(np.load(path)):
                print(*box, file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
