"""Spreads tiles over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent import futures
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def thread_count() -> int:
    """Return XINIT_NUM_THREADS, or else the number of cores that this process may use."""
    if setting := os.environ.get("XINIT_NUM_THREADS"):
        if not setting.isdecimal() or not int(setting):
            raise ValueError(f"XINIT_NUM_THREADS must be a positive integer, got {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


thread_count()  # reports a bad setting before any of a model has been written


@cache
def _pool(helpers: int) -> futures.Executor:
    return futures.ThreadPoolExecutor(helpers, thread_name_prefix="xinit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def for_each(items: Iterable[T], work: Callable[[T], None]) -> None:
    """Run `work` on every item. However this ends, Ctrl-C included, no thread works on afterwards."""
    pending = list(items)[::-1]
    helpers = thread_count() - 1

    def take() -> T | None:
        with suppress(IndexError):
            return pending.pop()
        return None

    def drain() -> None:
        try:
            while (item := take()) is not None:
                work(item)
        finally:
            pending.clear()  # after a failure, the other threads stop too

    started: list[futures.Future[None]] = []
    try:
        with suppress(RuntimeError):  # no thread can start once the interpreter is shutting down
            started.extend(_pool(helpers).submit(drain) for _ in range(min(helpers, len(pending) - 1)))
        drain()
        _finish(started)
    except BaseException:
        pending.clear()
        _finish(started)
        raise


def _finish(started: list["futures.Future[None]"]) -> None:
    # Helpers still queued behind other callers' work are not needed any more.
    for future in futures.wait([future for future in started if not future.cancel()]).done:
        future.result()
