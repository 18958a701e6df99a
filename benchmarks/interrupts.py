"""Interrupts threaded fills at random moments: `XINIT_NUM_THREADS=8 python -m benchmarks.interrupts`.

A deadlock or a crash ends the run with every thread's traceback.
"""

import argparse
import faulthandler
import importlib
import random
import signal
import time

import numpy as np

import xinit

SHAPE = (4096, 4096)


def interrupt(fill, delay):
    """Call `fill` over and over, until what Ctrl-C does happens after `delay` seconds."""
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while True:
            fill()
    except KeyboardInterrupt:
        pass


def late_writes(interrupts, library):
    """Return how many interrupted fills wrote after they had ended."""
    xp, moments = importlib.import_module(library), random.Random(0)
    x = xinit.normal(SHAPE, rng=0, xp=xp)
    probes = np.asarray(x)[::8, 0]
    # A new array is freed as the interrupt unwinds, so there a late write would crash.
    fills = [lambda: xinit.normal_(x, rng=1), lambda: xinit.normal(SHAPE, rng=1, xp=xp)]
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    faulthandler.enable()
    count = 0
    for n in range(interrupts):
        faulthandler.dump_traceback_later(120, exit=True)
        interrupt(fills[n % 2], 10 ** moments.uniform(-5, -2.3))
        probes[:] = 0
        time.sleep(0.001)
        count += bool(probes.any())
    np.testing.assert_array_equal(fills[0](), fills[1]())
    faulthandler.cancel_dump_traceback_later()
    return count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interrupts", description=__doc__)
    parser.add_argument("interrupts", type=int, nargs="?", default=10_000)
    parser.add_argument("--library", choices=["torch", "numpy"], default="torch")
    options = parser.parse_args()
    count = late_writes(options.interrupts, options.library)
    print(f"{options.interrupts} interrupts: no deadlock, no crash, {count} late writes")
    raise SystemExit(count > 0)
