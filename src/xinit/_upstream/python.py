"""Private parts of CPython."""

import operator
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any


def clear_then_acquire(tasks: list[Any], locks: Iterable[Any]) -> Callable[[], object]:
    """Return a function that empties `tasks`, then waits for each `RLock` and keeps it.

    Ctrl-C cannot cut it short. Signal handlers run between Python instructions, of which it has none,
    and inside `acquire`, but not inside the variant of it that `threading.Condition` relies on.
    """
    held_once = (1, threading.get_ident())
    steps: list[Callable[[], object]] = [
        tasks.clear,
        *(partial(lock._acquire_restore, held_once) for lock in locks),
    ]
    return partial(list, map(operator.call, steps))
