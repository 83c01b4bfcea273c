"""Classifying series: the fixed frontend, the members, and data as it comes."""

import keras
import numpy as np
import pandas as pd
import pytest
from cases import accuracy, predict, quick, small, tones
from sklearn.linear_model import Ridge

import hinton_recipes as hr
from hinton_recipes.data import sources
from hinton_recipes.data.statistics import ridge
from hinton_recipes.training import holding_out

SHORT = {"epochs": 1, "rows_per_epoch": 64}


def waves(rows=48, steps=64, seed=0):
    """Two noisy channels, of which the first is slow for 0 and fast for 1."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    x = rng.normal(0, 0.3, (rows, steps, 2))
    phases = rng.uniform(0, 7, (rows, 1))
    x[..., 0] += np.sin(np.outer(0.3 + 0.2 * y, range(steps)) + phases)
    return x.astype("float32"), y


def shares(model):
    return {member.kind: member.share for member in model.history.members}


@pytest.mark.parametrize("features", [3, 40])
@pytest.mark.parametrize("groups", [None, np.arange(20) // 5])
def test_ridge_predicts_each_row_as_a_fit_without_it_would(
    features, groups, monkeypatch
):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.5]))
    rng = np.random.default_rng(0)
    x, y = rng.normal(3, 1, (20, features)), rng.normal(size=(20, 2))
    weights = np.tile([0.5, 1.5], 10)
    folds = None if groups is None else holding_out.group_folds(groups)

    found = ridge.fit(x.copy(), y, weights, folds)

    spread = weights @ np.square(x - np.average(x, 0, weights)).sum(axis=1)
    model = Ridge(0.5 * spread / min(x.shape))
    np.testing.assert_allclose(
        x @ found.kernel + found.bias, model.fit(x, y, weights).predict(x)
    )
    out = np.arange(20) < (1 if groups is None else 5)
    wanted = model.fit(x[~out], y[~out], weights[~out]).predict(x[out])
    np.testing.assert_allclose(found.unseen[out], wanted)


@pytest.mark.contract
@pytest.mark.parametrize(
    "options", [{"kind": "change"}, {"kind": "outline", "segments": 3, "stride": 3}]
)
def test_random_filters_ignore_padding_and_survive_their_config(options):
    x = waves(4)[0]
    layer = hr.layers.RandomFilters(64, **options)
    layer.adapt(x)
    again = type(layer).from_config(layer.get_config())
    again.adapt(x)

    padded = again(np.pad(x, [(0, 0), (0, 31), (0, 0)]))

    np.testing.assert_allclose(padded, layer(x), atol=1e-3)
    assert np.std(np.array(padded), axis=0).mean() > 0.01
    assert not layer.trainable_weights


@pytest.mark.parametrize(
    ("holds_last", "wanted"),
    [(False, [2, 2, 4, 4, 6, np.nan]), (True, [2, 2, 4, 4, 6, 6])],
)
def test_gaps_are_filled_from_both_sides(holds_last, wanted):
    x = np.array([np.nan, 2, np.nan, np.nan, 6, np.nan])[None, :, None]

    np.testing.assert_array_equal(hr.layers.FillGaps(holds_last)(x)[0, :, 0], wanted)


@pytest.mark.contract
def test_a_few_series_are_learned_by_the_readouts_before_the_network_has_begun():
    model = quick(*waves(16), changes=SHORT)

    x, y = waves(200, seed=1)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    assert accuracy(model, x, y) > 0.95
    assert sum(shares(model).values()) == pytest.approx(1)


def test_where_a_bump_lies_is_learned_by_the_members_that_keep_position():
    def spectra(seed):
        rng, y = np.random.default_rng(seed), np.arange(200) % 2
        return (rng.normal(size=(200, 80)) + 5 * np.eye(80)[40 + y])[..., None], y

    model = quick(*spectra(0), changes=SHORT)

    assert accuracy(model, *spectra(1)) > 0.95
    assert shares(model)["values"] > 2 * shares(model)["shape"]


@pytest.mark.parametrize("grouped", [False, True])
def test_copies_and_groups_of_noisy_series_leave_the_model_unsure(grouped):
    rng = np.random.default_rng(0)
    x, y = waves(40)[0].repeat(4, axis=0), rng.integers(0, 2, 40).repeat(4)
    x += grouped * rng.normal(0, 0.01, x.shape).astype("float32")
    given = {"groups": np.arange(160) // 4} if grouped else {}

    model = quick(x, y, planned=given, changes=SHORT, **given)

    assert predict(model, waves(seed=1)[0]).max(axis=1).mean() < 0.7


def test_a_class_without_rows_is_never_predicted_and_validation_data_is_not_learned():
    x, y = waves()
    others = waves(seed=1)[0], 2 * np.random.default_rng(0).integers(0, 2, 48)

    model = quick(x, 2 * y, validation_data=others, changes=SHORT)

    assert not predict(model, x)[:, 1].any()
    assert accuracy(model, *others) < 0.7 < accuracy(model, x, 2 * y)


@pytest.mark.parametrize("channels", [1, 2])
def test_aeons_axis_order_makes_the_same_plan_and_the_same_answers(channels):
    x, y = waves()
    x = x[..., :channels]

    plans = [small(hr.plan(rows, y, seed=0)) for rows in (x, x.swapaxes(1, 2))]

    assert plans[0].scaling == plans[1].scaling
    usual, turned = map(hr.build, plans)
    np.testing.assert_allclose(
        predict(turned, x.swapaxes(1, 2)), predict(usual, x), 1e-5
    )


def test_unequal_series_are_taken_in_training_and_after_saving(tmp_path):
    def ragged(seed, longest):
        x, y = waves(steps=longest, seed=seed)
        lengths = np.random.default_rng(seed).integers(24, longest, len(x))
        return [row[:size].T for row, size in zip(x, lengths, strict=True)], y

    quick(*ragged(0, 64), changes=SHORT).save(tmp_path / "model.keras")

    model, (x, y) = keras.saving.load_model(tmp_path / "model.keras"), ragged(1, 70)
    found = model.predict_on_batch(x)
    assert np.mean(found.argmax(axis=1) == y) > 0.9
    padded = [
        np.pad(a, [(0, 0), (0, 99 - a.shape[1])], constant_values=np.nan) for a in x
    ]
    np.testing.assert_allclose(
        model.predict_on_batch(np.array(padded)), found, atol=1e-5
    )


def test_a_far_longer_series_and_a_list_of_clips_are_refused_with_the_cause():
    x, y = waves()
    model = hr.build(small(hr.plan([row[n % 9 :] for n, row in enumerate(x)], y)))
    clips, labels = tones(samples=4000)

    with pytest.raises(ValueError, match="longest in training had 64"):
        model.predict(waves(steps=81)[0])
    with pytest.raises(ValueError, match="look like audio"):
        hr.plan([clip[n:] for n, clip in enumerate(clips)], labels)


def test_overlapping_windows_of_every_class_are_held_out_with_no_step_in_common():
    x = np.arange(0.0, 3000, 8)[:, None, None] + np.arange(32)[:, None]
    rows = sources.Arrays((x, y := np.arange(len(x)) // 125))

    found = holding_out.Splitter(hr.plan(x, y), rows, None, None).split(0.1)

    trained, held = (sources.join(part.chunks()) for part in found[:2])
    assert not np.intersect1d(trained[0], held[0]).size
    assert np.bincount(held[1]).tolist() == [12, 12, 12]


@pytest.mark.parametrize("period", [1, 3, 4 / np.pi / 2])
def test_time_is_found_on_the_last_axis_whatever_its_period(period):
    phases = np.random.default_rng(0).uniform(0, 7, (30, 24, 1))

    plan = hr.plan(
        np.sin(np.arange(51) / period + phases), np.arange(30) % 2, modality="series"
    )

    assert plan.channels_first


def test_one_short_row_among_equal_ones_is_refused_unless_they_are_called_series():
    x, y = waves()
    rows = [*x[1:, :, 0], x[0, :-1, 0]]

    with pytest.raises(ValueError, match="modality='series'"):
        hr.plan(rows, y)
    assert hr.plan(rows, y, modality="series").modality == "series"


@pytest.mark.parametrize("steps", [40, 300, 5000])
def test_the_networks_last_convolution_reaches_across_the_series(steps):
    plan = hr.plan(*waves(8, steps))
    reach = jump = 1

    for step in hr.models.frontends.of(plan).steps(plan.filters, plan.convolutions):
        reach += (step.kernel[0] - 1) * step.dilation * jump
        jump *= step.strides[0] * step.window[0]

    assert reach > 0.75 * steps


def test_channels_first_overrules_what_the_shape_suggests():
    x, y = waves()

    assert len(hr.plan(x.swapaxes(1, 2), y, channels_first=False).scaling.scale) == 64
    assert len(hr.plan(x, y, channels_first=True).scaling.scale) == 64


def test_sktimes_frames_are_refused_with_the_conversion():
    x, y = waves()
    nested = pd.DataFrame({"a": list(map(pd.Series, x[..., 0]))})
    index = pd.MultiIndex.from_product(map(range, x.shape[:2]))

    for frame in (nested, pd.DataFrame(x.reshape(-1, 2), index)):
        with pytest.raises(ValueError, match="df-list"):
            hr.plan(frame, y)
    assert hr.plan(list(map(pd.DataFrame, x)), y) == hr.plan(x, y)


def test_folds_of_groups_do_not_follow_classes_that_come_in_turn():
    folds, y = holding_out.group_folds(np.arange(100)), np.arange(100) % 5

    assert all(len(set(y[fold == ridge.TRAINED])) == 5 for fold in folds.T)
