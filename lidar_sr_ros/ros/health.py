"""What the node knows about how it is doing."""

import threading
import time
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

OK, WARN, ERROR = 0, 1, 2
_RECENT = 3.0  # seconds for which a passing problem is still reported
_JITTER = 2.35  # the ratio of two gaps, where stamps are up to a fifth of a period early or late
_WINDOW = 100  # scans over which latency and the period are taken
_EVEN_GAPS = 1.2  # the ratio of the longest gap to the shortest, below which a rate is steady
_SAME_RATE = 0.7, 1.3  # a steady gap beyond these shares of the usual one is a new rate
_ONE_PERIOD = 1.75  # times a short gap, below which a gap spans one period
_LOST_FROM = 1.5  # periods in a gap, from which a scan is missing
_COUNTS = (
    "received",
    "published",
    "dropped",
    "rejected",
    "unfit",
    "lost",
    "failed",
    "second_returns",
    "infinite_points",
    "memory_cleared",
)


class LossDetector:
    """Counts scans that never arrived, from the gaps between the stamps of those that did."""

    _LONGEST_GAP_NS = 10 * 10**9
    _STEADY = 8

    def __init__(self) -> None:
        self._last: int | None = None
        self._gaps: deque[int] = deque(maxlen=_WINDOW)

    def __call__(self, stamp_ns: int) -> int:
        """Return how many scans were lost just before the one with this stamp."""
        last = self._last
        self._last = stamp_ns
        if last is None or not 0 < (gap := stamp_ns - last) < self._LONGEST_GAP_NS:
            self._gaps.clear()  # a start, a bag that loops, or a clock that jumps
            return 0
        earlier = np.array(self._gaps)
        self._gaps.append(gap)
        latest = list(self._gaps)[-self._STEADY :]
        if len(latest) == self._STEADY and max(latest) < _EVEN_GAPS * min(latest):
            # A steady rate is the sensor's own, even a new one.
            if not _SAME_RATE[0] < gap / np.median(earlier) < _SAME_RATE[1]:
                self._gaps = deque(latest, _WINDOW)
            return 0
        if not len(earlier):
            return 0
        # Jitter does not add up, so the mean over whole periods is far more exact than any one gap.
        period = np.sort(earlier)[len(earlier) // 8]
        period = np.mean(earlier[earlier < _ONE_PERIOD * period])
        for _ in range(3):
            period = earlier.sum() / np.round(earlier / period).clip(1).sum()
        if len(earlier) < 2 * self._STEADY and earlier.max() < _JITTER * earlier.min():
            period = earlier.mean()
        doubt = 1 / len(earlier) ** 1.25  # in periods
        return max(round(gap / period) - 1, 0) if gap / period > _LOST_FROM + doubt else 0


class _Done(NamedTuple):
    at: float
    latency: float
    work: float
    masked: float


class Health:
    """Counters and current problems, shared by the node's threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._problems: dict[str, tuple[int, str, float]] = {}
        self._done: deque[_Done] = deque(maxlen=_WINDOW)

    def count(self, name: str, number: int = 1) -> None:
        """Add to a counter."""
        with self._lock:
            self._counts[name] += number

    def report(self, name: str, level: int, message: str, seconds: float = _RECENT) -> None:
        """Show a problem for so long, or until it is cleared."""
        with self._lock:
            self._problems[name] = level, message, time.monotonic() + seconds

    def clear(self, name: str) -> None:
        """End a problem."""
        with self._lock:
            self._problems.pop(name, None)

    def finished(self, latency: float, work: float, masked: float) -> None:
        """Record an upsampled scan: seconds since it arrived, seconds of work, and the masked share."""
        with self._lock:
            self._counts["published"] += 1
            self._done.append(_Done(time.monotonic(), latency, work, masked))

    def sustainable_rate(self) -> float:
        """Return the scans a second that the latest work allows, or 0 before any."""
        with self._lock:
            work = [each.work for each in self._done][-10:]
        return len(work) / sum(work) if work else 0.0

    def status(self) -> tuple[int, str, dict[str, str]]:
        """Return the worst level, every current problem, and the figures."""
        now = time.monotonic()
        values = {"sustainable_rate_hz": f"{self.sustainable_rate():.2f}"}
        with self._lock:
            problems = sorted(
                (each for each in self._problems.values() if each[2] > now), reverse=True
            )
            values |= {name: str(self._counts[name]) for name in _COUNTS}
            done = list(self._done)
        times = [each.at for each in done if each.at > now - _RECENT]
        values["rate_hz"] = (
            f"{(len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0:.2f}"
        )
        if done:
            for rank in (50, 95, 99):
                values[f"latency_p{rank}_ms"] = (
                    f"{1000 * np.percentile([each.latency for each in done], rank):.1f}"
                )
            values["masked_share"] = f"{np.mean([each.masked for each in done]):.3f}"
        level = problems[0][0] if problems else OK
        return level, "; ".join(message for _, message, _ in problems) or "ready", values
