"""The pipeline: points -> range image -> pose -> earlier points -> network -> mask -> points."""

import logging
from contextlib import suppress
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.cloud.codec import MAX_POINTS, as_records
from lidar_sr_ros.cloud.dense import DenseGrid
from lidar_sr_ros.cloud.layouts import DETECTORS, Cloud
from lidar_sr_ros.cloud.metadata import Metadata, read_text
from lidar_sr_ros.cloud.projection import Projector
from lidar_sr_ros.errors import CloudError, MetadataError, ModelError, SettingError
from lidar_sr_ros.inference.fusion import Offer, with_intensity
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.inference.predictor import USUAL_SHAPE, Predictor
from lidar_sr_ros.memory.scan_memory import Localized, ScanMemory
from lidar_sr_ros.rendering import Frame, passed_through, render
from lidar_sr_ros.rig.rig import Rig
from lidar_sr_ros.settings import MOST_SCANS, PERIOD_NS, Output, Settings
from lidar_sr_ros.warming import ROOM_HEIGHT, room_drive
from lidar_sr_ros.workers import Workers

log = logging.getLogger(__name__)
_loaded = set[tuple[bool, bool]]()  # whose loops this process has: with memory, and for a detector
ADJUSTABLE = ("mask", "threshold", "mc_threshold", "mc_passes", "seed")


