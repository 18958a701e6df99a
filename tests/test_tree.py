import collections
import types
from functools import partial

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx
from libraries import assert_same_bits, run_python

import xinit

RULES = {"*.bias": xinit.zeros, "*": xinit.xavier_uniform}


def dense(inputs, outputs):
    return {"kernel": np.ones((inputs, outputs), np.float32), "bias": np.ones(outputs, np.float32)}


def expected(name, shape, form=xinit.xavier_uniform, **params):
    return form(shape, rng=xinit.Key(0).fold(name), **params)


def test_containers_and_other_leaves_are_preserved():
    Pair = collections.namedtuple("Pair", "first second")
    steps, bias = np.arange(3), np.ones(3)
    layers = [dense(3, 4), (Pair(dense(4, 5), None),)]
    tree = collections.OrderedDict(
        z=layers, bias=bias, steps=steps, label="mlp", rate=0.1, key=jax.random.key(0)
    )
    new = xinit.init_tree(tree, RULES, rng=0)
    assert jax.tree.structure(new) == jax.tree.structure(tree)
    assert (new["steps"] is steps, new["label"], new["rate"]) == (True, "mlp", 0.1)
    assert (new["bias"].any(), bias.all()) == (False, True)
    assert_same_bits(new["z"][1][0].first["kernel"], expected("z.1.0.first.kernel", (4, 5)))


def test_other_layers_do_not_matter():
    small = xinit.init_tree({"a": dense(3, 3), "b": dense(3, 3)}, RULES, rng=np.random.default_rng(1))
    large = xinit.init_tree({"new": dense(2, 2), "b": dense(3, 3)}, RULES, rng=np.random.default_rng(1))
    assert_same_bits(large["b"]["kernel"], small["b"]["kernel"])
    assert (small["a"]["kernel"] != small["b"]["kernel"]).all()


def test_kinds_of_rule():
    tree = {name: np.ones((2, 3), np.float32) for name in ["kept", "own", "half", "W", "w"]}
    rules = {
        "kept": xinit.keep,
        "own": lambda x, *, rng: x + xinit.normal(x, rng=rng),
        "half": partial(xinit.constant, value=0.5, dtype="float16"),
        "w": xinit.normal_,
        "*": xinit.zeros,
    }
    new = xinit.init_tree(tree, rules, rng=0)
    assert new["kept"] is tree["kept"]
    assert_same_bits(new["own"], 1 + expected("own", (2, 3), xinit.normal))
    assert_same_bits(new["half"], np.full((2, 3), 0.5, np.float16))
    assert_same_bits(new["w"], expected("w", (2, 3), xinit.normal))
    assert not new["W"].any()
    assert all(x.all() for x in tree.values())


def test_wrappers_in_a_state_dict_are_no_part_of_a_name():
    for name in "_orig_mod.fc.weight", "module.fc._checkpoint_wrapped_module.weight":
        new = xinit.init_tree({name: torch.empty(3, 4)}, {"fc.weight": xinit.xavier_uniform}, rng=0)
        assert_same_bits(new[name], expected("fc.weight", (3, 4)))


def test_all_problems_are_reported_together():
    abstract = jax.ShapeDtypeStruct((2,), jnp.float32)
    tree = {"a": dense(3, 4), "b.c": np.ones(1), "b": {"c": np.ones(1)}, "d": abstract, "e": np.ones(1)}
    rules = {
        "a.kernel": xinit.kaiming_normal,
        "b.*": xinit.ones,
        "d": xinit.keep,
        "e": np.ones_like,
        "F": xinit.ones,
    }
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="nothing was written") as error:
        xinit.init_tree(tree, rules, rng=rng)
    problems = [
        "a.kernel: shape (3, 4) is ambiguous",
        "a.bias: no rule",
        "b.c: two leaves",
        "d: it is abstract",
    ]
    for problem in [*problems, "e: its rule must be callable as f(x, *, rng)", "'F' matches no weight"]:
        assert problem in str(error.value)
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (None, "xinit.keep"),
        ("zeros", "not a rule"),
        (partial(xinit.normal, rng=1), "binds rng"),
        (partial(xinit.constant, 0.5), "by keyword"),
        (partial(xinit.normal, sigma=1), "sigma"),
        (lambda x, rng: x[0], r"must return an array of shape \(2, 2\)"),
    ],
)
def test_bad_rules(rule, message):
    with pytest.raises(ValueError, match=message):
        xinit.init_tree({"w": np.ones((2, 2))}, {"w": rule}, rng=0)


def test_jax_leaves_need_an_rng():
    with pytest.raises(ValueError, match="no global generator"):
        xinit.init_tree([np.ones((2, 2)), jnp.ones((2, 2))], {"*": xinit.normal}, rng=None)


