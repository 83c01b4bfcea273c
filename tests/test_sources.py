import itertools

import numpy as np
import pandas as pd
import pytest
from cases import Batches, hold_out

import hinton_recipes as hr
from hinton_recipes.data import reading, sources, splitting
from hinton_recipes.data.streaming import mixing
from hinton_recipes.training import run_data

X = np.arange(100.0)[:, None]
Y = (np.arange(100) >= 80).astype(int)


@pytest.fixture(autouse=True)
def too_large_for_memory(monkeypatch):
    monkeypatch.setattr(mixing, "BUFFER_BYTES", 1000)
    monkeypatch.setattr(sources, "_CHUNK_BYTES", 128)


@pytest.fixture(params=["arrays", "stream"])
def source(request):
    rows = (X, Y) if request.param == "arrays" else (Batches(X, Y),)
    return reading.read(*rows).with_stable_order()


def ids(chunks):
    return sources.join(chunks)[0][:, 0].astype(int).tolist()


def test_each_pass_has_every_row_once_in_a_new_order(source):
    seen = ids(itertools.islice(source.batches(25, seed=0), 8))

    assert sorted(seen[:100]) == sorted(seen[100:]) == list(range(100))
    assert seen[:100] != seen[100:]


def test_the_seed_decides_the_order(source):
    first, again, other = (ids([next(source.batches(25, seed))]) for seed in (0, 0, 1))

    assert first == again != other


def test_a_batch_larger_than_the_data_is_filled(source):
    x, y = next(source.batches(256, seed=0))

    assert len(x) == 256
    assert np.array_equal(x[:, 0] >= 80, y)


def test_a_split_of_sorted_rows_is_stratified_and_loses_none(source):
    kept, held = hold_out(source, 0.2, Y, "shuffled", None, seed=0)

    assert np.bincount(held.labels).tolist() == [16, 4]
    assert sorted(ids(kept.chunks()) + ids(held.chunks())) == list(range(100))


def test_an_ordered_split_holds_out_the_last_rows(source):
    _, held = hold_out(source, 0.1, Y * 0, "ordered", None, seed=0)

    assert ids(held.chunks()) == list(range(90, 100))


def test_no_group_is_on_both_sides(source):
    groups = np.arange(100) % 7

    kept, held = hold_out(source, 0.3, Y, "groups", groups, seed=0)

    assert held.num_rows
    assert not set(groups[ids(kept.chunks())]) & set(groups[ids(held.chunks())])


def test_outputs_past_the_budget_are_recomputed_with_the_same_result(source):
    stored = source.map(np.negative)
    source.storable_bytes = 100
    lazy = source.map(np.negative)

    assert (type(stored), type(lazy)) == (sources.Arrays, sources.Mapped)
    assert ids(lazy.chunks()) == ids(stored.chunks())


def changing(tf, shuffle, augment):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y))
    dataset = dataset.shuffle(100) if shuffle else dataset
    noise = (lambda x: x + tf.random.uniform((), 0, 0.5, "float64")) if augment else abs
    return reading.read(
        dataset.map(lambda x, y: (noise(x), y)).batch(16)
    ).with_stable_order()


@pytest.mark.parametrize(("shuffle", "augment"), [(True, False), (False, True)])
def test_held_out_rows_never_return_in_a_data_set_that_changes(tf, shuffle, augment):
    source = changing(tf, shuffle, augment)

    kept, held = hold_out(source, 0.2, source.labels, "shuffled", None, 0)

    assert np.bincount(held.labels).tolist() == [16, 4]
    for _ in range(2):
        assert sorted(ids(kept.chunks()) + ids(held.chunks())) == list(range(100))


def test_splits_that_would_leak_are_refused(tf):
    with pytest.raises(ValueError, match="validation_data"):
        hold_out(changing(tf, True, True), 0.2, Y, "shuffled", None, 0)
    with pytest.raises(ValueError, match="fixed order"):
        hr.train(
            tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(100).batch(16),
            split="ordered",
        )
    with pytest.raises(ValueError, match="fixed order"):
        splitting.check_groups(Y, changing(tf, True, False), None)


def test_a_data_frames_columns_are_matched_by_name():
    x = pd.DataFrame({"a": [1, 2], "b": [3, 4]})

    assert run_data.read(x, [0, 1], x[["b", "a"]]).unlabeled.first[0].tolist() == [
        [1, 3]
    ]
    with pytest.raises(ValueError, match="columns of `x`"):
        run_data.read(x, [0, 1], x.rename(columns=str.upper))
