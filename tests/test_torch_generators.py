"""A CPU generator of PyTorch's gives the words of `torch.randint`, wherever the call is made."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from libraries import run_python
from torch.utils.flop_counter import FlopCounterMode

import xinit


def keys(seed, count):
    rng = torch.Generator().manual_seed(seed)
    return [xinit.Key(rng) for _ in range(count)]


def expected(seed, count):
    words = torch.randint(2**32, (count, 2), generator=torch.Generator().manual_seed(seed))
    return [xinit.Key(high << 32 | low) for high, low in words.tolist()]


def test_threads_do_not_share_words():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(keys, range(4), [2000] * 4))
    assert results == [expected(seed, 2000) for seed in range(4)]


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, lambda: torch.device("meta"), lambda: FlopCounterMode(display=False)]
)
def test_a_mode_changes_nothing_inside_or_after(mode):
    def inside_and_after():
        with mode():
            inside = keys(1, 3)
        return [inside, keys(1, 3)]

    with ThreadPoolExecutor() as pool:  # a thread's first draw is then made in the mode
        assert pool.submit(inside_and_after).result() == [expected(1, 3)] * 2


def test_inside_a_transform():
    results = []

    def function(x):
        results.extend(keys(1, 3))
        return x

    torch.func.grad(function)(torch.ones(()))
    assert results == expected(1, 3)


def test_xinit_may_first_meet_pytorch_inside_a_mode():
    script = """
        import torch, xinit
        from torch._subclasses import FakeTensorMode
        with FakeTensorMode():
            xinit.normal_(torch.empty(3))
        print(xinit.Key(torch.Generator().manual_seed(1)))
    """
    assert run_python(script).strip() == repr(expected(1, 1)[0])
