import keras
import numpy as np
import pytest
from cases import predict

import hinton_recipes as hr
from hinton_recipes.initializers import HePositive


@pytest.mark.parametrize(
    "shape", [(128,), (9, 16), (6, 6, 16), (4, 4, 4, 8)], ids=lambda s: f"rank{len(s)}"
)
def test_weights_are_positive_and_the_signal_keeps_its_size_at_depth_50(shape):
    options = {"activation": "relu", "kernel_initializer": HePositive(0)}

    def layer():
        if len(shape) == 1:
            return keras.layers.Dense(shape[-1], **options)
        conv = getattr(keras.layers, f"Conv{len(shape) - 1}D")
        return conv(shape[-1], 3, padding="same", **options)

    model = keras.Sequential([keras.Input(shape), *(layer() for _ in range(50))])
    x = np.maximum(np.random.default_rng(0).normal(size=(32, *shape)), 0)
    y = predict(model, x)

    assert all(layer.get_weights()[0].min() > 0 for layer in model.layers)
    assert 0.6 < np.sqrt(np.mean(y**2) / np.mean(x**2)) < 1.2
    assert y.std(axis=-1).mean() > 0.5 * x.std(axis=-1).mean()


@pytest.mark.parametrize("seed", [None, 3])
def test_layers_that_share_an_instance_get_different_weights(seed):
    shared = HePositive(seed)

    assert not np.allclose(shared((8, 8)), shared((8, 8)))


def test_a_seed_repeats_the_weights_and_none_follows_keras():
    first = HePositive()((8, 8))
    keras.utils.set_random_seed(0)

    assert np.array_equal(first, HePositive()((8, 8)))
    assert np.array_equal(HePositive(5)((8, 8)), HePositive(5)((8, 8)))


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("relu", ["HeNormal", "HePositive", "HePositive"]),
        ("tanh", ["GlorotUniform"] * 3),
        ("selu", ["LecunNormal"] * 3),
    ],
)
def test_builders_match_the_initializer_to_the_signal(activation, expected):
    model = hr.models.dropout_mlp((4,), 2, units=[8, 8, 8], activation=activation)
    layers = [model.get_layer(f"hidden_{n}") for n in (1, 2, 3)]

    assert [type(layer.kernel_initializer).__name__ for layer in layers] == expected
