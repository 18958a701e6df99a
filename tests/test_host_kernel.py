"""The compiled host kernels, at every batch width and for processors other than this one."""

import numpy as np
import pytest
from libraries import DTYPES, REAL, assert_same_bits
from llvmlite import binding

import xinit
from xinit._backends.host import HOST
from xinit._kernels.cpu import compiler, programs
from xinit._kernels.cpu.loader import Loader

WIDTHS = [compiler.FEWEST_BLOCKS, *compiler.BLOCKS.values()]
# Runs that start inside a Philox block, are shorter or longer than a batch, and cross block 2**32.
PIECES = [
    ((1031,), None),
    ((7, 5), xinit.Shard((9, 11), (1, 3))),
    ((3, 2, 601), xinit.Shard((5, 4, 1001), (1, 2, 17))),
    ((999,), xinit.Shard((2**40,), (2**34 - 333,))),
]


def draws():
    return [
        form(shape, 0.25, 2, shard=shard, dtype=dtype, rng=xinit.Key(2**63 + 5).fold("w"))
        for form in (xinit.uniform, xinit.normal)
        for dtype in DTYPES
        for shape, shard in PIECES
    ]


@pytest.mark.parametrize("blocks", WIDTHS)
def test_each_batch_width_gives_the_bits_of_array_operations(monkeypatch, blocks):
    monkeypatch.setattr(HOST, "loader", Loader(patience=2**62))
    expected = draws()

    compiled, compile_ = [], compiler.Processor.compile

    def spy(processor, function):
        compiled.append(f"<{blocks} x i32>" in function.text() and processor.blocks)
        return compile_(processor, function)

    monkeypatch.setattr(compiler.Processor, "compile", spy)
    monkeypatch.setattr(HOST, "loader", Loader(patience=0, blocks=blocks))
    for x, same in zip(draws(), expected, strict=True):
        assert_same_bits(x, same)
    assert compiled == [blocks] * 2 * len(REAL)


def assembly(processor, function):
    return processor.machine().emit_assembly(binding.parse_assembly(function.text()))


def test_a_narrower_batch_leaves_out_the_widest_registers():
    assert "zmm" not in assembly(compiler.Processor.host(32), programs.fill(32, "float32", False))


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize(
    ("triple", "name"), [("aarch64-unknown-linux-gnu", "generic"), ("arm64-apple-darwin", "apple-m1")]
)
def test_the_kernel_lowers_for_arm(triple, name, dtype, has_table):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    processor = compiler.Processor(triple, name, "", compiler.FEWEST_BLOCKS)
    text = assembly(processor, programs.fill(processor.blocks, dtype, has_table))
    assert "umull" in text
    assert "fmul" in text
    assert "fmla" not in text  # a fused multiply-add would round differently


def test_small_fills_load_the_kernel_only_once_they_add_up(monkeypatch):
    loader, loaded = Loader(), []
    monkeypatch.setattr(loader, "kernel", lambda *_: loaded.append(True) or (lambda _: None))
    monkeypatch.setattr(HOST, "loader", loader)
    x = np.empty((64, 64), np.float32)
    for calls, is_loaded in (10, False), (10, True):
        for _ in range(calls):
            xinit.uniform_(x, rng=0)
        assert bool(loaded) == is_loaded
