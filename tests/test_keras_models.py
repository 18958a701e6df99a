"""`xinit.keras.init_module`: every layer, names, ties, frozen weights and backends."""

import inspect
import json
import os
import random

import jax
import keras
import numpy as np
import pytest
from keras import layers
from libraries import assert_same_bits, run_python
from scales import BY_FAN, assert_keeps_variance, assert_orthonormal

import xinit
from xinit._upstream.keras import DENSE
from xinit.keras import describe_module, init_module

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SAME = {"padding": "same"}
LINEAR = [
    (layers.Dense, (96,), {}, (32, 48)),
    (layers.EinsumDense, ("abc,dce->abde", (8, 4, 24)), {"bias_axes": "de"}, (4, 8, 32)),
    (layers.EinsumDense, ("aed,edf->aef", (4, 48)), {}, (32, 4, 16)),
    (layers.Conv1D, (96, 3), {"groups": 16, **SAME}, (2, 64, 32)),
    (layers.Conv1DTranspose, (32, 3), SAME, (2, 64, 8)),
    (layers.DepthwiseConv1D, (3,), {"depth_multiplier": 4, **SAME}, (2, 64, 64)),
    (layers.SeparableConv1D, (16, 3), {"depth_multiplier": 4, **SAME}, (2, 64, 64)),
]
IMAGE, VOLUME = (1, 4, 4, 2), (1, 4, 4, 4, 2)
OTHERS = [
    *((kind, (2, 3), {}, IMAGE) for kind in (layers.Conv2D, layers.Conv2DTranspose, layers.SeparableConv2D)),
    *((kind, (2, 3), {}, VOLUME) for kind in (layers.Conv3D, layers.Conv3DTranspose, layers.ConvLSTM2D)),
    *((kind, (2,), {}, (1, 4)) for kind in (*DENSE, layers.GroupNormalization)),
    *((kind, (2,), {}, (1, 4)) for kind in (layers.GRUCell, layers.SimpleRNNCell)),
    *((kind, (), {}, (1, 4)) for kind in (layers.LayerNormalization, layers.RMSNormalization)),
    (layers.LSTMCell, (2,), {"unit_forget_bias": False}, (1, 4)),
    (layers.DepthwiseConv2D, (3,), {}, IMAGE),
    (layers.BatchNormalization, (), {"renorm": True, "gamma_initializer": "zeros"}, (1, 4)),
    (layers.PReLU, (keras.initializers.Constant(0.2),), {}, (1, 4)),
    (layers.Embedding, (5, 4), {}, (1, 4)),
    (layers.ReversibleEmbedding, (5, 4), {"tie_weights": False}, (1, 4)),
    (layers.Attention, (), {"use_scale": True, "score_mode": "concat"}, [(1, 3, 4)] * 2),
    (layers.AdditiveAttention, (), {}, [(1, 3, 4)] * 2),
    (layers.SpectralNormalization, (layers.Dense(3),), {}, (1, 4)),
    (layers.STFTSpectrogram, (), {"frame_length": 8}, (1, 32, 1)),
]


def built(kind, args, kwargs, shape):
    layer = kind(*args, **kwargs)
    layer.build(shape)
    return layer


def test_no_layer_with_weights_of_its_own_is_missed():
    def has_weights(kind):
        bases = (
            base for base in kind.__mro__ if base.__module__.startswith("keras") and base is not keras.Layer
        )
        return any("add_weight(" in inspect.getsource(base) for base in bases)

    tested = {kind for kind, *_ in LINEAR + OTHERS}
    kinds = {kind for kind in vars(layers).values() if inspect.isclass(kind) and kind not in tested}
    missed = {kind.__name__ for kind in kinds if issubclass(kind, keras.Layer) and has_weights(kind)}
    # These hold only state, or the weights of another framework.
    recurrent = {kind.__name__ for kind in kinds if issubclass(kind, layers.RNN)}
    assert missed - recurrent == {"Normalization", "TFSMLayer", "JaxLayer", "FlaxLayer"}


