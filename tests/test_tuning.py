import types

import keras
import keras_tuner
import numpy as np
import pytest
from cases import blobs, same_weights, small

import hinton_recipes as hr
from hinton_recipes.backend import replicas
from hinton_recipes.callbacks import greedy_pretraining
from hinton_recipes.training import held_out, search_evidence

X, Y = blobs(400, classes=2, spread=1.5)
SHORT = {"epochs": 2, "rows_per_epoch": 256, "units": (16,)}
PLAN = small(hr.plan(X[:100], Y[:100], seed=0), **SHORT)
DATA = {"x": X[:100], "y": Y[:100], "validation_data": (X[300:], Y[300:]), "verbose": 0}


def fixed(**values):
    hp = keras_tuner.HyperParameters()
    for name, value in values.items():
        hp.Fixed(name, value)
    return hp


def tuner(kind, folder, objective="val_accuracy", plan=PLAN, **options):
    options.setdefault("hyperparameters", fixed(pretrain=False))
    metrics = ["accuracy", keras.metrics.sparse_categorical_crossentropy]
    hypermodel = hr.tuning.RecipeHyperModel(plan, metrics=metrics)
    options |= {"directory": folder, "max_consecutive_failed_trials": 1}
    return kind(hypermodel, objective, seed=1, **options)


@pytest.fixture
def pretrainings(monkeypatch):
    found, pretrain = [], greedy_pretraining.pretrain

    def spy(model, x, **kwargs):
        found.append(x.num_rows)
        return pretrain(model, x, **kwargs)

    monkeypatch.setattr(greedy_pretraining, "pretrain", lambda *a, **k: spy(*a, **k))
    return found


def test_the_defaults_are_the_plan_and_every_value_keeps_the_rules():
    x, y = blobs(30_000)
    plan = hr.plan(x, y).replace(units=(512, 400, 300))
    hypermodel, hp = hr.tuning.RecipeHyperModel(plan), keras_tuner.HyperParameters()

    assert hypermodel.get_plan(hp) == plan
    least = {one.name: min(one.values) for one in hp.space if one.name != "corruption"}
    smallest = hypermodel.build(fixed(**least))
    report = hr.audit(smallest, x, y)
    for rule in ("depth", "overparameterization", "dropout"):
        assert report[rule].status == "pass"


@pytest.mark.contract
def test_a_grid_starts_from_the_plan_and_the_best_model_is_the_one_scored(tmp_path):
    objective = keras_tuner.Objective("val_auc", "max")
    search = tuner(keras_tuner.GridSearch, tmp_path, objective, max_trials=2)

    search.search(**DATA)

    trials = search.oracle.trials.values()
    first, second = (search.hypermodel.get_plan(t.hyperparameters) for t in trials)
    assert first == PLAN
    assert second != PLAN
    found = search.get_best_models()[0].predict(X[300:], verbose=0)
    best = search.oracle.get_best_trials()[0]
    assert best.score == pytest.approx(keras.metrics.AUC()(Y[300:], found[:, 1]))
    loss = -np.log(found[np.arange(100), Y[300:]]).mean()
    assert best.metrics.get_best_value("val_loss") == pytest.approx(loss, abs=1e-5)


def test_a_trial_runs_every_stage_under_a_strategy_and_logs_its_hparams(
    tmp_path, mirrored, pretrainings
):
    plan = small(hr.plan(X[:100], Y[:100], X), **SHORT)
    hp = fixed(pretrain=True, depth=1, corruption=0.25, consistency=1.0)
    options = {"hyperparameters": hp, "distribution_strategy": mirrored}
    search = tuner(
        keras_tuner.RandomSearch, tmp_path, plan=plan, max_trials=1, **options
    )
    board = keras.callbacks.TensorBoard(tmp_path / "logs")

    search.search(**DATA, unlabeled=X, callbacks=[board])

    assert pretrainings == [400]
    assert (
        search.hypermodel.get_plan(search.get_best_hyperparameters()[0]).corruption
        == 0.25
    )
    assert search.get_best_models()[0].distribute_strategy is mirrored
    trial = tmp_path / "logs" / "0" / "execution0"
    assert list(trial.glob("recipes/events*"))
    assert any(b"_hparams_" in path.read_bytes() for path in trial.glob("events*"))


