"""What needs a process of its own: other processor settings, start-up and peak memory."""

import json
import os
import statistics
import subprocess
import sys
import time

from benchmarks.timing import best_time

ONE_THREAD = {"XINIT_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
NO_AVX512 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def run(source, env=None):
    command = [sys.executable, "-c", source]
    return subprocess.run(command, env=os.environ | (env or {}), stdout=subprocess.PIPE, check=True).stdout


def processors():
    """In place, float32, 4096×4096, in ns per element. randompack has no switch for AVX-512."""
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    avx2 = "from xinit._backends import host; host.HOST.loader = host.Loader(blocks=32);"
    headline = "import json, benchmarks.arrays as a; print(json.dumps(list(a.headline())))"
    for setting, source, env in [
        ("one core", pin + headline, ONE_THREAD),
        ("AVX-512 off", avx2 + headline, NO_AVX512),
    ]:
        for row in json.loads(run(source, env)):
            yield row | {"case": f"{row['case'].split()[0]}, {setting}"}


def peak_mib(source):
    # ru_maxrss would start from the parent's peak.
    return int(run(f"{source}\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])")) / 1024


def resources():
    """Fresh processes."""
    numpy = "import numpy as np; np.random.default_rng(0).uniform(-0.2, 0.2, (64, 64)).astype('float32')"
    ours = "import xinit; xinit.xavier_uniform((64, 64), rng=0)"
    for case, source in [("NumPy alone", numpy), ("xinit", ours)]:
        yield {
            "case": f"import and fill 64×64: {case}",
            "value": best_time(lambda s=source: run(s)) * 1e3,
            "unit": "ms",
        }

    for call in (
        "uniform(1 << 21)",
        "normal(1 << 21)",
        "normal(1 << 21, dtype='float16')",
        "orthogonal((64, 64))",
    ):
        source = f"import timeit, xinit; print(timeit.timeit(lambda: xinit.{call}, number=1))"
        seconds = statistics.median(float(run(source)) for _ in range(5))
        yield {"case": f"first call: {call}", "value": seconds * 1e3, "unit": "ms"}

    for order in "CF":
        for rows, mib in [(1024, 16), (65536, 1024)]:
            fill = f"import numpy, xinit; xinit.xavier_normal_(numpy.ones(({rows}, 4096), 'f4', '{order}'))"
            case = f"peak beyond an array of {mib} MiB in {order} order, interpreter included"
            yield {"case": case, "value": peak_mib(fill) - mib, "unit": "MiB"}

    start = time.perf_counter()
    peak = peak_mib(
        "import dask.array as da, xinit\n"
        "x = xinit.normal(da.empty((163840, 65536), dtype='f4', chunks=4096), rng=0)\n"
        "assert abs(x.std(dtype='f8').compute() - 1) < 1e-4"
    )
    yield {"case": "std of a 40 GiB Dask array: peak", "value": peak, "unit": "MiB"}
    yield {"case": "std of a 40 GiB Dask array: time", "value": time.perf_counter() - start, "unit": "s"}