def test_the_table_and_the_progress_bar(capsys):
    tree = {"qkv": jax.ShapeDtypeStruct((2**21, 2**20), jnp.float32), "step": np.zeros((), int)}
    rule = partial(xinit.lecun_normal, layout=xinit.Layout("oi", groups=2), gain=np.tanh)
    header, row, footer = xinit.describe_tree(tree, {"qkv": rule}).splitlines()
    assert header.split() == ["name", "shape", "layout", "rule", "fans", "std"]
    assert row.endswith(f"gain=tanh)  (1048576, 1048576)  {5 / 3 / 1024:.4g}")
    assert footer == "left alone: step"
    xinit.init_tree(dense(2, 2), RULES, rng=0, progress=True, verbose=True)
    printed = capsys.readouterr()
    assert printed.out == xinit.describe_tree(dense(2, 2), RULES) + "\n"
    assert "2/2" in printed.err


def test_plain_trees_need_no_jax():
    source = """
        import sys
        sys.modules["jax"] = None
        import numpy as np, xinit
        print(xinit.init_tree({"a": [np.zeros(2)], "n": 3}, {"a.0": xinit.ones}, rng=0))
    """
    assert run_python(source) == "{'a': [array([1., 1.])], 'n': 3}\n"


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(50, 96)(tokens)
        x += nn.MultiHeadDotProductAttention(4, name="attention")(nn.LayerNorm()(x))
        return nn.Dense(
            50, kernel_init=nn.with_partitioning(nn.initializers.zeros, (None, None)), name="head"
        )(x)


def test_a_flax_transformer_eagerly_and_under_jit():
    model, tokens, key = Transformer(), jnp.arange(5), jax.random.key(0)
    abstract = jax.eval_shape(model.init, key, tokens)
    rules = {
        "*.bias": xinit.zeros,
        "*.scale": xinit.ones,
        "*.embedding": xinit.normal,
        "*.out.kernel": partial(xinit.xavier_normal, layout="iio"),
        "*.attention.*": partial(xinit.xavier_normal, layout="ioo"),
        "params.head.kernel": xinit.xavier_uniform,
    }
    params = xinit.init_tree(abstract, rules, rng=key)
    jax.tree.map(
        assert_same_bits, jax.jit(lambda key: xinit.init_tree(abstract, rules, rng=key))(key), params
    )
    assert params["params"]["attention"]["query"]["kernel"].var() == pytest.approx(1 / 96, rel=0.05)
    assert_same_bits(params["params"]["head"]["kernel"].value, expected("params.head.kernel", (96, 50)))
    assert jnp.isfinite(model.apply(params, tokens)).all()


def test_an_nnx_model():
    graph, state = nnx.split(nnx.eval_shape(lambda: nnx.Linear(3, 4, rngs=nnx.Rngs(0))))
    model = nnx.merge(graph, xinit.init_tree(state, RULES, rng=0))
    assert_same_bits(model.kernel[...], expected("kernel", (3, 4)))
    assert_same_bits(xinit.init_tree(model, RULES, rng=0)(jnp.eye(3)), expected("kernel", (3, 4)))


def test_an_equinox_mlp():
    abstract = eqx.filter_eval_shape(eqx.nn.MLP, 3, 2, 8, 2, key=jax.random.key(1))
    model = xinit.init_tree(abstract, RULES, rng=0)
    assert_same_bits(model.layers[1].weight, expected("layers.1.weight", (8, 8)))
    assert model(jnp.ones(3)).shape == (2,)


def test_nnx_ties_survive():
    model = nnx.Sequential(nnx.Linear(3, 3, rngs=nnx.Rngs(0)), nnx.Linear(3, 3, rngs=nnx.Rngs(0)))
    model.layers[1].kernel = model.layers[0].kernel
    first, second = xinit.init_tree(model, RULES, rng=0).layers
    assert first.kernel is second.kernel
    assert_same_bits(first.kernel[...], expected("layers.0.kernel", (3, 3)))


@pytest.mark.parametrize(
    "holder", [types.SimpleNamespace(w=[np.ones(2)]), collections.UserDict(dense(2, 2)), torch.nn.PReLU()]
)
def test_weights_in_an_unknown_container_are_not_skipped(holder):
    tree = {"w": np.ones(2), "other": holder, "config": types.SimpleNamespace(depth=3)}
    with pytest.raises(ValueError, match=r"other: a \w+ holds arrays"):
        xinit.init_tree(tree, {"*": xinit.ones}, rng=0)
    assert xinit.init_tree(tree, {"other": xinit.keep, "w": xinit.ones}, rng=0)["other"] is holder


def test_names_in_flat_dicts():
    tree = {("a", "kernel"): np.ones((2, 2), np.float32), "module.w": np.ones(2)}
    new = xinit.init_tree(tree, {"a.kernel": xinit.xavier_uniform, "module.w": xinit.zeros}, rng=0)
    assert_same_bits(new["a", "kernel"], expected("a.kernel", (2, 2)))
