"""Scales and keys that JAX traces."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from libraries import assert_same_bits, run_python

import xinit
import xinit.jax

KEY = jax.random.key(7)
SHAPE = (24, 40)
GROUPS = xinit.Layout("oi", groups=(16, 4, 4))
CASES = {
    "xavier_uniform": (partial(xinit.xavier_uniform, layout=GROUPS), {"gain": 0.7}),
    "kaiming_normal": (partial(xinit.kaiming_normal, layout="oi"), {"gain": 1.3}),
    "variance_scaling": (partial(xinit.variance_scaling, mode="fan_avg"), {"scale": 3.0}),
    "normal": (xinit.normal, {"mean": 1.0, "std": 0.02}),
    "mean alone": (partial(xinit.normal, std=0.5), {"mean": -3.0}),
    "truncated_normal": (partial(xinit.truncated_normal, mean=2, sigmas=(-1, np.inf)), {"std": 0.3}),
    "uniform": (xinit.uniform, {"low": -0.3, "high": 0.7}),
    "orthogonal": (xinit.orthogonal, {"gain": 0.3}),
    "identity": (xinit.identity, {"gain": 0.3}),
    "sparse": (partial(xinit.sparse, sparsity=0.5), {"std": 0.1}),
    "constant": (xinit.constant, {"value": 0.1}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_a_traced_argument_gives_the_concrete_values_but_for_rounding(case, dtype):
    form, numbers = CASES[case]
    x = jax.jit(lambda numbers: form(SHAPE, rng=7, dtype=dtype, **numbers))(numbers)
    expected = form(SHAPE, rng=7, dtype=dtype, **numbers)
    assert x.dtype == expected.dtype
    if dtype == "bfloat16":  # both are rounded once, so few can differ
        assert np.mean(x != expected) < 0.01
    x, expected = np.asarray(x, complex), np.asarray(expected, complex)
    np.testing.assert_allclose(
        x, expected, rtol=2**-7 * (dtype == "bfloat16"), atol=1e-6 * abs(expected).max()
    )


def test_float64_keeps_its_precision():
    with jax.enable_x64(True):
        x = jax.jit(lambda std: xinit.normal(99, 0.1, std, rng=KEY, dtype="float64"))(0.3)
        np.testing.assert_allclose(x, xinit.normal(99, 0.1, 0.3, rng=7, dtype="float64"), atol=1e-15)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_traced_bounds_hold_after_rounding(dtype):
    uniform = jax.jit(lambda low, high: xinit.uniform(20000, low, high, rng=KEY, dtype=dtype))
    for low, high in np.float32([(100.1, 102), (-1e-6, 0), (0.1, 0.2)]):
        x = np.asarray(uniform(low, high), float)
        assert low <= x.min() < x.max() < high
    x = jax.jit(lambda gain: xinit.xavier_uniform((200, 100), gain, rng=KEY, dtype=dtype))(0.9)
    assert abs(np.asarray(x, float)).max() <= xinit.xavier_bound((200, 100), 0.9)


def test_a_traced_std_keeps_the_count_of_zeros():
    x = jax.jit(lambda std: xinit.sparse((100, 50), 0.25, std, rng=KEY, dtype="float16"))(1e-6)
    assert ((np.asarray(x) == 0).sum(axis=0) == 25).all()


@pytest.mark.parametrize("form", [xinit.xavier_uniform, xinit.xavier_normal, xinit.orthogonal])
def test_grad_through_a_gain(form):
    slope = jax.grad(lambda gain: (form(SHAPE, gain, rng=KEY) ** 2).sum())
    expected = 2 * 1.5 * (form(SHAPE, rng=7) ** 2).sum()
    assert [slope(1.5), jax.jit(slope)(1.5)] == pytest.approx([expected] * 2, rel=1e-5)


def test_grad_through_bounds():
    slopes = jax.grad(lambda ends: xinit.uniform(999, *ends, rng=KEY).mean())((2.0, 5.0))
    place = xinit.uniform(999, rng=7).mean()
    assert slopes == pytest.approx((1 - place, place), rel=1e-5)


def test_vmap_over_a_std():
    stds = jnp.array([0.0, 0.5, 2.0])
    x = jax.vmap(lambda std: xinit.truncated_normal(SHAPE, std=std, rng=KEY))(stds)
    assert_same_bits(x + 0.0, stds[:, None, None] * xinit.truncated_normal(SHAPE, rng=KEY) + 0.0)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_traced_rules_on_a_mesh(kind):
    mesh = jax.make_mesh((8,), ("x",), (kind,), devices=jax.devices("cpu"))
    like = jax.ShapeDtypeStruct((512, 256), "float32", sharding=NamedSharding(mesh, P("x")))

    def init(key, tree):
        std = 0.02 / jnp.sqrt(24)
        return xinit.init_tree(tree, {"w": partial(xinit.truncated_normal, std=std)}, rng=key)["w"]

    expected = init(KEY, {"w": np.empty(like.shape, np.float32)})
    with jax.set_mesh(mesh):
        compiled = jax.jit(partial(init, tree={"w": like})).lower(KEY).compile()
        x = compiled(KEY)
    assert x.sharding.is_equivalent_to(like.sharding, 2)
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes / 4
    np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_out_shardings_alone_shards_a_traced_scale_inside_an_explicit_mesh():
    mesh = jax.make_mesh((8,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu"))
    sharding, unit = NamedSharding(mesh, P("x")), xinit.truncated_normal((512, 256), rng=7)

    def init(std):
        return xinit.truncated_normal(unit.shape, std=std, rng=7)

    with jax.set_mesh(mesh):
        with jax.checking_leaks():
            compiled = jax.jit(init, out_shardings=sharding).lower(0.5).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < unit.nbytes / 4
        assert_same_bits(compiled(0.5), unit / 2)
        for function in init, jax.jit(init):
            assert_same_bits(function(0.5), unit / 2)
            assert_same_bits(
                np.asarray(jax.vmap(function)(jax.device_put(np.ones(8, "f4"), sharding)))[7], unit
            )
            slope = jax.grad(lambda std, function=function: (function(std) ** 2).sum())(0.5)
            assert float(slope) == pytest.approx((unit**2).sum(), rel=1e-4)


def test_drop_ins_multiply_in_the_weights_dtype():
    for make in xinit.jax.normal, xinit.jax.uniform:
        unit = make(1.0)(KEY, SHAPE, jnp.bfloat16)
        x = jax.vmap(lambda scale, make=make: make(scale)(KEY, SHAPE, jnp.bfloat16))(jnp.array([0.3]))
        assert_same_bits(x[0], unit * jnp.bfloat16(0.3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: xinit.normal_(np.empty(3), std=x, rng=0), "only make JAX arrays"),
        (lambda x: xinit.normal(3, std=x * jnp.ones(3), rng=0), "one real number.*vmap"),
        (lambda x: xinit.normal(3, mean=x, std=-1, rng=0), "negative"),
        (lambda x: xinit.sparse((3, 3), x, rng=0), "sparsity must be a concrete"),
        (lambda x: xinit.truncated_normal(3, sigmas=(-x, x), rng=KEY), "sigmas must be a concrete"),
    ],
)
def test_what_cannot_be_traced(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.jit(call)(0.5)


def test_a_key_is_an_argument_and_a_result():
    traces = []

    @jax.jit
    def init(key):
        traces.append(key)
        return xinit.normal(5, rng=key.fold("w")), key.fold("rest"), key.fold("own").to_jax()

    for seed in 1, 2**40:
        key = xinit.Key(seed).fold("encoder")
        x, rest, own = init(key)
        assert_same_bits(x, xinit.normal(5, rng=key.fold("w")))
        assert pickle.loads(pickle.dumps(rest)) == key.fold("rest")
        assert_same_bits(xinit.normal(np.empty(5), rng=rest), xinit.normal(np.empty(5), rng=key.fold("rest")))
        assert own == key.fold("own").to_jax()
    assert len(traces) == 1


def test_a_batch_of_keys():
    keys = jax.tree.map(lambda *words: np.stack(words), xinit.Key(1), xinit.Key(2))
    assert_same_bits(jax.vmap(lambda key: xinit.normal(5, rng=key))(keys)[1], xinit.normal(5, rng=2))
    with pytest.raises(TypeError, match="vmap"):
        xinit.normal(5, rng=keys)
    with pytest.raises(TypeError, match="to_jax"):
        jax.vmap(xinit.Key.to_numpy)(keys)


def test_a_key_is_an_argument_though_xinit_was_imported_first():
    run_python("import xinit, jax; jax.jit(lambda key: xinit.normal(2, rng=key))(xinit.Key(0))")
