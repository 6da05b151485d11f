"""A scan's way through the node.

The executor's thread projects every scan, and publishes whatever needs no network. A second thread
runs the network on the newest scan alone, so that latency never builds up. Scans that it drops
still go into the map, which is quicker.
"""

import logging
import math
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.errors import GeometryError, LidarSrError, MountError, one_line
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.results import Cloud, Result
from lidar_sr_ros.rig.rig import NO_BASE
from lidar_sr_ros.ros.health import ERROR, OK, WARN, Health
from lidar_sr_ros.ros.outputs import Outputs
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import Output
from lidar_sr_ros.status import Status
from lidar_sr_ros.support.jit import without_waiting
from lidar_sr_ros.upsampler import Upsampler

log = logging.getLogger(__name__)
Shape = tuple[int, int, int]
_ALL_REJECTED = 5  # scans in a row
_WARMING = "warming up: only measured points go out"
_USUAL_LACKS = (Status.FEATURELESS, Status.MASK_WITHOUT_MEMORY)
_RETRY_AFTER = 2.0  # seconds, when a warm-up has failed
_SWITCH_EVERY = 1e-4  # seconds for which compiling may keep Python from the thread that publishes
_MOST_WAITING = 3  # scans; all but the newest only go into the map


class _Job(NamedTuple):
    number: int  # in the order of arrival
    header: Header
    arrived: float
    points: np.ndarray
    scan: Scan | None  # none if the points fit no lidar
    mount: tuple[float, ...]


def _cause(error: Exception) -> str:
    return (
        str(error)
        if isinstance(error, LidarSrError)
        else f"{type(error).__name__}: {one_line(error)}"
    )