@pytest.mark.parametrize("weights", BY_FAN, ids=["fan_in", "fan_out"])
@pytest.mark.parametrize("case", LINEAR, ids=lambda case: case[0].__name__)
def test_linear_layers_keep_the_variance(case, weights):
    assert_keeps_variance(init_module(built(*case), weights, rng=0).call, case[-1], weights)


@pytest.mark.parametrize("case", OTHERS, ids=lambda case: case[0].__name__)
def test_other_layers_start_afresh(case):
    with keras.StatelessScope():
        layer = built(*case)
    before = [each.numpy() for each in layer.weights]
    for each in layer.weights:
        each.assign(np.full(each.shape, np.nan))
    init_module(layer, xinit.ones, rng=0)
    is_drawn = {layers.AdditiveAttention: "scale", layers.SpectralNormalization: "vector_u"}.get(
        case[0], "embeddings"
    )
    for each, expected in zip(layer.weights, before, strict=True):
        if each.name == is_drawn or (case[0] is layers.ConvLSTM2D and each.name == "bias"):
            assert np.isfinite(each.numpy()).all()
        elif each.name.endswith(("kernel", "reverse_embeddings")) and case[0] is not layers.STFTSpectrogram:
            assert (each.numpy() == 1).all()
        else:
            assert_same_bits(each.numpy(), expected)


def test_each_recurrent_gate_is_a_layer():
    for kind, args, shape, gates in [
        (layers.LSTM, (8,), (1, 2, 3), 4),
        (layers.GRU, (8,), (1, 2, 3), 3),
        (layers.ConvLSTM1D, (8, 3), (1, 2, 5, 3), 4),
    ]:
        x = init_module(built(kind, args, {}, shape), xinit.orthogonal, rng=0).cell.recurrent_kernel.numpy()
        assert_orthonormal(np.split(x.reshape(-1, 8 * gates), gates, axis=1))


