"""Whole models in NNX, linen and Equinox: stacks, ties, rules, abstract models and sharding."""

import gc
from functools import partial

import equinox as eqx
import flax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from libraries import assert_same_bits, run_python
from scales import assert_orthonormal

import xinit
from xinit.jax import describe_module, init_module

KEY = jax.random.key(0)
X, TOKENS = jnp.ones((2, 16)), jnp.arange(4)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _=None):
        return nn.Dense(16, name="down")(nn.LayerNorm()(nn.Dense(8, name="up")(x))), None


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_linen_scan_stacks_along_any_axis(axis):
    class Stack(nn.Module):
        @nn.compact
        def __call__(self, x):
            dense = nn.scan(
                lambda layer, carry, _: (carry, layer(carry)),
                variable_axes={"params": axis},
                split_rngs={"params": True},
                length=3,
            )
            return dense(nn.Dense(8, use_bias=False, name="dense"), x, None)

    variables = init_module(Stack(), xinit.orthogonal, inputs=(X,), rng=0)
    kernels = np.moveaxis(variables["params"]["dense"]["kernel"], axis, 0)
    assert_orthonormal(kernels)
    assert not np.array_equal(kernels[0], kernels[1])


def test_nested_linen_transforms_also_after_a_plain_init():
    lifted = {"variable_axes": {"params": 0}, "split_rngs": {"params": True}}
    model = nn.vmap(nn.scan(nn.remat(nn.jit(Block)), length=3, **lifted), **lifted)()
    jax.eval_shape(model.init, KEY, X, None)
    for _ in range(2):
        gc.collect()
        kernels = init_module(model, xinit.orthogonal, inputs=(X, None), rng=0)["params"]["up"]["kernel"]
        assert_orthonormal(kernels.reshape(2 * 3, 16, 8))


def test_nnx_and_equinox_stacks():
    stack = nnx.vmap(lambda key: nnx.MultiHeadAttention(2, 8, rngs=nnx.Rngs(key)), out_axes=1)
    model = init_module(stack(jax.random.split(KEY, 3)), xinit.orthogonal, rng=0)
    assert_orthonormal(np.moveaxis(model.query.kernel[...], 1, 0).reshape(3, 8, 8))
    stack = eqx.filter_vmap(lambda key: eqx.nn.Conv1d(4, 6, 3, groups=2, key=key))
    model = init_module(stack(jax.random.split(KEY, 5)), xinit.orthogonal, rng=0)
    assert_orthonormal(model.weight.reshape(5 * 2, 3, 2 * 3))


class Custom(nn.Module):
    @nn.compact
    def __call__(self, x, *, train):
        shift = self.param("shift", nn.initializers.normal(5.0), (500,))
        self.variable("counts", "shift", lambda: jnp.arange(3))
        x = nn.BatchNorm(not train, scale_init=nn.initializers.constant(0.5))(x)
        return nn.Dropout(0.5, deterministic=not train)(nn.Dense(500)(x)) + shift


def test_an_unknown_linen_layer_gets_its_own_initializer():
    def init(rng, x=X):
        return init_module(Custom(), inputs=(x,), train=True, rng=rng)

    variables = init(0, jax.ShapeDtypeStruct(X.shape, X.dtype))
    assert variables["params"]["shift"].std() == pytest.approx(5, rel=0.1)
    assert variables["counts"]["shift"].tolist() == [0, 1, 2]
    assert (variables["params"]["BatchNorm_0"]["scale"] == 0.5).all()
    jax.tree.map(assert_same_bits, jax.jit(init)(KEY), variables)
    assert not np.array_equal(init(1)["params"]["shift"], variables["params"]["shift"])


def test_a_linen_einsum_that_gets_its_equation_when_called():
    table = describe_module(nn.Einsum((8, 16)), inputs=(X, "bi,oi->bo"))
    assert "(16, 8)" in table


def test_keep_leaves_a_linen_weight_to_its_own_initializer():
    layer = nn.Dense(3, kernel_init=nn.initializers.constant(7))
    variables = init_module(layer, rules={"kernel": xinit.keep}, inputs=(X,), rng=0)
    assert (variables["params"]["kernel"] == 7).all()


