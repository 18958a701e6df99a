import argparse
import pkgutil
from pathlib import Path

from benchmarks import chart
from benchmarks.timing import print_table

# Each module is imported only if one of its sections runs.
SECTIONS = {
    "builds": "builds:builds",
    "small-builds": "builds:small_builds",
    "llama-70b": "builds:llama_70b",
    "flax": "flax_models:flax_gpt2",
    "models": "models:gpt2",
    "shards": "models:llama_shards",
    "initializers": "arrays:initializers",
    "dtypes": "arrays:dtypes",
    "sizes": "arrays:sizes",
    "formats": "arrays:formats",
    "interfaces": "arrays:interfaces",
    "small": "arrays:small_calls",
    "jax": "arrays:in_jax",
    "first-jit": "arrays:first_jit_calls",
    "rngs": "arrays:rngs",
    "namespaces": "namespaces:namespaces",
    "processors": "processes:processors",
    "resources": "processes:resources",
}
EXTRA = {"headline": "arrays:headline", "fresh": "arrays:fresh_shapes"}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time xinit beside its peers.")
parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)} (the default), {', '.join(EXTRA)}")
parser.add_argument("--gpu", action="store_true", help="time the GPU instead")
parser.add_argument("--chart", type=Path, help="draw the `initializers` section into this file")
options = parser.parse_args()
if unknown := set(options.sections) - {*SECTIONS, *EXTRA}:
    parser.error(f"unknown section: {', '.join(unknown)}")
if options.gpu:
    from benchmarks import gpu

    print_table(gpu.title(), gpu.rows())
else:
    for name in options.sections or SECTIONS:
        section = pkgutil.resolve_name(f"benchmarks.{(SECTIONS | EXTRA)[name]}")
        rows = print_table(section.__doc__, section())
        if name == "initializers" and options.chart:
            chart.draw(rows, options.chart)
