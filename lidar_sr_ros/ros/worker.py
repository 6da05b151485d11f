"""A scan's way through the node.

The executor's thread projects every scan, and publishes whatever needs no network. A second thread
runs the network on the newest scan alone, so that latency never builds up. Scans that it drops
still go into the map, which is quicker.
"""

import logging
import math
import threading
import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.cloud.codec import stamp_ns
from lidar_sr_ros.errors import GeometryError, LidarSrError, MountError, one_line
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.results import Cloud, Result
from lidar_sr_ros.ros.health import ERROR, OK, WARN, Health
from lidar_sr_ros.ros.outputs import Outputs
from lidar_sr_ros.sensor.scan import Scan
from lidar_sr_ros.settings import Output
from lidar_sr_ros.status import Status
from lidar_sr_ros.upsampler import Upsampler

log = logging.getLogger(__name__)
_ALL_REJECTED = 5  # scans in a row
_WARMING = "warming up: only measured points go out"
_USUAL_BREAKS = (Status.FEATURELESS, Status.TIME_STOOD_STILL)
_MOST_WAITING = 3  # scans; all but the newest only go into the map


class _Job(NamedTuple):
    scan: Scan
    header: Header
    arrived: float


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
        self._ready = self._closed = self._behind = False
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

    def submit(self, message: PointCloud2) -> None:
        """Take a scan, in place of any that is still waiting."""
        arrived = time.monotonic()
        header = message.header
        try:
            if not (scan := self._project(codec.decode(message), header)):
                return
            job = _Job(scan, header, arrived)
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
        if not self.upsampler.generates:
            ended = time.monotonic()
            self._health.finished(ended - arrived, ended - arrived, 0)
            for output in self._image_output():
                self._send(job, output, self.upsampler.measured(scan, output))
        elif ready:
            with self._wake:
                waiting = bool(self._jobs)
                self._jobs.append(job)
                self._wake.notify()
            if waiting:
                self._behind = True
                self._health.count("dropped")
                self._health.report("behind", ERROR, "not keeping up: old scans are dropped")
        self._note(job)

    def _note(self, job: _Job) -> None:
        image = job.scan.image
        self._health.count("second_returns", image.grid.extra.shape[1])
        self._health.count("infinite_points", image.infinite)
        if image.infinite:
            log.warning(
                "%d points have infinite coordinates, and count as no return", image.infinite
            )
        if problem := self.upsampler.rig.problem:
            self._health.report("mount", WARN, problem)

    def _project(self, points: np.ndarray, header: Header) -> Scan | None:
        """Project a cloud.

        If it fits no lidar, publish its measured points as they are, and return None.
        """
        try:
            return self.upsampler.project(points, stamp_ns(header), header.frame_id)
        except GeometryError as error:
            self._health.count("unfit")
            self._health.report("unfit", ERROR, f"only measured points go out: {error}")
            log.warning("only measured points go out: %s", error)
        mount = self.upsampler.rig.mount(header.frame_id)
        for output in self._possible(mount):
            cloud = self.upsampler.pass_through(points, output, stamp_ns(header), header.frame_id)
            self._outputs.send(output.output_topic, cloud, header, mount)
        return None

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
        if output.output_topic == self._outputs.image_topic:
            self._outputs.send_image(cloud.points, job.header)
        else:
            self._outputs.send(output.output_topic, cloud, job.header, job.scan.mount)

    def _publish_measured(self, job: _Job, *, measured_only: bool) -> None:
        """Publish the measured points on the outputs that are, or are not, `measured_only`."""
        for output in self._possible(job.scan.mount):
            if output.measured_only == measured_only:
                self._send(job, output, self.upsampler.measured(job.scan, output))

    def _fail(self, problem: str, seconds: float) -> None:
        self._health.count("failed")
        self._health.report("network", ERROR, f"{problem}; only measured points go out", seconds)

    def _report_memory(self, result: Result) -> None:
        if problem := result.odometry_problem:
            self._health.report("odometry", WARN, problem)
            log.warning("scans are placed by registration alone: %s", problem)
        if (status := result.status).is_break:
            self._health.count("memory_cleared")
            # An open field, or a driver without stamps, is no fault unless memory was asked for.
            usual = status in _USUAL_BREAKS and self.upsampler.settings.memory < 0
            self._health.report("memory", OK if usual else WARN, f"memory cleared: {status}")
            if not usual:
                log.warning("one scan alone is used, and the memory is cleared: %s", status)

    def _masked_share(self, prediction: Prediction) -> float:
        settings = self.upsampler.settings
        kept = np.count_nonzero(prediction.masked(settings.threshold, settings.mc_threshold).range)
        return 1 - kept / prediction.proposed if prediction.proposed else 0.0

    def _upsample(self, job: _Job, dropped: list[_Job]) -> None:
        began = time.monotonic()
        outputs = [each for each in self._possible(job.scan.mount) if not each.measured_only]
        outputs += self._image_output()
        stages = None
        try:
            for each in dropped:
                self.upsampler.remember(each.scan)
            stages = self.upsampler.upsample(job.scan, outputs=outputs)
        except Exception as error:  # noqa: BLE001  runtimes and drivers raise anything
            self.upsampler.reset()
            self._fail(f"inference failed: {_cause(error)}", 5)
            log.error("inference failed, so only measured points go out: %s", _cause(error))
        for output in outputs:
            if stages:
                self._send(job, output, stages.result[output.output_topic])
            else:
                self._send(job, output, self.upsampler.measured(job.scan, output))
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

    def _warm_up(self, shape: tuple[int, int, int] | None = None) -> None:
        settings = self.upsampler.settings
        predictor = self.upsampler.predictor
        try:
            if shape:
                predictor.warm_up(settings, shape)
            else:
                self.upsampler.warm_up()
        except Exception as error:  # noqa: BLE001  as in _upsample
            self._failure = _cause(error)
            self._fail(f"the warm-up failed: {self._failure}", math.inf)
            log.error("%s", self._failure)
        else:
            self._ready = True
            self._health.clear("network")
            log.info(
                "ready: %d beams, model %s, mask %s, on %s",
                settings.beams,
                settings.model,
                predictor.mask(settings),
                predictor.provider,
            )
        self._tried.set()

    def _run(self) -> None:
        self._warm_up()
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._jobs or self._closed)
                if self._closed:
                    return
                *dropped, job = self._jobs
                self._jobs.clear()
            try:
                if self.upsampler.predictor.is_warm(job.scan.shape):
                    self._upsample(job, dropped)
                else:
                    self._ready = False
                    self._health.report("network", WARN, _WARMING, math.inf)
                    self._publish_measured(job, measured_only=False)
                    self._warm_up(job.scan.shape)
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