class Net(nnx.Module):
    def __init__(self, rngs):
        self.dense = nnx.Linear(16, 8, rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.dropouts = nnx.List(nnx.Dropout(0.5, rngs=rngs) for _ in range(2))

    def __call__(self, x):
        return [dropout(self.norm(self.dense(x))) for dropout in self.dropouts]


@pytest.mark.parametrize(
    "seed", [lambda: 0, lambda: jax.random.PRNGKey(0), lambda: jax.random.key(0, impl="rbg")]
)
def test_an_abstract_nnx_model_is_ready_to_train(seed):
    def outputs(rng):
        model = init_module(nnx.eval_shape(lambda: Net(nnx.Rngs(seed()))), rng=rng)
        return np.array(nnx.jit(Net.__call__)(model, jnp.eye(16))) == 0

    first, second = masks = outputs(0)
    assert 0.3 < first.mean() < 0.7
    assert not np.array_equal(first, second)
    assert np.array_equal(outputs(0), masks)
    assert not np.array_equal(outputs(1), masks)


def test_a_concrete_nnx_model_is_not_changed_and_statistics_follow_their_layer():
    model = Net(nnx.Rngs(0))
    model(X)
    kernel, mean = np.array(model.dense.kernel[...]), np.array(model.norm.mean[...])
    fresh = init_module(
        model, rules={"norm.scale": xinit.ones, "norm.bias": xinit.zeros, "*": xinit.keep}, rng=0
    )
    assert_same_bits(fresh.dense.kernel[...], kernel)
    assert not fresh.norm.mean[...].any()
    kept = init_module(model, rules={xinit.where(layer=nnx.BatchNorm): xinit.keep}, rng=0)
    assert_same_bits(kept.norm.mean[...], mean)
    kept(X)
    assert_same_bits(model.norm.mean[...], mean)
    assert_same_bits(model.dense.kernel[...], kernel)


@pytest.mark.parametrize("build", [lambda kind: kind(), nnx.eval_shape], ids=["concrete", "abstract"])
def test_what_nnx_shares_stays_shared(build):
    class Shared(nnx.Module):
        def __init__(self):
            self.z = self.b = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
            self.a = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
            self.a.bias = self.z.bias

    model = init_module(build(Shared), rules={"z.bias": xinit.ones}, rng=0)
    assert model.z is model.b
    assert model.a.bias is model.z.bias
    assert model.z.bias[...].all()
    assert_same_bits(model.z.kernel[...].T, xinit.xavier_uniform((4, 4), rng=xinit.Key(0).fold("b.weight")))


def test_unknown_and_abstract_arrays_need_rules():
    class Unknown(nnx.Module):
        def __init__(self):
            self.token = nnx.Param(jnp.ones(4))
            self.table = nnx.data(jnp.arange(3.0))

    class Scale(eqx.Module):
        token: jax.Array

    for model in Unknown(), Scale(jnp.ones(4)):
        with pytest.raises(ValueError, match="no default for 'token'"):
            init_module(model, rng=0)
    rules = {"token": xinit.zeros}
    assert init_module(Unknown(), rules=rules, rng=0).table.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="table: it is abstract"):
        init_module(nnx.eval_shape(Unknown), rules=rules, rng=0)
    filled = init_module(nnx.eval_shape(Unknown), rules=rules | {"table": xinit.ones}, rng=0)
    assert filled.table.tolist() == [1, 1, 1]


class NnxTied(nnx.Module):
    def __init__(self):
        self.embed = nnx.Embed(1000, 64, rngs=nnx.Rngs(0))

    def __call__(self, tokens):
        return self.embed.attend(self.embed(tokens))


class EquinoxTied(eqx.Module):
    embed: eqx.nn.Embedding

    def __call__(self, token):
        return self.embed.weight @ self.embed(token)


class EquinoxPositions(eqx.Module):
    embed: eqx.nn.Embedding

    def __call__(self, x):
        return x + self.embed.weight[: len(x)]


class LinenTied(nn.Module):
    output: str

    @nn.compact
    def __call__(self, tokens):
        embed = nn.remat(nn.Embed)(1000, 64, dtype=jnp.bfloat16, name="embed")
        x = embed(tokens)
        if self.output == "by hand":
            table = self.variables["params"]["embed"]["embedding"]
            return nn.Dense(1000, use_bias=False, parent=None).apply({"params": {"kernel": table.T}}, x)
        return embed.attend(x) if self.output == "attend" else nn.Dense(1000)(x)


