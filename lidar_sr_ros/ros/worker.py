"""A scan's way through the node.

The executor's thread projects every scan, and publishes whatever needs no network. A second thread
runs the network on the newest scan alone, so that latency never builds up.
"""

import logging
import math
import threading
import time
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.errors import LidarSrError, one_line
from lidar_sr_ros.inference.masks import Prediction
from lidar_sr_ros.ros.health import ERROR, WARN, Health
from lidar_sr_ros.ros.messages import stamp_ns
from lidar_sr_ros.ros.outputs import Outputs
from lidar_sr_ros.upsampler import Frame, Upsampler

log = logging.getLogger(__name__)
_ALL_REJECTED = 5  # scans in a row


class _Job(NamedTuple):
    frame: Frame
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

    def __init__(
        self, upsampler: Upsampler, outputs: Outputs, health: Health, cloud_frame: str
    ) -> None:
        self.upsampler = upsampler
        self._outputs = outputs
        self._health = health
        self._cloud_frame = cloud_frame
        self._wake = threading.Condition()
        self._job: _Job | None = None
        self._ready = self._closed = self._behind = False
        self._rejected, self._failure = 0, ""
        self._tried = threading.Event()
        health.report("network", WARN, "warming up: only measured points go out", math.inf)
        self._thread = threading.Thread(target=self._run, name="lidar_sr worker", daemon=True)
        self._thread.start()

    def wait_for_warm_up(self, seconds: float) -> None:
        """Raise if the warm-up fails within that time."""
        if self._tried.wait(seconds) and self._failure:
            raise LidarSrError(self._failure)

    def submit(self, message: PointCloud2) -> None:
        """Take a scan, in place of any that is still waiting."""
        arrived = time.monotonic()
        try:
            job = _Job(self.upsampler.project(codec.decode(message)), message.header, arrived)
            self._publish(job, None, measured_only=True)
            if not (ready := self._ready):
                self._publish(job, None, measured_only=False)
        except Exception as error:  # noqa: BLE001  no cloud may end the node
            self._rejected += 1
            self._health.count("rejected")
            level = ERROR if self._rejected >= _ALL_REJECTED else WARN
            self._health.report("rejected", level, f"rejected a cloud: {_cause(error)}")
            log.warning("skipped a cloud: %s", _cause(error))
            return
        self._rejected = 0
        if ready:
            with self._wake:
                waiting, self._job = self._job, job
                self._wake.notify()
            if waiting:
                self._behind = True
                self._health.count("dropped")
                self._health.report("behind", ERROR, "not keeping up: old scans are dropped")
        self._note(job)

    def _note(self, job: _Job) -> None:
        scan = job.frame.scan
        self._health.count("second_returns", scan.grid.seconds.shape[1])
        self._health.count("infinite_points", scan.infinite)
        if scan.infinite:
            log.warning(
                "%d points have infinite coordinates, and count as no return", scan.infinite
            )
        moved = any(each.layout == "pv-rcnn" for each in self.upsampler.settings.outputs)
        if moved and job.header.frame_id != self._cloud_frame:
            log.warning("the static transform is wrong: set cloud_frame to %s", job.header.frame_id)

    def _publish(self, job: _Job, prediction: Prediction | None, *, measured_only: bool) -> None:
        for output in self.upsampler.settings.outputs:
            if output.measured_only == measured_only:
                cloud = self.upsampler.render(job.frame, prediction, output, stamp_ns(job.header))
                self._outputs.send(output.output_topic, cloud, job.header)

    def _fail(self, problem: str, seconds: float) -> None:
        self._health.count("failed")
        self._health.report("network", ERROR, f"{problem}; only measured points go out", seconds)

    def _upsample(self, job: _Job) -> None:
        began, settings, prediction, masked = time.monotonic(), self.upsampler.settings, None, 0.0
        try:
            prediction = self.upsampler.predict(job.frame, stamp_ns(job.header))
        except Exception as error:  # noqa: BLE001  runtimes and drivers raise anything
            self._fail(f"inference failed: {_cause(error)}", 5)
            log.error("inference failed, so only measured points go out: %s", _cause(error))
        self._publish(job, prediction, measured_only=False)
        ended = time.monotonic()
        if (memory := self.upsampler.memory) and memory.problem:
            self._health.count("memory_cleared")
            self._health.report("memory", WARN, f"memory cleared: {memory.problem}")
            log.warning("one scan alone is used, and the memory is cleared: %s", memory.problem)
        if prediction:
            kept = np.count_nonzero(
                prediction.masked(settings.threshold, settings.mc_threshold).range
            )
            masked = 1 - kept / prediction.proposed if prediction.proposed else 0.0
        self._health.finished(ended - job.arrived, ended - began, masked)
        if self._outputs.wants_image():
            self._outputs.send_image(
                self.upsampler.organize(job.frame, prediction, settings), job.header
            )
        if self._behind:
            self._behind = False
            log.warning(
                "falling behind, so old scans are dropped: these settings hold %.3g Hz here. "
                "Use fewer beams or mc_passes, model fast, or a GPU",
                self._health.sustainable_rate(),
            )

    def _warm_up(self) -> None:
        settings, predictor = self.upsampler.settings, self.upsampler.predictor
        try:
            predictor.warm_up(settings)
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
                self._wake.wait_for(lambda: self._job or self._closed)
                job, self._job = self._job, None
            if self._closed or not job:
                return
            try:
                self._upsample(job)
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
