import dataclasses

import numpy as np
import pytest
from cases import (
    Batches,
    accuracy,
    bars,
    blobs,
    predict,
    quick,
    same_weights,
    small,
    tones,
)
from scipy import special
from sklearn.datasets import load_digits, make_moons

import hinton_recipes as hr
from hinton_recipes import comparison
from hinton_recipes.data import sources, splitting
from hinton_recipes.data.statistics import (
    class_shares,
    label_spreading,
    ridge,
    self_training,
)
from hinton_recipes.training import held_out, input_pipeline


def bands(rows, seed, share=0.5):
    """Two long parallel bands."""
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    along, across = rng.uniform(-3, 3, rows), y - 0.5 + rng.normal(0, 0.08, rows)
    return np.c_[along, across], y


def test_consistency_beats_labels_alone_on_digits():
    x, y = load_digits(return_X_y=True)
    changes = {"epochs": 30, "units": [64] * 3, "unlabeled_batch_size": 128}
    changes |= {"pretrain": False, "learning_rate": 0.004}

    alone = quick(x[:40], y[:40], changes=changes)
    both = quick(x[:40], y[:40], Batches(x), changes=changes)

    assert accuracy(both, x, y) > accuracy(alone, x, y) + 0.04


def test_a_rare_class_stays_rare_and_is_still_found():
    x, y = bands(3000, seed=0, share=0.08)

    probabilities = predict(quick(x[:200], y[:200], x, changes={"epochs": 10}), x)

    assert probabilities[:, 1].mean() == pytest.approx(y.mean(), abs=0.03)
    assert np.mean(probabilities[y == 1, 1] > 0.5) > 0.9


def test_unlabelled_noise_is_left_out_and_the_plan_says_so():
    x, y = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).integers(0, 17, x.shape)

    plan = hr.plan(x[:100], y[:100], noise)

    assert dataclasses.replace(plan, num_unlabeled=0) == hr.plan(x[:100], y[:100])
    assert "nothing alike" in str(plan)
    assert hr.plan(x[:100], y[:100], x[100:]).consistency


def test_unlabelled_clips_may_have_another_length():
    x, y = tones()
    options = {"planned": {"sample_rate": 8000}, "changes": {"epochs": 2}}

    assert accuracy(quick(x[:16], y[:16], x[:, :1200], **options), x, y) > 0.95


def test_regression_and_multi_label_get_pretraining_alone():
    x, _ = blobs()

    for y in (x[:50, 0], x[:50, :3] > 0):
        plan = hr.plan(x[:50], y, x)
        assert (plan.pretrain, plan.consistency) == (True, 0)


def test_the_adversarial_step_follows_the_spacing_of_the_rows():
    x, y = blobs(3000, columns=3)

    sparse, dense = (hr.plan(x[:90], y[:90], u) for u in (x[:150], x))

    assert 0 < 1.5 * dense.adversarial_step < sparse.adversarial_step


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        ([2, 3, 2], "better"),
        ([20, 22, 21], "worse"),
        ([9, 10, 9], "no clear difference"),
        ([0, 0, 11], "no clear difference"),
    ],
)
def test_only_a_large_and_steady_difference_is_clear(wrong, expected):
    def folds(counts):
        return [1.0 * (np.arange(50) < count) for count in counts]

    assert comparison.verdict(folds([10, 10, 10]), folds(wrong)) == expected


def test_folds_test_each_row_once_and_keep_groups_whole():
    strata, groups = np.arange(60) // 20, np.arange(60) % 7

    plain = splitting.folds(4, strata, "shuffled", None, seed=0)
    grouped = splitting.folds(3, strata, "groups", groups, seed=0)

    assert sorted(np.concatenate([held for _, held in plain])) == list(range(60))
    assert all(np.bincount(strata[held]).tolist() == [5] * 3 for _, held in plain)
    assert not any(set(groups[kept]) & set(groups[held]) for kept, held in grouped)


def test_compare_finds_no_difference_where_labels_suffice(monkeypatch):
    plan = hr.planning.make_plan
    monkeypatch.setattr(
        hr.planning, "make_plan", lambda *a, **k: small(plan(*a, **k), epochs=2)
    )
    x, y = blobs(spread=0.2)

    result = hr.compare(
        x[:60], y[:60], x, folds=2, groups=np.arange(60) // 10, verbose=0
    )

    assert list(result) == ["labels alone", "pretraining", "consistency", "both"]
    assert str(result).count("no clear difference") == 3
    assert all(way.error < 0.05 and 0 < way.sparsity < 1 for way in result.values())
    assert len(result.plot().patches) == 4


def rings(rows, seed):
    """Two interlocked half rings, which a few labels alone do not show."""
    return make_moons(rows, noise=0.06, random_state=seed)


TRIAL = {"trial_steps": 64, "seed": 0, "pretrain_steps": 4}


