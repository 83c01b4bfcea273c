"""Data sets work wherever arrays do, in bounded memory."""

import itertools
import tracemalloc

import keras
import numpy as np
import pytest
from cases import (
    Batches,
    accuracy,
    bars,
    blobs,
    hold_out,
    predict,
    quick,
    same_weights,
    small,
    tones,
)
from PIL import Image

import hinton_recipes as hr
from hinton_recipes.data import reading, sources
from hinton_recipes.data.streaming import mixing

X, Y = blobs()


@pytest.fixture
def tiny_buffer(monkeypatch):
    """Makes a few hundred rows as awkward as data that does not fit in memory."""
    monkeypatch.setattr(mixing, "BUFFER_BYTES", 1024)
    monkeypatch.setattr(sources, "_CHUNK_BYTES", 256)
    monkeypatch.setattr(sources, "_SAMPLE_ROWS", 100)


class Forever(Batches):
    num_batches = None

    def __getitem__(self, index):
        return super().__getitem__(index % len(self))


def test_a_small_data_set_gives_the_model_that_arrays_give():
    arrays, batches = quick(X, Y, seed=0), quick(Batches(X, Y), seed=0)

    assert same_weights(arrays.get_weights(), batches.get_weights())


def test_a_large_data_set_gives_the_plan_that_arrays_give(tiny_buffer):
    assert hr.plan(Batches(X, Y), unlabeled=Batches(X)) == hr.plan(X, Y, X)


