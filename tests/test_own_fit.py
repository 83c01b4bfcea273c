"""The parts for those who keep their own `fit`."""

import copy

import keras
import numpy as np
import pytest
from cases import Batches, predict, same_weights
from keras import layers
from own_networks import X, Y, mlp

import hinton_recipes as hr


def fitted_rates(model, *data, callback=None, **options):
    rates = []
    record = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: rates.append(
            float(record.model.optimizer.learning_rate)
        )
    )
    callbacks = [callback or hr.callbacks.WarmUpAndDecay(), record]
    model.fit(*data, callbacks=callbacks, verbose=0, **options)
    return np.array(rates)


def compiled(rate=0.02, **options):
    model = mlp()
    model.compile(
        keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", **options
    )
    return model


@pytest.mark.contract
@pytest.mark.parametrize("fused", [1, 3])
def test_the_rate_rises_to_the_optimizers_and_falls_in_every_fit(fused):
    model = compiled(steps_per_execution=fused)
    callback = copy.deepcopy(hr.callbacks.WarmUpAndDecay())

    first, second = (
        fitted_rates(model, X, Y, callback=callback, epochs=10, batch_size=10)
        for _ in range(2)
    )

    assert np.array_equal(first, second)
    assert first.max() == pytest.approx(0.02, rel=0.05)
    assert first.argmax() / len(first) == pytest.approx(0.1, abs=0.03)
    assert max(first[0] / 10, first[-1]) < 0.001
    assert float(model.optimizer.learning_rate) == pytest.approx(0.02)


@pytest.mark.filterwarnings("ignore:Your input ran out")
def test_a_data_set_of_unknown_length_gets_the_schedule_too(tf):
    rows = tf.data.Dataset.from_tensor_slices((X, Y)).filter(lambda x, y: True)

    rates = fitted_rates(compiled(), rows.batch(10), epochs=6)

    assert rates.max() == pytest.approx(0.02, rel=0.1)
    assert max(rates[0], rates[-1]) < 0.001


def test_a_resumed_fit_keeps_its_peak_and_its_place(tmp_path):
    def stop(epoch, logs):
        if epoch == 5:
            raise KeyboardInterrupt

    def fit(*more):
        model, backup = compiled(), keras.callbacks.BackupAndRestore(tmp_path)
        callbacks = [backup, hr.callbacks.WarmUpAndDecay(), *more]
        return model.fit(X, Y, epochs=10, callbacks=callbacks, verbose=0).history

    with pytest.raises(KeyboardInterrupt):
        fit(keras.callbacks.LambdaCallback(on_epoch_begin=stop))

    assert fit()["learning_rate"][0] == pytest.approx(0.02 * 0.42 / 0.9, rel=0.1)


def test_an_optimizer_with_a_schedule_is_refused():
    model = compiled(keras.optimizers.schedules.CosineDecay(0.1, 10))

    with pytest.raises(ValueError, match="plain number"):
        fitted_rates(model, X, Y)


@pytest.mark.contract
@pytest.mark.parametrize(
    ("kernel", "activation"),
    [([1], None), ([1], "sigmoid"), ([0, 1], None), ([0, 1], "softmax")],
)
def test_calibrate_recovers_the_true_probabilities(kernel, activation, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 1))
    truth = 1 / (1 + np.exp(-x[:, 0] + 1))
    last = layers.Dense(len(kernel), activation, use_bias=False)
    overconfident = keras.Sequential([keras.Input((1,)), last])
    overconfident.set_weights(before := [np.array([kernel]) * 4.0])

    model = hr.calibrate(overconfident, Batches(x, rng.random(8000) < truth))

    hr.calibrate(model, x, rng.random(8000) < truth).save(tmp_path / "twice.keras")
    for found in (model, keras.saving.load_model(tmp_path / "twice.keras")):
        assert np.abs(predict(found, x)[:, 1] - truth).max() < 0.04
    assert model.test_on_batch(x, 1 * (truth > 0.5))[1] > 0.95
    assert same_weights(before, overconfident.get_weights())


def test_calibrate_refuses_a_regressor():
    with pytest.raises(ValueError, match="for classifiers"):
        hr.calibrate(mlp(layers.Dense(1)), X, X[:, 0])
