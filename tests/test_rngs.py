import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from libraries import assert_same_bits, to_numpy
from stream_reference import philox

import xinit

GENERATORS = {
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "PCG64": np.random.PCG64,
    "MT19937": np.random.MT19937,
    "torch": lambda seed: torch.Generator().manual_seed(seed),
}
STATELESS = {
    "int": int,
    "NumPy int": np.uint8,
    "Key": xinit.Key,
    "list": lambda seed: [1, seed, 3],
    "SeedSequence": np.random.SeedSequence,
    "typed": jax.random.key,
    "raw": jax.random.PRNGKey,
    "rbg": functools.partial(jax.random.key, impl="rbg"),
}


def draw(rng, like=(16,)):
    return to_numpy(xinit.uniform(like, rng=rng)).tobytes()


@pytest.mark.parametrize("kind", GENERATORS | STATELESS)
def test_any_rng_works_with_any_array(kind):
    make = (GENERATORS | STATELESS)[kind]
    assert len({draw(make(1), like) for like in (np.empty(16, "f4"), torch.empty(16), jnp.empty(16))}) == 1
    assert len({draw(make(seed)) for seed in range(20)}) == 20
    rng = make(1)
    assert (draw(rng) != draw(rng)) == (kind in GENERATORS)


def test_ints_keys_and_jax_keys_agree():
    for seed in (0, 42, 2**32 - 1):
        rngs = [seed, np.int64(seed), xinit.Key(seed), jax.random.key(seed), jax.random.PRNGKey(seed)]
        assert len(set(map(draw, rngs))) == 1


def test_a_sequence_of_ints_is_a_seed_sequence():
    rngs = [[1, 2, 3], (1, 2, 3), range(1, 4), np.array([1, 2, 3]), xinit.Key([1, 2, 3])]
    assert set(map(draw, rngs)) == {draw(np.random.SeedSequence([1, 2, 3]))}


def test_every_bit_of_a_seed_counts():
    assert len({draw(seed) for seed in [0, *(1 << bit for bit in range(300))]}) == 301


def test_a_bare_shape_takes_the_library_of_the_rng():
    for rng, kind in [(0, np.ndarray), (jax.random.key(0), jax.Array), (torch.Generator(), torch.Tensor)]:
        for source in (rng, xinit.Key(rng).fold("w")):
            x = xinit.xavier_uniform((2, 3), rng=source)
            assert isinstance(x, kind)
            assert to_numpy(x).dtype == np.float32


def test_fold():
    key = xinit.Key(42)
    assert key.fold("encoder.0.weight") == key.fold("encoder").fold(np.int32(0)).fold("weight")
    assert len({draw(key), *(draw(key.fold(name)) for name in ["", "a", "b", "ab", "a.b", "b.a", "A"])}) == 8
    assert len({key, xinit.Key(42), key.fold(0)}) == 2


@pytest.mark.parametrize(
    "sample",
    [lambda key: key.to_numpy().random(4000), lambda key: np.asarray(jax.random.uniform(key.to_jax(), 4000))],
    ids=["numpy", "jax"],
)
def test_a_key_seeds_other_libraries_independently(sample):
    key = xinit.Key(0)
    keys = [key, xinit.Key(1), xinit.Key(2**32), key.fold("a"), key.fold("b"), key.fold("a.a")]
    draws = [*map(sample, keys), xinit.uniform(4000, rng=key)]
    assert abs(np.corrcoef(draws) - np.eye(7)).max() < 0.06
    assert_same_bits(sample(xinit.Key(jax.random.key(0)).fold("a")), draws[3])


def test_both_conversions_start_from_the_last_block_of_the_stream():
    words = philox([2**32 - 1, 2**32 - 1, *np.frombuffer(b"xinit.v1", "<u4").tolist()], [0, 42])
    assert jax.random.key_data(xinit.Key(42).to_jax()).tolist() == list(words[:2])
    assert xinit.Key(42).to_numpy().random() == np.random.Generator(np.random.PCG64(list(words))).random()


def test_none_is_fresh_entropy_for_numpy_and_the_global_generator_for_pytorch():
    assert draw(None) != draw(None)
    with torch.random.fork_rng([]):
        torch.manual_seed(3)
        first, second = draw(None, torch.empty(16)), draw(None, torch.empty(16))
    assert second != first == draw(torch.Generator().manual_seed(3))


def test_none_is_an_error_for_jax_and_shards_unless_nothing_is_drawn():
    for x, where in [(jnp.empty((2, 2)), {}), ((2, 2), {"shard": xinit.Shard((4, 4), (0, 0))})]:
        with pytest.raises(ValueError, match=r"xinit\.Key"):
            xinit.normal(x, **where)
        assert xinit.identity(x, **where).sum() == 2


def test_keys_layouts_and_rules_survive_pickling():
    rule = functools.partial(xinit.xavier_normal, layout=xinit.Layout("oi", groups=(1, 3)))
    things = (xinit.Key(2**80).fold("w"), rule, xinit.Shard((4, 5), (1, 0)), xinit.keep, xinit.zeros_)
    key, same_rule, shard, *rest = pickle.loads(pickle.dumps(things))
    assert_same_bits(same_rule((2, 5), rng=key, shard=shard), rule((4, 5), rng=things[0])[1:3])
    assert rest == [xinit.keep, xinit.zeros_]
