"""The threads that one pipeline shares between its networks and its memory."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    """A pool of `count` threads, the caller's own included.

    Work starts in the order in which it was given.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count - 1, "lidar_sr") if count > 1 else None

    def submit(self, work: Callable[..., T], *arguments: Any) -> "Future[T]":
        """Start work in another thread, or do it now if there is only the caller's."""
        if self._pool:
            return self._pool.submit(work, *arguments)
        done = Future[T]()
        done.set_result(work(*arguments))
        return done

    def each(self, work: Callable[[T], None], items: Iterable[T]) -> None:
        """Do the work for every item.

        The caller begins, and other threads join as they become free.
        """
        left = iter(list(items))

        def drain() -> None:
            for item in left:
                work(item)

        helpers = [self.submit(drain) for _ in range(self.count - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
