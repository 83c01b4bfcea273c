import copy

import keras
import numpy as np
import pytest
from cases import Batches, bars, predict, same_weights
from keras import layers

import hinton_recipes as hr

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(256, 2)) @ RNG.normal(size=(2, 12))).astype("float32")
Y = X[:, :1]
QUICK = {"epochs": 2, "verbose": 0, "batch_size": 32, "learning_rate": 0.01}


def mlp(activation="relu"):
    return keras.Sequential(
        [
            keras.Input((12,)),
            layers.Dense(24, activation, name="first"),
            layers.Dense(16, activation, name="second"),
            layers.Dense(1, name="last"),
        ]
    )


def changed(model, before):
    pairs = zip(model.weights, before, strict=True)
    return {w.path.split("/")[-2] for w, old in pairs if not np.array_equal(w, old)}


@pytest.mark.parametrize(
    ("activation", "second"), [("relu", "mask"), ("sigmoid", "mask"), ("tanh", "noise")]
)
def test_hidden_layers_are_pretrained_in_place_and_unroll(activation, second):
    model = mlp(activation)
    before = model.get_weights()

    result = hr.pretrain(model, X, **QUICK | {"epochs": 6})

    assert changed(model, before) == {"first", "second"}
    assert [layer.corruption for layer in result.layers] == ["swap", second]
    assert all(layer.relative_loss < 0.4 for layer in result.layers)
    assert np.mean((predict(result.autoencoder, X) - X) ** 2) < 0.5 * X.var()


def test_the_report_is_true_and_shown(capsys):
    model = mlp()
    first = model.get_layer("first")
    before = np.mean(predict(first, X) == 0)

    (report,) = hr.pretrain(model, X, ["first"], **QUICK | {"verbose": 1}).layers

    assert report.sparsity_before == pytest.approx(before)
    assert report.sparsity_after == pytest.approx(np.mean(predict(first, X) == 0))
    assert "first: relative loss" in capsys.readouterr().out


def test_a_layer_that_learns_nothing_scores_one():
    options = QUICK | {"learning_rate": 1e-9}

    (report,) = hr.pretrain(mlp("sigmoid"), X, ["first"], **options).layers

    assert report.relative_loss == pytest.approx(1, abs=0.15)


def test_the_scale_of_the_inputs_does_not_matter():
    small, large = mlp(), mlp()
    large.set_weights(small.get_weights())

    losses = [
        hr.pretrain(model, X * scale, ["first"], seed=0, **QUICK)
        .layers[0]
        .relative_loss
        for model, scale in ((small, 1), (large, 1e4))
    ]

    assert losses[0] == pytest.approx(losses[1], abs=0.01)


def test_no_decoder_stays_and_the_model_reloads(tmp_path):
    model = mlp()
    config = model.to_json()
    hr.pretrain(model, X, **QUICK)
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")

    assert model.to_json() == config
    assert np.array_equal(predict(reloaded, X), predict(model, X))
    assert len(hr.pretrain(reloaded, X, ["second"], **QUICK).layers) == 1


def test_the_autoencoder_fits_the_users_layers_and_reloads(tmp_path):
    model = mlp()
    autoencoder = hr.pretrain(model, X, **QUICK).autoencoder
    before = model.get_weights()

    losses = autoencoder.fit(X, X, epochs=5, verbose=0).history["loss"]
    autoencoder.save(tmp_path / "autoencoder.keras")
    reloaded = keras.saving.load_model(tmp_path / "autoencoder.keras")

    assert losses[-1] < losses[0]
    assert changed(model, before) == {"first", "second"}
    assert np.array_equal(predict(reloaded, X), predict(autoencoder, X))


def test_frozen_layers_stay_identical_and_flags_stay_as_set():
    model = mlp()
    model.get_layer("first").trainable = False
    before = model.get_weights()

    result = hr.pretrain(model, X, **QUICK)

    assert changed(model, before) == {"second"}
    assert [layer.trainable for layer in model.layers] == [False, True, True]
    assert "first: skipped" in str(result)


