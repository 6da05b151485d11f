"""The lifecycle node."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from lidar_sr_ros.errors import LidarSrError, SettingError, one_line
from lidar_sr_ros.memory.scan_memory import Recall
from lidar_sr_ros.ros import messages, parameters
from lidar_sr_ros.ros.health import WARN, Health
from lidar_sr_ros.ros.inputs import Inputs
from lidar_sr_ros.ros.launching import NODE_NAME
from lidar_sr_ros.ros.logs import RosHandler
from lidar_sr_ros.ros.outputs import Outputs
from lidar_sr_ros.ros.parameter_files import Sections, lookalikes
from lidar_sr_ros.ros.worker import Worker
from lidar_sr_ros.support.options import unknown
from lidar_sr_ros.upsampler import ADJUSTABLE, Upsampler

log = logging.getLogger(__name__)
SUCCESS = TransitionCallbackReturn.SUCCESS
FAILURE = TransitionCallbackReturn.FAILURE
_SHORT_WARM_UP = 1.5  # seconds; a longer one goes on while measured points pass through


def _change_state(change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
    """Answer with a failure where the state lacks a transition, since rclpy's error would end the node."""
    try:
        return change(request, response)
    except RuntimeError:
        log.warning("refused a lifecycle transition that the current state does not have")
        response.success = False
        return response


def _memory_figures(last: Recall | None) -> dict[str, str]:
    """Count what the last scan could draw on."""
    counts = {
        "memory_scans": last.scans if last else 0,
        "tracks": len(last.things.tracks.state) if last else 0,
        "moving_tracks": last.things.moving if last else 0,
        "track_points": last.things.tracks.points.shape[1] if last else 0,
    }
    return {name: str(count) for name, count in counts.items()}


class UpsampleNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads the model and makes the publishers; activating subscribes."""

    def __init__(self, files: Iterable[Sections] = ()) -> None:
        super().__init__(NODE_NAME)
        package = logging.getLogger("lidar_sr_ros")
        package.handlers = [RosHandler(self.get_logger())]
        package.propagate = False
        package.setLevel(logging.INFO)
        parameters.declare(self)
        self._shared = parameters.shared_keys(self, files)
        parameters.refuse_unknown(self, self._shared, qos=False)
        for warning in lookalikes(self._shared):
            log.warning("%s", warning)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(_change_state, service.callback)
        self.settings = parameters.read(self)
        self._health = Health()
        self._outputs: Outputs | None = None
        self._worker: Worker | None = None
        self._inputs: Inputs | None = None
        self.add_on_set_parameters_callback(self._on_parameters)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 1)
        # Diagnostics go on while simulated time stands still.
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def start(self) -> bool:
        """Configure and activate, as a lifecycle manager would."""
        return bool(self.trigger_configure() == SUCCESS == self.trigger_activate())

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        """Load the model, and start its warm-up."""
        try:
            self.settings = parameters.read(self)
            self._health = Health()
            self.settings.check_distinct(self.resolve_topic_name)
            upsampler = Upsampler(self.settings.pipeline(), warm_up=False)
            self._outputs = Outputs(self, self.settings, self._health)
            self._worker = Worker(upsampler, self._outputs, self._health)
            self._worker.wait_for_warm_up(_SHORT_WARM_UP)
        except Exception as error:  # noqa: BLE001  rclpy would hide the cause
            log.error("%s", error if isinstance(error, LidarSrError) else one_line(error))
            self.on_cleanup(state)
            return FAILURE
        return SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Subscribe, and let the outputs publish."""
        assert self._worker
        assert self._outputs
        try:
            worker = self._worker
            self._inputs = Inputs(
                self,
                self.settings,
                self._health,
                lambda cloud: worker.submit(cloud, self.get_clock().now().nanoseconds),
                worker.upsampler,
            )
            parameters.refuse_unknown(self, self._shared, qos=True)
        except Exception as error:  # noqa: BLE001  as in on_configure
            log.error("%s", one_line(error))
            self.on_deactivate(state)
            return FAILURE
        self._outputs.active = True
        return SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        """Unsubscribe, and publish nothing more."""
        if self._outputs:
            self._outputs.active = False
        if self._inputs:
            self._inputs.close()
        self._inputs = None
        return SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        """Release the model and the publishers."""
        for part in (self._worker, self._outputs):
            if part:
                part.close()
        self._worker = None
        self._outputs = None
        self._health = Health()
        return SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        """Deactivate and clean up, from any state."""
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def set_parameters_atomically(self, parameter_list: list[Any]) -> SetParametersResult:
        """Set parameters for the services, and name a misspelt key, which rclpy's own refusal omits."""
        for each in parameter_list:
            if not self.has_parameter(each.name):
                reason = str(unknown(each.name, self.get_parameters_by_prefix("")))
                return SetParametersResult(successful=False, reason=reason)
        return super().set_parameters_atomically(parameter_list)

    def _on_parameters(self, changes: list[Any]) -> SetParametersResult:
        try:
            settings = parameters.read(self, changes)
            if self._worker:
                before = asdict(self.settings)
                changed = {
                    name: value for name, value in asdict(settings).items() if value != before[name]
                }
                for name in changed.keys() - ADJUSTABLE:
                    raise SettingError(f"{name} can change only while the node is unconfigured")
                self._worker.upsampler.adjust(**changed)
        except LidarSrError as error:
            log.warning("refused a parameter: %s", error)
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _report(self) -> None:
        if self._inputs:
            self._health.clear("state")
            self._inputs.check()
        else:
            self._health.report("state", WARN, "not active")
        level, text, values = self._health.status()
        if self._worker:
            predictor = self._worker.upsampler.predictor
            settings = self._worker.upsampler.settings
            memory = self._worker.upsampler.memory
            values = (
                {
                    "provider": predictor.provider,
                    "model": settings.model,
                    "mask": predictor.mask(settings),
                }
                | _memory_figures(memory.last if memory else None)
                | values
            )
        message = messages.diagnostics(
            f"{self.get_fully_qualified_name().lstrip('/')}: upsampler", level, text, values
        )
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