class Custom(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.blocks = [layers.Dense(4), layers.Dense(4)]
        self._hidden = layers.Dense(4, name=f"{self.name}_hidden")

    def build(self, shape):
        self.token = self.add_weight((500,), keras.initializers.RandomNormal(stddev=5))
        self.noise = self.add_weight((4,), lambda shape, dtype: keras.random.normal(shape))
        self.drawn_early = self.add_weight((4,), keras.initializers.Constant(random.random()))
        self.steps = self.add_weight((), "zeros", trainable=False)

    def call(self, x):
        return self._hidden(self.blocks[1](self.blocks[0](x)))


def unnamed():
    x = keras.Input((3, 4))
    shared = layers.Dense(4)
    y = keras.Sequential([layers.Dense(4), Custom()])(shared(shared(x)))
    return keras.Model(x, layers.Dense(4)(layers.Bidirectional(layers.GRU(2))(y)))


def test_automatic_names_do_not_change_the_values():
    first, second = (init_module(unnamed(), rng=0) for _ in range(2))
    assert first.layers[1].name != second.layers[1].name
    jax.tree.map(assert_same_bits, first.get_weights(), second.get_weights())
    drawn = [x.tobytes() for x in first.get_weights() if x.any()]
    assert len(set(drawn)) == len(drawn) == 13


def test_layers_whose_names_collide_get_their_own_values():
    model = keras.Layer()
    model.a, model.b, model.c = layers.Dense(2), layers.Dense(2, name="a"), layers.Dense(2, name="twice")
    model.dense, model._x, model._y = layers.Dense(2), layers.Dense(2), layers.Dense(2, name="twice")
    for layer in model.a, model.b, model.c, model.dense, model._x, model._y:
        layer.build((1, 2))
        layer.kernel.assign(np.zeros((2, 2)))
    assert len({x.tobytes() for x in init_module(model, rng=0).get_weights() if x.any()}) == 6


def test_an_unknown_layer_gets_its_own_initializers_and_global_state_is_untouched():
    layer = Custom()
    layer(np.ones((1, 4)))
    layer.steps.assign(3)
    number, state = int(layers.Dense(1).name.rpartition("_")[2]), random.getstate()
    token = init_module(layer, rng=0).token.numpy()
    assert random.getstate() == state
    assert layers.Dense(1).name == f"dense_{number + 1}"
    assert token.std() == pytest.approx(5, rel=0.1)
    assert layer.steps.numpy() == 3
    before = layer.get_weights()[:3]
    assert not any(map(np.array_equal, init_module(layer, rng=1).get_weights(), before))


def test_a_layer_that_cannot_be_rebuilt_needs_a_rule():
    class Opaque(keras.Layer):
        def __init__(self, source):
            super().__init__()
            self.w = self.add_weight((2,), "ones", name="w")

    with pytest.raises(ValueError, match="w: cannot find its initializer"):
        init_module(Opaque(object()))
    assert not init_module(Opaque(object()), rules={"w": xinit.zeros}).w.numpy().any()


def test_a_layer_with_no_config_is_rebuilt_from_its_attributes():
    class Gain(keras.Layer):
        def __init__(self, start, **kwargs):
            super().__init__(**kwargs)
            self.start = start
            self.w = self.add_weight((2,), keras.initializers.Constant(start))

    layer = Gain(3.0, dtype=keras.DTypePolicy("float32"))
    with pytest.raises(NotImplementedError):
        layer.get_config()
    layer.w.assign([0, 0])
    assert init_module(layer).w.numpy().tolist() == [3, 3]


def small(**options):
    parts = [layers.Dense(4, name="first", **options), layers.BatchNormalization(name="norm")]
    return keras.Sequential([keras.Input((4,)), *parts], name="model")


@pytest.mark.parametrize("glob", ["first.bias", "model/first/bias", "*/bias"])
def test_rules_match_dotted_names_and_paths(glob):
    assert init_module(small(), rules={glob: xinit.ones}).layers[0].bias.numpy().all()


@pytest.mark.parametrize("options", [{"trainable": False}, {"lora_rank": 2}])
def test_frozen_weights_need_a_rule(options):
    model = small(**options)
    kernel = np.asarray(model.layers[0].kernel)
    with pytest.raises(ValueError, match="frozen"):
        init_module(model)
    model.layers[1].moving_mean.assign(np.ones(4))
    init_module(model, rules={xinit.where(trainable=False): xinit.keep}, rng=0)
    assert_same_bits(np.asarray(model.layers[0].kernel), kernel)
    assert not model.layers[1].moving_mean.numpy().any()


def test_a_wholly_frozen_model_is_filled():
    model = small()
    model.trainable = False
    assert init_module(model, xinit.ones).layers[0].kernel.numpy().all()


def test_an_embedding_that_is_the_output_layer_gets_the_weights():
    class Tied(keras.Model):
        def __init__(self):
            super().__init__()
            self.embed = layers.Embedding(1000, 64)

        def call(self, tokens):
            return keras.ops.matmul(self.embed(tokens), keras.ops.transpose(self.embed.embeddings))

    for model in Tied(), layers.ReversibleEmbedding(1000, 64):
        model(np.zeros((1, 2), int))
        assert init_module(model, rng=0).weights[0].numpy().std() == pytest.approx(
            (2 / 1064) ** 0.5, rel=0.02
        )


@pytest.mark.parametrize(
    ("rule", "mean", "std"),
    [
        (keras.initializers.HeNormal(), 0, (2 / 9) ** 0.5),
        (xinit.keras.LecunUniform(input_axes=[2], output_axes=[3]), 0, 1000**-0.5),
        (xinit.keras.Initializer("kaiming_normal", gain=3), 0, 1),
        (xinit.keras.Orthogonal(gain=3), 0, 1),
        (xinit.keras.RandomNormal(1, 2), 1, 2),
        (xinit.keras.TruncatedNormal(1, 2), 1, 2 * 0.88),
        (xinit.keras.RandomUniform(1, 2), 1.5, 12**-0.5),
        (xinit.keras.Constant(4), 4, 0),
        (xinit.keras.Ones(), 1, 0),
    ],
)
def test_keras_initializers_are_rules_with_the_layout_of_the_layer(rule, mean, std):
    x = init_module(built(layers.DepthwiseConv2D, (3,), {}, (1, 4, 4, 1000)), rule, rng=0).kernel.numpy()
    assert x.mean() == pytest.approx(mean, abs=0.05 * std)
    assert x.std() == pytest.approx(std, rel=0.03)


def test_a_rule_with_a_seed_of_its_own_is_refused():
    with pytest.raises(ValueError, match="binds rng"):
        init_module(small(), xinit.keras.HeNormal(seed=0))


def test_no_rng_follows_the_global_seed():
    def kernel(seed):
        keras.utils.set_random_seed(seed)
        return init_module(small()).get_weights()[0].tobytes()

    assert kernel(1) == kernel(1) != kernel(2)


def test_a_failing_rule_writes_nothing():
    model = small()
    before = model.get_weights()
    with pytest.raises(ZeroDivisionError):
        init_module(model, rules={"norm.beta": lambda x, *, rng: 1 / 0})
    jax.tree.map(assert_same_bits, model.get_weights(), before)


def test_a_sharded_model_keeps_its_layout():
    mesh = keras.distribution.DeviceMesh((2, 4), ["batch", "model"], keras.distribution.list_devices("cpu"))
    layouts = keras.distribution.LayoutMap(mesh)
    layouts[".*first/kernel"] = (None, "model")
    with keras.distribution.ModelParallel(layout_map=layouts).scope():
        kernel = init_module(small(), rng=0).layers[0].kernel.value
    assert kernel.addressable_shards[0].data.shape == (4, 1)
    assert_same_bits(kernel, init_module(small(), rng=0).layers[0].kernel.value)


def test_unbuilt_models_and_layers_are_refused():
    with pytest.raises(ValueError, match="not built"):
        describe_module(keras.Sequential([layers.Dense(3)]))
    layer = Custom()
    layer.build((1, 4))
    with pytest.raises(ValueError, match="not built"):
        init_module(layer)


PROGRAM = """
import keras, xinit, xinit.keras
from keras import layers

class Model(keras.Model):
    def __init__(self):
        super().__init__()
        self.convs = [layers.Conv1D(4, 2, dtype="bfloat16"), layers.BatchNormalization()]
        self.attention = layers.MultiHeadAttention(2, 2)
        self.scores = layers.AdditiveAttention()
        self.head = layers.Dense(2, kernel_initializer=xinit.keras.HeNormal(keras.random.SeedGenerator(1)))

    def call(self, x):
        x = self.convs[1](self.convs[0](x))
        return self.head(self.scores([self.attention(x, x), x]))

model = Model()
model(keras.Input((3, 4)))
xinit.keras.init_module(model, rules={"head.kernel": lambda x, *, rng: x * 2}, rng=0)
weights = [keras.ops.convert_to_numpy(each).astype(float).tolist() for each in model.weights]
"""


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_every_backend_gives_the_same_weights(backend):
    here = {}
    exec(PROGRAM, here)
    printed = run_python(PROGRAM + "print(weights)", env=os.environ | {"KERAS_BACKEND": backend})
    assert json.loads(printed) == here["weights"]


def test_an_argument_that_an_inherited_config_omits_is_kept():
    class Scaled(layers.Dense):
        def __init__(self, units, start=1.0, **kwargs):
            super().__init__(units, **kwargs)
            self.start = start

        def build(self, shape):
            super().build(shape)
            self.gain = self.add_weight((2,), keras.initializers.Constant(self.start))

    layer = Scaled(2, start=0.25)
    layer.build((1, 4))
    assert init_module(layer).gain.numpy().tolist() == [0.25, 0.25]


def test_an_initializer_that_draws_with_pytorch_is_seeded():
    import torch

    class Noise(keras.Layer):
        def __init__(self):
            super().__init__()
            self.w = self.add_weight((4,), lambda shape, dtype: torch.randn(shape).numpy())

    first, second, state = Noise(), Noise(), torch.get_rng_state()
    assert_same_bits(init_module(first, rng=0).w.numpy(), init_module(second, rng=0).w.numpy())
    assert torch.equal(state, torch.get_rng_state())
