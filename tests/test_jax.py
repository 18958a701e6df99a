"""The JAX backend under transformations and on eight devices."""

import contextlib
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from libraries import assert_same_bits

import xinit
import xinit.jax

KEY = jax.random.key(7)
SPECS = [P("x"), P(None, "y"), P("y", "x"), P(None, ("x", "y")), P()]
COLLECTIVE = re.compile("all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey, partial(jax.random.key, impl="rbg")])
@pytest.mark.parametrize("x64", [False, True])
def test_transformations_give_the_eager_values(make, x64):
    def init(key):
        return xinit.normal((5, 7), 0.3, 0.02, rng=xinit.Key(key).fold("w"))

    with jax.enable_x64(x64):
        keys = jax.random.split(make(1), 3)
        expected = np.stack([init(key) for key in keys])
        assert_same_bits(jax.jit(init)(keys[0]), expected[0])
        assert_same_bits(jax.vmap(init)(keys), expected)
        assert_same_bits(jax.jit(jax.vmap(init))(keys), expected)
        assert_same_bits(jax.lax.scan(lambda _, key: (None, init(key)), None, keys)[1], expected)
        assert_same_bits(jax.jit(lambda: init(make(1)))(), init(make(1)))
        assert jax.eval_shape(init, keys[0]).dtype == np.float32


def test_the_values_survive_fusion_with_what_follows():
    def init(key):
        return xinit.xavier_normal((64, 64), rng=key) + 1.0

    assert_same_bits(jax.jit(init)(KEY), np.asarray(xinit.xavier_normal((64, 64), rng=KEY)) + np.float32(1))


def test_eval_shape_allocates_nothing():
    assert jax.eval_shape(lambda: xinit.normal((2**20, 2**20), rng=KEY)).shape == (2**20, 2**20)


def test_strict_modes():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"), jax.checking_leaks():
        x = jax.jit(lambda key: xinit.orthogonal((6, 3), rng=key))(KEY)
    np.testing.assert_allclose(x.T @ x, np.eye(3), atol=1e-6)


def test_a_traced_key_cannot_fill_host_memory():
    with pytest.raises(TypeError, match="traced"):
        jax.jit(lambda key: xinit.normal_(np.empty(3), rng=key))(KEY)


def test_eager_calls_compile_nothing_for_a_new_shape(caplog):
    xinit.xavier_normal((3, 3), rng=KEY)
    with jax.log_compiles():
        xinit.xavier_normal((123, 457), rng=KEY)
        xinit.jax.he_normal()(KEY, (457, 123))
        assert not caplog.records
        jnp.ones((123, 457))
        assert caplog.records


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def mesh(request):
    mesh = jax.make_mesh((4, 2), ("x", "y"), (request.param,) * 2, devices=jax.devices("cpu"))
    with jax.set_mesh(mesh) if mesh.explicit_axes else contextlib.nullcontext():
        yield mesh


def run_locally(function, sharding, bounded=True, **options):
    """Run under jit, having checked that each device works alone on its own piece."""
    compiled = jax.jit(function, **options).lower(KEY).compile()
    result = compiled(KEY)
    [x] = jax.tree.leaves(result)
    assert not COLLECTIVE.search(compiled.as_text())
    assert not bounded or compiled.memory_analysis().temp_size_in_bytes < x.addressable_shards[0].data.nbytes
    assert x.sharding.is_equivalent_to(sharding, x.ndim)
    return x


@pytest.mark.parametrize("spec", SPECS, ids=str)
@pytest.mark.parametrize("form", [xinit.xavier_uniform, xinit.xavier_normal])
def test_each_device_makes_its_own_shard(mesh, spec, form):
    shape, sharding = (512, 776), NamedSharding(mesh, spec)
    like, expected = jax.ShapeDtypeStruct(shape, jnp.float32, sharding=sharding), form(shape, rng=7)
    for x in like, jax.device_put(expected, sharding):
        eager = form(x, rng=KEY)
        assert eager.sharding == sharding
        assert_same_bits(eager, expected)
    assert_same_bits(run_locally(lambda key: form(like, rng=key), sharding), expected)
    assert_same_bits(
        run_locally(lambda key: form(shape, rng=key), sharding, out_shardings=sharding), expected
    )


def test_transformations_inside_a_mesh(mesh):
    def init(key):
        return xinit.normal((8, 6), rng=key)

    def combined(keys):
        zeros = jnp.zeros((8, 6))
        per_device = jax.shard_map(
            lambda keys: jax.vmap(init)(keys), mesh=mesh, in_specs=P("x"), out_specs=P("x")
        )
        whole = jax.sharding.reshard(keys, P()) if mesh.explicit_axes else keys
        last, scanned = jax.lax.scan(lambda _, key: (init(key), init(key)), zeros, whole)
        chosen = jax.lax.cond(last[0, 0] < 99, init, lambda _: zeros, whole[3])
        return jax.vmap(init)(keys), per_device(keys), scanned, last + zeros, chosen

    keys = jax.random.split(KEY, 4)
    expected = np.stack([init(key) for key in keys])
    with jax.checking_leaks():
        *stacks, last, chosen = jax.jit(combined)(jax.device_put(keys, NamedSharding(mesh, P("x"))))
    for x in stacks:
        assert_same_bits(x, expected)
    assert_same_bits(last, expected[3])
    assert_same_bits(chosen, expected[3])


@pytest.mark.parametrize("init", [xinit.jax.he_normal(), xinit.jax.he_uniform(), xinit.jax.orthogonal()])
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_keys_sharded_over_a_mesh_that_is_not_set(kind, init):
    mesh = jax.make_mesh((8,), ("x",), (kind,), devices=jax.devices("cpu"))
    keys = jax.random.split(KEY, 8)
    expected = np.stack([init(key, (6, 12)) for key in keys])
    stack = jax.vmap(lambda key: init(key, (6, 12)))
    for function in jax.jit(stack), stack:
        x = function(jax.device_put(keys, NamedSharding(mesh, P("x"))))
        assert x.addressable_shards[0].data.shape == (1, 6, 12)
        np.testing.assert_allclose(x, expected, atol=1e-6)
    x = jax.jit(lambda key: init(key, (6, 12)))(jax.device_put(keys[0], NamedSharding(mesh, P())))
    np.testing.assert_allclose(x, expected[0], atol=1e-6)


def test_a_scalar_with_no_axes_has_fans_of_one():
    x = xinit.jax.variance_scaling(4, "fan_in", "normal", [], [])(KEY, ())
    assert_same_bits(x, xinit.normal((), std=2, rng=KEY))


def test_out_shardings_alone_outside_an_explicit_mesh():
    sharding = NamedSharding(
        jax.make_mesh((8,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")), P("x")
    )
    x = run_locally(lambda key: xinit.normal((512, 776), rng=key), sharding, out_shardings=sharding)
    assert_same_bits(x, xinit.normal((512, 776), rng=7))


@pytest.mark.parametrize("spec", SPECS[:3], ids=str)
def test_sharded_trees_and_drop_ins(mesh, spec):
    shape, sharding = (512, 776), NamedSharding(mesh, spec)
    rules = {"w": partial(xinit.xavier_normal, layout=xinit.Layout("oi", groups=(256, 128, 128)))}
    expected = xinit.init_tree({"w": np.empty(shape, jnp.bfloat16)}, rules, rng=7)["w"]
    for placed, options in [(sharding, {}), (None, {"out_shardings": sharding})]:
        tree = {"w": jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=placed)}
        init = partial(lambda tree, key: xinit.init_tree(tree, rules, rng=key), tree)
        assert_same_bits(run_locally(init, sharding, **options), expected)

    init = xinit.jax.he_normal()
    assert_same_bits(
        run_locally(lambda key: init(key, shape, out_sharding=sharding), sharding), init(KEY, shape)
    )
    with jax.set_mesh(mesh):
        assert init(KEY, shape, out_sharding=spec).sharding == sharding


@pytest.mark.parametrize("spec", SPECS[:3], ids=str)
@pytest.mark.parametrize("form", [xinit.orthogonal, xinit.identity, partial(xinit.sparse, sparsity=0.5)])
def test_structured_initializers_need_no_communication(mesh, spec, form):
    sharding = NamedSharding(mesh, spec)
    like, expected = jax.ShapeDtypeStruct((64, 48), jnp.float32, sharding=sharding), form((64, 48), rng=7)
    assert_same_bits(form(like, rng=KEY), expected)
    x = run_locally(lambda key: form(like, rng=key), sharding, bounded=False)
    np.testing.assert_allclose(x, expected, atol=1e-5)
    x = run_locally(lambda key: form((64, 48), rng=key), sharding, bounded=False, out_shardings=sharding)
    np.testing.assert_allclose(x, expected, atol=1e-5)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_the_eager_path_for_accelerators(monkeypatch, kind):
    monkeypatch.setattr("xinit._backends.jax._is_on_cpu", lambda sharding: False)
    mesh = jax.make_mesh((8,), ("x",), (kind,), devices=jax.devices("cpu"))
    for sharding in (
        NamedSharding(mesh, P("x")),
        jax.device_put(0, jax.devices("cpu")[2]).sharding,
    ):
        x = xinit.normal((16, 5), rng=KEY, device=sharding)
        assert x.sharding.is_equivalent_to(sharding, 2)
        assert_same_bits(x, xinit.normal((16, 5), rng=7))


def test_a_result_follows_a_committed_key():
    device = jax.devices("cpu")[2]
    assert xinit.jax.he_normal()(jax.device_put(KEY, device), (2, 2)).device == device
    key, other = jax.device_put(KEY, device), jax.device_put(0, jax.devices("cpu")[1]).sharding
    assert jax.jit(lambda: xinit.normal(2, rng=key), out_shardings=other)().sharding == other