@pytest.mark.parametrize("labeled", [True, False])
def test_a_sorted_stream_is_mixed_far_beyond_its_buffer(tiny_buffer, labeled):
    x = np.arange(3000.0)[:, None]
    source = reading.read(Batches(x, x[:, 0] // 1000), labeled=labeled)

    seen = sources.join(itertools.islice(source.batches(100, seed=0), 30))[0][:, 0]

    assert sorted(seen) == list(range(3000))
    assert np.bincount(seen[:100].astype(int) // 1000, minlength=3).min() > 15


def test_a_mixed_stream_never_touches_the_disk(tiny_buffer, monkeypatch):
    monkeypatch.delattr(mixing, "through_disk")
    x = np.random.default_rng(0).normal(size=(3000, 4))

    batch = next(reading.read(Batches(x), labeled=False).batches(100, seed=0))

    assert len(batch[0]) == 100


def test_a_large_stream_sorted_by_class_is_learned(tiny_buffer):
    order = np.argsort(Y)

    assert accuracy(quick(Batches(X[order], Y[order])), X, Y) > 0.97


class Generated(keras.utils.PyDataset):
    def __init__(self, num_batches):
        super().__init__()
        self._count = num_batches

    def __len__(self):
        return self._count

    def __getitem__(self, index):
        x = np.random.default_rng(index).random((256, 1024), "float32")
        return x, np.arange(256) % 2


def test_ten_times_the_rows_take_no_more_memory(monkeypatch):
    monkeypatch.setattr(mixing, "BUFFER_BYTES", 2**22)
    monkeypatch.setattr(sources, "_SAMPLE_ROWS", 1000)

    def peak(num_batches):
        tracemalloc.start()
        source = reading.read(Generated(num_batches)).with_stable_order()
        kept, _ = source.split(np.arange(source.num_rows) < 100)
        for _ in itertools.islice(kept.batches(256, seed=0), num_batches):
            pass
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(160) < 1.2 * peak(16)


def test_memory_mapped_bytes_are_not_copied(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "uint8", (40_000, 1000))
    tracemalloc.start()

    source = reading.read(x, np.arange(40_000) % 2)
    kept, _ = hold_out(source, 0.1, source.labels, "shuffled", None, 0)
    next(kept.batches(256, seed=0))

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8


def test_an_endless_py_dataset_works_in_every_call():
    endless = Forever(X, Y, size=30)
    model = quick(
        endless, None, Forever(X), planned={"steps_per_epoch": 10}, steps_per_epoch=10
    )
    mine = hr.models.dropout_mlp((6,), 3, units=[8, 8, 8])
    mine.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    callbacks = [
        hr.callbacks.GreedyPretraining(endless, layers=["hidden_1"], verbose=0),
        hr.callbacks.NetworkMonitor(endless),
    ]
    logs = mine.fit(X, Y, callbacks=callbacks, verbose=0).history

    assert accuracy(model, X, Y) > 0.97
    assert callbacks[0].result.layers[0].relative_loss < 0.5
    assert "dead_fraction" in logs
    report = hr.audit(model, endless, steps_per_epoch=10)
    assert "300 rows" in report["overparameterization"].evidence


def test_an_endless_data_set_needs_its_length():
    with pytest.raises(ValueError, match="steps_per_epoch"):
        hr.plan(Forever(X, Y))


def test_a_repeating_stream_never_yields_a_held_out_row_and_loses_no_other(tf):
    x = np.arange(500.0)[:, None]
    rows = tf.data.Dataset.from_tensor_slices((x, x[:, 0] % 2))
    source = reading.read(
        rows.shuffle(500).repeat().batch(16), steps=500 // 16
    ).with_stable_order()

    kept, held = hold_out(source, 0.1, source.labels, "shuffled", None, 0)

    trained = set(sources.join(itertools.islice(kept.batches(50, 0), 60))[0][:, 0])
    held = set(sources.join(held.chunks())[0][:, 0])
    assert len(held) >= 45
    assert not trained & held
    assert len(trained) == 450


@pytest.mark.parametrize("size", [2**25, 64])
def test_every_run_holds_out_the_same_rows_of_a_shuffling_stream(tf, monkeypatch, size):
    monkeypatch.setattr(mixing, "BUFFER_BYTES", size)
    rows = tf.data.Dataset.from_tensor_slices((X, Y))

    def held_out(seed):
        source = reading.read(rows.shuffle(300, seed).batch(16)).with_stable_order()
        held = hold_out(source, 0.1, source.labels, "shuffled", None, 0)[1]
        return sources.join(held.chunks())[0]

    assert np.array_equal(held_out(1), held_out(2))


def test_a_weighted_stream_of_unknown_length_trains(tf):
    wrong = np.arange(300) % 5 < 3
    rows = (X, np.where(wrong, (Y + 1) % 3, Y), 1.0 * ~wrong)
    dataset = tf.data.Dataset.from_tensor_slices(rows).filter(lambda *_: True).batch(32)

    assert accuracy(quick(dataset), X, Y) > 0.95


@pytest.mark.parametrize("rows", [(X, Y), (X, np.eye(3)[Y]), (bars()[0], bars()[1])])
def test_a_data_set_of_single_rows_is_told_to_batch(tf, rows):
    with pytest.raises(ValueError, match="batch"):
        hr.train(tf.data.Dataset.from_tensor_slices(rows))


def test_a_dict_of_columns_gives_a_model_that_takes_one(tmp_path):
    named = {"wide": X[:, 1:], "inputs": X[:, 0]}
    few = {key: value[:60] for key, value in named.items()}

    model = quick(Batches(few, Y[:60]), None, named, log_dir=tmp_path)
    model.save(tmp_path / "model.keras")

    found = keras.saving.load_model(tmp_path / "model.keras").predict(named, verbose=0)
    assert np.mean(found.argmax(axis=1) == Y) > 0.95
    with pytest.raises(ValueError, match="inputs that the plan was made for"):
        quick(few, Y[:60], validation_data=({"inputs": X[:, 0]}, Y))


def test_folders_of_pictures(tf, tmp_path):
    x, y = bars(96)
    for number, (picture, label) in enumerate(zip(x, y, strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(picture).save(tmp_path / str(label) / f"{number}.png")
    folder = keras.utils.image_dataset_from_directory(
        tmp_path, color_mode="grayscale", image_size=(12, 12), verbose=False
    )

    assert accuracy(quick(folder), x[..., None], y) > 0.95


def test_folders_of_clips_of_different_lengths(tf, tmp_path):
    x, y = tones()
    for number, (clip, label) in enumerate(zip(x / 32768, y, strict=True)):
        wav = tf.audio.encode_wav(
            clip[: 1000 + 9 * number, None].astype("float32"), 8000
        )
        tf.io.write_file(str(tmp_path / str(label) / f"{number}.wav"), wav)
    folder = keras.utils.audio_dataset_from_directory(
        tmp_path, batch_size=8, verbose=False
    )
    plan = small(hr.plan(folder, sample_rate=8000), epochs=2)

    model = hr.train(folder, plan=plan, verbose=0)

    assert np.array_equal(predict(model, x[..., None]).argmax(axis=1), y)


def test_a_py_dataset_that_draws_anew_each_epoch_loses_no_row():
    class Rotating(Batches):
        def on_epoch_end(self):
            self.arrays = [self.arrays[0] + 10]

    source = reading.read(Rotating(np.arange(10.0)[:, None]), labeled=False)

    assert len(np.unique(next(source.batches(50, seed=0))[0])) == 50


def test_a_rare_class_at_the_end_of_a_stream_is_spread_through_it(tiny_buffer):
    x, y = blobs(3000)[0], np.arange(3000) >= 2940

    batches = reading.read(Batches(x, y)).batches(1000, seed=0)

    assert 8 < next(batches)[1].sum() < 35


def test_rows_shuffled_within_classes_and_augmented_are_not_split(tf):
    zeros, ones = (
        tf.data.Dataset.from_tensor_slices((X[k == Y], Y[k == Y])) for k in (0, 1)
    )
    rows = zeros.shuffle(100).concatenate(ones.shuffle(100)).batch(20)
    noisy = rows.map(lambda x, y: (x + tf.random.normal(tf.shape(x), 0, 0.01), y))

    with pytest.raises(ValueError, match="validation_data"):
        hr.train(noisy)


@pytest.mark.parametrize("times", [1, 5])
def test_a_finite_data_set_has_its_rows_counted_once_whatever_the_steps(tf, times):
    rows = tf.data.Dataset.from_tensor_slices((X, Y)).repeat(times).batch(30)

    assert hr.plan(rows, steps_per_epoch=2 * times).num_examples == 300
