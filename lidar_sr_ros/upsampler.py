"""The pipeline: points -> range image -> pose -> earlier points -> network -> mask -> points."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lidar_sr_ros.cloud.codec import MAX_POINTS, as_records
from lidar_sr_ros.errors import CloudError, MetadataError, ModelError, SettingError
from lidar_sr_ros.inference.backend import Arrays
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.inference.predictor import USUAL_SHAPE, Predictor
from lidar_sr_ros.memory.earlier import EarlierPoints
from lidar_sr_ros.memory.scan_memory import Recall, ScanMemory
from lidar_sr_ros.memory.slots import Slots
from lidar_sr_ros.output.rendering import passed_through, render
from lidar_sr_ros.results import Cloud, Result
from lidar_sr_ros.rig.rig import Rig
from lidar_sr_ros.rig.transforms import detector_pose
from lidar_sr_ros.sensor.clock import Clock
from lidar_sr_ros.sensor.dense_grid import DenseGrid
from lidar_sr_ros.sensor.metadata import Metadata, read_text
from lidar_sr_ros.sensor.projection import Projector
from lidar_sr_ros.sensor.range_image import RangeImage
from lidar_sr_ros.sensor.room_drive import ROOM_HEIGHT, rehearse_discovery, room_drive
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import MOST_SCANS, OLDEST, PERIOD_NS, Output, Settings
from lidar_sr_ros.status import Status
from lidar_sr_ros.support.stopwatch import Stopwatch
from lidar_sr_ros.support.threads import Threads

log = logging.getLogger(__name__)
_rehearsed = set[tuple[object, ...]]()  # the models and layouts whose loops this process has
ADJUSTABLE = ("mask", "threshold", "mc_threshold", "mc_passes", "seed", "max_age")


@dataclass(frozen=True)
class Stages:
    """What each stage made of one scan, for the callers that score, train or time them."""

    earlier: EarlierPoints | None
    slots: Slots | None
    alone: Arrays  # the first network's outputs
    prediction: Prediction
    result: Result
    seconds: dict[str, float]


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
            text = read_text(Path(self.settings.metadata).expanduser())
            self._projector.use(Metadata.parse(text))
        self._dense: DenseGrid | None = None
        self._clock = Clock()
        self._said = set[str]()  # what `process` has warned of
        self._metadata_text: str | None = None
        self._uneven = set[int]()  # the beam counts that the log has named
        _keep_buffers_mapped()
        self._threads = Threads(self.settings.threads)
        self.predictor = Predictor(self.settings, self._threads)
        self.rig = Rig(self.settings)
        self.memory: ScanMemory | None = None
        if self.predictor.memory_model:
            most = self.settings.memory
            self.memory = ScanMemory(most if most > 0 else MOST_SCANS, self._threads)
        if warm_up:
            self.warm_up()

    # The sequence

    def upsample(
        self, scan: Scan, recall: Recall | None = None, outputs: Sequence[Output] | None = None
    ) -> Stages:
        """Take a projected scan through every stage. All callers come this way.

        A caller that has had the scan placed by `remember` gives that `recall`.
        """
        settings = self.settings  # another thread may adjust them
        predictor = self.predictor
        stopwatch = Stopwatch()
        remembers = bool(recall) or self._memory_status(scan) is Status.OK

        if remembers:
            # Finding the pose and the earlier points takes longest, so it never waits for a thread.
            reading = self._threads.submit(partial(predictor.predict, scan, settings, busy=True))
            found, earlier, slots = self._earlier_points(scan, recall, settings.max_age)
            alone = reading.result()
        else:
            found, earlier, slots = None, None, None
            alone = predictor.predict(scan, settings)
        stopwatch.lap("network")

        fused = predictor.fuse(scan, alone, slots)
        stopwatch.lap("memory")

        if found and not recall:
            self._insert(found)  # goes on while the clouds are written
        prediction = predictor.prediction(scan, fused, earlier, slots, settings)
        result = self._result(scan, prediction, earlier, found, settings, outputs)
        stopwatch.lap("points")
        return Stages(earlier, slots, alone, prediction, result, stopwatch.seconds)

    def _earlier_points(
        self, scan: Scan, recall: Recall | None, max_age: float
    ) -> tuple[Recall | None, EarlierPoints | None, Slots | None]:
        """Place the scan, and return the earlier points and the pixels that are offered them."""
        if not recall:
            scan.prepare()
            recall = self.recall(scan)
        earlier = recall.earlier.within(max_age) if recall else None
        if not earlier:
            return recall, None, None
        return recall, earlier, self.predictor.slots(scan, earlier)

    # The ways in

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Upsample one scan, and return the main output's records.

        `points` are records, or floats with x, y, z and perhaps intensity and ring along the last
        axis.
        """
        main = self.settings.outputs[:1]
        return self.upsample(self.project(points), outputs=main).result.cloud.points

    def process(self, points: np.ndarray, stamp_ns: int = 0, frame_id: str = "") -> Result:
        """Upsample one scan, and return every output by its topic. A stamp of 0 counts as none."""
        result = self.finish(self.project(points, stamp_ns, frame_id))
        for warning in set(result.warnings) - self._said:
            log.warning("%s", warning)
            self._said.add(warning)
        return result

    def run(
        self,
        source: str | PathLike[str] | Iterable[tuple[np.ndarray, int]],
        lookahead: int = 0,
        *,
        topic: str = "",
        metadata_topic: str = "",
    ) -> Iterator[Result]:
        """Yield a result for each scan of a recording, or of an iterable of points and stamps.

        It begins afresh, and gives the clouds that `lidar-sr upsample` writes.
        """
        from lidar_sr_ros.recordings import playback  # a vehicle need not load the bag libraries

        playback.check_lookahead(self, lookahead)
        return playback.results(source, self, lookahead, topic, metadata_topic)

    def finish(self, scan: Scan, recall: Recall | None = None) -> Result:
        """Return a projected scan's result. The networks run only if an output needs them."""
        if self.generates:
            return self.upsample(scan, recall).result
        recall = recall or self.remember(scan)
        return self._result(scan, None, None, recall, self.settings)

    def measured(self, scan: Scan, output: Output) -> Cloud:
        """Return an output's cloud with its generated rows empty. This needs no device."""
        return render(scan, None, None, output, self.settings)

    def pass_through(
        self, points: np.ndarray, output: Output, stamp_ns: int = 0, frame_id: str = ""
    ) -> Cloud:
        """Return one output with the measured points alone, for a cloud that raised a `GeometryError`."""
        rig = self.rig
        return passed_through(
            as_records(points), output, stamp_ns, rig.mount(frame_id), rig.base(frame_id)
        )

    # Projection

    def project(
        self, points: np.ndarray, stamp_ns: int = 0, frame_id: str = "", arrival_ns: int = 0
    ) -> Scan:
        """Project a cloud into a range image. This needs no device.

        `arrival_ns` is when a node or a recorder got the cloud, which makes up for faulty stamps.
        """
        image = self._projector(as_records(points))
        if not self._dense or self._dense.grid.rays is not image.grid.rays:
            self._dense = DenseGrid(image.grid, self._scale(*image.range.shape))
        return self.placed(image, self._dense, int(stamp_ns), frame_id, arrival_ns)

    def placed(
        self, image: RangeImage, dense: DenseGrid, stamp_ns: int, frame_id: str, arrival_ns: int
    ) -> Scan:
        """Make a scan of the next range image: give it its time, and its place on the vehicle."""
        clock_ns, stamping = self._clock(image, stamp_ns, arrival_ns)
        mount = self.rig.mount(frame_id, image)
        base = self.rig.base(frame_id)
        return Scan(image, dense, stamp_ns, clock_ns, frame_id, mount, base, stamping)

    def _scale(self, count: int, width: int) -> int:
        """Choose the output rows for each of `count` beams, as near to `beams` as every output allows."""
        beams = self.settings.beams
        most = self.settings.most_rows
        if count >= beams or 2 * count > most:
            raise SettingError(
                f"the cloud already has {count} beams, and {beams} were asked for: "
                "ask for more beams, or thin it first with --keep-beams 16 (keep_beams:=16)"
            )
        scale = min(max(round(beams / count), 2), most // count)
        rows = count * scale
        if rows * width > MAX_POINTS:
            raise CloudError(
                f"the output would have {rows * width} points; the limit is {MAX_POINTS}"
            )
        self.predictor.check_scale(scale, self.settings)
        if rows != beams and count not in self._uneven:
            self._uneven.add(count)
            log.info("%d is no multiple of the cloud's %d beams, so it gets %d", beams, count, rows)
        return scale

    # Memory

    def _memory_status(self, scan: Scan) -> Status:
        """Return OK if the memory is to take this scan, or else why not."""
        if (status := self.predictor.memory_status(self.settings, scan.scale)) is not Status.OK:
            return status
        return Status.OK if scan.clock_ns or self.settings.memory > 0 else Status.NO_STAMP

    def recall(self, scan: Scan) -> Recall | None:
        """Find a scan's pose and its earlier points, if memory is in use. This changes nothing."""
        if not self.memory or self._memory_status(scan) is not Status.OK:
            return None
        if not scan.clock_ns:
            newest_pose = self.rig.trajectory.newest_ns() if self.settings.odometry_topic else 0
            scan = replace(scan, clock_ns=newest_pose or self.memory.clock_ns + PERIOD_NS)
        return self.memory.recall(scan, self.rig.odometry(scan.frame_id))

    def remember(self, scan: Scan) -> Recall | None:
        """Place a scan and insert it for the scans to come, without upsampling it."""
        if recall := self.recall(scan):
            self._insert(recall)
        return recall

    def _insert(self, recall: Recall) -> None:
        assert self.memory
        self.memory.insert(recall)
        self.rig.note_travel(recall)

    def _result(
        self,
        scan: Scan,
        prediction: Prediction | None,
        earlier: EarlierPoints | None,
        recall: Recall | None,
        settings: Settings,
        outputs: Sequence[Output] | None = None,
    ) -> Result:
        """Write each output's cloud, and give it its pose."""
        things = recall.things if recall else None
        pose = recall.cloud_pose if recall else None
        clouds = {}
        for output in settings.outputs if outputs is None else outputs:
            cloud = render(scan, prediction, earlier, output, settings, things)
            own = pose
            if pose is not None and cloud.frame_id:
                in_base = scan.base and output.form.in_base_frame
                from_cloud = (
                    scan.base.from_cloud if scan.base and in_base else detector_pose(scan.mount)
                )
                own = self.rig.in_frame(pose, cloud.frame_id, from_cloud)
            clouds[output.output_topic] = replace(cloud, pose=own)
        if not recall:
            return Result(clouds, scan.stamp_ns, self._memory_status(scan))
        placement = recall.placement
        return Result(clouds, scan.stamp_ns, placement.status, placement.odometry_problem)

    # State and settings

    @property
    def generates(self) -> bool:
        """Whether any output needs the network."""
        return not all(each.measured_only for each in self.settings.outputs)

    @property
    def reads_transforms(self) -> bool:
        """Whether tf can tell the pipeline anything that the settings do not."""
        settings = self.settings
        own = settings.odometry_mount if settings.odometry_topic else not settings.odom_frame
        lacks_mount = settings.needs_mount and not settings.mount
        return bool((self.memory and not own) or lacks_mount or settings.needs_base)

    def reset(self) -> None:
        """Forget the earlier scans, as before another recording."""
        self._projector = self._projector.fresh()
        self._clock = Clock()
        self._said = set()
        self.rig.reset()
        if self.memory:
            self.memory.reset()

    def adjust(self, **values: Any) -> None:
        """Change the mask, its thresholds or `max_age`. A refused change leaves all as it was."""
        settings = Settings.from_mapping(asdict(self.settings) | values)
        for name in values:
            if name not in ADJUSTABLE and getattr(settings, name) != getattr(self.settings, name):
                raise SettingError(
                    f"{name} cannot change while running; {', '.join(ADJUSTABLE)} can"
                )
        was = self.predictor.mask(self.settings)
        mask = self.predictor.mask(settings)
        if self.memory and mask != was and "mc-dropout" in (mask, was):
            self.memory.reset()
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
        self.rig.trajectory.add(stamp_ns, pose)

    def add_transform(self, parent: str, child: str, pose: np.ndarray, stamp_ns: int = 0) -> None:
        """Take a frame's 4x4 pose in its parent, as tf gives it. Without a stamp, it is static."""
        self.rig.transforms.add(parent, child, pose, stamp_ns)

    def warm_up(self) -> None:
        """Open the device, and load or compile the loops, so that no scan waits for either."""
        self.predictor.warm_up(self.settings)
        models = self.predictor.model, self.predictor.memory_model
        forms = {(each.layout, each.measured_only) for each in self.settings.outputs}
        kind = *(each and each.checksum for each in models), frozenset(forms)
        if kind not in _rehearsed:
            self._rehearse()
            _rehearsed.add(kind)

    def _rehearse(self) -> None:
        """Take a made-up drive through a copy that shares nothing but the networks."""
        beams, columns = USUAL_SHAPE
        model = self.predictor.model
        if model and not model.card.can_scale(self.settings.beams // beams):
            beams = self.settings.beams // max(model.card.scales)
        spare = copy(self)
        spare.settings = replace(
            self.settings,
            mask="none",
            mount=(0, 0, ROOM_HEIGHT, 0, 0, 0),
            odometry_topic="",
            keep_beams=0,
            max_age=OLDEST,
        )
        spare.rig = Rig(spare.settings)
        spare.memory = self.memory and ScanMemory(MOST_SCANS, Threads())
        spare._projector = Projector(quiet=True)
        spare.reset()
        spare._uneven = {beams}
        for index, points in enumerate(room_drive(beams, columns), 1):
            with suppress(ModelError):  # a memory model for another scale
                spare.finish(spare.project(points, index * PERIOD_NS))
        rehearse_discovery(beams, columns)