def test_a_nested_residual_conv_net_with_all_the_usual_layers():
    inputs = keras.Input((12, 12, 1))
    x = layers.Conv2D(8, 3, strides=2, padding="same", name="strided")(inputs)
    x = layers.Activation("relu")(layers.BatchNormalization(name="norm")(x))
    y = layers.Conv2D(8, 3, padding="same", dilation_rate=2, name="dilated")(x)
    x = keras.ops.relu(x + layers.LayerNormalization(name="layer_norm")(y))
    frontend = keras.Model(inputs, layers.MaxPooling2D()(x))
    head = [layers.Flatten(), layers.Dropout(0.2), layers.Dense(32, name="dense")]
    model = keras.Sequential(
        [
            keras.Input((12, 12, 1)),
            layers.Rescaling(1 / 255),
            frontend,
            keras.Sequential([*head, layers.ReLU(), layers.Dense(2, name="last")]),
        ]
    )
    images, before = bars()[0], model.get_weights()

    result = hr.pretrain(model, images, **QUICK | {"epochs": 4})
    rebuilt = predict(result.autoencoder, images[..., None])[..., 0]

    assert changed(model, before) == {
        "strided",
        "norm",
        "dilated",
        "layer_norm",
        "dense",
    }
    assert all(layer.relative_loss < 0.6 for layer in result.layers)
    assert np.corrcoef(rebuilt.ravel(), images.ravel())[0, 1] > 0.3


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: layers.Conv1D(8, 3, padding="causal"), (11, 2)),
        (lambda: layers.Conv1D(8, 4, strides=3), (11, 2)),
        (lambda: layers.Conv2D(8, 1, strides=2, padding="same"), (6, 5, 2)),
        (lambda: layers.Conv3D(8, 2, strides=(1, 2, 2)), (3, 5, 4, 2)),
    ],
)
def test_every_convolution_geometry_learns_its_input(layer, shape):
    x = RNG.normal(size=(128, *[1] * len(shape))) * np.ones(shape)
    stack = [layer(), layers.Flatten(), layers.Dense(1)]

    result = hr.pretrain(keras.Sequential([keras.Input(shape), *stack]), x, **QUICK)

    assert result.layers[0].relative_loss < 0.9
    assert result.autoencoder.output_shape == (None, *shape)


def test_several_inputs_as_a_dict_with_a_fixed_embedding():
    ids, values = (
        keras.Input((), dtype="int32", name="ids"),
        keras.Input((12,), name="a"),
    )
    embedded = layers.Embedding(5, 4, name="embedding")(ids)
    x = layers.Dense(16, "relu", name="joint")(layers.Concatenate()([embedded, values]))
    model = keras.Model([ids, values], layers.Dense(1, name="last")(x))
    before = model.get_weights()

    result = hr.pretrain(model, {"a": X, "ids": np.arange(256) % 5}, **QUICK)

    assert changed(model, before) == {"joint"}
    assert result.layers[0].relative_loss < 0.4


def test_a_recurrent_layer_is_named_and_the_rest_pretrained():
    stack = [layers.GRU(8, name="memory"), layers.Dense(8, "relu", name="dense")]
    model = keras.Sequential([keras.Input((6, 2)), *stack, layers.Dense(1)])

    with pytest.warns(UserWarning, match="'memory'.*GRU.*train it in `fit`"):
        result = hr.pretrain(model, X.reshape(-1, 6, 2), **QUICK)

    assert [layer.name for layer in result.layers] == ["dense"]


class Subclassed(keras.Model):
    def call(self, x):
        return x


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Subclassed, {}, "same layers"),
        (lambda: keras.Sequential([layers.Dense(2)]), {}, "not built"),
        (
            lambda: keras.Sequential([keras.Input((12,)), layers.Dense(2)]),
            {},
            "no hidden",
        ),
        (mlp, {"layers": ["third"]}, "'first', 'second'"),
        (mlp, {"x": X[:, :5]}, r"shape \(12,\)"),
        (mlp, {"epochs": 0}, "epochs"),
        (mlp, {"x": np.where(X > 3, np.nan, X)}, "missing inputs"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=message):
        hr.pretrain(model(), **{"x": X} | options)


