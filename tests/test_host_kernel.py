"""The compiled host kernels, at every batch width and for processors other than this one."""

import re

import numpy as np
import pytest
import stream_reference as reference
from libraries import DTYPES, REAL, assert_same_bits
from llvmlite import binding

import xinit
from xinit._backends.host import HOST
from xinit._kernels.cpu import compiler, kernel
from xinit._kernels.cpu.loader import Loader
from xinit._kernels.cpu.programs import fill, fill_short, reflect, transpose

WIDTHS = [compiler.FEWEST_BLOCKS, *compiler.BLOCKS.values()]
# Runs that start inside a Philox block, are shorter or longer than a batch, and cross block 2**32.
PIECES = [
    ((1031,), None),
    ((7, 5), xinit.Shard((9, 11), (1, 3))),
    ((3, 2, 601), xinit.Shard((5, 4, 1001), (1, 2, 17))),
    ((999,), xinit.Shard((2**40,), (2**34 - 333,))),
    ((300, 1), xinit.Shard((2**32, 7), (2**34 // 7 - 99, 3))),
    ((30, 9, 62), xinit.Shard((30, 11, 99), (0, 1, 2))),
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
        compiled.append((processor.blocks, f"mul <{blocks} x i32>" in function.text()))
        return compile_(processor, function)

    monkeypatch.setattr(compiler.Processor, "compile", spy)
    monkeypatch.setattr(HOST, "loader", Loader(patience=0, blocks=blocks))
    for x, same in zip(draws(), expected, strict=True):
        assert_same_bits(x, same)
    assert compiled.count((blocks, True)) >= 2 * len(REAL)


def test_any_shard_with_any_strides_is_its_slice_of_the_whole():
    random = np.random.default_rng(0)
    for _ in range(150):
        ndim = random.integers(2, 5)
        shape = random.permutation(np.ceil(300_000 ** random.dirichlet(np.ones(ndim))).astype(int))
        before, after = random.integers(0, 3, (2, ndim))
        whole = xinit.uniform(tuple(before + shape + after), rng=0)
        order = random.permutation(ndim)
        x = np.empty(shape[order], np.float32).transpose(np.argsort(order))
        xinit.uniform_(x, rng=0, shard=xinit.Shard(whole.shape, before))
        assert_same_bits(x, whole[tuple(map(slice, before, before + shape))])


@pytest.mark.parametrize("blocks", WIDTHS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_transposing_at_each_batch_width(blocks, dtype):
    loader, random = Loader(blocks=blocks), np.random.default_rng(0)
    for shape in (37, 2, 19), (3, 5, 7), (5, 1, 3), (16, 3, 4):
        source, memory = random.normal(size=shape).astype(dtype), np.zeros(np.add(shape[::-1], 2), dtype)
        kernel.copy(loader, source, memory[1:-1, 1:-1, 1:-1].T)
        np.testing.assert_array_equal(memory, np.pad(source.T, 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reflections_give_the_same_bits_at_each_batch_width(dtype):
    gaussians = xinit.normal((2, 37, 90), rng=0, dtype=dtype).mT
    first, *others = (kernel.reflect(Loader(blocks=blocks), gaussians) for blocks in WIDTHS)
    np.testing.assert_allclose(first[1], reference.orthogonal(gaussians[1].astype(float)), atol=1e-6)
    for other in others:
        assert_same_bits(other, first)


def assembly(processor, function):
    return processor.machine().emit_assembly(binding.parse_assembly(function.text()))


def test_a_narrower_batch_leaves_out_the_widest_registers():
    assert "zmm" not in assembly(compiler.Processor.host(32), fill.write(32, "float32", False, 64))


PROGRAMS = [
    *((fill, dtype, has_table, 64) for dtype in REAL for has_table in (False, True)),
    (fill_short, "float32", True, kernel.SHORT_RUN),
    (reflect, "float32", 32),
    (transpose, 4, 16, 4),
]


@pytest.mark.parametrize("variant", PROGRAMS)
@pytest.mark.parametrize(
    ("triple", "name"), [("aarch64-unknown-linux-gnu", "generic"), ("arm64-apple-darwin", "apple-m1")]
)
def test_the_kernels_lower_for_arm(triple, name, variant):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    processor = compiler.Processor(triple, name, "", compiler.FEWEST_BLOCKS)
    program, *arguments = variant
    text = assembly(processor, program.write(processor.blocks, *arguments))
    assert ".4s" in text  # vector instructions
    assert not re.search("fml[as]|fmadd|fmsub", text)  # a fused multiply-add would round differently


def test_small_fills_load_the_kernel_only_once_they_add_up(monkeypatch):
    loader, loaded = Loader(), []
    monkeypatch.setattr(loader, "kernel", lambda *_: loaded.append(True) or (lambda _: None))
    monkeypatch.setattr(HOST, "loader", loader)
    x = np.empty((64, 64), np.float32)
    for calls, is_loaded in (10, False), (10, True):
        for _ in range(calls):
            xinit.uniform_(x, rng=0)
        assert bool(loaded) == is_loaded
