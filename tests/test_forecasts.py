"""Regression on series, and forecasts from their windows."""

import keras
import numpy as np
import pytest
from cases import predict, quick, small

import hinton_recipes as hr
from hinton_recipes.data import sources
from hinton_recipes.data.statistics import ridge
from hinton_recipes.data.windows import times
from hinton_recipes.training import holding_out

SHORT = {"epochs": 1, "rows_per_epoch": 64}


def windows(series, steps=16, ahead=4):
    found = np.lib.stride_tricks.sliding_window_view(series, steps + ahead, axis=0)
    return np.split(found.swapaxes(1, 2), [steps], axis=1)


def trends(noise=0.1):
    """Two rising cycles, in very different units."""
    t = np.arange(600)[:, None]
    wobble = np.random.default_rng(0).normal(0, noise, (600, 2))
    return (0.02 * t + np.sin(t / [2, 3]) + wobble) * [1, 500] + [0, 9000]


def errors(guess, y):
    return np.sqrt(np.square(guess - y).mean(axis=(0, 1))) / [1, 500]


def test_a_trending_series_is_forecast_in_a_later_period():
    rng = np.random.default_rng(0)
    t = np.arange(1500)
    series = 0.05 * t + 3 * np.sign(np.sin(t / 2)) + rng.normal(0, 0.2, t.size)
    windows = np.lib.stride_tricks.sliding_window_view(series, 18)
    x, y = windows[:, :16, None], windows[:, 16:]
    model = quick(x[:1000], y[:1000], planned={"split": "ordered"}, changes=SHORT)

    def error(guess):
        return np.sqrt(np.mean((guess - y[1000:]) ** 2))

    ones = np.c_[x[..., 0], np.ones(len(x))]
    linear = ones[1000:] @ np.linalg.lstsq(ones[:1000], y[:1000])[0]
    assert error(predict(model, x[1000:])) < error(linear) < error(x[1000:, -1])


def test_series_regression_keeps_position_and_level():
    rng = np.random.default_rng(0)
    place, level = rng.integers(0, 16, 600), rng.normal(size=600)
    x = (3 * np.eye(16)[place] + level[:, None])[..., None]
    y = np.c_[np.abs(place - 7.5), np.abs(level)]

    errors = predict(quick(x, y, changes={"epochs": 16}), x) - y

    assert (errors.std(axis=0) < 0.5 * y.std(axis=0)).all()


@pytest.mark.contract
def test_many_steps_of_many_channels_are_forecast_through_gaps_in_their_own_shape():
    gappy = np.where(np.random.default_rng(1).random((600, 2)) < 0.03, np.nan, trends())
    x, y = windows(gappy)[0], windows(trends())[1]

    model = quick(x[:400], y[:400], changes=SHORT)

    assert model.history.plan.shares_channels
    assert (errors(predict(model, x[400:]), y[400:]) < 0.25).all()
    assert np.isfinite(model.train_on_batch(x[:4], y[:4])).all()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x, y: (x.swapaxes(1, 2), y.swapaxes(1, 2)),
        lambda x, y: (x.swapaxes(1, 2), y),
        lambda x, y: (x, y.reshape(len(y), -1)),
    ],
)
def test_any_order_of_axes_is_read_as_the_same_forecast(arrange):
    x, y = windows(trends())
    other_x, other_y = arrange(x, y)

    usual, other = (
        hr.build(small(hr.plan(*rows, seed=0))) for rows in ((x, y), (other_x, other_y))
    )

    assert other.output_shape[1:] == other_y.shape[1:]
    np.testing.assert_allclose(
        predict(other, other_x), arrange(x, predict(usual, x))[1], 1e-4, 1e-4
    )


def test_channels_come_first_even_where_the_horizon_is_as_long_as_the_window():
    x, y = (part.swapaxes(1, 2) for part in windows(trends(), ahead=16))

    assert hr.plan(x, y).channels_first


def test_a_huge_offset_in_targets_with_steps_and_channels_changes_nothing():
    x, y = windows(trends() / [1, 500])
    found = [
        hr.build(small(hr.plan(x, y + offset, seed=0))).predict_on_batch(x) - offset
        for offset in (1e8, 1e10)
    ]

    np.testing.assert_allclose(*found, atol=0.01)
    assert np.abs(found[0] - y).mean() < 0.3


