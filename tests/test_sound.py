"""`train` on waveforms."""

import tracemalloc

import keras
import numpy as np
import pytest
from cases import accuracy, predict, quick, tones

import hinton_recipes as hr


@pytest.fixture(scope="module")
def speech():
    x, y = tones()
    clips = [clip[: 1000 + 9 * number] for number, clip in enumerate(x)]
    return quick(clips, y, planned={"sample_rate": 8000}, changes={"epochs": 2}, seed=0)


def logits(model, x):
    return predict(keras.Model(model.input, model.get_layer("mixture").output), x)


def test_clips_of_different_lengths_train(speech):
    assert accuracy(speech, *tones(seed=1)) > 0.95


def test_a_clip_ignores_its_batch_mates_its_scale_and_trailing_zeros(speech):
    x, _ = tones(2, samples=1234)
    alone = logits(speech, x[:1])

    for variant in (x * [[1], [1000]], x / 32768, np.pad(x, [(0, 0), (0, 5003)])):
        np.testing.assert_allclose(logits(speech, variant)[:1], alone, atol=1e-3)


def test_validation_clips_may_have_another_length():
    others, short = tones(seed=1, samples=900), {"epochs": 1, "rows_per_epoch": 64}

    model = quick(
        *tones(), planned={"sample_rate": 8000}, changes=short, validation_data=others
    )

    assert accuracy(model, *others) > 0.95


def test_silence_is_finite(speech):
    assert np.isfinite(predict(speech, np.zeros((1, 800)))).all()


def test_log_mel_features_are_not_recomputed_each_epoch(monkeypatch):
    rows, parts = [], hr.models.planned_parts.PlannedParts
    prefix = parts.prefix
    monkeypatch.setattr(
        parts, "prefix", lambda self: lambda x: rows.append(len(x)) or prefix(self)(x)
    )

    quick(*tones(), planned={"sample_rate": 8000}, changes={"rows_per_epoch": 128})

    assert 64 <= sum(rows) < 2 * 64


def test_loudness_is_learned_where_it_is_the_label_and_nowhere_else():
    def clips(seed):
        rng, y = np.random.default_rng(seed), np.arange(60) % 3
        return rng.normal(size=(60, 800)) * 0.01 * 4.0 ** y[:, None], y

    model = quick(*clips(0), planned={"sample_rate": 8000}, changes={"epochs": 1})

    assert accuracy(model, *clips(1)) > 0.95
    assert hr.plan(*tones(), sample_rate=8000).full_scale is None


def test_long_recordings_get_a_run_of_excerpts_and_little_memory():
    x, y = tones(8, samples=480_000)

    tracemalloc.start()
    plan = hr.plan(x, y, sample_rate=8000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert plan.epochs * plan.rows_per_epoch / plan.batch_size > 300
    assert peak < 8 * x.nbytes
    frames = hr.build(plan).get_layer("excerpt")(np.ones((1, 6000, 40)), training=True)
    assert frames.shape[1] < 500


@pytest.mark.contract
def test_an_excerpt_holds_a_clips_only_sound():
    frames = np.zeros((20, 400, 2), "float32")
    frames[np.arange(20), 20 * np.arange(20)] = 1

    excerpts = hr.layers.RandomExcerpt(30, seed=0)(frames, training=True)

    np.testing.assert_array_equal(np.array(excerpts).sum(axis=1), np.ones((20, 2)))


def test_clips_in_librosas_order_are_refused_with_the_fix():
    x, y = tones()
    stereo = np.stack([x, x], axis=1)

    with pytest.raises(ValueError, match=r"channels-first.*moveaxis"):
        hr.plan(stereo, y, sample_rate=8000)
    with pytest.raises(ValueError, match=r"librosa.*\.T"):
        hr.plan([clip[:, n:] for n, clip in enumerate(stereo)], y, sample_rate=8000)