class Worker:
    """Warms up, then upsamples until closed. Measured points go out whatever the network does."""

    def __init__(self, upsampler: Upsampler, outputs: Outputs, health: Health) -> None:
        self.upsampler = upsampler
        self._outputs = outputs
        self._health = health
        self._wake = threading.Condition()
        self._jobs = deque[_Job](maxlen=_MOST_WAITING)
        self._loaded = False  # whether the loops are
        self._ready = False
        self._wanted: Shape | None = None  # of the scans that came while it was not ready
        self._closed = False
        self._behind = False
        self._numbers = count()
        self._order = defaultdict[str, threading.Lock](threading.Lock)
        self._last_sent = dict[str, int]()
        self._last_status = Status.OK
        self._rejected = 0
        self._failure = ""
        self._tried = threading.Event()
        health.report("network", WARN, _WARMING, math.inf)
        self._thread = threading.Thread(target=self._run, name="lidar_sr worker", daemon=True)
        self._thread.start()

    def wait_for_warm_up(self, seconds: float) -> None:
        """Raise if the warm-up fails within that time."""
        if self._tried.wait(seconds) and self._failure:
            raise LidarSrError(self._failure)

    def submit(self, message: PointCloud2, arrival_ns: int) -> None:
        """Take a scan, in place of any that is still waiting. `arrival_ns` is on the node's clock."""
        try:
            with nullcontext() if self._loaded else without_waiting():
                job = self._project(message, arrival_ns)
                self._publish_measured(job, measured_only=True)
                if not (ready := self._ready):
                    self._publish_measured(job, measured_only=False)
        except Exception as error:  # noqa: BLE001  no cloud may end the node
            self._rejected += 1
            self._health.count("rejected")
            level = ERROR if self._rejected >= _ALL_REJECTED else WARN
            self._health.report("rejected", level, f"rejected a cloud: {_cause(error)}")
            log.warning("skipped a cloud: %s", _cause(error))
            return
        self._rejected = 0
        if self.upsampler.generates:
            self._hand_over(job, ready=ready)
        elif job.scan:
            ended = time.monotonic()
            self._health.finished(ended - job.arrived, ended - job.arrived, 0)
            for output in self._image_output():
                self._send(job, output, self._measured(job, output))
        if job.scan:
            self._note(job.scan)

    def _hand_over(self, job: _Job, *, ready: bool) -> None:
        """Give the second thread a job. While it is not `ready`, it only learns what to warm up for."""
        with self._wake:
            displaces = job.scan and any(each.scan for each in self._jobs)
            if ready:
                self._jobs.append(job)
            elif job.scan:
                self._wanted = job.scan.shape
            self._wake.notify()
        if ready and displaces:
            self._behind = True
            self._health.count("dropped")
            self._health.report("behind", ERROR, "not keeping up: old scans are dropped")

    def _note(self, scan: Scan) -> None:
        image = scan.image
        self._health.count("second_returns", image.grid.extra.shape[1])
        self._health.count("infinite_points", image.infinite)
        if image.infinite:
            log.warning(
                "%d points have infinite coordinates, and count as no return", image.infinite
            )
        if problem := self.upsampler.rig.problem:
            self._health.report("mount", WARN, problem)
        if self.upsampler.rig.lacks_base:
            self._health.report("base", WARN, NO_BASE)

    def _project(self, message: PointCloud2, arrival_ns: int) -> _Job:
        """Make a cloud's job, which has no scan if the points fit no lidar."""
        header = message.header
        start = next(self._numbers), header, time.monotonic()
        points = codec.decode(message)
        try:
            scan = self.upsampler.project(points, stamp_ns(header), header.frame_id, arrival_ns)
        except GeometryError as error:
            self._health.count("unfit")
            self._health.report("unfit", ERROR, f"only measured points go out: {error}")
            log.warning("only measured points go out: %s", error)
            return _Job(*start, points, None, self.upsampler.rig.mount(header.frame_id))
        return _Job(*start, points, scan, scan.mount)

    def _measured(self, job: _Job, output: Output) -> Cloud:
        if job.scan:
            return self.upsampler.measured(job.scan, output)
        header = job.header
        return self.upsampler.pass_through(job.points, output, stamp_ns(header), header.frame_id)

    def _possible(self, mount: tuple[float, ...]) -> list[Output]:
        """Return the outputs, without any that still waits for tf."""
        outputs = self.upsampler.settings.outputs
        possible = [each for each in outputs if mount or not each.form.in_detector_frame]
        if len(possible) < len(outputs):
            self._health.report("mount", ERROR, str(MountError()))
            log.warning("%s", MountError())
        return possible

    def _image_output(self) -> list[Output]:
        """Return an organized output for the range image, if anyone listens to that."""
        if not self._outputs.wants_image():
            return []
        main = self.upsampler.settings.outputs[0]
        return [replace(main, layout="same", output_topic=self._outputs.image_topic)]

    def _send(self, job: _Job, output: Output, cloud: Cloud) -> None:
        """Publish a cloud, unless a later one has gone out on its topic."""
        topic = output.output_topic
        with self._order[topic]:
            if job.number < self._last_sent.get(topic, 0):
                return
            self._last_sent[topic] = job.number
            if topic == self._outputs.image_topic:
                self._outputs.send_image(cloud.points, job.header)
            else:
                self._outputs.send(topic, cloud, job.header, job.mount)

    def _publish_measured(self, job: _Job, *, measured_only: bool) -> None:
        """Publish the measured points on the outputs that are, or are not, `measured_only`."""
        for output in self._possible(job.mount):
            if output.measured_only == measured_only:
                self._send(job, output, self._measured(job, output))

    def _fail(self, problem: str, seconds: float) -> None:
        self._health.count("failed")
        self._health.report("network", ERROR, f"{problem}; only measured points go out", seconds)

    def _report_memory(self, result: Result) -> None:
        if problem := result.odometry_problem:
            self._health.report("odometry", WARN, problem)
            log.warning("scans are placed by registration alone: %s", problem)
        if (status := result.status).lacks_memory:
            self._health.count("memory_cleared", status.is_break)
            # An open field, or a mask that was chosen, is no fault unless memory was asked for.
            usual = status in _USUAL_LACKS and self.upsampler.settings.memory < 0
            self._health.report("memory", OK if usual else WARN, f"memory is not used: {status}")
            if not usual or status is not self._last_status:
                log.warning("memory is not used: %s", status)
        self._last_status = status

    def _masked_share(self, prediction: Prediction) -> float:
        settings = self.upsampler.settings
        kept = np.count_nonzero(prediction.masked(settings.threshold, settings.mc_threshold).range)
        return 1 - kept / prediction.proposed if prediction.proposed else 0.0

    def _upsample(self, job: _Job, scan: Scan, dropped: list[Scan]) -> None:
        began = time.monotonic()
        outputs = [each for each in self._possible(job.mount) if not each.measured_only]
        outputs += self._image_output()
        stages = None
        try:
            for each in dropped:
                self.upsampler.remember(each)
            stages = self.upsampler.upsample(scan, outputs=outputs)
        except Exception as error:  # noqa: BLE001  runtimes and drivers raise anything
            self.upsampler.reset()
            self._fail(f"inference failed: {_cause(error)}", 5)
            log.error("inference failed, so only measured points go out: %s", _cause(error))
        for output in outputs:
            if stages:
                self._send(job, output, stages.result[output.output_topic])
            else:
                self._send(job, output, self._measured(job, output))
        ended = time.monotonic()
        if stages:
            self._report_memory(stages.result)
        masked = self._masked_share(stages.prediction) if stages else 0.0
        self._health.finished(ended - job.arrived, ended - began, masked)
        if self._behind:
            self._behind = False
            log.warning(
                "falling behind, so old scans are dropped: these settings hold %.3g Hz here. "
                "Use fewer beams or mc_passes, model fast, or a GPU",
                self._health.sustainable_rate(),
            )

    def _warm_up(self, shape: Shape | None) -> None:
        """Load the loops, and set the device up for scans of this shape, or of the usual one."""
        settings = self.upsampler.settings
        predictor = self.upsampler.predictor
        usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_EVERY)
        try:
            if not self._loaded:
                self.upsampler.warm_up()
                self._loaded = True
            if shape and not predictor.is_warm(settings, shape):
                predictor.warm_up(settings, shape)
        except Exception as error:  # noqa: BLE001  as in _upsample
            self._failure = _cause(error)
            self._fail(f"the warm-up failed: {self._failure}", math.inf)
            log.error("%s", self._failure)
        else:
            self._failure = ""
            self._ready = True
            self._health.clear("network")
            log.info(
                "ready: %d beams, model %s, mask %s, on %s",
                settings.beams,
                settings.model,
                predictor.mask(settings),
                predictor.provider,
            )
        sys.setswitchinterval(usual_interval)
        self._tried.set()

    def _work_off(self, jobs: list[_Job]) -> None:
        """Upsample the newest scan among the jobs, and publish in their order those that are no scans."""
        scans = [each.scan for each in jobs if each.scan]
        warm = not scans or self.upsampler.predictor.is_warm(
            self.upsampler.settings, scans[-1].shape
        )
        for job in jobs:
            if not (job.scan and warm):
                self._publish_measured(job, measured_only=False)
            elif job.scan is scans[-1]:
                self._upsample(job, job.scan, scans[:-1])
        if not warm:
            self._ready = False
            self._health.report("network", WARN, _WARMING, math.inf)
            self._warm_up(scans[-1].shape)

    def _run(self) -> None:
        self._warm_up(None)
        while True:
            with self._wake:
                patience = None if self._ready else _RETRY_AFTER
                self._wake.wait_for(lambda: self._jobs or self._closed, patience)
                if self._closed:
                    return
                jobs = list(self._jobs)
                self._jobs.clear()
                wanted = self._wanted
                self._wanted = None
            try:
                if jobs:
                    self._work_off(jobs)
                elif wanted:
                    self._warm_up(wanted)
            except Exception as error:  # noqa: BLE001  the next scan may go well
                self._health.count("failed")
                self._health.report("output", ERROR, f"publishing failed: {_cause(error)}")
                log.error("publishing failed: %s", _cause(error))

    def close(self) -> None:
        """Stop after the current scan, without waiting long for it."""
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join(0.5)
