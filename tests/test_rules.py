"""Selectors and rules, which are the same in every whole-model call."""

import fnmatch
from functools import partial

import jax
import numpy as np
import pytest
import torch
from libraries import assert_same_bits
from torch import nn

import xinit
from xinit.torch import describe_module, init_module


def net():
    model = nn.Sequential(
        nn.Embedding(9, 4), nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Conv1d(6, 8, 3, groups=2)
    )
    model.register_buffer("table", torch.zeros(3))
    return model


def marked(key, model=None):
    """Return the names that `key` matches."""
    model = init_module(model or net(), rules={key: partial(xinit.constant, value=7)}, rng=0)
    return [name for name, x in model.state_dict().items() if (x == 7).all()]


@pytest.mark.parametrize(
    ("key", "names"),
    [
        (xinit.where(role="matrix"), "1.weight 3.weight"),
        (xinit.where(role="Bias"), "1.bias 2.bias 3.bias"),
        (xinit.where(role="scale"), "2.weight"),
        (xinit.where(role="embedding"), "0.weight"),
        (xinit.where(role="buffer"), "table 2.running_mean 2.running_var"),
        (xinit.where(layer=[nn.Embedding, nn.BatchNorm1d]), "0.weight 2.weight 2.bias"),
        (xinit.where("[12].*", layer=nn.Linear, role="bias", trainable=True), "1.bias"),
        (xinit.where("nothing"), ""),
        (xinit.where(trainable=False), ""),
        ("2.*", "2.weight 2.bias"),
        ("*.running_var", "2.running_var"),
        ("*table", "table"),
    ],
)
def test_what_a_key_matches(key, names):
    assert marked(key) == names.split()


def test_globs_match_as_fnmatch_does():
    random = np.random.default_rng(0)
    names = {".".join(random.choice(["a", "b", "ab"], random.integers(1, 5))) for _ in range(60)}
    tree = dict.fromkeys(names, np.zeros(1))
    for _ in range(300):
        glob = "".join(random.choice(["a", "b", ".", ".a.", "*", "?", "[a.]", "[!b]"], random.integers(1, 6)))
        new = xinit.init_tree(tree, {xinit.where(glob): xinit.ones, "*": xinit.keep}, rng=0)
        expected = {
            *fnmatch.filter(names, glob),
            *(fnmatch.filter(names, glob[2:]) if glob[:2] == "*." else ()),
        }
        assert {name for name, x in new.items() if x[0]} == expected, glob


def test_what_per_parameter_is_told():
    model, seen = net(), {}
    rule = xinit.per_parameter(lambda p: seen.setdefault(p.name, p) and xinit.default)
    assert describe_module(model, rules={"*": rule}) == describe_module(model)
    layout = xinit.Layout("oi...", 2)
    assert seen["3.weight"] == xinit.Parameter(
        "3.weight", (8, 3, 3), torch.float32, model[3], "matrix", layout, (9, 12), True
    )
    assert (seen["3.bias"].fans, seen["3.bias"].layout, seen["2.bias"].fans) == ((9, 12), None, None)


def test_default_lets_one_part_be_initialized_again():
    model = net()
    before = model[1].weight.clone()
    init_module(model, rules={"3.*": xinit.default, "*": xinit.keep}, rng=0)
    assert torch.equal(model[1].weight, before)
    assert torch.equal(model[3].weight, init_module(net(), rng=0)[3].weight)


@pytest.mark.parametrize(
    "keys",
    [
        ("*.weight", "1.weight"),
        ("*", xinit.where(role="bias")),
        ("*.weight", "*.bias", "1.*"),
        ("*.weight", "0.*"),
    ],
)
def test_a_rule_that_a_broader_glob_hides_is_an_error(keys):
    with pytest.raises(ValueError, match="never applies"):
        describe_module(net(), rules=dict.fromkeys(keys, xinit.ones))


@pytest.mark.parametrize(
    "keys", [("*.weight", "*.bias", "*"), ("0.weight", "0.*"), (xinit.where(role="bias"), "1.bias")]
)
def test_a_fallback_may_go_unused(keys):
    assert "ones" in describe_module(net(), rules=dict.fromkeys(keys, xinit.ones))


def test_repeated_layers_share_a_line_of_the_error():
    tree = {"layers": [{"gate": np.ones(2)} for _ in range(32)]}
    with pytest.raises(ValueError, match=r"layers\.\*\.gate \(32 weights, from layers\.0\.gate\)") as error:
        xinit.describe_tree(tree, {})
    assert len(str(error.value).splitlines()) == 2


def test_bad_selectors():
    with pytest.raises(ValueError, match="a tree has no layers"):
        xinit.init_tree([np.ones(2)], {xinit.where(role="bias"): xinit.ones}, rng=0)
    with pytest.raises(ValueError, match="unknown role 'kernel'"):
        xinit.where(role="kernel")
    with pytest.raises(TypeError, match="give a class as layer="):
        xinit.where(nn.Linear)
    with pytest.raises(TypeError, match="must be a class"):
        xinit.where(layer="Linear")


def test_pytorch_style_initializers_are_rules():
    rules = {
        "weight": partial(xinit.torch.kaiming_normal_, nonlinearity="tanh"),
        "bias": partial(xinit.torch.constant_, val=2),
    }
    layer = init_module(nn.ConvTranspose1d(5, 2, 3), rules=rules, rng=0)
    expected = xinit.kaiming_normal((5, 2, 3), gain="tanh", layout="iow", rng=xinit.Key(0).fold("weight"))
    assert_same_bits(layer.weight, expected)
    assert layer.bias.tolist() == [2, 2]


@pytest.mark.parametrize(
    "like", [np.zeros((2, 3), np.float16), torch.zeros(2, 3).bfloat16(), jax.numpy.zeros((2, 3))]
)
@pytest.mark.parametrize("xp", [np, torch, jax.numpy])
def test_a_functions_result_is_converted(like, xp):
    for values in xp.arange(6), xp.arange(6) * 1.0:
        [x] = xinit.init_tree([like], {"*": lambda x, *, rng, values=values: values.reshape(2, 3)}, rng=0)
        assert (type(x), x.dtype, x.tolist()) == (type(like), like.dtype, [[0, 1, 2], [3, 4, 5]])
    with pytest.raises(ValueError, match="complex"):
        xinit.init_tree([like], {"*": lambda x, *, rng: xp.ones((2, 3)) * 1j}, rng=0)


@pytest.mark.parametrize("xp", [np, jax.numpy])
def test_a_functions_result_is_sharded(xp):
    mesh = jax.make_mesh((8,), ("x",), devices=jax.devices("cpu"))
    like = jax.ShapeDtypeStruct((16,), "float32", sharding=jax.NamedSharding(mesh, jax.P("x")))
    [x] = xinit.init_tree([like], {"*": lambda x, *, rng: xp.arange(16)}, rng=0)
    assert (x.sharding, x.dtype, x.tolist()) == (like.sharding, like.dtype, list(range(16)))
