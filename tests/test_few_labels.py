import functools

import numpy as np
import pytest
from cases import Batches, accuracy, blobs, predict, quick, small, tones
from sklearn.datasets import load_digits

import hinton_recipes as hr
from hinton_recipes import comparison
from hinton_recipes.data import splitting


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

    assert plan.replace(num_unlabeled=0) == hr.plan(x[:100], y[:100])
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
    short = functools.partial(small, epochs=2)
    plan = hr.planning.make_plan
    monkeypatch.setattr(hr.planning, "make_plan", lambda *a, **k: short(plan(*a, **k)))
    x, y = blobs(spread=0.2)

    result = hr.compare(
        x[:60], y[:60], x, folds=2, groups=np.arange(60) // 10, verbose=0
    )

    assert list(result) == ["labels alone", "pretraining", "consistency", "both"]
    assert str(result).count("no clear difference") == 3
    assert all(way.error < 0.05 and 0 < way.sparsity < 1 for way in result.values())
    assert len(result.plot().patches) == 4


@pytest.mark.parametrize(("spread", "overlap"), [(0.1, False), (1, True)])
def test_overlapping_classes_get_no_adversarial_step_and_a_short_run(spread, overlap):
    rng = np.random.default_rng(0)
    y = np.arange(8000) % 2
    x = rng.normal(0, spread, (8000, 3)) + y[:, None]

    plan = hr.plan(x[:400], y[:400], x)

    assert ("different classes" in str(plan)) == overlap
    assert (plan.adversarial_step == 0) == overlap
    assert (plan.epochs * plan.rows_per_epoch < 100 * 400) == overlap
    assert hr.plan(x[:40], y[:40], x).adversarial_step > 0