def test_an_embedding_that_is_the_output_layer_gets_the_weights():
    xavier = pytest.approx((2 / 1064) ** 0.5, rel=0.02)
    assert init_module(NnxTied(), rng=0).embed.embedding[...].std() == xavier
    embed, head = eqx.nn.Embedding(1000, 64, key=KEY), eqx.nn.Linear(64, 1000, key=KEY)
    assert init_module(EquinoxTied(embed), rng=0).embed.weight.std() == xavier
    assert init_module(EquinoxPositions(embed), rng=0).embed.weight.std() == pytest.approx(1, rel=0.02)
    shared = eqx.nn.Shared((embed, head), lambda pair: pair[1].weight, lambda pair: pair[0].weight)
    assert init_module(shared, rng=0)()[1].weight.std() == xavier
    for output, std in [("attend", xavier), ("by hand", xavier), ("untied", pytest.approx(1, rel=0.02))]:
        assert (
            init_module(LinenTied(output), inputs=(TOKENS,), rng=0)["params"]["embed"]["embedding"].std()
            == std
        )


def test_an_equinox_model_with_its_state():
    def make():
        return eqx.nn.Sequential([eqx.nn.Linear(16, 8, key=KEY), eqx.nn.BatchNorm(8, "batch", mode="batch")])

    model, state = init_module(eqx.filter_eval_shape(eqx.nn.make_with_state(make)), rng=0)
    plain_model, plain_state = eqx.nn.make_with_state(make)()
    assert jax.tree.structure(model) == jax.tree.structure(plain_model)
    jax.tree.map(np.testing.assert_array_equal, state, plain_state)
    output, _ = jax.vmap(model, (0, None), (0, None), "batch")(jnp.eye(16), state)
    assert output.std() == pytest.approx(1, rel=0.01)


def test_selectors_see_layers_roles_and_fans():
    seen = {}
    rules = {"*": xinit.per_parameter(lambda p: seen.setdefault(p.name, p) and xinit.default)}
    describe_module(nn.MultiHeadDotProductAttention(2, qkv_features=8), rules=rules, inputs=(X,))
    assert (seen["query.bias"].role, seen["query.bias"].fans) == ("bias", (16, 8))
    assert (seen["out.kernel"].role, seen["out.kernel"].fans) == ("matrix", (8, 16))
    assert isinstance(seen["out.kernel"].layer, nn.DenseGeneral)


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("kind", ["nnx", "abstract nnx", "linen", "logical linen", "equinox"])
def test_a_sharded_model_has_the_values_of_a_whole_one(kind, axis_type, transform):
    mesh, initializer = jax.make_mesh((2, 4), ("x", "y"), (axis_type,) * 2), nn.initializers.zeros

    def nnx_layer():
        boxed = nnx.with_partitioning(initializer, ("x", "y"))
        if axis_type is AxisType.Explicit and flax.__version__ == "0.12.0":  # which cannot annotate there
            boxed = partial(initializer, out_sharding=P("x", "y"))
        return nnx.Linear(16, 8, kernel_init=boxed, rngs=nnx.Rngs(0))

    def kernel(key):
        if "nnx" in kind:
            return init_module(nnx_layer() if kind == "nnx" else nnx.eval_shape(nnx_layer), rng=key).kernel[
                ...
            ]
        if kind == "equinox":
            weight = jax.ShapeDtypeStruct((8, 16), "float32", sharding=NamedSharding(mesh, P("y", "x")))
            layer = eqx.tree_at(lambda layer: layer.weight, eqx.nn.Linear(16, 8, key=key), weight)
            return init_module(layer, rng=key).weight.T
        if axis_type is AxisType.Explicit:  # where linen itself cannot use its annotations
            layer = nn.Dense(8, kernel_init=partial(initializer, out_sharding=P("x", "y")))
            return init_module(layer, inputs=(X,), rng=key)["params"]["kernel"]
        boxed = nn.with_partitioning(initializer, ("x", "y"))
        if kind == "logical linen":
            boxed = nn.with_logical_partitioning(
                initializer, ("in", "out"), rules=(("in", "x"), ("out", "y"))
            )
        return init_module(nn.Dense(8, kernel_init=boxed), inputs=(X,), rng=key)["params"]["kernel"].value

    with jax.set_mesh(mesh):
        x = transform(kernel)(jax.random.key(0))
    assert x.sharding.is_equivalent_to(NamedSharding(mesh, P("x", "y")), 2)
    assert_same_bits(x, xinit.xavier_uniform((8, 16), rng=xinit.Key(0).fold("weight")).T)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("framework", ["nnx", "linen"])
