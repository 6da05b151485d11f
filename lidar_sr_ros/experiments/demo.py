"""A simulated drive, through the real node or through a bag."""

import logging
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.experiments.demo_scene import DemoDrive
from lidar_sr_ros.experiments.drive import play, write_drive
from lidar_sr_ros.experiments.picture import draw
from lidar_sr_ros.recordings.conversion import convert
from lidar_sr_ros.recordings.source import open_recording
from lidar_sr_ros.settings import Settings
from lidar_sr_ros.upsampler import Upsampler

log = logging.getLogger(__name__)


def _through_node(scans: list[np.ndarray], settings: Settings) -> tuple[np.ndarray, str]:
    from lidar_sr_ros.experiments.probe import Probe

    parameters = {"beams": settings.beams, "model": settings.model, "mask": settings.mask}
    with Probe(parameters, reliable=True) as probe:
        latencies, last = play(probe, scans)
    median = f"{1000 * np.median(latencies):.0f} ms each (median)"
    return codec.decode(last), f"{len(latencies)} came back from the node over DDS, in {median}"


def _through_bag(scans: list[np.ndarray], settings: Settings) -> tuple[np.ndarray, str]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "sparse")
        target = Path(folder, "dense")
        write_drive(source, scans)
        summary = convert(source, target, Upsampler(settings, warm_up=False))
        with open_recording(target, settings.output_topic, copy=False) as recording:
            *_, last = recording.scans()
            return last.read().points, f"{summary.converted} were upsampled through a bag"


def demo(out: Path, settings: Settings, *, ros: bool = True) -> str:
    """Draw the last scan of the drive, and say what was done."""
    log.info("simulating a drive, and upsampling it; the first run also compiles code")
    drive = DemoDrive()
    scans = [scan.points() for scan in drive.scans]
    upsample = _through_node if ros and find_spec("rclpy") else _through_bag
    dense, outcome = upsample(scans, settings)
    draw(scans[-1], drive.pile(), dense, drive.truth(settings.beams), out)
    return f"Of {len(scans)} simulated scans, {outcome}. The last one is drawn in {out}"
