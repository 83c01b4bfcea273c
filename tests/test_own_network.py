"""`model=`: the recipe on a network that the user built."""

import json
import re

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest
from cases import IS_OLD_KERAS, Batches, accuracy, blobs, predict, same_weights, small
from keras import layers, tree
from own_networks import (
    IMAGES,
    NETWORKS,
    TOKENS,
    Subclassed,
    X,
    Y,
    convnet,
    mlp,
    recurrent,
    with_strings,
)
from sklearn.datasets import load_digits

import hinton_recipes as hr
from hinton_recipes.training import run_data

SPARSE = "sparse_categorical_crossentropy"


def drafted(model, x, y=None, unlabeled=None, **options):
    """The plan before its trial."""
    rows = run_data.read(x, y, unlabeled, model=model)
    return hr.planning.make_plan(*rows[:2], model=model, **options)


def short(model, x, y=None, unlabeled=None, changes=None, **options):
    plan = drafted(model, x, y, unlabeled)
    changes = {"learning_rate": plan.learning_rate or 0.02} | (changes or {})
    return hr.train(x, y, unlabeled, small(plan, **changes), verbose=0, **options)


def as_fit_takes(x):
    return tree.map_structure(
        lambda a: a.astype(object) if a.dtype.kind == "U" else a, x
    )


def outputs(model, x):
    return model.predict_on_batch(as_fit_takes(x))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name,
            marks=[pytest.mark.contract]
            * (name in ("one logit", "bytes into convolutions", "opaque")),
        )
        for name in NETWORKS
    ],
)
def test_any_network_learns_in_place_and_keeps_the_promises(name, request, tmp_path):
    if name in ("text", "strings beside numbers"):
        request.getfixturevalue("tf")
    build, x, y = NETWORKS[name]
    mine, labels = build(), y.argmax(axis=1) if y.ndim > 1 else y
    config = mine.to_json() if mine.built else None
    frozen = [w for w in mine.non_trainable_weights if name.startswith("nested")]
    before = [w.numpy() for w in frozen]

    model = short(mine, tree.map_structure(lambda a: a[:120], x), y[:120], x)

    found, own = outputs(model, x), outputs(mine, x)
    assert type(model).__name__ == "Functional"
    assert found.shape == (len(y), labels.max() + 1)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
    assert np.mean(found.argmax(axis=1) == labels) > 0.95
    if own.shape[1] > 1:
        assert np.array_equal(own.argmax(axis=1), found.argmax(axis=1))
    assert config in (None, mine.to_json())
    assert not mine.compiled
    assert same_weights(before, [w.numpy() for w in frozen])
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(outputs(again, x), found, atol=1e-5)
    assert again.train_on_batch(as_fit_takes(x), y)[1] > 0.9


@pytest.mark.parametrize("last", [(3, "softmax"), (1, "sigmoid")])
def test_the_users_own_object_is_calibrated_too(last):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 6))
    truth = 1 / (1 + np.exp(-3 * x[:, 0]))
    mine = mlp(layers.Dense(*last))

    model = short(
        mine,
        x,
        rng.random(6000) < truth,
        changes={"label_smoothing": 0.5, "epochs": 10},
    )

    assert np.abs(predict(model, x)[:, 1] - truth).mean() < 0.04
    np.testing.assert_allclose(
        predict(mine, x)[:, last[0] // 2], predict(model, x)[:, 1], atol=0.02
    )
    assert not predict(model, x)[:, 2:].any()


def test_calibration_is_not_folded_through_an_activation_of_the_users_own():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 6))
    truth = 1 / (1 + np.exp(2 - 3 * x[:, 0]))
    mine = mlp(layers.Dense(2, lambda z: keras.ops.softmax(4 * z)))
    changes = {"label_smoothing": 0.5, "epochs": 10, "learning_rate": 0.005}

    model = short(mine, x, rng.random(6000) < truth, changes=changes)

    assert model.layers[-1].factor.numpy().min() > 1.5
    assert predict(model, x)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.02)


