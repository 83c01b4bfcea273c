import datetime
import pickle
import random

import keras
import numpy as np
import pandas as pd
import pytest
from cases import blobs
from sklearn import model_selection, pipeline, preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

import hinton_recipes as hr
from hinton_recipes.data import sources
from hinton_recipes.tables.encoder import TableEncoder
from hinton_recipes.training import ensemble, run_data

SHORT = {
    "n_networks": 1,
    "units": (32,),
    "epochs": 1,
    "learning_rate": 0.03,
    "plan_changes": {"rows_per_epoch": 2048, "batch_size": 32, "pretrain_steps": 8},
}
WEIGHTS = "Rows are drawn at random, so a weight equals repeats only on average."
EXCEPTIONS = {"check_sample_weight_equivalence_on_dense_data": WEIGHTS}


@parametrize_with_checks(
    [hr.estimators.RecipeClassifier(**SHORT), hr.estimators.RecipeRegressor(**SHORT)],
    expected_failed_checks=lambda estimator: EXCEPTIONS,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def table(rows=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": rng.integers(0, 4000, rows) / 4,
            "colour": rng.choice(["red", "green", "blue"], rows),
            "ripe": rng.random(rows) < 0.5,
            "picked": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )


def encoded(frame):
    return TableEncoder(frame).transform(frame)


CHANGES = {
    "numbers as text": lambda t: t.assign(size=t["size"].astype(str)),
    "prices": lambda t: t.assign(size=t["size"].map(" ${:.2f}".format)),
    "a unit": lambda t: t.assign(size=t["size"].map("{} kg".format)),
    "spelled dates": lambda t: t.assign(picked=t["picked"].dt.strftime("%B %d, %Y")),
    "a zone as text": lambda t: t.assign(picked=t["picked"].astype(str) + " 00:00 UTC"),
    "nullable types": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object),
    "categories": lambda t: t.astype({"colour": "category"}),
    "letter case": lambda t: t.assign(
        colour=t["colour"].where(t["ripe"], t["colour"].str.upper() + ". ")
    ),
    "truth as text": lambda t: t.assign(ripe=t["ripe"].astype(str).str.upper()),
    "dates as text": lambda t: t.assign(picked=t["picked"].dt.strftime("%Y-%m-%d")),
    "date objects": lambda t: t.assign(picked=t["picked"].dt.date),
    "a time zone": lambda t: t.assign(picked=t["picked"].dt.tz_localize(datetime.UTC)),
    "an id": lambda t: t.assign(FruitId=range(len(t))),
    "free text": lambda t: t.assign(note=[f"Lot {n}, as seen" for n in range(len(t))]),
    "a shuffled index": lambda t: t.set_axis(
        np.random.default_rng(0).permutation(len(t))
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_table_as_people_hold_it_reads_as_the_clean_one(change):
    clean, changed = table(), CHANGES[change](table())

    assert np.array_equal(encoded(changed), encoded(clean))
    if change != "a unit":  # Nothing says that the clean numbers were kilograms.
        assert np.array_equal(TableEncoder(clean).transform(changed), encoded(clean))


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", "?", " N/A"])
def test_every_spelling_of_a_gap_is_missing(gap):
    def with_gaps(value):
        frame = table().astype(object)
        frame.iloc[::7] = value
        return encoded(frame)

    assert np.array_equal(with_gaps(gap), with_gaps(None), equal_nan=True)
    assert np.isnan(with_gaps(gap)[::7, :3]).all()


def test_words_among_numbers_are_kept_beside_them():
    cells = pd.DataFrame({"rooms": [*map(str, range(1, 40)), "40+", "unknown"] * 3})

    found = encoded(cells)

    assert found[:39, 0].tolist() == list(range(1, 40))
    assert found[38:41, 1:].tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        *(
            (name, np.arange(600) * 37, "number")
            for name in ("bid", "PAID", "price_index")
        ),
        *((name, np.arange(600), "ignored") for name in ("id", "row_id", "userid")),
        ("zip", pd.Categorical(np.arange(600) % 200), "category"),
        ("season", ["2018-19", "2019-20"] * 300, "category"),
        ("version", ["3.1.14", "3.2.10"] * 300, "category"),
    ],
)
def test_a_column_is_not_taken_for_what_it_resembles(name, cells, kind):
    assert TableEncoder(pd.DataFrame({name: cells, "other": 1})).kinds[name] == kind


@pytest.mark.parametrize(
    ("column", "write", "message"),
    [
        ("size", lambda size: f"{size:.2f}".replace(".", ","), "decimal="),
        ("size", lambda size: f"{size * 2:,.0f}", "thousands="),
        ("picked", lambda day: day.strftime("%d/%m/%Y"), "to_datetime"),
    ],
)
def test_what_could_be_read_two_ways_is_refused_by_name(column, write, message):
    frame = table().assign(**{column: table()[column].map(write)})

    with pytest.raises(ValueError, match=f"{column}.*{message}"):
        TableEncoder(frame)


