"""The default path on real drives, against the beams that it was not given."""

import numpy as np
import pytest
from support import returns, xyz

from lidar_sr_ros import Status, Upsampler
from lidar_sr_ros.recordings import range_images

spatial = pytest.importorskip("scipy.spatial")


def drive_of(folder):
    dense = [range_images.read_points(each) for each in sorted(folder.glob("*.npz"))]
    return dense, [(each[::4], (index + 1) * 10**8) for index, each in enumerate(dense)]


def test_the_default_path_keeps_its_accuracy_and_its_poses(real_data):
    folder = real_data / "sequences/kitti_street"
    dense, stamped = drive_of(folder)
    results = list(Upsampler(extra_outputs=["topic=/detector layout=annotated"]).run(stamped))
    assert {each.status for each in results[1:]} == {Status.OK}
    true_end = np.loadtxt(folder / "poses.txt")[-1].reshape(3, 4)[:, 3]
    assert np.linalg.norm(results[-1].pose[:3, 3] - true_end) < 0.02 * np.linalg.norm(true_end)

    figures = []
    for truth, result in zip(dense[10::4], results[10::4], strict=True):
        true = truth[..., :3]
        withheld = np.delete(true, np.s_[::4], 0).reshape(-1, 3)
        withheld = withheld[np.linalg.norm(withheld, axis=1) < 40]
        near = 0.1 + 0.005 * np.linalg.norm(withheld, axis=1)
        covered = [
            np.mean(spatial.cKDTree(returns(each.points)).query(withheld)[0] < near)
            for each in result.values()
        ]
        ranges = [np.linalg.norm(each, axis=-1) for each in (xyz(result.cloud.points), true)]
        made = xyz(result.cloud.points)[ranges[0] < 20]
        phantoms = (spatial.cKDTree(true[np.isfinite(ranges[1])]).query(made)[0] > 0.5).sum()
        figures.append([*covered, phantoms])
    organized, for_detectors, phantoms = np.mean(figures, 0)
    assert organized > 0.895
    assert for_detectors > 0.935
    assert phantoms < 120


@pytest.mark.parametrize("drive", ["kitti_town", "os1_64_campus"])
def test_generated_points_are_as_bright_as_the_withheld_ones(real_data, drive):
    dense, _ = drive_of(real_data / "sequences" / drive)
    truth = dense[5]
    cloud = Upsampler(memory=0)(truth[::4])
    same_place = np.linalg.norm(xyz(cloud) - truth[..., :3], axis=-1) < 0.3
    same_place[::4] = False
    assert cloud["intensity"][same_place].mean() == pytest.approx(
        truth[same_place, 3].mean(), rel=0.2
    )
