"""`train` on images, speech, series and video."""

import keras
import numpy as np
import pytest
from cases import accuracy, bars, predict, quick, small, tones

import hinton_recipes as hr


def test_grey_images_with_no_channel_axis_train_with_pretraining():
    x, y = bars()

    model = quick(x[:64], y[:64], unlabeled=x[..., None])

    assert accuracy(model, *bars(seed=1)) > 0.95


def test_video_tells_directions_that_no_frame_shows():
    rng = np.random.default_rng(0)
    y = np.arange(128) % 2
    columns = (rng.integers(0, 8, (128, 1)) + np.outer(2 * y - 1, range(4))) % 8
    x = np.eye(8)[columns][:, :, None, :, None].repeat(6, axis=2)

    assert accuracy(quick(x, y, changes={"rows_per_epoch": 512}), x, y) > 0.95


def test_a_trending_series_is_forecast_in_a_later_period():
    rng = np.random.default_rng(0)
    t = np.arange(1500)
    series = 0.05 * t + 3 * np.sign(np.sin(t / 2)) + rng.normal(0, 0.2, t.size)
    windows = np.lib.stride_tricks.sliding_window_view(series, 18)
    x, y = windows[:, :16, None], windows[:, 16:]
    model = quick(
        x[:1000], y[:1000], planned={"split": "ordered"}, changes={"epochs": 12}
    )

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


def layer_types(plan):
    return {type(layer).__name__ for layer in hr.build(small(plan)).layers}


def test_augmentation_is_on_for_classes_off_for_regression_and_replaceable():
    x, y = bars()
    own = layer_types(hr.plan(x, y, augment=keras.layers.RandomFlip()))

    assert "RandomShift" in layer_types(hr.plan(x, y))
    assert "RandomShift" not in layer_types(hr.plan(x, y, augment=False))
    assert "RandomShift" not in layer_types(hr.plan(x, y + 0.5))
    assert {"RandomFlip", "RandomShift"} & own == {"RandomFlip"}


def test_an_augmented_step_compiles_under_xla():
    x, y = bars(32)
    model = hr.build(small(hr.plan(x, y)))
    model.compile("adam", model.loss, jit_compile=True)

    assert np.isfinite(model.train_on_batch(x, y)).all()
    assert model.jit_compile


@pytest.fixture(scope="module")
def speech():
    x, y = tones()
    clips = [clip[: 1000 + 9 * number] for number, clip in enumerate(x)]
    return quick(clips, y, planned={"sample_rate": 8000}, changes={"epochs": 2}, seed=0)


def logits(model, x):
    return predict(keras.Model(model.input, model.get_layer("logits").output), x)


def test_clips_of_different_lengths_train(speech):
    assert accuracy(speech, *tones(seed=1)) > 0.95


def test_a_clip_ignores_its_batch_mates_its_scale_and_trailing_zeros(speech):
    x, _ = tones(2, samples=1234)
    alone = logits(speech, x[:1])

    for variant in (x * [[1], [1000]], x / 32768, np.pad(x, [(0, 0), (0, 5003)])):
        np.testing.assert_allclose(logits(speech, variant)[:1], alone, atol=1e-3)


def test_silence_is_finite(speech):
    assert np.isfinite(predict(speech, np.zeros((1, 800)))).all()


def test_log_mel_features_are_not_recomputed_each_epoch(monkeypatch):
    rows, parts = [], hr.models.from_plan.PlannedParts
    compute = parts.fixed_prefix
    monkeypatch.setattr(
        parts, "fixed_prefix", lambda self, x: rows.append(len(x)) or compute(self, x)
    )

    quick(*tones(), planned={"sample_rate": 8000}, changes={"rows_per_epoch": 128})

    assert 64 <= sum(rows) < 2 * 64
