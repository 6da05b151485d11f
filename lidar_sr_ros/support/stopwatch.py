"""The time that consecutive stages take."""

import time


class Stopwatch:
    """Starts when it is made."""

    def __init__(self) -> None:
        self.seconds = dict[str, float]()
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Give this stage the time since the last one ended."""
        now = time.perf_counter()
        self.seconds[stage] = now - self._last
        self._last = now
