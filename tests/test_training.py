"""The promises that the model from `train` makes."""

import keras
import numpy as np
import pytest
from cases import KINDS, Batches, accuracy, blobs, predict, quick, same_weights, small

import hinton_recipes as hr
from hinton_recipes.schedules import Progress
from hinton_recipes.training import best_epoch, calibration

X, Y = blobs()


def rare_positives(rows, seed):
    """The true probability is known: about 5% on average."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    truth = 1 / (1 + np.exp(4 - 1.6 * x[:, 0]))
    return x, (rng.random(rows) < truth).astype(int), truth


@pytest.fixture(scope="module")
def classifier():
    x = X.copy()
    x[::10, 4], x[:, 5] = np.nan, 7
    return quick(x, Y + 1, seed=0)


def test_it_is_a_plain_functional_model_with_a_history(classifier):
    assert type(classifier).__name__ == "Functional"
    assert len(classifier.history.history["val_accuracy"]) == 4
    assert not classifier.losses


def test_column_k_is_label_k_and_an_absent_label_has_zero_probability(classifier):
    probabilities = predict(classifier, X)

    assert np.mean(probabilities.argmax(axis=1) == Y + 1) > 0.97
    assert not probabilities[:, 0].any()
    assert np.allclose(probabilities.sum(axis=1), 1)


def test_missing_and_wild_values_give_finite_predictions(classifier):
    assert np.isfinite(predict(classifier, [[np.nan] * 6, [1e30] * 6])).all()


@pytest.mark.contract
def test_a_further_fit_learns_after_reloading_and_with_a_rate_callback(
    classifier, tmp_path
):
    classifier.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    swapped = 3 - Y
    before = model.evaluate(X, swapped, verbose=0, return_dict=True)

    plateau = keras.callbacks.ReduceLROnPlateau("loss")
    model.fit(X, swapped, batch_size=4, epochs=5, callbacks=[plateau], verbose=0)

    assert before["accuracy"] < 0.4
    assert accuracy(model, X, swapped) > 0.9


def test_rare_positives_are_calibrated_and_auc_sees_column_one():
    x, y, _ = rare_positives(12_000, seed=0)
    model = quick(x, y, metrics=["auc"], changes={"batch_size": 128, "epochs": 24})
    x, y, truth = rare_positives(5000, seed=1)

    probabilities = predict(model, x)
    expected = keras.metrics.AUC()(y, probabilities[:, 1])

    assert probabilities.shape == (5000, 2)
    assert probabilities[:, 1].mean() == pytest.approx(truth.mean(), rel=0.2)
    assert np.abs(probabilities[:, 1] - truth).mean() < 0.015
    found = model.evaluate(x, y, verbose=0, return_dict=True)["auc"]
    assert found == pytest.approx(float(expected), abs=1e-5)


def test_calibration_recovers_a_known_temperature():
    x, y, truth = rare_positives(20_000, seed=0)
    logits = np.log(np.stack([1 - truth, truth], axis=1)) / 3

    factor, _ = calibration.fit(logits, np.eye(2)[y], np.ones(len(x)), True, True)

    assert factor == pytest.approx(3, rel=0.08)


def test_balanced_class_weights_lift_the_rare_class():
    x, y, _ = rare_positives(3000, seed=0)

    probabilities = predict(quick(x, y, class_weight="balanced"), x)

    assert np.mean(probabilities[y == 1, 1] > 0.5) > 0.6


def test_rows_of_zero_weight_teach_nothing():
    x, y = np.r_[X, X, X], np.r_[Y, 2 - Y, 2 - Y]

    model = quick(x, y, sample_weight=np.arange(900) < 300)

    assert accuracy(model, X, Y) > 0.97


@pytest.mark.parametrize("name", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_a_regressor_works_in_the_targets_own_units(name, policy):
    policy(name)
    x, y = X * 1e5, 500_000 + 1e5 * X[:, 0].astype("float64")
    model = quick(x, y)

    errors = predict(model, x)[:, 0] - y
    reported = model.evaluate(x, y, verbose=0, return_dict=True)

    assert np.abs(errors).mean() < 0.25 * y.std()
    assert reported["mae"] == pytest.approx(np.abs(errors).mean(), rel=0.02)


def test_multi_label_targets_get_one_probability_each():
    y = X[:, :2] < 1.5

    assert np.mean((predict(quick(X, y), X) > 0.5) == y) > 0.95


def test_one_hot_labels_train_and_evaluate():
    y = np.eye(3)[Y]

    assert quick(X, y).evaluate(X, y, verbose=0)[1] > 0.97


def test_a_seed_repeats_the_run_and_leaves_the_arguments_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, callbacks = X.copy(), []

    first, again, other = (
        quick(x, Y, seed=seed, callbacks=callbacks).get_weights() for seed in (1, 1, 2)
    )

    assert same_weights(first, again)
    assert not same_weights(first, other)
    assert np.array_equal(x, X)
    assert not callbacks
    assert not list(tmp_path.iterdir())


def test_a_data_set_sorted_by_class_trains():
    order = np.argsort(Y)

    assert accuracy(quick(Batches(X[order], Y[order])), X, Y) > 0.97


def test_fewer_rows_than_a_batch_and_a_class_of_one_train():
    x, y = X[:7, :3], [0, 1, 2, 0, 1, 2, 3]

    assert accuracy(quick(x, y), x[1:6], y[1:6]) == 1


def test_given_validation_data_no_row_is_held_out():
    plan = small(hr.plan(X, Y))
    rows = hr.training.run_data.read(X, Y, validation_data=(X[:9], Y[:9]))

    data = hr.training.run_data.gather(plan, rows, None, None)

    assert (data.training.num_rows, data.validation.num_rows) == (300, 9)


def rates_seen(*callbacks):
    rates = []
    record = keras.callbacks.LambdaCallback()
    record.on_epoch_end = lambda *_: rates.append(
        float(record.model.optimizer.learning_rate)
    )
    quick(X, Y, callbacks=[*callbacks, record])
    return rates


def test_the_rate_decays_unless_the_user_sets_it():
    ours = rates_seen()
    own = keras.callbacks.LambdaCallback()
    own.on_epoch_begin = lambda *_: own.model.optimizer.learning_rate.assign(0.003)

    assert ours == sorted(ours, reverse=True)
    assert ours[-1] < ours[0] / 5
    assert rates_seen(own) == pytest.approx([0.003] * 4)


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(FloatingPointError, match="epoch 1"):
        quick(X, X[:, 0], loss=lambda y, guess: keras.ops.log(-((y - guess) ** 2) - 1))


@pytest.mark.contract
def test_a_checkpoint_of_a_wrapped_run_is_the_plain_model(tmp_path):
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "model.keras")
    quick(X, Y, changes={"adversarial_step": 0.3}, callbacks=[checkpoint])

    assert accuracy(keras.saving.load_model(tmp_path / "model.keras"), X, Y) > 0.97


def test_unlabelled_rows_that_the_plan_ignores_are_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="made for 0 unlabelled"):
        hr.train(X, Y, X, small(hr.plan(X, Y), epochs=1), verbose=0)


def test_a_layer_frozen_after_build_leaves_the_optimizer_whole():
    model = hr.build(small(hr.plan(X, Y)))
    model.get_layer("hidden_1").trainable = False

    model.fit(X, Y, verbose=0)

    assert len(model.optimizer.variables) == 2 + 2 * len(model.trainable_variables)


def test_the_first_fifth_of_a_run_is_never_the_best_epoch():
    best = best_epoch.BestEpoch(Progress(epochs=10))
    best.set_model(keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]))

    for epoch in range(2):
        best.on_epoch_end(epoch, {"val_loss": 0.0})
    assert best.weights is None
    best.on_epoch_end(2, {"val_loss": 9.0})
    assert best.weights is not None


@pytest.mark.parametrize(
    ("gains", "are_log_odds", "clear"),
    [
        ([0.4] * 10, True, True),
        ([0.01] * 10, True, False),
        ([0.01] * 10, False, True),
        ([9.3, -8.7] * 5, True, False),
    ],
)
def test_an_earlier_epoch_needs_real_evidence(gains, are_log_odds, clear):
    assert best_epoch.is_clear_gain(np.array(gains), are_log_odds) == clear


@pytest.mark.parametrize("loss", [None, "sparse_categorical_crossentropy"])
def test_a_last_epoch_that_ruins_the_weights_is_undone(loss):
    def ruin(epoch, logs):
        if epoch == 3:
            layer = callback.model.get_layer("hidden_1")
            layer.set_weights([0 * weights for weights in layer.get_weights()])

    callback = keras.callbacks.LambdaCallback(on_epoch_end=ruin)

    assert accuracy(quick(X, Y, loss=loss, callbacks=[callback]), X, Y) > 0.97


def test_a_callback_sees_the_layers_and_weights_of_the_model_that_is_returned():
    seen = {}

    def look(logs):
        view = callback.model
        hidden = keras.Model(view.input, view.get_layer("hidden_1").output)
        seen.update(layers=view.layers, weights=view.get_weights(), hidden=hidden(X))
        seen["scores"] = view.evaluate(X, Y, verbose=0, return_dict=True)

    callback = keras.callbacks.LambdaCallback(on_train_end=look)
    model = quick(X, Y, X, callbacks=[callback])

    assert seen["layers"] == model.layers
    assert len(seen["weights"]) == len(model.weights)
    assert seen["hidden"].shape == (300, 32)
    assert seen["scores"]["accuracy"] > 0.97


@pytest.mark.parametrize("kind", ["table", "regression", "image"])
def test_the_planned_schedule_itself_learns_and_spends_what_it_says(kind):
    x, y, planned = KINDS[kind]()
    plan = hr.plan(x, y, effort="fast", seed=0, **planned)
    plan = plan.replace(filters=(8,) * bool(plan.filters), symmetries=())

    model = hr.train(x, y, plan=plan, verbose=0)

    rates = model.history.history["learning_rate"]
    steps = plan.epochs * plan.rows_per_epoch / plan.batch_size
    last_stage = (int(model.optimizer.iterations) - steps) / steps
    assert 0 <= last_stage <= 0.15 * model.history.report.is_from_short_runs
    assert max(rates) == pytest.approx(plan.learning_rate, rel=0.2)
    assert rates[-1] < plan.learning_rate / 10
    if kind == "regression":
        assert np.abs(predict(model, x) - y).mean() < 0.1 * y.std()
    else:
        assert accuracy(model, x, y) > 0.95
