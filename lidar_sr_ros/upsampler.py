"""The pipeline: points -> range image -> network -> mask -> points."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.cloud.codec import MAX_POINTS, as_records
from lidar_sr_ros.cloud.dense import DenseGrid, Generated, assemble, second_returns
from lidar_sr_ros.cloud.layouts import Cloud, lay_out
from lidar_sr_ros.cloud.metadata import Metadata, read_text
from lidar_sr_ros.cloud.projection import Projector, Scan
from lidar_sr_ros.errors import CloudError, MetadataError, SettingError
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.inference.predictor import Predictor
from lidar_sr_ros.memory.odometry import Odometry
from lidar_sr_ros.memory.scans import ScanMemory
from lidar_sr_ros.settings import Output, Settings

log = logging.getLogger(__name__)
ADJUSTABLE = ("mask", "threshold", "mc_threshold", "mc_passes", "seed")


@dataclass(frozen=True)
class Frame:
    """One projected scan, with the rays of its outputs."""

    scan: Scan
    dense: DenseGrid
    sparse: DenseGrid  # the measured rows alone


def _keep_buffers_mapped() -> None:
    """Freeing one large block makes glibc reuse smaller ones, where it would map each afresh.

    Page faults otherwise cost about a quarter of a scan's time. The block is never touched.
    """
    np.empty(30 * 2**20, np.uint8)


class Upsampler:
    """Makes sparse scans dense. Keywords are those of `Settings`; use one instance for each lidar."""

    def __init__(
        self, settings: Settings | None = None, *, warm_up: bool = True, **values: Any
    ) -> None:
        self.settings = Settings.from_mapping((asdict(settings) if settings else {}) | values)
        self._projector = Projector(self.settings.keep_beams)
        if self.settings.metadata:
            self._projector.use(
                Metadata.parse(read_text(Path(self.settings.metadata).expanduser()))
            )
        self._grids: tuple[DenseGrid, DenseGrid] | None = None
        self._metadata_text: str | None = None
        _keep_buffers_mapped()
        self.predictor = Predictor(self.settings)
        self.memory = None
        if self.settings.memory:
            odometry = (
                Odometry(self.settings.odometry_mount) if self.settings.odometry_topic else None
            )
            self.memory = ScanMemory(self.settings.memory, odometry)
        if warm_up:
            self.predictor.warm_up(self.settings)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The main output's records, for records or for an array of x, y, z and perhaps intensity."""
        frame = self.project(points)
        return self.render(frame, self.predict(frame), self.settings).points

    def process(self, points: np.ndarray, stamp_ns: int = 0) -> dict[str, Cloud]:
        """Every output by its topic, from one inference."""
        return self.render_all(self.project(points), stamp_ns)

    def adjust(self, **values: Any) -> None:
        """Change the mask or its thresholds. A refused change leaves all as it was."""
        settings = Settings.from_mapping(asdict(self.settings) | values)
        for name in values:
            if name not in ADJUSTABLE and getattr(settings, name) != getattr(self.settings, name):
                raise SettingError(
                    f"{name} cannot change while running; {', '.join(ADJUSTABLE)} can"
                )
        self.predictor.mask(settings)
        self.settings = settings

    def set_metadata(self, text: str) -> None:
        """Take Ouster's JSON from a topic. A `metadata` file goes first; unusable text is logged."""
        if self.settings.metadata or text == self._metadata_text:
            return
        self._metadata_text = text
        try:
            self._projector.use(Metadata.parse(text))
        except MetadataError as error:
            log.warning("the metadata is not trusted: %s", error)
            self._projector.use(None)

    def add_pose(self, stamp_ns: int, pose: np.ndarray) -> None:
        """Take the 4x4 pose of the odometry's child frame. It counts if `odometry_topic` is set."""
        if self.memory and self.memory.odometry:
            self.memory.odometry.add(stamp_ns, pose)

    def project(self, points: np.ndarray) -> Frame:
        """The first stage. It and `render` need no device."""
        scan, beams = self._projector(as_records(points)), self.settings.beams
        if not self._grids or self._grids[0].grid is not scan.grid:
            count, width = scan.range.shape
            if count >= beams:
                raise SettingError(
                    f"the cloud already has {count} beams, and {beams} were asked for: "
                    "ask for more beams, or thin it first with --keep-beams 16 (keep_beams:=16)"
                )
            if beams % count:
                raise SettingError(
                    f"the cloud has {count} beams, and {beams} is not a multiple of that"
                )
            if beams * width > MAX_POINTS:
                raise CloudError(
                    f"the output would have {beams * width} points; the limit is {MAX_POINTS}"
                )
            self.predictor.check_scale(beams // count)
            self._grids = DenseGrid(scan.grid, beams // count), DenseGrid(scan.grid, 1)
        return Frame(scan, *self._grids)

    def predict(self, frame: Frame, stamp_ns: int = 0) -> Prediction:
        """The second stage. With `memory`, scans must come in order; without stamps, at 10 Hz."""
        predictor, settings = self.predictor, self.settings
        ranges, altitude, closed = frame.scan.range, frame.dense.altitude, frame.scan.grid.closed
        outputs = predictor.outputs(ranges, altitude, settings, closed=closed)
        if self.memory:
            alone = predictor.prediction(outputs, ranges, "confidence").masked().range
            if recalled := self.memory(frame.scan, frame.dense, alone, stamp_ns):
                outputs = predictor.revised(outputs, recalled, ranges, altitude, closed=closed)
        return predictor.prediction(outputs, ranges, predictor.mask(settings))

    def organize(self, frame: Frame, prediction: Prediction | None, output: Output) -> np.ndarray:
        """An output in the `same` layout. Without a prediction, its generated rows stay empty."""
        dense = frame.sparse if output.measured_only else frame.dense
        if prediction and not output.measured_only:
            generated = prediction.masked(output.threshold, output.mc_threshold)
        else:
            beams, width = frame.scan.range.shape
            generated = Generated(*np.zeros((2, beams, dense.scale - 1, width), np.float32))
        return assemble(frame.scan, dense, generated, self.settings.vehicle_box)

    def render(
        self, frame: Frame, prediction: Prediction | None, output: Output, stamp_ns: int = 0
    ) -> Cloud:
        """The last stage, for one output."""
        points = self.organize(frame, prediction, output)
        if output.layout == "same":
            return Cloud(points)
        seconds = second_returns(frame.scan, frame.sparse if output.measured_only else frame.dense)
        return lay_out(output.layout, points, seconds, stamp_ns, self.settings.mount)

    def render_all(self, frame: Frame, stamp_ns: int = 0) -> dict[str, Cloud]:
        """The last two stages, for every output."""
        outputs = self.settings.outputs
        needed = not all(each.measured_only for each in outputs)
        prediction = self.predict(frame, stamp_ns) if needed else None
        return {
            each.output_topic: self.render(frame, prediction, each, stamp_ns) for each in outputs
        }