def test_recurring_amounts_are_also_categories_unless_they_are_pixels():
    fees = np.r_[np.zeros(3000), np.repeat(np.arange(1, 21) * 7.5, 20)]

    assert encoded(pd.DataFrame(fees)).shape[1] == 1 + 21
    assert encoded(pd.DataFrame(np.tile(fees[:, None], 40))).shape[1] == 40


def test_seconds_on_a_huge_offset_survive_float32():
    frame = pd.DataFrame({"at": 1.7e9 + np.arange(50.0)})

    assert np.array_equal(encoded(frame)[:, 0], np.arange(50))


@pytest.fixture(scope="module")
def fitted():
    frame = table(240)
    names = np.where(frame["colour"] == "red", "apple", "pear")
    estimator = hr.estimators.RecipeClassifier(**SHORT, random_state=0)
    return (
        estimator.fit(frame[:80], names[:80], unlabeled=frame[80:].iloc[:, ::-1]),
        frame,
        names,
    )


@pytest.mark.jax
def test_a_data_frame_goes_in_and_class_names_come_out(fitted):
    estimator, frame, names = fitted

    assert estimator.predict(frame).tolist() == names.tolist()
    assert isinstance(estimator.model_, keras.Model)
    assert estimator.plan_.consistency


def test_columns_are_matched_by_name_after_pickling(fitted):
    estimator, frame, _ = fitted
    other = frame.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)

    found = pickle.loads(pickle.dumps(estimator)).predict_proba(other)

    assert np.array_equal(found, estimator.predict_proba(frame))
    with pytest.raises(ValueError, match=r"\['ripe'\] are missing"):
        estimator.predict(frame.drop(columns="ripe"))


def test_an_unseen_category_is_harmless(fitted):
    estimator, frame, _ = fitted
    seen = estimator.transform_inputs(frame)

    unseen = estimator.transform_inputs(frame.assign(colour="mauve"))

    assert np.array_equal(unseen[:, :3], seen[:, :3])
    assert seen[:, 3:].sum() == len(frame)
    assert not unseen[:, 3:].any()
    assert np.isfinite(estimator.predict_proba(frame.assign(colour="mauve"))).all()


def test_random_state_repeats_a_fit_and_leaves_global_seeds_alone():
    frame, states = table(), (random.getstate(), np.random.get_state()[1].tolist())
    estimator = hr.estimators.RecipeRegressor(**SHORT, random_state=3)

    first, again = (
        estimator.fit(frame, frame["size"]).predict(frame) for _ in range(2)
    )

    assert np.array_equal(first, again)
    assert states == (random.getstate(), np.random.get_state()[1].tolist())


def test_by_default_several_networks_are_averaged_in_one_model():
    frame = table().rename(columns={"ripe": 0})
    estimator = hr.estimators.RecipeRegressor(**SHORT | {"n_networks": None})

    found = pickle.loads(pickle.dumps(estimator.fit(frame, frame["size"]))).predict(
        frame
    )

    x = estimator.transform_inputs(frame)
    each = [network(x)[:, 0] for network in estimator.model_.layers[1:-1]]
    assert len(each) == 4
    assert not np.allclose(each[0], each[1])
    np.testing.assert_allclose(found, np.mean(each, axis=0), rtol=1e-4, atol=1e-3)


def test_a_grid_search_over_a_pipeline_finds_the_rate_that_learns():
    x = np.random.default_rng(0).normal(size=(120, 3))
    steps = pipeline.make_pipeline(
        preprocessing.StandardScaler(), hr.estimators.RecipeRegressor(**SHORT)
    )
    rates = {"reciperegressor__learning_rate": [1e-7, 0.03]}

    search = model_selection.GridSearchCV(steps, rates, cv=2, refit=False).fit(
        x, x[:, 0]
    )

    assert search.best_index_ == 1
    assert search.best_score_ > 0.8


def test_each_member_is_judged_only_on_rows_that_it_never_trains_on():
    x, y = blobs()
    plan = hr.plan(x, y, seed=0)
    data = run_data.gather(
        plan.replace(validation_fraction=0), run_data.read(x, y), None, None
    )

    data = ensemble.with_own_folds(data, plan, 3, None)

    rows, _, trained_on = sources.join(data.training.chunks())
    held, _, judged_by = sources.join(data.validation.chunks())
    assert (trained_on == 0).sum(axis=0).tolist() == [30] * 3
    assert len(held) > 60
    assert np.array_equal(held, rows[(trained_on == 0).any(axis=1)])
    assert np.array_equal(judged_by > 0, trained_on[(trained_on == 0).any(axis=1)] == 0)


@pytest.mark.jax
def test_members_that_memorize_noise_are_calibrated_to_chance():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 30)), rng.integers(0, 2, 400)
    options = SHORT | {"n_networks": 3, "epochs": 4, "random_state": 0}

    estimator = hr.estimators.RecipeClassifier(**options).fit(
        x[:200], y[:200], unlabeled=x
    )

    assert estimator.model_.history.history["val_accuracy"][-1] < 0.7
    assert estimator.predict_proba(x[200:]).max(axis=1).mean() < 0.65
