"""A drop-in's second call takes a shorter way than its first, and must do all that the first does."""

import pytest
import torch
from libraries import assert_same_bits

import xinit
import xinit.torch


def test_the_values_follow_each_argument_and_each_kind_of_rng():
    for _ in range(2):
        for shape, dtype in ((7, 5), torch.float32), ((5, 7), torch.float32), ((5, 7), torch.bfloat16):
            for gain in 1, 2.5:
                x, expected = (torch.empty(shape, dtype=dtype) for _ in range(2))
                xinit.xavier_normal_(expected, gain, rng=3)
                assert_same_bits(xinit.torch.xavier_normal_(x, gain=gain, generator=3), expected)
                assert_same_bits(xinit.torch.xavier_normal_(x.T.clone().T.zero_(), gain, 3), expected)
                torch.manual_seed(4)
                xinit.xavier_normal_(expected, gain, rng=torch.Generator().manual_seed(4))
                assert_same_bits(xinit.torch.xavier_normal_(x, gain), expected)


def test_an_argument_that_can_change_is_read_again():
    x, high = torch.empty(100), torch.tensor(1.0)
    assert xinit.torch.uniform_(x, 0, high).max() < 1
    assert xinit.torch.uniform_(x, 0, high.fill_(100)).max() > 1


def test_a_second_call_is_checked_as_the_first():
    x = xinit.torch.normal_(torch.empty(6, 6))
    with pytest.raises(RuntimeError, match="broadcast"):
        xinit.torch.normal_(torch.empty(6).expand(6, 6))
    with pytest.raises(RuntimeError, match="negative"):
        xinit.torch.normal_(x, generator=-1)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="freed"):
        xinit.torch.normal_(x)


def test_an_earlier_call_lends_no_layout_to_a_rule():
    def rule(x, *, rng):
        return xinit.torch.kaiming_normal_(x, generator=rng)

    xinit.torch.kaiming_normal_(torch.empty(9, 4))
    with pytest.raises(RuntimeError, match="ambiguous without a layout"):
        xinit.torch.init_module(torch.nn.ParameterList([torch.empty(9, 4)]), rules={"0": rule})
