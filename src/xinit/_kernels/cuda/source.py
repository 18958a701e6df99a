"""Writes the sampler out as a CUDA kernel."""

from typing import Any

from xinit._kernels.symbolic import Symbol, stored
from xinit._spec.dtypes import DTYPES
from xinit._stream import sampler

_TYPES = {
    "word": "unsigned",
    "product": "unsigned long long",
    "int32": "int",
    "float32": "float",
    "float64": "double",
}

_KERNEL = """\
typedef {element} Element;
struct alignas(sizeof(Element) > 2 ? 16 : 8) Four {{ Element at[4]; }};

template <class To, class From> __device__ To bitcast(From from) {{
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}}

extern "C" __global__ void fill(
    Element* out, const unsigned* key, unsigned k0, unsigned k1, unsigned s0, unsigned s1,
    const int* entries, int shift, {real} step, {real} center, {real} low, {real} high,
    long long count, long long start, long long length, long long run_stride{axes}) {{
  if (key) k0 = key[0], k1 = key[1];{load_table}
  long long item = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  for (; item < count; item += gridDim.x * (long long)blockDim.x) {{
    // An item is one Philox block: the `slot`th in the run of consecutive indices that begins at `first`.
    long long rest = item, first = start, offset = 0, slot, place;
    {locate}
    const long long block = (first >> 2) + slot, at = 4 * slot - (first & 3);
    const unsigned c0 = block, c1 = block >> 32;
    {arithmetic}
    const Four values = {{{{{values}}}}};
    Element* target = out + offset + at * run_stride;
    if (run_stride == 1 && at >= 0 && at + 4 <= length && (unsigned long long)target % alignof(Four) == 0) {{
      *(Four*)target = values;
    }} else {{
      for (int n = 0; n < 4; n++)
        if (at + n >= 0 && at + n < length) target[n * run_stride] = values.at[n];
    }}
  }}
}}
"""

_LOAD_TABLE = f"""
  __shared__ int table[{2 * sampler.HALF_TABLE}];
  for (int n = threadIdx.x; n < {2 * sampler.HALF_TABLE}; n += blockDim.x) table[n] = entries[n];
  __syncthreads();"""


class SourceOps:
    """Each operation becomes one line of C."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def _let(self, kind: str, expression: str) -> Symbol:
        name = f"v{len(self.lines)}"
        self.lines.append(f"const {_TYPES[kind]} {name} = {expression};")
        return Symbol(self, name, kind)

    def binary(self, operator: str, left: Symbol, right: Any) -> Symbol:
        return self._let(left.kind, f"{left.code} {operator} {getattr(right, 'code', right)}")

    def bitcast(self, value: Symbol, kind: str) -> Symbol:
        return self._let(kind, f"bitcast<{_TYPES[kind]}>({value.code})")

    def word(self, value: Any) -> Any:
        return f"{value}u" if isinstance(value, int) else value

    def mulhilo(self, word: Symbol, factor: int) -> tuple[Symbol, Symbol]:
        product = self._let("product", f"{word.code} * {factor}ull")
        return self._let("word", f"{product.code} >> 32"), self._let("word", product.code)

    def signed(self, word: Symbol) -> Symbol:
        return self._let("int32", word.code)

    def float_bits(self, integer: Symbol) -> Symbol:
        return self.bitcast(self._let("float32", integer.code), "int32")

    def knots(self, table: str, index: Symbol) -> tuple[Symbol, Symbol]:
        height, following = (self._let("int32", f"{table}[{index.code} + {n}]") for n in (0, 1))
        return height, height - following

    def scale(self, integer: Symbol, step: Symbol) -> Symbol:
        return self._let(step.kind, integer.code) * step  # compiled with --fmad=false

    def clamp(self, value: Symbol, low: Any, high: Any) -> Symbol:
        low, high = (getattr(limit, "code", limit) for limit in (low, high))
        return self._let(value.kind, f"min(max({value.code}, {low}), {high})")


def kernel_source(dtype: str, has_table: bool, ndim: int, run_axis: int) -> str:
    """Return a kernel over `ndim` axes, fastest first. `run_axis` counts Philox blocks."""
    ops, working = SourceOps(), DTYPES[dtype].working
    c0, c1, s0, s1, k0, k1 = (Symbol(ops, name, "word") for name in ("c0", "c1", "s0", "s1", "k0", "k1"))
    reals = [Symbol(ops, name, working) for name in ("step", "center", "low", "high")]
    table, shift = "table" if has_table else None, Symbol(ops, "shift", "int32")
    words = sampler.philox(ops, (c0, c1, s0, s1), (k0, k1))
    values = [stored(ops, sampler.value(ops, word, table, shift, reals), dtype) for word in words]

    locate = []
    for n in range(ndim):
        locate.append(f"place = rest % size{n}, rest /= size{n};" if n < ndim - 1 else "place = rest;")
        locate.append(
            "slot = place;" if n == run_axis else f"first += place * step{n}, offset += place * stride{n};"
        )
    return _KERNEL.format(
        element=_TYPES.get(dtype, "unsigned short"),
        real=_TYPES[working],
        axes="".join(
            f",\n    long long size{n}, long long step{n}, long long stride{n}" for n in range(ndim)
        ),
        load_table=_LOAD_TABLE * has_table,
        locate="\n    ".join(locate),
        arithmetic="\n    ".join(ops.lines),
        values=", ".join(f"(Element){value.code}" for value in values),
    )