def test_out_shardings_leaves_each_device_only_its_piece_of_a_twin(framework, axis_type):
    abstract = nnx.eval_shape(lambda: nnx.Linear(512, 1024, rngs=nnx.Rngs(0)))

    def kernel(key):
        if framework == "nnx":
            return init_module(abstract, rng=key).kernel[...]
        return init_module(nn.Dense(1024), inputs=(jnp.ones(512),), rng=key)["params"]["kernel"]

    with jax.set_mesh(jax.make_mesh((8,), ("x",), (axis_type,))):
        program = jax.jit(kernel, out_shardings=P(None, "x")).lower(jax.random.key(0)).compile().as_text()
    assert "f32[512,128]" in program
    assert "[512,1024]" not in program
    assert "[1024,512]" not in program


def test_a_linen_weight_with_its_own_initializer_follows_its_annotation():
    layer = nn.LayerNorm(scale_init=nn.with_partitioning(nn.initializers.normal(), ("x",)))
    with jax.set_mesh(jax.make_mesh((8,), ("x",), (AxisType.Auto,))):
        assert init_module(layer, inputs=(X,), rng=0)["params"]["scale"].value.sharding.spec == P("x")


def test_an_abstract_model_needs_its_mesh():
    annotated = nnx.with_partitioning(nn.initializers.zeros, (None, "x"))
    with jax.set_mesh(jax.make_mesh((8,), ("x",), (AxisType.Auto,))):
        abstract = nnx.eval_shape(lambda: nnx.Linear(4, 8, kernel_init=annotated, rngs=nnx.Rngs(0)))
    with pytest.raises(ValueError, match="set_mesh"):
        init_module(abstract, rng=0)


def test_mistakes_name_their_remedy():
    with pytest.raises(TypeError, match=r"inputs=\(x,\)"):
        init_module(nn.Dense(3), inputs=X, rng=0)
    with pytest.raises(TypeError, match="init_tree"):
        init_module({"w": X}, rng=0)
    with pytest.raises(TypeError, match="'rule'"):
        init_module(NnxTied(), rule={}, rng=0)
    with pytest.raises(ValueError, match="JAX has no global generator"):
        init_module(NnxTied(), rng=None)


def test_importing_needs_neither_flax_nor_equinox():
    assert (
        run_python("import sys, xinit.jax; print({'flax', 'equinox'} & set(sys.modules))").strip() == "set()"
    )


@pytest.mark.parametrize(
    ("call", "is_tied"),
    [
        (lambda self, x: self.embed.embedding[...] @ x, True),
        (lambda self, x: x @ self.embed.embedding[...].astype(jnp.bfloat16).T, True),
        (lambda self, x: jnp.einsum("td,vd->tv", self.norm(x), self.embed.embedding[...]), True),
        (lambda self, x: jnp.einsum("vd,td->tv", self.embed.embedding, self.norm(x)), True),
        (lambda self, x: x @ jnp.transpose(self.embed.embedding.get_value()), True),
        (lambda self, x: x.transpose(0, 2, 1) + self.embed.embedding[...], False),
        (lambda self, x: jnp.einsum("td,de->te", x, self.w) + self.embed.embedding[...], False),
        (lambda self, x: self.embed.embedding[x] @ self.w, False),
    ],
)
def test_spellings_of_a_tied_output(call, is_tied):
    model = type("Model", (nnx.Module,), {"__call__": call})()
    model.embed = nnx.Embed(100, 16, rngs=nnx.Rngs(0))
    assert ("xavier_uniform" in describe_module(model)) == is_tied


def test_a_layer_added_to_a_recurrent_cell_has_no_gates():
    cell = nnx.GRUCell(4, 6, rngs=nnx.Rngs(0))
    cell.projection = nnx.Linear(6, 8, rngs=nnx.Rngs(0))
    assert describe_module(cell).count("×3") == 2
