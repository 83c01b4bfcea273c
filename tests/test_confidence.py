import itertools

import keras
import numpy as np
import pandas as pd
import pytest
from cases import Batches, accuracy, blobs, predict, quick, same_weights, small

import hinton_recipes as hr
from hinton_recipes.data import copies, sources
from hinton_recipes.data.statistics import ridge
from hinton_recipes.training import encoded_rows, run_data

LONE = {"members": (), "folds": 1, "trial_steps": 64}


def noisy(rows, seed=0):
    """The best rule is right three times in four."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 30)).astype("float32")
    return x, 1 * (x[:, 0] + rng.normal(size=rows) > 0)


def gap(model):
    x, y = noisy(3000, seed=99)
    return predict(model, x).max(axis=1).mean() - accuracy(model, x, y)


@pytest.mark.contract
def test_one_network_on_forty_rows_is_calibrated_by_folds():
    changes = LONE | {"validation_fraction": 0.0}

    model = quick(*noisy(40), changes=changes)
    unjudged = quick(*noisy(40), changes=changes | {"trial_steps": 0})

    assert abs(gap(model)) < 0.12 < 0.25 < gap(unjudged)
    assert (model.history.report.rows, unjudged.history.report.rows) == (40, 0)


def test_members_on_forty_rows_are_as_sure_as_they_are_right():
    gaps = [gap(hr.train(*noisy(40, n), effort="fast", verbose=0)) for n in range(3)]

    assert abs(np.mean(gaps)) < 0.07


def test_the_rows_that_were_held_out_are_trained_on_at_last(monkeypatch):
    x, y = blobs(60)
    read, batches = [], hr.training.input_pipeline.training_batches

    def spy(data, *args):
        read.append(data.training.num_rows)
        return batches(data, *args)

    monkeypatch.setattr(hr.training.input_pipeline, "training_batches", spy)

    model = quick(x, y, changes=LONE | {"validation_fraction": 0.1})

    assert read == [45, 45, 45, 45, 54, 60]
    assert "val_loss" in model.history.history


def as_table(x):
    return pd.DataFrame(x).assign(shop=[f"s{int(abs(v) * 1e4) % 80}" for v in x[:, 1]])


@pytest.mark.parametrize("form", ["members", "lone", "data set", "table"])
def test_copies_of_a_row_stay_on_one_side_of_every_split(form):
    x, y = (np.tile(part.T, 5).T for part in noisy(120))
    given = {"data set": (Batches(x, y), None), "table": (as_table(x), y)}
    given = given.get(form, (x, y))
    plan = hr.plan(*given).replace(**{} if form in ("members", "table") else LONE)

    plan, rows = encoded_rows.by_plan((*given, None, None), plan, None, None, None)
    data = run_data.gather(plan, rows, None, None)

    held = np.isin(np.arange(600), data.places)
    if plan.members:
        held = sources.join(data.training.chunks())[2] == 0
    for flags in (held, data.splitter.folds(4) == ridge.JUDGED):
        assert flags.any()
        assert (flags.reshape(5, 120, -1) == flags.reshape(5, 120, -1)[0]).all()
    encoded = sources.join(rows.labeled.chunks())[0]
    assert np.array_equal(encoded[:120], encoded[480:])


def test_copies_make_a_model_no_surer():
    x, y = (np.repeat(part, 5, axis=0) for part in noisy(300))

    model = hr.train(x, y, effort="fast", verbose=0)

    assert abs(gap(model)) < 0.07
    assert model.history.report.score > 0.2
    assert model.history.report.uncertainty > 0.02


def test_rows_that_coincide_by_nature_are_no_copies():
    rng = np.random.default_rng(0)
    answers = rng.integers(0, 3, (900, 4))
    shops = rng.normal(size=(40, 9))[rng.integers(0, 40, 900)]

    assert copies.in_rows(sources.Arrays((answers, answers.sum(axis=1) % 2))) is None
    assert copies.in_rows(sources.Arrays((shops, rng.integers(0, 2, 900)))) is None


@pytest.mark.parametrize("kind", ["sample_weight", "class_weight"])
def test_the_overall_scale_of_weights_changes_nothing(kind):
    x, y = blobs(90, spread=2)
    unlabeled = x if kind == "sample_weight" else None

    def weights(scale):
        if kind == "class_weight":
            return {k: scale * (1 + k) for k in range(3)}
        return scale * (1 + np.arange(90) % 4)

    changes = {"epochs": 1, "seed": 0, "pretrain": False}
    first, second = (
        quick(x, y, unlabeled, changes=changes, **{kind: weights(scale)}).get_weights()
        for scale in (2.0**-40, 2.0**30)
    )

    assert same_weights(first, second)


def test_neither_the_order_of_rows_nor_the_numbers_of_classes_matter():
    (x, y), (others, _) = blobs(240, spread=1.5), blobs(500, spread=1.5, seed=1)
    order, numbers = np.lexsort((x[:, 0], y)), np.array([2, 0, 1])

    def answers(x, y):
        return predict(hr.train(x, y, effort="fast", seed=0, verbose=0), others)

    plain = answers(x, y)

    assert np.abs(answers(x[order], y[order]) - plain).mean() < 0.04
    assert np.abs(answers(x, numbers[y])[:, numbers] - plain).mean() < 0.04


def test_a_class_that_grows_rarer_changes_the_plan_smoothly():
    x, _ = blobs(1000)
    plans = [
        hr.plan(x, 1 * (np.arange(1000) < count), x) for count in range(70, 180, 6)
    ]

    for first, second in itertools.pairwise(plans):
        assert abs(first.label_smoothing - second.label_smoothing) < 0.025
        assert abs(first.validation_fraction - second.validation_fraction) < 0.035
        assert first.rows_per_epoch == second.rows_per_epoch


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (lambda x, codes: np.clip(45 + 15 * x[:, 0], 0, 90), "regression"),
        (lambda x, codes: np.clip(2010 + 4 * x[:, 0], 2000, 2019), "regression"),
        (lambda x, codes: np.clip(np.exp(1 + x[:, 0] / 2) - 1, 0, 15), "regression"),
        (lambda x, codes: 101 + codes, "classification"),
    ],
    ids=["ages", "years", "counts", "codes"],
)
def test_whole_numbers_are_quantities_if_their_order_matters(target, task):
    rng = np.random.default_rng(0)
    codes = rng.binomial(29, 0.5, 1500)
    x = np.c_[rng.normal(size=1500), rng.normal(size=(30, 6))[codes]]

    y = target(x, codes).astype(int)

    for rows in (x + rng.normal(0, 0.1, x.shape), as_table(x)):
        assert hr.plan(rows, y).task == task


def test_the_task_is_asked_for_where_the_rows_do_not_show_it():
    y = np.random.default_rng(1).binomial(80, 0.5, 500)

    with pytest.raises(ValueError, match="task='regression'"):
        hr.plan(noisy(500)[0], y)


def test_a_backup_of_a_run_on_other_labels_is_refused(tmp_path):
    x, y = blobs()
    plan = small(hr.plan(x, y), epochs=2)

    def train(y):
        backup = keras.callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
        return hr.train(x, y, plan=plan, callbacks=[backup], verbose=0)

    train(y)

    with pytest.raises(ValueError, match=tmp_path.name):
        train(y[::-1])


def test_what_cannot_be_set_is_refused_with_the_way_to_do_it():
    plan = hr.plan(*blobs())
    config = {k: v for k, v in plan.get_config().items() if k != "augment"}

    with pytest.raises(TypeError, match=r"plan.replace\(epochs="):
        hr.train(*blobs(), epochs=5)
    with pytest.raises(ValueError, match="cannot be replaced"):
        plan.replace(num_examples=5)
    with pytest.raises(ValueError, match="'augment'"):
        hr.Plan.from_config(config)


def test_an_endless_generator_of_unlabelled_rows_is_sampled(tf):
    x, y = blobs(60)
    spec = tf.TensorSpec((4, 6))
    endless = tf.data.Dataset.from_generator(
        lambda: (blobs(4, seed=n)[0] for n in itertools.count()), output_signature=spec
    )

    assert hr.plan(x, y, endless).num_unlabeled == 8000