def test_a_channel_that_another_one_foretells_is_forecast_from_it():
    noise = np.random.default_rng(0).normal(size=604)
    x, y = windows(np.c_[noise[4:], 500 * noise[:-4]])

    model = quick(x[:400], y[:400], changes=SHORT)

    first, second = errors(predict(model, x[400:]), y[400:])
    assert first < 1.1 and second < 0.4


def test_targets_that_do_not_continue_the_series_are_not_taken_for_a_forecast():
    x, y = windows(trends())
    noise = np.random.default_rng(0).normal(size=(200, 16, 1))

    assert not hr.plan(noise, 4 * noise.mean(axis=1)).shares_channels
    assert not hr.plan(x, y[..., ::-1]).shares_channels
    assert hr.build(small(hr.plan(x, y[..., :1]))).output_shape == (None, 4, 1)


@pytest.mark.parametrize(
    ("split", "rows"),
    [
        ("ordered", np.arange(500)),
        (None, np.arange(0, 500, 2)),
        (None, np.random.default_rng(0).permutation(500)[:350]),
    ],
)
def test_held_out_windows_share_no_target_with_training_ones(split, rows):
    x, y = (part[rows] for part in windows(np.arange(600.0)[:, None]))
    plan = hr.plan(x, y, split=split)

    found = holding_out.Splitter(plan, sources.Arrays((x, y)), None, None).split(0.1)

    assert found.training.labels.max() < found.validation.labels.min()
    assert found.between.num_rows < 4
    y = np.concatenate([part.labels for part in found[:3]])
    for fold in found.folds.T:
        assert y[fold == ridge.TRAINED].max() < y[fold == ridge.JUDGED].min()


@pytest.mark.parametrize(
    ("center", "spread"), [(np.mean, np.std), (np.min, np.ptp)], ids=["z", "min_max"]
)
def test_windows_that_were_scaled_one_by_one_are_placed_in_time(center, spread):
    rng = np.random.default_rng(0)
    starts = rng.permutation(500)[:300]
    x = windows(rng.normal(size=(600, 2)).cumsum(axis=0), steps=48)[0][starts]
    x = (x - center(x, 1, keepdims=True)) / spread(x, 1, keepdims=True)

    found = times(sources.Arrays((x,)))

    np.testing.assert_array_equal(found - found.min(), starts - starts.min())


def test_scaled_windows_that_overlap_by_half_are_placed_in_time():
    x = windows(np.random.default_rng(0).normal(size=(600, 1)), steps=24)[0][::12]

    found = times(sources.Arrays((x / x.std(axis=1, keepdims=True),)))

    assert (np.diff(found) == 12).all()


def test_a_flat_stretch_and_repeated_crops_do_not_hide_overlap():
    rng = np.random.default_rng(0)
    series, starts = rng.normal(size=(3000, 1)), rng.integers(0, 2800, 900)
    series[1000:1060] = 0

    found = times(sources.Arrays((windows(series, steps=128)[0][starts],)))

    assert np.mean(found - starts == np.median(found - starts)) > 0.95


@pytest.mark.parametrize("rows", [50, 200, 1000])
def test_rows_that_match_only_by_chance_are_not_taken_for_windows(rows):
    rng = np.random.default_rng(0)
    waves = np.sin(np.arange(64) / 3 + rng.uniform(0, 2 * np.pi, (rows, 1)))

    assert times(sources.Arrays((waves,))) is None
    assert times(sources.Arrays((rng.integers(0, 2, (rows, 16)),))) is None


def test_unequal_windows_are_lined_up_by_their_ends():
    x, y = windows(trends())
    ragged = [row[n % 7 :] for n, row in enumerate(x)]

    model = hr.build(small(hr.plan(ragged, y)))

    np.testing.assert_allclose(model.encode(ragged)[:, -10:], x[:, -10:], 1e-6)
    np.testing.assert_allclose(
        model.encode([trends()[:99]])[0, -16:], trends()[83:99], 1e-6
    )


def test_a_quantile_loss_is_not_averaged_away_by_least_squares():
    def pinball(y, guess):
        return keras.ops.maximum(0.9 * (y - guess), 0.1 * (guess - y))

    x, y = windows(np.random.default_rng(0).normal(size=(600, 1)))

    model = quick(x, y, loss=pinball)

    assert 0.8 < np.mean(y < predict(model, x)) < 0.97


def test_targets_with_steps_and_channels_are_refused_for_anything_but_series():
    with pytest.raises(ValueError, match="for a forecast"):
        hr.plan(np.eye(8), np.ones((8, 3, 2)))
