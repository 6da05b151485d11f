"""The threads that one pipeline shares between its networks and its memory."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
_running: "set[Future[Any]]" = set()


def _settle() -> None:
    """Let all work end before a fork, since the child gets its locks but not its threads."""
    wait(_running.copy())


os.register_at_fork(before=_settle)


def finished(value: T) -> "Future[T]":
    """Return a future that has its value already."""
    future = Future[T]()
    future.set_result(value)
    return future


class Threads:
    """A pool of `count` threads, the caller's own included. Each process gets threads of its own.

    Work starts in the order in which it was given.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pools = dict[int, ThreadPoolExecutor]()  # by process

    def __reduce__(self) -> tuple[type["Threads"], tuple[int]]:
        return Threads, (self.count,)

    def submit(self, work: Callable[..., T], *arguments: Any) -> "Future[T]":
        """Start work in another thread, or do it now if there is only the caller's."""
        if self.count == 1:
            return finished(work(*arguments))
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = ThreadPoolExecutor(self.count - 1, "lidar_sr")
        future = self._pools[process].submit(work, *arguments)
        _running.add(future)
        future.add_done_callback(_running.discard)
        return future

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
