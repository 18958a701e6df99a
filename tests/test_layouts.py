import math

import numpy as np
import pytest
import torch

import xinit
from xinit import Layout


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((256, 784), "oi", (784, 256)),
        ([256, np.int64(784)], "IO", (256, 784)),
        ((64, 3, 7, 7), "oi...", (147, 3136)),
        ((7, 7, 3, 64), "hwio", (147, 3136)),
        ((32, 1, 3, 3), Layout("oihw", groups=32), (9, 9)),
        ((16, 64, 3, 3), "iohw", (144, 576)),
        ((16, 16, 3, 3), Layout("iohw", in_groups=4), (36, 144)),
        ((8, 32, 16), "boi", (16, 32)),
        ((2304, 768), Layout("oi", groups=[768] * 3), (768, 768)),
        ((768, 12, 64), "ioo", (768, 768)),
        ((5, 5), None, (5, 5)),
        (torch.Size([64, 3, 7, 7]), None, (147, 3136)),
    ],
)
def test_fans(shape, layout, expected):
    assert xinit.fans(shape, layout) == expected


def test_fans_count_the_connections_of_real_convolutions():
    random = np.random.default_rng(0)
    for _ in range(20):
        groups, inputs, outputs, size = random.integers(1, 4, 4).tolist()
        kind = random.choice([torch.nn.Conv1d, torch.nn.ConvTranspose1d])
        layer = kind(groups * inputs, groups * outputs, size, groups=groups, bias=False)
        layout = Layout("iow", in_groups=groups) if layer.transposed else Layout("oiw", groups=groups)
        torch.nn.init.ones_(layer.weight)
        x = torch.ones(groups * inputs, 11, requires_grad=True)
        y = layer(x)
        y.sum().backward()
        assert xinit.fans(layer.weight.shape, layout) == (y[0, 5], x.grad[0, 5])


def test_xavier_bound():
    assert xinit.xavier_bound((256, 784)) == pytest.approx(math.sqrt(6 / 1040))
    assert xinit.xavier_bound((7, 7, 3, 64), "relu", "hwio") == pytest.approx(math.sqrt(12 / 3283))


def test_a_fused_qkv_has_the_variance_of_its_separate_matrices():
    layout = Layout("oi", groups=(1024, 256, 256))
    parts = np.split(xinit.xavier_normal((1536, 1024), layout=layout, rng=0), [1024, 1280])
    for part in parts:
        assert part.var() == pytest.approx(2 / sum(part.shape), rel=0.015)
    with pytest.raises(ValueError, match="differ in size"):
        xinit.fans((1536, 1024), layout)


def test_a_tensor_is_read_as_pytorch_reads_it():
    assert xinit.lecun_normal(torch.empty(500, 25, 4), rng=0).std() == pytest.approx(0.1, rel=0.02)
    assert xinit.lecun_normal(torch.Size([500, 25, 4]), rng=0).std() == pytest.approx(0.1, rel=0.02)


def test_an_ambiguous_shape_lists_its_readings():
    with pytest.raises(ValueError, match=r"(?s)ambiguous.*'oi'.*\(784, 256\).*'io'.*\(256, 784\)"):
        xinit.kaiming_normal((256, 784), rng=0)
    with pytest.raises(ValueError, match=r"(?s)ambiguous.*'\.\.\.io'.*\(147, 3136\)"):
        xinit.xavier_uniform((7, 7, 3, 64), rng=0)


def test_fuzzed_layouts_give_the_right_fans_or_a_value_error():
    random = np.random.default_rng(0)
    pieces = [*"iioobhwIOB", "...", "...", ".", " ", "1", "é", "\n"]
    accepted = 0
    for _ in range(20_000):
        tokens = [pieces[n] for n in random.integers(len(pieces), size=random.integers(6))]
        shape = random.integers(1, 6, random.integers(6)).tolist()
        text = "".join(tokens).lower()
        head, dots, tail = text.partition("...")
        letters = head + "h" * (len(shape) - len(head + tail)) * bool(dots) + tail
        if set(letters) <= set("iobhw") and {"i", "o"} <= set(letters) and len(letters) == len(shape):
            size = {
                role: math.prod(n for n, at in zip(shape, letters, strict=True) if at == role)
                for role in "iob"
            }
            layer = math.prod(shape) // size["b"]
            assert xinit.fans(shape, "".join(tokens)) == (layer // size["o"], layer // size["i"])
            accepted += 1
        else:
            with pytest.raises(ValueError, match=r"layout|too few axes"):
                xinit.fans(shape, "".join(tokens))
    assert accepted > 100
