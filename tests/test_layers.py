import keras
import numpy as np
import pytest
from cases import tones

from hinton_recipes import layers


def call(layer, x, **kwargs):
    return keras.ops.convert_to_numpy(layer(np.asarray(x, "float32"), **kwargs))


def test_dropout_drops_its_rate_keeps_the_mean_and_draws_anew():
    layer, x = layers.Dropout(0.3), np.ones((200, 201))
    y = call(layer, x, training=True)

    assert np.mean(y == 0) == pytest.approx(0.3, abs=0.01)
    assert y.mean() == pytest.approx(1, abs=0.02)
    assert not np.array_equal(y, call(layer, x, training=True))
    assert np.array_equal(call(layer, x), x)


def test_replicas_draw_different_masks(mirrored, tf):
    with mirrored.scope():
        layer = layers.Dropout(0.5, seed=1)
    step = tf.function(
        lambda: mirrored.run(lambda: layer(tf.ones((8, 64)), training=True))
    )

    first, second = mirrored.experimental_local_results(step())

    assert 0.4 < np.mean(first.numpy() == second.numpy()) < 0.6


def test_a_missing_value_becomes_the_centre_and_raises_its_flag():
    layer = layers.Standardize([10, 0], [2, 1], flagged=[0])

    assert call(layer, [[np.nan, 1], [14, 2]]).tolist() == [[0, 1, 1], [2, 2, 0]]


def test_each_example_gets_its_own_shift_within_the_limits():
    x = np.zeros((300, 9, 9, 1))
    x[:, 4, 4] = 1
    layer = layers.RandomShift([2, 1])

    _, rows, columns, _ = np.nonzero(call(layer, x, training=True))

    assert (set(rows), set(columns)) == ({2, 3, 4, 5, 6}, {3, 4, 5})
    assert np.array_equal(call(layer, x), x)


def test_log_mel_puts_a_higher_tone_in_a_higher_band_and_silence_at_zero():
    x, _ = tones(2)
    layer = layers.LogMel(8000)

    low, high = call(layer, x[..., None]).mean(axis=1).argmax(axis=1)

    assert low + 10 < high
    assert not call(layer, np.zeros((1, 500, 1))).any()


@pytest.mark.contract
def test_our_video_pooling_equals_keras_own_on_odd_sizes():
    x = np.random.default_rng(0).normal(size=(2, 5, 3, 6, 2)).astype("float32")

    ours = layers.MaxPooling3D((2, 1, 2), padding="same")(x)

    assert np.array_equal(ours, keras.layers.MaxPooling3D((2, 1, 2), padding="same")(x))


@pytest.mark.contract
@pytest.mark.parametrize("rate", [8000, 16_000])
def test_log_mel_by_convolution_equals_it_by_fourier_transform(rate, monkeypatch):
    x = np.random.default_rng(0).normal(size=(2, 1237, 1))
    ours = call(layers.LogMel(rate), x)

    monkeypatch.setattr("hinton_recipes.layers.sound._LONGEST_KERNEL", 0)

    np.testing.assert_allclose(ours, call(layers.LogMel(rate), x), atol=1e-4)