def _keep_buffers_mapped() -> None:
    """Free one large block, so that glibc reuses smaller ones and does not map each afresh.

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
        self._uneven = set[int]()  # the beam counts that the log has named
        _keep_buffers_mapped()
        self._workers = Workers(self.settings.threads)
        self.predictor = Predictor(self.settings, self._workers)
        self.rig = Rig(self.settings)
        self.memory: ScanMemory | None = None
        if self.predictor.memory_model:
            most = self.settings.memory
            self.memory = ScanMemory(most if most > 0 else MOST_SCANS, self._workers)
        if warm_up:
            self.warm_up()

    def warm_up(self) -> None:
        """Open the device, and load or compile the loops, so that the first scan waits for neither."""
        self.predictor.warm_up(self.settings)
        kind = bool(self.memory), any(each.layout in DETECTORS for each in self.settings.outputs)
        if kind not in _loaded and self.predictor.mask(self.settings) == "confidence":
            with suppress(ModelError):  # a model for another scale than the usual
                self._rehearse()
            _loaded.add(kind)

    def _rehearse(self) -> None:
        """Take a made-up drive through a copy that shares nothing but the networks."""
        spare, mount = copy(self), (0, 0, ROOM_HEIGHT, 0, 0, 0)
        spare.settings = replace(self.settings, mount=mount, odometry_topic="")
        spare._projector, spare._grids, spare.rig = Projector(quiet=True), None, Rig(spare.settings)
        spare.memory = self.memory and ScanMemory(MOST_SCANS, Workers())
        for index, points in enumerate(room_drive(*USUAL_SHAPE), 1):
            spare.process(points.reshape(-1, 4), index * PERIOD_NS)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Upsample one scan, and return the main output's records.

        `points` are records, or floats with x, y, z and perhaps intensity along the last axis.
        """
        frame = self.project(points)
        self.remember(prediction := self.predict(frame))
        return self.render(frame, prediction, self.settings).points

    def process(
        self, points: np.ndarray, stamp_ns: int = 0, frame_id: str = ""
    ) -> dict[str, Cloud]:
        """Upsample one scan, and return every output by its topic. A stamp of 0 counts as none."""
        frame, prediction = self.project(points, frame_id), None
        if self.generates:
            self.remember(prediction := self.predict(frame, stamp_ns))
        return self.render_all(frame, prediction, stamp_ns)

    @property
    def generates(self) -> bool:
        """Whether any output needs the network."""
        return not all(each.measured_only for each in self.settings.outputs)

    @property
    def reads_transforms(self) -> bool:
        """Whether tf can tell the pipeline anything that the settings do not."""
        settings = self.settings
        own = settings.odometry_mount if settings.odometry_topic else not settings.odom_frame
        return bool((self.memory and not own) or (settings.needs_mount and not settings.mount))

    def reset(self) -> None:
        """Forget the earlier scans, as before another recording."""
        self.rig.reset()
        if self.memory:
            self.memory.reset()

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
        self.rig.track.add(stamp_ns, pose)

    def add_transform(self, parent: str, child: str, pose: np.ndarray, stamp_ns: int = 0) -> None:
        """Take a frame's 4x4 pose in its parent, as tf gives it. Without a stamp, it is static."""
        self.rig.transforms.add(parent, child, pose, stamp_ns)

    def project(self, points: np.ndarray, frame_id: str = "") -> Frame:
        """Project a cloud into a range image. This stage and `render` need no device."""
        scan = self._projector(as_records(points))
        if not self._grids or self._grids[0].grid.rays is not scan.grid.rays:
            self._grids = (
                DenseGrid(scan.grid, self._scale(*scan.range.shape)),
                DenseGrid(scan.grid, 1),
            )
        return Frame(scan, *self._grids, frame_id, self.rig.mount(frame_id, scan))

    def _scale(self, count: int, width: int) -> int:
        """Choose the output rows for each of `count` beams, as near to `beams` as every output allows."""
        beams, most = self.settings.beams, self.settings.most_rows
        if count >= beams or 2 * count > most:
            raise SettingError(
                f"the cloud already has {count} beams, and {beams} were asked for: "
                "ask for more beams, or thin it first with --keep-beams 16 (keep_beams:=16)"
            )
        scale = min(max(round(beams / count), 2), most // count)
        if count * scale * width > MAX_POINTS:
            raise CloudError(
                f"the output would have {count * scale * width} points; the limit is {MAX_POINTS}"
            )
        self.predictor.check_scale(scale, self.settings)
        if count * scale != beams and count not in self._uneven:
            self._uneven.add(count)
            log.info(
                "%d is no multiple of the cloud's %d beams, so it gets %d",
                beams,
                count,
                count * scale,
            )
        return scale

    def _memory_stamp(self, frame: Frame, stamp_ns: int) -> int:
        """Return the time at which the memory takes a scan, or 0 if the memory is not to be used."""
        if not (self.memory and self.predictor.can_fuse(self.settings, frame.dense.scale)):
            return 0
        if stamp_ns or self.settings.memory < 0:
            return stamp_ns
        if self.settings.odometry_topic and (newest := self.rig.track.newest_ns()):
            return newest
        return (self.memory.last.stamp_ns if self.memory.last else 0) + PERIOD_NS

    def localize(self, frame: Frame, stamp_ns: int = 0) -> Localized | None:
        """Find the scan's pose and query the map, or return None if memory is not in use.

        This changes nothing.
        """
        stamp_ns = self._memory_stamp(frame, stamp_ns)
        return (
            self.memory.localize(
                frame.scan, frame.dense, stamp_ns, self.rig.odometry(frame.frame_id)
            )
            if self.memory and stamp_ns
            else None
        )

    def predict(
        self, frame: Frame, stamp_ns: int = 0, localized: Localized | None = None
    ) -> Prediction:
        """Predict the new pixels.

        This changes nothing. It queries the map itself, unless it is given the result as
        `localized`.
        """
        predictor, settings, offer = self.predictor, self.settings, None
        if predictor.memory_model and (localized or self._memory_stamp(frame, stamp_ns)):
            wanted = predictor.memory_model.card.images
            offer = self._workers.submit(
                lambda: Offer.of(localized or self.localize(frame, stamp_ns), wanted)
            ).result
        scan, altitude = frame.scan, frame.dense.altitude
        outputs = predictor.outputs(
            scan.range, altitude, settings, closed=scan.grid.closed, offer=offer
        )
        prediction = predictor.prediction(outputs, scan.range, predictor.mask(settings))
        return with_intensity(prediction, outputs, scan, offer() if offer else None)

    def remember(self, result: Prediction | Localized | None) -> None:
        """Insert the scan that was last predicted or localized, for the scans to come."""
        localized = result.localized if isinstance(result, Prediction) else result
        if self.memory and localized:
            self.memory.insert(localized)
            self.rig.note_travel(localized)

    def render(
        self, frame: Frame, prediction: Prediction | None, output: Output, stamp_ns: int = 0
    ) -> Cloud:
        """Return one output's cloud. Without a prediction, its generated rows stay empty."""
        return render(frame, prediction, output, self.settings, stamp_ns)

    def pass_through(
        self, points: np.ndarray, output: Output, stamp_ns: int = 0, frame_id: str = ""
    ) -> Cloud:
        """Return one output with the measured points alone, for a cloud that raised a `GeometryError`."""
        return passed_through(as_records(points), output, self.rig.mount(frame_id), stamp_ns)

    def render_all(
        self, frame: Frame, prediction: Prediction | None, stamp_ns: int
    ) -> dict[str, Cloud]:
        """Return every output's cloud by its topic."""
        outputs = self.settings.outputs
        return {
            each.output_topic: self.render(frame, prediction, each, stamp_ns) for each in outputs
        }
