"""Measures rows of callables, and prints them as Markdown."""

import math
import sys
import time

FRAMEWORKS = ("NumPy", "PyTorch", "JAX", "JAX philox", "CuPy")


def wall_clock(function, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return time.perf_counter() - start


def best_time(function, clock=wall_clock):
    """Return the seconds per call of the best of several batches, after a warm-up."""
    time.sleep(0.15)  # the previous contender's threads spin for a while
    clock(function, 1)
    calls = math.ceil(0.01 / (first := clock(function, 1)))
    return min(clock(function, calls) for _ in range(2 if first > 1 else 4 if first > 0.1 else 12)) / calls


def compare(case, per, contenders, clock=wall_clock):
    """Return a row with each contender's nanoseconds divided by `per`."""
    times = {
        name: best_time(function, clock) * 1e9 / per for name, function in contenders.items() if function
    }
    return with_ratios({"case": case, **times})


def with_ratios(row):
    if peers := [row[name] for name in FRAMEWORKS if name in row]:
        row["speed-up"] = min(peers) / row["xinit"]
    if "randompack" in row:
        row["over randompack"] = row["randompack"] / row["xinit"]
    if "fill" in row:
        row["time / fill"] = row["xinit"] / row["fill"]
    return row


def print_table(title, rows):
    """Print each row to stderr as it is measured, and then the table, whose columns depend on all rows."""
    rows = list(map(_reported, rows))
    names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    columns = sorted(names, key=lambda name: name in ("speed-up", "over randompack", "time / fill"))
    cells = [
        columns,
        ["---"] * len(columns),
        *([_cell(row.get(name, "")) for name in columns] for row in rows),
    ]
    print(f"{title}\n", *("| " + " | ".join(line) + " |" for line in cells), "", sep="\n", flush=True)
    return rows


def _reported(row):
    print(*(f"{name}: {_cell(value)}" for name, value in row.items()), sep=" | ", file=sys.stderr, flush=True)
    return row


def _cell(value):
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"
