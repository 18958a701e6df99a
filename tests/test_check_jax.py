"""`xinit.jax.check` and `xinit.jax.calibrate`, for NNX, linen and Equinox."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import xinit
from xinit.jax import calibrate, check

X = jnp.asarray(xinit.normal((32, 32), rng=1))  # square, so that a missing vmap raises nothing
KEY = jax.random.key(0)


def kernels(gain=1.0, depth=4):
    return [jnp.asarray(xinit.xavier_normal((32, 32), gain, rng=n)) for n in range(depth)]


def in_nnx(weights):
    layers = [nnx.Linear(32, 32, kernel_init=lambda *_, w=w: w, rngs=nnx.Rngs(0)) for w in weights]
    return nnx.Sequential(*[x for layer in layers for x in (layer, jnp.tanh)][:-1])


def in_linen(weights):
    model = linen.Sequential([x for _ in weights for x in (linen.Dense(32, use_bias=False), jnp.tanh)][:-1])
    return model.bind({"params": {f"layers_{2 * n}": {"kernel": w} for n, w in enumerate(weights)}})


def in_equinox(weights):
    model = eqx.nn.MLP(32, 32, 32, len(weights) - 1, jnp.tanh, use_bias=False, use_final_bias=False, key=KEY)
    return eqx.tree_at(lambda m: [layer.weight for layer in m.layers], model, [w.T for w in weights])


each_framework = pytest.mark.parametrize("build", [in_nnx, in_linen, in_equinox])


def figures(report):
    return [std for layer in report.layers for std in (layer.output_std, layer.gradient_std)]


def like_the_stack(weights):
    return pytest.approx(figures(xinit.check(weights, X, activation="tanh", layout="io")), rel=5e-3)


@each_framework
def test_figures_match_the_plain_stack(build):
    report = check(build(kernels()), X)
    assert figures(report) == like_the_stack(kernels())
    assert not report.problems


@each_framework
def test_problems(build):
    assert [problem.kind for problem in check(build(kernels(0.5, 12)), X).problems] == ["vanishing"]
    first = kernels()[0]
    assert [problem.kind for problem in check(build([first, 2 * first]), X).problems] == ["duplicate"]


@each_framework
def test_calibrate_returns_a_new_model(build):
    model = build(kernels(0.1))
    scaled = calibrate(model, X)
    assert type(scaled) is type(model)
    assert figures(check(scaled, X)) == like_the_stack(
        xinit.calibrate(kernels(0.1), X, activation="tanh", layout="io")
    )
    assert figures(check(model, X)) == like_the_stack(kernels(0.1))


class Block(linen.Module):
    @linen.compact
    def __call__(self, x, _=None):
        return jnp.tanh(linen.Dense(32, use_bias=False, name="dense")(x)), None


def test_each_step_of_a_linen_scan_is_a_layer():
    scanned = linen.scan(
        linen.remat(Block), variable_axes={"params": 0}, split_rngs={"params": True}, length=4
    )
    variables = {"params": {"dense": {"kernel": jnp.stack(kernels())}}}
    report = check(scanned(), variables, X, None)
    assert [layer.name for layer in report.layers] == [f"dense[{n}]" for n in range(4)]
    assert figures(report) == pytest.approx(
        figures(check(in_nnx([*kernels(), jnp.eye(32)]), X))[:8], rel=1e-4
    )
    with pytest.raises(ValueError, match="inside scan"):
        calibrate(scanned(), variables, X, None)


def test_each_step_of_an_nnx_scan_is_a_layer():
    class Scanned(nnx.Module):
        def __init__(self):
            self.dense = nnx.vmap(lambda w: in_nnx([w]).layers[0])(jnp.stack(kernels()))

        def __call__(self, x):
            step = nnx.scan(lambda x, dense: jnp.tanh(dense(x)), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)
            return step(x, self.dense)

    expected = figures(check(in_nnx([*kernels(), jnp.eye(32)]), X))[:8]
    assert figures(check(Scanned(), X)) == pytest.approx(expected, rel=1e-4)


def test_a_jitted_linen_module_is_seen_every_time():
    model = linen.jit(Block)()
    variables = model.init(KEY, X)
    before, _ = model.apply(variables, X)
    for _ in range(2):
        assert [layer.name for layer in check(model, variables, X).layers] == ["dense"]
    np.testing.assert_array_equal(model.apply(variables, X)[0], before)


def test_nnx_state_is_left_as_it_was():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Linear(32, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    )
    structure, state = nnx.split(nnx.clone(model))
    assert [layer.name for layer in check(model, X).layers] == ["layers.0", "layers.1", "layers.2"]
    assert nnx.graphdef(model) == structure
    assert jax.tree.all(jax.tree.map(jnp.array_equal, nnx.state(model), state))
    model.layers[1].var[...] = jnp.full(8, jnp.nan)
    assert [problem.name for problem in check(model, X).problems] == ["layers.1.var"]


def test_linen_with_statistics_dropout_recurrence_and_partitioning():
    class Model(linen.Module):
        @linen.compact
        def __call__(self, tokens, train):
            x = linen.RNN(linen.GRUCell(8))(linen.Embed(9, 8)(tokens))
            x = linen.Dropout(0.1, deterministic=not train)(linen.BatchNorm(not train)(x))
            init = linen.with_partitioning(linen.initializers.normal(0.01), (None, None))
            return {"logits": linen.Dense(8, kernel_init=init)(x)}

    tokens = jnp.arange(8).reshape(2, 4)
    variables = Model().init(KEY, tokens, False)
    scaled = calibrate(Model(), variables, tokens, train=True)
    assert jax.tree.structure(scaled) == jax.tree.structure(variables)
    report = check(Model(), scaled, tokens, train=True)
    assert [layer.name for layer in report.layers] == [
        "Embed_0",
        "RNN_0",
        "BatchNorm_0",
        "Dropout_0",
        "Dense_0",
    ]
    assert report.layers[-1].output_std == pytest.approx(1, abs=0.01)
    assert not report.problems


def test_equinox_with_state_and_a_key():
    def make():
        norm = eqx.nn.BatchNorm(8, axis_name="batch", mode="batch")
        return eqx.nn.Sequential([eqx.nn.Linear(32, 8, key=KEY), norm, eqx.nn.Dropout()])

    model, state = eqx.nn.make_with_state(make)()
    for _ in range(2):
        report = check(model, X, state, key=KEY)
        assert report.layers[1].output_std == pytest.approx(1, abs=1e-3)
        assert not report.problems


def test_an_equinox_model_that_takes_the_whole_batch():
    class Batched(eqx.Module):
        body: eqx.Module

        def __call__(self, x):
            return jax.vmap(self.body)(x)

    assert figures(check(Batched(in_equinox(kernels())), X)) == like_the_stack(kernels())


def test_a_scanned_cell_may_forget_its_first_steps():
    class Recurrent(eqx.Module):
        cell: eqx.Module

        def __call__(self, steps):
            return jax.lax.scan(lambda state, x: (self.cell(x, state), None), jnp.zeros(8), steps)[0]

    report = check(Recurrent(eqx.nn.GRUCell(8, 8, key=KEY)), X.reshape(2, 64, 8))
    assert report.layers[0].gradient_std < 1e-6
    assert not report.problems


def test_one_seed_is_found_in_kernels_drawn_in_pytorchs_order():
    model = nnx.Sequential(*(nnx.Conv(*sizes, (3, 3), rngs=nnx.Rngs(0)) for sizes in [(4, 8), (8, 16)]))
    for layer in model.layers:
        twin = xinit.lecun_normal(layer.kernel.shape[::-1], layout="oihw", rng=42)
        layer.kernel[...] = jnp.asarray(twin).transpose(2, 3, 1, 0)
    assert [problem.name for problem in check(model, X.reshape(4, 8, 8, 4)).problems] == ["layers.1.kernel"]


def test_bad_models():
    with pytest.raises(TypeError, match="without jit or vmap"):
        check(jax.vmap(in_equinox(kernels())), X)
    with pytest.raises(TypeError, match="model, variables, batch"):
        check(Block(), X)
    with pytest.raises(ValueError, match="has no values"):
        check(nnx.eval_shape(lambda: in_nnx(kernels())), X)
