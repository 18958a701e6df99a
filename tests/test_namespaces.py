"""Array API libraries that have no backend of their own."""

import warnings
from functools import partial

import array_api_strict as strict
import mlx.core as mx
import mlx.nn
import numpy as np
import pytest
import sparse
from libraries import assert_same_bits

import xinit
from xinit._backends.standard import StandardWriter

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "onnxruntime is not installed")
    import ndonnx

GROUPS = xinit.Layout("oi...", groups=(4, 8))
NAMES = [name[:-1] for name in xinit.__all__ if name.endswith("_")]
REQUIRED = {"sparse": [0.5], "constant": [0.1]}


def on_strict(device):
    return partial(strict.asarray, device=strict.Device(device))


PLACES = {
    "mlx": mx.asarray,
    "ndonnx": ndonnx.asarray,
    "sparse": sparse.asarray,
    **{f"strict {device}": on_strict(device) for device in ("CPU_DEVICE", "device1", "no_float64", "no_x64")},
}


def to_numpy(x):
    if isinstance(x, sparse.SparseArray):
        return x.todense()
    if isinstance(x, ndonnx.Array):
        return x.unwrap_numpy()
    if isinstance(x, mx.array):
        return np.array(x.view(mx.uint16)).view("bfloat16") if x.dtype == mx.bfloat16 else np.array(x)
    return np.from_dlpack(x.to_device(strict.Device("CPU_DEVICE")))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", NAMES)
def test_every_initializer_gives_numpys_values(place, name):
    form, args, options = getattr(xinit, name), REQUIRED.get(name, []), {"rng": 3, "layout": GROUPS}
    x, expected = PLACES[place](np.full((12, 5, 3), 9, np.float32)), form((12, 5, 3), *args, **options)
    results = [form(x, *args, **options)]
    assert (to_numpy(x) == 9).all()
    if place != "sparse":
        assert getattr(xinit, name + "_")(x, *args, **options) is x
        results.append(x)
    for result in results:
        assert (type(result), getattr(result, "device", None)) == (type(x), getattr(x, "device", None))
        if "orthogonal" in name and place in ("strict device1", "strict no_float64"):  # its own products
            np.testing.assert_allclose(to_numpy(result), expected, atol=1e-5)
        else:
            assert_same_bits(to_numpy(result), expected)


@pytest.mark.parametrize(
    ("xp", "dtypes"),
    [
        (mx, "float16 bfloat16 float64 complex64"),
        (ndonnx, "float16 float64"),
        (sparse, "float16 float64 complex128"),
    ],
    ids=["mlx", "ndonnx", "sparse"],
)
@pytest.mark.parametrize("shape", [(0, 3), (1,), (33, 7)])
def test_shapes_and_dtypes(xp, dtypes, shape):
    for dtype in dtypes.split():
        x = xinit.normal(shape, rng=1, xp=xp, dtype=dtype)
        assert_same_bits(to_numpy(xinit.normal(x, rng=1)), xinit.normal(shape, rng=1, dtype=dtype))


@pytest.mark.parametrize("place", PLACES)
def test_only_a_capable_device_samples_with_its_own_operations(monkeypatch, place):
    writers, sample = [], StandardWriter.sample
    monkeypatch.setattr(StandardWriter, "sample", lambda *args: writers.append(args[0].xp) or sample(*args))
    xinit.normal(PLACES[place](np.zeros(4, np.float32)), rng=0)
    assert (strict in writers) == (place in ("strict device1", "strict no_float64"))
    assert set(writers) <= {strict, np}


def test_a_device_whose_namespace_lacks_an_operation(monkeypatch):
    monkeypatch.delattr(strict, "arange")
    x = xinit.normal_(PLACES["strict device1"](np.zeros(9, np.float32)), rng=0)
    assert_same_bits(to_numpy(x), xinit.normal(9, rng=0))


def test_a_strided_view_is_filled_and_nothing_else():
    whole = strict.zeros((6, 8), dtype=strict.float32)
    xinit.uniform_(whole[::2, 1::3], 1, 2, rng=0)
    assert_same_bits(to_numpy(whole)[::2, 1::3], xinit.uniform((3, 3), 1, 2, rng=0))
    assert np.count_nonzero(to_numpy(whole)) == 9


def test_filling_an_mlx_array_leaves_what_was_made_from_it():
    x = mx.zeros((4, 4))
    flat, later = x.reshape(-1), x + 1
    xinit.normal_(x, rng=0)
    assert (to_numpy(flat).tolist(), to_numpy(later).tolist()) == ([0] * 16, [[1] * 4] * 4)


def test_inside_mlx_transformations():
    def shifted(x):
        return x + xinit.normal(x, rng=0)

    for function in mx.compile(shifted), mx.grad(lambda x: (shifted(x) ** 2).sum() / 2):
        for _ in range(2):
            assert_same_bits(to_numpy(function(mx.zeros(5))), xinit.normal(5, rng=0))


def test_an_mlx_model():
    model = mlx.nn.Sequential(mlx.nn.Linear(300, 200), mlx.nn.GELU(), mlx.nn.Linear(200, 10))
    rule = partial(xinit.kaiming_normal, gain=mlx.nn.gelu, layout="oi")
    model.update(xinit.init_tree(model.parameters(), {"*.bias": xinit.zeros, "*.weight": rule}, rng=0))
    key = xinit.Key(0).fold("layers.0.weight")
    expected = xinit.kaiming_normal((200, 300), gain="gelu", layout="oi", rng=key)
    assert_same_bits(to_numpy(model.layers[0].weight), expected)
    assert not to_numpy(model(mx.zeros(300))).any()


def test_an_mlx_module_is_a_tree_and_is_left_as_it_was():
    model = mlx.nn.Sequential(mlx.nn.Linear(3, 2))
    assert not to_numpy(xinit.init_tree(model, {"*": xinit.zeros}, rng=0)(mx.ones(3))).any()
    assert to_numpy(model.layers[0].weight).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: xinit.normal_(sparse.zeros((2, 2)), rng=rng), "without the underscore"),
        (lambda rng: xinit.normal(2, rng=rng, xp=mx, dtype="complex128"), "has no complex128"),
        (
            lambda rng: xinit.normal(2, rng=rng, xp=strict, device=strict.Device("no_x64"), dtype="float64"),
            "has no float64",
        ),
        (lambda rng: xinit.normal(ndonnx.argument(shape=("N",), dtype=ndonnx.float32), rng=rng), "unknown"),
    ],
)
def test_refusals_leave_the_generator_alone(call, message):
    rng = np.random.default_rng(0)
    with pytest.raises((TypeError, ValueError), match=message):
        call(rng)
    assert rng.random() == np.random.default_rng(0).random()
