"""The threads that one pipeline shares between its networks and its memory."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Workers:
    """A pool of `threads`, the caller's own included.

    Work starts in the order in which it was given.
    """

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads - 1, "lidar_sr") if threads > 1 else None

    def submit(self, work: Callable[[], T]) -> "Future[T]":
        """Start work in another thread, or do it now if there is only the caller's."""
        if self._pool:
            return self._pool.submit(work)
        done = Future[T]()
        done.set_result(work())
        return done

    def each(self, work: Callable[[T], None], items: Iterable[T]) -> None:
        """Do the work for every item.

        The caller begins, and other threads join as they become free.
        """
        left = iter(list(items))

        def drain() -> None:
            for item in left:
                work(item)

        helpers = [self.submit(drain) for _ in range(self.threads - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