def test_an_interruption_leaves_the_model_as_it_was(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(hr.pretraining.loop, "LayerResult", interrupt)
    model = mlp()
    before = model.get_weights()

    with pytest.raises(KeyboardInterrupt):
        hr.pretrain(model, X, **QUICK)

    assert same_weights(before, model.get_weights())


def still(model):
    """Compiles `model` so that `fit` itself changes no weight."""
    model.compile(keras.optimizers.SGD(0.0), "mse")
    return model


@pytest.mark.contract
def test_the_callback_pretrains_once_as_the_function_does():
    model, twin = still(mlp()), mlp()
    twin.set_weights(model.get_weights())
    options = QUICK | {"layers": ["first"], "seed": 0}
    callback = copy.deepcopy(hr.callbacks.GreedyPretraining(Batches(X, Y), **options))
    hr.pretrain(twin, Batches(X), **options)

    model.fit(X, Y, epochs=2, callbacks=[callback], verbose=0)
    assert same_weights(model.get_weights(), twin.get_weights())

    for second in (callback, hr.callbacks.GreedyPretraining(X, **options)):
        model.fit(X, Y, callbacks=[second], verbose=0)
    still(model).fit(X, Y, callbacks=[callback], verbose=0)
    assert same_weights(model.get_weights(), twin.get_weights())


@pytest.mark.contract
def test_a_resumed_fit_is_not_pretrained():
    model, callback = still(mlp()), hr.callbacks.GreedyPretraining(X, **QUICK)
    before = model.get_weights()

    model.fit(X, Y, initial_epoch=1, epochs=2, callbacks=[callback], verbose=0)

    assert callback.result is None
    assert same_weights(before, model.get_weights())


def test_the_callback_can_be_copied_with_a_tf_data_set_inside(tf):
    dataset = tf.data.Dataset.from_tensor_slices(X).batch(32)
    callback = copy.deepcopy(
        hr.callbacks.GreedyPretraining(dataset, ["first"], **QUICK)
    )

    still(mlp()).fit(X, Y, callbacks=[callback], verbose=0)

    assert callback.result.layers[0].relative_loss < 0.4


@pytest.mark.parametrize("use_bias", [True, False])
def test_a_layer_with_many_inputs_of_one_sign_stays_alive(use_bias):
    wide = np.maximum(X @ RNG.normal(size=(12, 2048)), 0)
    hidden = layers.Dense(32, "relu", use_bias=use_bias)
    model = keras.Sequential([keras.Input((2048,)), hidden, layers.Dense(1)])

    (report,) = hr.pretrain(model, wide + 1, steps_per_epoch=16, verbose=0).layers

    assert report.sparsity_after < 0.75
    assert report.relative_loss < 0.25


@pytest.mark.parametrize("groups", [1, 2])
def test_pretraining_starts_from_the_units_that_the_model_has(groups):
    images = RNG.random((32, 5, 5, 96))
    conv = layers.Conv2D(6, 3, padding="same", groups=groups, activation="tanh")
    model = keras.Sequential([keras.Input((5, 5, 96)), conv, layers.Dense(1)])
    before = conv.kernel.numpy()

    hr.pretrain(model, images, steps_per_epoch=1, **QUICK | {"learning_rate": 1e-9})

    np.testing.assert_allclose(conv.kernel.numpy(), before, atol=1e-5)


def test_a_trained_model_that_is_compiled_again_is_not_pretrained_over():
    model = mlp()
    model.compile("adam", "mse")
    model.fit(X, Y, verbose=0)
    before = model.get_weights()

    with pytest.warns(UserWarning, match="trained.*hr.pretrain"):
        callback = hr.callbacks.GreedyPretraining(X, **QUICK)
        still(model).fit(X, Y, callbacks=[callback], verbose=0)

    assert same_weights(before, model.get_weights())
