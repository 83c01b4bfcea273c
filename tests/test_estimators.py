import pickle
import random
import re

import keras
import numpy as np
import pandas as pd
import pytest
from cases import blobs, fruit
from sklearn import base, model_selection, pipeline, preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

import hinton_recipes as hr
from hinton_recipes.estimators import recipes

SHORT = {
    "n_networks": 1,
    "units": (32,),
    "epochs": 1,
    "learning_rate": 0.03,
    "plan_changes": {"rows_per_epoch": 2048, "batch_size": 32, "pretrain_steps": 8},
}
# The checks are of the interface, and make hundreds of fits.
PLAIN = SHORT | {
    "plan_changes": SHORT["plan_changes"] | {"members": (), "validation_fraction": 0}
}
WEIGHTS = "Rows are drawn at random, so a weight equals repeats only on average."
OF_TARGETS = re.compile("regress|_y|target|pickle|weights_(list|shape)")
EXCEPTIONS = {"check_sample_weight_equivalence_on_dense_data": WEIGHTS}


@parametrize_with_checks(
    [hr.estimators.RecipeClassifier(**PLAIN), hr.estimators.RecipeRegressor(**PLAIN)],
    expected_failed_checks=lambda estimator: EXCEPTIONS,
)
def test_scikit_learns_own_checks(estimator, check):
    if base.is_regressor(estimator) and not OF_TARGETS.search(check.func.__name__):
        pytest.skip("the classifier runs this code too")

    check(estimator)


@pytest.fixture(scope="module")
def fitted():
    frame = fruit(240)
    names = np.where(frame["colour"] == "red", "apple", "pear")
    estimator = hr.estimators.RecipeClassifier(**SHORT, random_state=0)
    return (
        estimator.fit(frame[:80], names[:80], unlabeled=frame[80:].iloc[:, ::-1]),
        frame,
        names,
    )


@pytest.mark.contract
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

    found = estimator.predict_proba(frame.assign(colour="mauve"))

    assert np.isfinite(found).all()
    assert np.array_equal(found, estimator.predict_proba(frame.assign(colour="teal")))


def test_random_state_repeats_a_fit_and_leaves_global_seeds_alone():
    frame, states = fruit(), (random.getstate(), np.random.get_state()[1].tolist())
    estimator = hr.estimators.RecipeRegressor(**SHORT, random_state=3)

    first, again = (
        estimator.fit(frame, frame["size"]).predict(frame) for _ in range(2)
    )

    assert np.array_equal(first, again)
    assert states == (random.getstate(), np.random.get_state()[1].tolist())


def test_an_estimator_and_train_give_the_same_model():
    frame = fruit().rename(columns={"ripe": 0})
    names = np.where(frame["size"] > 500, "large", "small")
    changes = {"units": (8,), "epochs": 1, "rows_per_epoch": 512}
    held = {"validation_data": (frame[:30], names[:30])}

    estimator = hr.estimators.RecipeClassifier(plan_changes=changes, random_state=5)
    estimator.fit(frame[30:], names[30:], **held)
    model = hr.train(
        frame[30:],
        names[30:],
        plan=lambda plan: plan.replace(**changes),
        seed=5,
        verbose=0,
        **held,
    )

    assert estimator.plan_.networks > 4
    assert hr.class_names(estimator.model_) == hr.class_names(model)
    np.testing.assert_allclose(estimator.predict_proba(frame), model(frame), atol=1e-6)


def test_intervals_cover_their_share_and_widen_where_errors_do():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (6000, 1))
    y = 10 * x[:, 0] + x[:, 0] * rng.normal(size=6000)
    estimator = hr.estimators.RecipeRegressor(
        **SHORT | {"n_networks": 6}, random_state=0
    )
    estimator = pickle.loads(pickle.dumps(estimator.fit(x[:2000], y[:2000])))

    low, high = estimator.predict_interval(x[2000:], coverage=0.9).T

    assert 0.87 < np.mean((low < y[2000:]) & (y[2000:] < high)) < 0.93
    narrow, wide = np.diff(estimator.predict_interval([[1.2], [4.8]]))
    assert wide > 2 * narrow


def test_a_regressor_counts_a_huge_offset_of_its_targets_once():
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = 1.7e9 + 100 * x[:, 0]

    assert hr.estimators.RecipeRegressor(**PLAIN).fit(x, y).score(x, y) > 0.9


def test_a_grid_search_over_a_pipeline_finds_the_rate_that_learns():
    x = np.random.default_rng(0).normal(size=(120, 3))
    steps = pipeline.make_pipeline(
        preprocessing.StandardScaler(), hr.estimators.RecipeRegressor(**SHORT)
    )
    rates = {"reciperegressor__learning_rate": [1e-7, 0.03]}

    search = model_selection.GridSearchCV(steps, rates, cv=2, refit=False).fit(
        x, abs(x[:, 0])
    )

    assert search.best_index_ == 1
    assert search.best_score_ > 0.8


def test_members_that_memorize_noise_are_calibrated_to_chance():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 30)), rng.integers(0, 2, 400)
    options = SHORT | {"n_networks": 3, "epochs": 4, "random_state": 0}

    estimator = hr.estimators.RecipeClassifier(**options).fit(
        x[:200], y[:200], unlabeled=x
    )

    assert estimator.model_.history.history["val_accuracy"][-1] < 0.7
    assert estimator.predict_proba(x[200:]).max(axis=1).mean() < 0.65


def test_unlabelled_rows_that_skipped_a_pipelines_scaler_are_refused():
    x = np.random.default_rng(0).normal(5000, 100, (200, 4))
    both = pipeline.make_pipeline(
        preprocessing.StandardScaler(), hr.estimators.RecipeClassifier()
    )

    with pytest.raises(ValueError, match="other units"):
        both.fit(x[:50], x[:50, 0] > 5000, recipeclassifier__unlabeled=x[50:])


def test_heavy_tails_are_not_taken_for_other_units():
    for seed in range(40):
        x = pd.DataFrame(np.random.default_rng(seed).lognormal(0, 2.5, (2030, 3)))

        assert recipes._check_units(x[:30], x[30:]) is None


def test_several_networks_keep_consistency_where_the_trial_speaks_for_it(monkeypatch):
    monkeypatch.setattr(hr.training.held_out, "gain", lambda *scores: np.inf)
    x, y = blobs()
    changes = {"plan_changes": {"pretrain": False, "trial_steps": 16}}

    estimator = hr.estimators.RecipeClassifier(**SHORT | {"n_networks": 2} | changes)
    estimator.fit(x[:60], y[:60], unlabeled=x)

    assert estimator.plan_.consistency
    assert estimator.plan_.networks == 2
    assert estimator.score(x, y) > 0.95