def test_a_promoted_trial_keeps_its_weights_and_is_not_pretrained(
    tmp_path, pretrainings
):
    hp = fixed(pretrain=True, depth=1)
    search = tuner(
        keras_tuner.Hyperband, tmp_path, max_epochs=2, factor=2, hyperparameters=hp
    )
    search.oracle.max_trials = 4
    starts = []

    class Starts(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            starts.append(self.model.get_layer("hidden_1").get_weights())

    search.search(**DATA, callbacks=[Starts()])

    trials = list(search.oracle.trials.values())
    number, parent = next(
        (number, trial.hyperparameters.values["tuner/trial_id"])
        for number, trial in enumerate(trials)
        if "tuner/trial_id" in trial.hyperparameters.values
    )
    earlier = search.load_model(search.oracle.get_trial(parent)).get_layer("hidden_1")
    assert same_weights(starts[number], earlier.get_weights())
    assert len(pretrainings) == len(trials) - 1


def test_an_interrupted_bayesian_search_goes_on(tmp_path):
    begun = []

    class Interrupt(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            begun.append(True)
            if len(begun) == 2:
                raise KeyboardInterrupt

    def search():
        options = {"max_trials": 3, "num_initial_points": 2}
        found = tuner(keras_tuner.BayesianOptimization, tmp_path, **options)
        found.search(X[:100], Y[:100], callbacks=[Interrupt()], verbose=0)
        return found

    with pytest.raises(KeyboardInterrupt):
        search()
    trials = search().oracle.trials.values()

    assert [trial.status for trial in trials] == ["COMPLETED"] * 3
    assert len(begun) == 4


def test_our_parts_work_in_a_users_own_search_space(tmp_path, mirrored, tf):
    x = {"numbers": X, "code": Y[:, None] + 2 * (np.arange(400)[:, None] % 3)}

    def build_model(hp):
        numbers = keras.Input((6,), name="numbers")
        code = keras.Input((1,), dtype="int32", name="code")
        embedded = keras.layers.Flatten()(keras.layers.Embedding(6, 4)(code))
        joined = keras.layers.Concatenate()([numbers, embedded])
        hidden = keras.layers.Dense(16, "relu", name="first")(joined)
        positive = hr.initializers.HePositive()
        hidden = keras.layers.Dense(16, "relu", kernel_initializer=positive)(hidden)
        hidden = hr.layers.Dropout(hp.Choice("dropout", [0.1, 0.2]))(hidden)
        outputs = keras.layers.Dense(2, "softmax")(hidden)
        model = keras.Model({"numbers": numbers, "code": code}, outputs)
        model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
        return model

    dataset = tf.data.Dataset.from_tensor_slices((x, Y)).batch(20)
    callbacks = [
        hr.callbacks.GreedyPretraining(dataset, ["first"], 1, 0, steps_per_epoch=4),
        hr.callbacks.NetworkMonitor(dataset, log_dir=tmp_path / "logs"),
        keras.callbacks.TensorBoard(tmp_path / "logs"),
    ]
    search = keras_tuner.GridSearch(
        build_model, "loss", directory=tmp_path, distribution_strategy=mirrored
    )

    search.search(dataset, epochs=2, callbacks=callbacks, verbose=0)

    assert search.oracle.get_best_trials()[0].score < 0.1
    assert len(list(tmp_path.glob("logs/*/execution0/recipes"))) == 2


def test_a_callback_that_looks_like_the_tuners_own_still_runs():
    epochs = []
    mine = keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: epochs.append(e))
    mine.objective = mine.tuner = "my own"
    hypermodel, hp = hr.tuning.RecipeHyperModel(PLAN), keras_tuner.HyperParameters()

    hypermodel.fit(hp, hypermodel.build(hp), **DATA, callbacks=[mine])

    assert epochs == [0, 1]


def test_a_random_search_tries_the_plan_first_and_can_load_it(tmp_path):
    search = tuner(keras_tuner.RandomSearch, tmp_path, max_trials=1)

    search.search(X[:100], Y[:100], verbose=0)

    assert search.hypermodel.get_plan(search.get_best_hyperparameters()[0]) == PLAN
    planned = hr.train(X[:100], Y[:100], plan=PLAN, verbose=0)
    assert same_weights(
        search.get_best_models()[0].get_weights(), planned.get_weights()
    )
    assert search.oracle.get_best_trials()[0].score == pytest.approx(
        1 - planned.history.report.score
    )


def test_a_lead_within_the_noise_does_not_beat_the_plan(tmp_path):
    oracle = types.SimpleNamespace(objective=keras_tuner.Objective("val_auc", "max"))
    search = types.SimpleNamespace(oracle=oracle, project_dir=str(tmp_path))
    noise = np.resize([1.0, -1.0], 100)

    def score(auc, losses, is_plan=False):
        found = {"val_auc": auc}, held_out.Score(losses), search, is_plan
        return search_evidence.weighed(*found)["val_auc"]

    assert score(0.8, np.ones(100), is_plan=True) == 0.8
    assert 0.79 < score(0.9, 0.9 + noise) < 0.8
    assert (score(0.9, 0.7 + noise), score(0.6, 0.9 + noise)) == (0.9, 0.6)
    assert score(0.84, np.ones(100), is_plan=True) == 0.84  # A second execution.
    assert 0.81 < score(0.9, 0.9 + noise) < 0.82


def test_a_trial_that_is_clearly_better_wins(tmp_path):
    plan = PLAN.replace(members=(), learning_rate=1e-7, epochs=1)
    hp = fixed(pretrain=False)
    hp.Choice("learning_rate", [1e-7, 0.02])
    options = {"hyperparameters": hp, "tune_new_entries": False, "max_trials": 2}
    search = tuner(keras_tuner.GridSearch, tmp_path, "val_loss", plan, **options)

    search.search(**DATA)

    assert search.get_best_hyperparameters()[0]["learning_rate"] == 0.02


@pytest.mark.contract
def test_a_search_keeps_the_policy_and_the_devices_and_varies_its_seeds(
    tmp_path, policy, two_devices
):
    x, y = blobs()
    plan, seen = small(hr.plan(x, y, seed=0), epochs=1, rows_per_epoch=64), []

    class Witness(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            kinds = {layer.compute_dtype for layer in self.model.layers}
            seen.append(("bfloat16" in kinds, replicas.count(), logs["loss"]))

    policy("mixed_bfloat16")
    tuner = keras_tuner.RandomSearch(
        hr.tuning.RecipeHyperModel(plan),
        *("val_loss", 1),
        executions_per_trial=2,
        distribution_strategy=two_devices,
        directory=tmp_path,
    )
    tuner.search(x, y, callbacks=[Witness()], verbose=0)

    first, second = seen
    assert first[:2] == second[:2] == (True, 2)
    assert first[2] != second[2]
    assert keras.config.dtype_policy().name == "mixed_bfloat16"


def test_a_tuner_inside_a_strategys_scope_is_refused(tmp_path, mirrored):
    space = hr.tuning.RecipeHyperModel(hr.plan(*blobs()))

    with mirrored.scope(), pytest.raises(ValueError, match="distribution_strategy="):
        keras_tuner.RandomSearch(space, "val_loss", 1, directory=tmp_path)
