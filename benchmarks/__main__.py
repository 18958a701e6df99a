import argparse
import sys
from pathlib import Path

from benchmarks import arrays, chart, models, processes
from benchmarks.timing import print_table

SECTIONS = {
    "initializers": arrays.initializers,
    "dtypes": arrays.dtypes,
    "sizes": arrays.sizes,
    "formats": arrays.formats,
    "interfaces": arrays.interfaces,
    "small": arrays.small_calls,
    "jax": arrays.in_jax,
    "rngs": arrays.rngs,
    "models": models.gpt2,
    "shards": models.llama_shards,
    "processors": processes.processors,
    "resources": processes.resources,
}
EXTRA = {"headline": arrays.headline, "fresh": arrays.fresh_shapes}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time xinit beside its peers.")
parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)} (the default), {', '.join(EXTRA)}")
parser.add_argument("--gpu", action="store_true", help="time the GPU instead")
parser.add_argument("--chart", type=Path, help="draw the `initializers` section into this file")
options = parser.parse_args()
if options.gpu:
    from benchmarks import gpu

    print_table(gpu.title(), gpu.rows())
    sys.exit()
if unknown := set(options.sections) - {*SECTIONS, *EXTRA}:
    parser.error(f"unknown section: {', '.join(unknown)}")
for name in options.sections or SECTIONS:
    section = (SECTIONS | EXTRA)[name]
    rows = print_table(section.__doc__, section())
    if name == "initializers" and options.chart:
        chart.draw(rows, options.chart)