def over_a_trained_base():
    base = mlp()
    base.compile("adam", SPARSE)
    base.fit(X, Y, verbose=0)
    return keras.Sequential([keras.Input((6,)), base.layers[0], layers.Dense(1)])


REGRESSORS = {
    "plain": lambda: mlp(layers.Dense(1)),
    "own loss": lambda: compiled(mlp(layers.Dense(1)), "mae"),
    "ReLU": lambda: mlp(layers.Dense(1, "relu", bias_initializer="ones")),
    "new head": over_a_trained_base,
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_and_its_checkpoints_predict_dollars(name, tmp_path):
    mine, y = REGRESSORS[name](), 500_000 + 1e5 * X[:, 0].astype("float64")
    path = tmp_path / "last.weights.h5"
    checkpoint = keras.callbacks.ModelCheckpoint(path, save_weights_only=True)

    model = short(mine, X, y, callbacks=[checkpoint])

    assert np.abs(predict(model, X)[:, 0] - y).mean() < 0.2 * y.std()
    np.testing.assert_allclose(predict(mine, X), predict(model, X), rtol=1e-5)
    restored = keras.models.clone_model(mine)
    restored.load_weights(path)
    np.testing.assert_allclose(predict(restored, X), predict(model, X), rtol=0.1)


def test_the_network_says_what_whole_numbers_and_rows_of_flags_mean():
    def task(y, *last):
        return drafted(mlp(layers.Dense(*last)), X, y).task

    assert (task(Y, 1), task(Y, 3)) == ("regression", "classification")
    assert task(np.eye(3)[Y], 3, "sigmoid") == "multilabel"
    model = short(mlp(layers.Dense(2)), X, X[:, :2] < 1.5)
    assert np.mean((predict(model, X) > 0.5) == (X[:, :2] < 1.5)) > 0.95


@pytest.mark.contract
def test_the_trial_suits_the_rate_to_the_network_and_changes_nothing():
    def rate(gain):
        mine = mlp(layers.Dropout(0.1), layers.Dense(1), layers.Rescaling(gain))
        before = [np.array(v.numpy()) for v in mine.variables]
        plan = hr.plan(X, X[:, 0], model=mine, effort="fast")
        assert same_weights(before, [v.numpy() for v in mine.variables])
        assert "trials" in str(plan)
        return plan.learning_rate

    assert rate(0.02) > 3 * rate(1)


def test_one_call_runs_the_whole_plan_and_equals_two_calls():
    def run(in_two):
        keras.utils.set_random_seed(1)
        mine, options = mlp(), {"effort": "fast", "seed": 0}
        if in_two:
            plan = hr.plan(X, Y, model=mine, **options)
            config = json.loads(json.dumps(plan.get_config()))
            options = {"plan": hr.Plan.from_config(config)}
        return hr.train(X, Y, model=mine, verbose=0, **options)

    one, two = run(False), run(True)

    assert one.history.plan == two.history.plan
    assert same_weights(one.get_weights(), two.get_weights())
    assert accuracy(one, X, Y) > 0.97


@pytest.mark.contract
def test_a_compiled_loss_reads_the_networks_own_logits(tmp_path):
    mine, y = mlp(layers.Dense(3)), np.eye(3)[Y]
    mine.compile(keras.optimizers.SGD(0.05, 0.9), "squared_hinge", metrics=["accuracy"])

    model = short(mine, X, y)

    plan = model.history.plan
    assert (plan.kept, plan.label_smoothing) == (("loss", "metrics", "optimizer"), 0)
    assert "squared_hinge" in str(plan)
    assert max(model.history.history["learning_rate"]) == pytest.approx(0.05, rel=0.2)
    assert isinstance(model.optimizer, keras.optimizers.SGD)
    assert model.optimizer.momentum == 0.9
    # The logarithms of probabilities could not get it below a third.
    assert model.history.history["loss"][-1] < 0.1
    assert float(mine.optimizer.learning_rate) == pytest.approx(0.05)
    model.save(tmp_path / "model.keras")
    assert (
        keras.saving.load_model(tmp_path / "model.keras").test_on_batch(X, y)[1] > 0.97
    )


def test_compiled_metrics_score_the_result_as_they_do_the_network(tmp_path):
    x, y = blobs(classes=2, spread=2)
    mine, container = mlp(layers.Dense(1)), list if IS_OLD_KERAS else tuple
    mine.compile(
        "rmsprop",
        keras.losses.BinaryFocalCrossentropy(from_logits=True),
        metrics=container([keras.metrics.AUC(from_logits=True, name="auc")]),
        weighted_metrics=[keras.metrics.BinaryAccuracy("right", threshold=0.0)],
    )
    stopping = keras.callbacks.EarlyStopping("val_auc", patience=9)

    short(mine, x, y, callbacks=[stopping]).save(tmp_path / "model.keras")

    model = keras.saving.load_model(tmp_path / "model.keras")
    ours, theirs = (
        m.test_on_batch(x, y, 1.0 + 5 * y, return_dict=True) for m in (model, mine)
    )
    assert ours == pytest.approx({k: float(v) for k, v in theirs.items()}, abs=1e-4)
    assert sorted(ours) == ["auc", "loss", "right"]
    assert 0.7 < ours["auc"] < 1


def test_an_optimizers_schedule_is_kept_and_its_default_rate_is_not():
    mine = mlp()
    mine.compile("rmsprop", SPARSE)
    assert drafted(mine, X, Y).label_smoothing
    assert "trial" in str(drafted(mine, X, Y))
    schedule = keras.optimizers.schedules.ExponentialDecay(0.03, 128, 0.5)
    mine.compile(keras.optimizers.Adam(schedule), SPARSE)

    model = short(mine, X, Y, changes={"learning_rate": None})

    assert "own schedule" in str(hr.plan(X, Y, model=mine))
    assert float(model.optimizer.learning_rate) == pytest.approx(0.015)


def test_trained_weights_are_never_pretrained_over(monkeypatch):
    mine = mlp()
    plan = small(drafted(mine, X[:60], Y[:60], X), pretrain=True)
    short(mine, X, Y)
    monkeypatch.delattr(hr.pretraining.loop, "Denoiser")

    hr.train(X[:60], Y[:60], X, plan, verbose=0)

    assert "never pretrained over" in str(drafted(mine, X[:60], Y[:60], X))


@pytest.mark.parametrize(
    ("build", "x", "y", "reason"),
    [
        (Subclassed, X, Y, "pretrain +False +a subclassed model"),
        (recurrent, TOKENS, Y, "consistency +0.0 +it needs noise"),
        (lambda: mlp(layers.Dense(1)), X, X[:, 0], "consistency +0.0 +.*regression"),
        (
            lambda: mlp(layers.Dense(1, dtype="mixed_float16")),
            X,
            X[:, 0],
            "scale_targets +False +.*float32",
        ),
        (mlp, X, Y, "augment +False +no input is an image"),
    ],
)
def test_a_stage_that_cannot_apply_is_named_with_the_reason(build, x, y, reason):
    assert re.search(reason, str(drafted(build(), x[:60], y[:60], x)))


def test_rows_are_shifted_only_where_that_keeps_their_class():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    by_position = rng.normal(0, 0.1, (400, 56, 1)) + np.eye(56)[20 + y, :, None]
    series = mlp(layers.Flatten(), layers.Dense(2), shape=(56, 1))

    assert not drafted(series, by_position, y).augment
    assert drafted(convnet(), *IMAGES).augment


@pytest.mark.contract
def test_penalties_inside_the_network_count_once():
    def first_loss(step):
        keras.utils.set_random_seed(0)
        mine = mlp(layers.ActivityRegularization(l2=10.0), layers.Dense(3))
        changes = {"adversarial_step": step, "learning_rate": 1e-9, "epochs": 1}
        return short(mine, X, Y, changes=changes).history.history["loss"][0]

    assert first_loss(1e-6) == pytest.approx(first_loss(0), rel=0.01)


def test_a_run_that_diverges_gives_the_weights_back():
    mine = mlp(layers.Dense(1))
    mine.compile(keras.optimizers.SGD(1e6), "mse")
    before = mine.get_weights()

    with pytest.raises(FloatingPointError):
        short(mine, X, X[:, 0])

    assert same_weights(before, mine.get_weights())


@pytest.mark.contract
def test_two_devices_train_a_network_that_was_made_on_them(two_devices):
    def short(plan):
        return plan.replace(
            epochs=1, rows_per_epoch=2048, trial_steps=2, pretrain=False
        )

    with two_devices.scope():
        model = hr.train(X[:101], Y[:101], X, short, model=mlp(), verbose=0)

    assert accuracy(model, X, Y) > 0.97


def test_a_network_from_outside_the_strategy_is_refused(mirrored):
    mine = mlp()

    with mirrored.scope(), pytest.raises(ValueError, match="outside the strategy"):
        hr.train(X, Y, model=mine)


class OwnStep(Subclassed):
    def train_step(self, data):
        return {}


def two_outputs():
    x = keras.Input((6,))
    return keras.Model(x, [layers.Dense(3)(x), layers.Dense(1)(x)])


def compiled(model, loss):
    model.compile("adam", loss)
    return model


REFUSALS = {
    "Expected a `keras.Model`": lambda: {"model": mlp},
    "Label 3 needs 4 outputs": lambda: {"y": Y + 1},
    "out of its reach": lambda: {"model": mlp(layers.Dense(1, "sigmoid"))},
    "Use a sigmoid": lambda: {"y": X[:, :3] > 0},
    "from_logits=True": lambda: {"model": compiled(mlp(layers.Dense(3)), SPARSE)},
    "one-hot rows of 3": lambda: {"model": compiled(mlp(), "categorical_crossentropy")},
    r"shape \(6,\)": lambda: {"x": X[:, :5]},
    "missing values": lambda: {"x": np.where(X > 3, np.nan, X)},
    "one output": lambda: {"model": two_outputs()},
    "own `train_step`": lambda: {"model": OwnStep()},
    "same `model=`": lambda: {"plan": hr.plan(X, Y)},
    "hr.plan` again": lambda: {"plan": drafted(mlp(layers.Dense(4)), X, Y)},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_network_that_does_not_fit_is_refused_before_any_training(
    message, monkeypatch
):
    monkeypatch.delattr(hr.backend.fit_adapter, "fit")

    with pytest.raises(ValueError, match=message):
        hr.train(**{"x": X, "y": Y, "model": mlp()} | REFUSALS[message]())


def test_a_plan_cannot_change_the_users_layers():
    with pytest.raises(ValueError, match="your own network"):
        drafted(mlp(), X, Y).replace(dropout=0.5)


@pytest.mark.parametrize("build", [mlp, Subclassed])
def test_compare_and_the_tuner_train_copies(build, monkeypatch, tmp_path):
    make_plan = hr.planning.make_plan
    monkeypatch.setattr(
        hr.planning, "make_plan", lambda *a, **k: small(make_plan(*a, **k), epochs=2)
    )
    mine = build()
    plan = hr.plan(X[:90], Y[:90], model=mine)
    before = mine.get_weights()
    space = hr.tuning.RecipeHyperModel(plan, model=mine)
    tuner = keras_tuner.GridSearch(space, "val_accuracy", 2, directory=tmp_path)

    tuner.search(X[:90], Y[:90], verbose=0)
    result = hr.compare(X[:60], Y[:60], X, model=mine, folds=2, verbose=0)

    assert accuracy(tuner.get_best_models()[0], X, Y) > 0.95
    assert {"labels alone", "consistency"} <= set(result)
    assert ("pretraining" in result) == (build is mlp)
    assert all(way.error < 0.15 for way in result.values())
    assert same_weights(before, mine.get_weights())
    assert same_weights(before, hr.build(plan).get_weights()[:-2])


def test_every_part_takes_strings(tf, tmp_path):
    _, x, y = NETWORKS["strings beside numbers"]
    batches = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(300).batch(32)
    mine = compiled(with_strings(), SPARSE)

    assert not hr.audit(mine, x, y).faults
    assert outputs(hr.repair(mine, batches, verbose=0), x).shape == (300, 3)
    result = hr.pretrain(mine, Batches(x), epochs=1, verbose=0)
    monitor = hr.callbacks.NetworkMonitor(x, y, log_dir=tmp_path)
    history = mine.fit(batches, callbacks=[monitor], verbose=0).history
    mean, _ = hr.mc_predict(short(mine, batches), x)

    assert result.layers[0].relative_loss < 1
    assert outputs(result.autoencoder, x).shape == (300, 7)
    assert history["gradient_size"][0] > 0
    assert np.mean(mean.argmax(axis=1) == y) > 0.95


def test_an_untrained_network_on_raw_inputs_starts_from_small_outputs():
    x, y = load_digits(return_X_y=True)
    mine = mlp(layers.Dense(10, "softmax"), shape=(64,))
    before = mine.get_weights()

    plan = hr.plan(16 * x, y, model=mine, effort="fast")

    assert same_weights(before, mine.get_weights())
    assert accuracy(hr.train(16 * x, y, plan=plan, verbose=0), 16 * x, y) > 0.97
    assert drafted(mine, 16 * x, y).output_gain == 1


class LooksUp(keras.Model):
    def __init__(self, ids):
        super().__init__()
        self.lookup = layers.IntegerLookup(vocabulary=ids, output_mode="one_hot")
        self.last = layers.Dense(3)

    def call(self, x):
        return self.last(self.lookup(x))


def test_ids_beyond_32_bits_reach_a_subclassed_model_whole(tf):
    x = 10**10 + Y

    assert np.array_equal(outputs(short(LooksUp(np.unique(x)), x, Y), x).argmax(1), Y)


def test_an_unbuilt_model_takes_batches_of_unequal_lengths(tf):
    ragged = tf.ragged.boolean_mask(TOKENS, TOKENS > 0)
    batches = tf.data.Dataset.from_tensor_slices((ragged, Y)).map(lambda x, y: (x, y))

    model = short(keras.Sequential(recurrent().layers), batches.padded_batch(2))

    assert accuracy(model, TOKENS[:, :4], Y) > 0.95


def test_a_data_frames_columns_go_to_the_inputs_of_their_names():
    inputs = [keras.Input((1,), name=name) for name in "abc"]
    mine = keras.Model(inputs, layers.Dense(3)(layers.Concatenate()(inputs)))

    model = short(mine, pd.DataFrame(X[:, 2::-1], columns=[*"cba"]), Y)

    assert np.mean(outputs(model, np.hsplit(X[:, :3], 3)).argmax(axis=1) == Y) > 0.95


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_a_function_as_a_metric_and_exemptions_from_decay_are_kept(
    activation, tmp_path
):
    def seven(y_true, y_pred):
        return 7 + 0 * y_pred[:, 0]

    unused = layers.Dense(4, name="spared"), layers.Rescaling(0.0)
    mine, optimizer = (
        mlp(*unused, layers.Dense(3, activation)),
        keras.optimizers.AdamW(0.02, 1.0),
    )
    optimizer.exclude_from_weight_decay([unused[0].kernel])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=not activation)
    mine.compile(optimizer, loss, metrics=[seven])
    before = unused[0].kernel.numpy()

    short(mine, X, Y).save(path := tmp_path / "model.keras")

    assert keras.saving.load_model(path, {"seven": seven}).test_on_batch(X, Y)[1] == 7
    np.testing.assert_allclose(unused[0].kernel.numpy(), before, rtol=1e-5)
