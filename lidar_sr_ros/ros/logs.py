"""The package's log, in the node's."""

import logging
import re
import time
from typing import Any

_QUIET = 5.0  # seconds before a warning may repeat


class RosHandler(logging.Handler):
    """Logs through the node.

    Warnings and errors that differ only in their numbers count as repeats.
    """

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger
        self._said = dict[str, float]()

    def emit(self, record: logging.LogRecord) -> None:
        """Pass a record on, unless it repeats a recent one."""
        text = record.getMessage()
        now = time.monotonic()
        if record.levelno < logging.WARNING:
            self._logger.info(text)
            return
        self._said = {key: at for key, at in self._said.items() if at > now - _QUIET}
        if (key := re.sub(r"[\d.]+", "", text)) in self._said:
            return
        self._said[key] = now
        # rclpy ties a severity to each line that logs.
        if record.levelno < logging.ERROR:
            self._logger.warning(text)
        else:
            self._logger.error(text)
