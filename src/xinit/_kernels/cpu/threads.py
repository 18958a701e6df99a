"""Spreads work over the cores, in a way that Ctrl-C cannot break.

Ctrl-C raises in the main thread between any two Python instructions, which can leave the locks in
`concurrent.futures` and `threading.Thread` held for ever. So here a caller touches what it shares with
helper threads only through single calls into C, and the last of those waits for the helpers.
"""

import _thread
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

from xinit._upstream.python import clear_then_acquire

T = TypeVar("T")
Task = Callable[[], object]


def thread_count() -> int:
    """Return XINIT_NUM_THREADS, or else the number of cores that this process may use."""
    if setting := os.environ.get("XINIT_NUM_THREADS"):
        if not setting.isdecimal() or not int(setting):
            raise ValueError(f"XINIT_NUM_THREADS must be a positive integer, got {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


thread_count()  # reports a bad setting before any of a model has been written


class _Pool:
    def __init__(self) -> None:
        self.requests: SimpleQueue[Task] = SimpleQueue()
        self.size = 0

    def grow(self, size: int) -> None:
        with suppress(RuntimeError):  # no thread can start, so the caller works alone
            while self.size < size:
                _thread.start_new_thread(self._serve, ())
                self.size += 1

    def _serve(self) -> None:
        while True:
            self.requests.get()()


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(_Pool.__init__, _POOL))  # a child inherits no threads


def for_each(items: Iterable[T], work: Callable[[T], object]) -> None:
    """Run `work` on every item. However this ends, no thread works on afterwards."""
    tasks: list[Task] = [partial(work, item) for item in reversed(list(items))]
    errors: list[BaseException] = []
    permits = [threading.RLock() for _ in range(min(thread_count(), len(tasks)) - 1)]
    finish = clear_then_acquire(tasks, permits)
    _POOL.grow(len(permits))
    try:
        for permit in permits[: _POOL.size]:
            _POOL.requests.put(partial(_help, permit, tasks, errors))
        _drain(tasks)
    finally:
        finish()
    if errors:
        raise errors.pop()


def run_whole(task: Task) -> None:
    """Run `task` out of reach of Ctrl-C, which takes effect only before it or after it."""
    if threading.get_ident() != threading.main_thread().ident or sys.is_finalizing():
        task()
        return
    tasks = [task]
    errors: list[BaseException] = []
    permit, ended = threading.RLock(), SimpleQueue[None]()
    finish = clear_then_acquire(tasks, [permit])

    def help_and_report() -> None:
        _help(permit, tasks, errors)
        ended.put(None)

    try:
        with suppress(RuntimeError):  # no thread can start
            _thread.start_new_thread(help_and_report, ())
            ended.get()
        _drain(tasks)
    finally:
        finish()
    if errors:
        raise errors.pop()


def _help(permit: _thread.RLock, tasks: list[Task], errors: list[BaseException]) -> None:
    """Work for a caller, unless it has finished and taken the permit back."""
    if permit.acquire(blocking=False):
        try:
            _drain(tasks)
        except BaseException as error:
            errors.append(error)
            tasks.clear()
        finally:
            permit.release()


def _drain(tasks: list[Task]) -> None:
    while True:
        try:
            task = tasks.pop()
        except IndexError:
            return
        task()
