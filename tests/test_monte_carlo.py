import keras
import numpy as np
import pytest
from cases import Batches, predict, same_weights
from keras import layers

import hinton_recipes as hr

X = np.random.default_rng(0).normal(3, 1, (37, 4)).astype("float32")


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = [layers.BatchNormalization(), layers.Dropout(0.5)]

    def call(self, x):
        return self.parts[1](self.parts[0](x))


def stacked():
    noise = layers.GaussianNoise(0.9)
    return keras.Sequential([keras.Input((4,)), noise, *Subclassed().parts])


@pytest.mark.parametrize("build", [stacked, Subclassed])
@pytest.mark.contract
def test_only_dropout_is_on_and_nothing_changes(build):
    model = build()
    plain = predict(model, X)
    before = [keras.ops.convert_to_numpy(v).copy() for v in model.variables]

    mean, std = hr.mc_predict(model, X, samples=2000, batch_size=5)

    # Each value is doubled or dropped, with even odds.
    np.testing.assert_allclose(mean, plain, rtol=0.1)
    np.testing.assert_allclose(std, np.abs(plain), rtol=0.02)
    assert same_weights(before, map(keras.ops.convert_to_numpy, model.variables))
    assert np.array_equal(predict(model, X), plain)


def test_a_seed_repeats_it_for_arrays_and_data_sets():
    model = stacked()

    first, again = (hr.mc_predict(model, x, seed=1)[0] for x in (X, Batches(X, size=8)))

    assert np.array_equal(first, again)
    assert not np.array_equal(first, hr.mc_predict(model, X, seed=2)[0])


def test_a_model_without_dropout_is_refused():
    with pytest.raises(ValueError, match="no dropout"):
        hr.mc_predict(keras.Sequential([keras.Input((4,)), layers.Dense(1)]), X)


def test_what_comes_before_any_dropout_is_computed_once():
    seen = []
    frontend = layers.Activation(lambda x: seen.append(x.shape[0]) or x)
    model = keras.Sequential([keras.Input((4,)), frontend, layers.Dropout(0.5)])

    hr.mc_predict(model, X, samples=3, batch_size=37)

    assert set(seen) - {None} == {37}


def test_a_path_round_the_dropout_meets_its_own_row():
    x = keras.Input((4,))
    hidden = layers.Rescaling(2)(x)
    model = keras.Model(x, [layers.Dropout(0.5)(hidden * 0) + hidden, x * 3])

    mean, _ = hr.mc_predict(model, X, samples=3)

    np.testing.assert_allclose(mean, [2 * X, 3 * X], rtol=1e-5)


class Tokens(layers.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = layers.Embedding(9, 2, mask_zero=True)

    def call(self, x):
        return self.embedding(x)


class OwnCall(keras.Sequential):
    def call(self, inputs):
        return 10 * super().call(inputs)


def faint():
    return layers.Dropout(0.004)


def masked(embedding):
    pooling = layers.GlobalAveragePooling1D()
    return lambda x: pooling(faint()(embedding(x)))


AWKWARD = {
    "mask": lambda x: masked(layers.Embedding(9, 2, mask_zero=True))(x),
    "inner mask": lambda x: masked(Tokens())(x),
    "keywords": lambda x: faint()(inputs=layers.Dense(2)(inputs=x)),
    "rows second": lambda x: faint()(layers.ReLU()(keras.ops.stack([x, 2 * x])))[1],
    "own call": lambda x: OwnCall([keras.Input((4,)), faint()])(x),
}


@pytest.mark.parametrize("body", AWKWARD.values(), ids=AWKWARD)
def test_under_faint_dropout_the_mean_is_the_plain_prediction(body):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, body(inputs))
    x = np.array([[1, 2, 0, 0], [3, 0, 0, 0], [4, 5, 6, 0]], "float32")

    mean, _ = hr.mc_predict(model, x, samples=300)

    np.testing.assert_allclose(mean, predict(model, x), rtol=0.03, atol=1e-3)


INNER_DROPOUT = {
    "inputs of an LSTM": lambda x: layers.LSTM(3, dropout=0.5)(x),
    "state of a GRU": lambda x: layers.Bidirectional(
        layers.GRU(3, recurrent_dropout=0.5)
    )(x),
    "stacked cells": lambda x: layers.RNN(
        [layers.SimpleRNNCell(3), layers.SimpleRNNCell(3, dropout=0.5)]
    )(x),
    "attention": lambda x: layers.Attention(dropout=0.5)([x, x]),
    "heads": lambda x: layers.MultiHeadAttention(2, 2, dropout=0.5)(x, x),
}


@pytest.mark.parametrize("body", INNER_DROPOUT.values(), ids=INNER_DROPOUT)
def test_dropout_inside_a_layer_is_sampled(body):
    inputs, x = keras.Input((3, 4)), X[:36].reshape(-1, 3, 4) - 3
    model = keras.Model(inputs, body(inputs))
    before = [v.numpy().copy() for v in model.variables]

    _, std = hr.mc_predict(model, x, samples=20)

    assert std.reshape(12, -1).max(axis=1).min() > 1e-3
    assert same_weights(before, [v.numpy() for v in model.variables])
