import functools

import keras
import numpy as np
import planted
import pytest
from cases import accuracy, predict, same_weights
from keras import layers
from planted import DEPARTURES, STOP_LEARNING, TABLE

import hinton_recipes as hr


def trained_accuracy(model, x, y):
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy")
    model.fit(x, y, batch_size=8, epochs=2, verbose=0)
    return accuracy(model, x, y)


@functools.cache
def healthy_accuracy(is_table):
    model, data = (
        (planted.mlp(), TABLE) if is_table else (planted.convnet(), planted.IMAGES)
    )
    return trained_accuracy(model, *data)


@pytest.mark.parametrize("name", STOP_LEARNING)
def test_a_repaired_model_trains_as_its_healthy_twin_does(name):
    build, data, _ = STOP_LEARNING[name]
    model = build()
    config, weights = model.to_json(), model.get_weights()

    better = hr.repair(model, *data, verbose=0)

    assert not better.compiled
    assert not hr.audit(better, *data).faults
    assert trained_accuracy(better, *data) >= healthy_accuracy(data is TABLE) - 0.01
    assert model.to_json() == config
    assert same_weights(weights, model.get_weights())


@pytest.mark.parametrize(
    "name", ["tanh", "no activation", "no dropout", "L2", "L1 activity"]
)
def test_a_departure_in_a_layer_is_put_right(name):
    build, data, rule = DEPARTURES[name]

    assert hr.audit(hr.repair(build(), *data, verbose=0), *data)[rule].status == "pass"


def test_penalties_give_way_to_dropout_and_sound_weights_are_kept(capsys):
    model = planted.nested(planted.mlp(2, dropout=0, kernel_regularizer="l2"))

    better = hr.repair(model, *TABLE)
    changed, unfixed = capsys.readouterr().out.split("Not fixed:")

    assert not better.losses
    assert hr.audit(better, *TABLE)["dropout"].status == "pass"
    assert np.array_equal(predict(better, TABLE[0]), predict(model, TABLE[0]))
    assert "Penalties removed: 'hidden_0', 'hidden_1'" in changed
    assert "depth" in unfixed


def test_inputs_outputs_frozen_weights_and_preprocessing_are_kept(tmp_path):
    x, ids = TABLE[0] * 50 + 7, np.arange(600) % 4
    inputs = {
        "x": keras.Input((12,), name="x"),
        "id": keras.Input((), dtype="int32", name="id"),
    }
    scale = layers.Normalization(name="scale")
    scale.adapt(x)
    h = layers.Dense(8, "tanh", trainable=False, name="frozen")(scale(inputs["x"]))
    h = layers.Concatenate()(
        [h, layers.Embedding(4, 3, name="embedding")(inputs["id"])]
    )
    h = layers.Dense(8, "sigmoid", name="hidden")(h * 2)
    outputs = {
        "a": layers.Dense(1, "sigmoid", name="a")(h),
        "b": layers.Dense(2, name="b")(h),
    }
    model = keras.Model(inputs, outputs)
    model.compile("adam", {"a": "binary_crossentropy", "b": "mse"})

    better = hr.repair(
        model, {"x": x, "id": ids}, {"a": ids % 2, "b": x[:, :2]}, verbose=0
    )
    better.save(tmp_path / "better.keras")

    assert not better.compiled
    assert sorted(better({"x": x, "id": ids})) == ["a", "b"]
    for name in ("frozen", "scale", "embedding"):
        assert same_weights(*(m.get_layer(name).get_weights() for m in (model, better)))
    assert np.allclose(predict(better.get_layer("scale"), x).mean(), 0, atol=1e-3)
    assert not better.get_layer("frozen").trainable
    activations = [
        better.get_layer(n).activation.__name__ for n in ("frozen", "hidden", "a")
    ]
    assert activations == ["tanh", "relu", "sigmoid"]


def test_an_output_that_feeds_another_and_a_linear_code_are_left_alone():
    inputs = keras.Input((12,))
    code = layers.Dense(2, name="code")(layers.Lambda(lambda x: x / 2)(inputs))
    hidden = layers.Dense(8, "relu")(code)
    coarse = layers.Dense(3, "softmax", name="coarse")(hidden)
    fine = layers.Dense(5, name="fine")(layers.Concatenate()([hidden, coarse]))

    better = hr.repair(keras.Model(inputs, [coarse, fine]), TABLE[0], verbose=0)

    assert better.output_names == ["coarse", "fine"]
    names = [better.get_layer(name).activation.__name__ for name in ("code", "coarse")]
    assert names == ["linear", "softmax"]


def test_a_trained_model_without_faults_keeps_what_lies_below_a_new_relu():
    model = planted.mlp(first=[layers.Rescaling(50)], bad=2, activation="linear")
    trained_accuracy(model, *TABLE)

    better = hr.repair(model, *TABLE, verbose=0)

    kept = [
        same_weights(
            *(m.get_layer(f"hidden_{n}").get_weights() for m in (model, better))
        )
        for n in range(3)
    ]
    assert kept == [True, True, False]


def test_vocabularies_survive_and_penalties_leave_wrapped_layers(tf):
    ids = np.arange(60).reshape(20, 3) % 7 * 11
    lookup = layers.IntegerLookup()
    lookup.adapt(ids)
    inner = layers.Dense(4, "relu", kernel_regularizer="l2")
    stack = [layers.Embedding(8, 4), layers.TimeDistributed(inner), layers.Dense(1)]
    model = keras.Sequential([keras.Input((3,), dtype="int64"), lookup, *stack])

    better = hr.repair(model, ids, verbose=0)

    assert np.allclose(better(ids), model(ids))
    assert not better.losses