@pytest.mark.contract
def test_a_trial_keeps_consistency_where_it_helps_and_holds_out_unseen_rows(
    monkeypatch,
):
    x, y = rings(900, seed=0)
    trained, batches = [], input_pipeline.training_batches

    def spy(data, *args):
        trained.append(sources.join(data.training.chunks())[0])
        return batches(data, *args)

    monkeypatch.setattr(input_pipeline, "training_batches", spy)

    model = quick(x[:60], y[:60], x[60:], changes=TRIAL | {"pretrain": False})

    assert accuracy(model, x, y) > 0.98
    assert model.history.report.unlabeled.stages == ["consistency"]
    *starts, main, last = (np.isin(x[:60, 0].astype("float32"), t) for t in trained[1:])
    assert (main.sum(), last.sum()) == (50, 60)
    assert any(not start[~main].any() for start in starts)


def test_unlabelled_rows_that_mislead_leave_the_model_on_labels_alone():
    rng = np.random.default_rng(0)
    x, _ = bands(1000, seed=0)
    y = 1 * (np.sin(3 * x[:, 0]) > 0)
    # Such long moves blur the stripes.
    changes = TRIAL | {"adversarial_step": 3.0, "consistency": 20.0}

    both = quick(x[:200], y[:200], rng.permutation(x), changes=changes)
    alone = quick(x[:200], y[:200], changes=TRIAL | {"folds": 1})

    assert not both.history.report.unlabeled.stages
    assert "dropped" in both.history.plan.reasons["consistency"]
    assert same_weights(both.get_weights(), alone.get_weights())


def test_labels_spread_along_the_rings_and_not_across():
    x, y = rings(600, seed=0)
    known = np.array([x[y == k][:, 0].argmin() for k in (0, 1)])
    known = np.array([np.flatnonzero(y == k)[n] for k, n in enumerate(known)])

    found = label_spreading.classes(
        label_spreading.graph(x), known, np.eye(2), np.full(2, 0.5)
    )

    assert np.mean(found == y) > 0.98


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_class_shares_follow_the_unlabelled_rows_and_not_the_classifiers_bias(share):
    rng = np.random.default_rng(0)

    def biased(y):
        return special.softmax(np.c_[0 * y, rng.normal(6 * y - 2, 1.5)], axis=1)

    y, others = np.arange(60) % 2, 1 * (rng.random(2000) < share)

    found = class_shares.estimate(biased(y), np.eye(2)[y], biased(others))

    assert found[1] == pytest.approx(share, abs=0.06)


def digit_series(per_class, seed=0):
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))[:600]
    x, y = x[order].reshape(-1, 8, 8), y[order]
    known = np.concatenate([np.flatnonzero(y == k)[:per_class] for k in range(10)])
    return x, y, known


def test_read_outs_gain_by_self_training_and_are_calibrated():
    x, y, known = digit_series(per_class=4)
    options = {"planned": {"modality": "series"}, "changes": {"epochs": 1, "seed": 0}}

    alone = quick(x[known], y[known], **options)
    both = quick(x[known], y[known], np.delete(x, known, axis=0), **options)

    assert accuracy(both, x, y) > accuracy(alone, x, y) + 0.03
    assert both.history.report.unlabeled.stages == ["self-training"]
    confidence = predict(both, x).max(axis=1).mean()
    assert confidence == pytest.approx(accuracy(both, x, y), abs=0.1)


@pytest.mark.parametrize(("gain", "is_kept"), [(0.9, False), (1.1, True)])
def test_self_training_needs_a_gain_of_a_standard_error(gain, is_kept, monkeypatch):
    x, y = bars(60)
    options = {"planned": {"modality": "series"}, "changes": {"epochs": 1, "seed": 0}}
    monkeypatch.setattr(held_out, "standard_errors", lambda gains: gain)

    model = quick(x[:20], y[:20], x[20:], **options)

    assert bool(model.history.report.unlabeled.stages) == is_kept


def test_self_training_never_sees_the_labels_that_judge_it():
    rng = np.random.default_rng(0)
    y = np.eye(2)[np.arange(200) % 2]
    folds = np.where(
        np.arange(200)[:, None] // 50 == range(4), ridge.JUDGED, ridge.TRAINED
    )
    noise = rng.normal(size=(400, 300))

    found = self_training.fit([noise], y, np.ones(200), folds, np.full(2, 0.5))

    assert np.mean(found.fits[0].unseen.argmax(axis=1) == y.argmax(axis=1)) < 0.62
    fitted = noise[:200] @ found.fits[0].kernel + found.fits[0].bias
    assert np.mean(fitted.argmax(axis=1) == y.argmax(axis=1)) > 0.9


def test_one_more_unlabelled_row_changes_little():
    x, y = blobs(900)

    weights = [hr.plan(x[:400], y[:400], x[400:n]).consistency for n in (482, 799, 800)]

    assert weights == pytest.approx([0, 2, 2], abs=0.05)
