"""One table of inputs, against every public call that takes data."""

import resource
import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
from cases import blobs, predict, same_weights, small
from scipy import sparse

import hinton_recipes as hr

Y = blobs(60)[1]
# Zeros and ones, which every dtype holds exactly.
X = (blobs(60, spread=1.5)[0] > 1).astype("float32")


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def network():
    model = hr.models.dropout_mlp((6,), 3, units=[8, 8, 8], seed=0, name="mine")
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def short(plan):
    return small(plan, units=(8,), epochs=1, rows_per_epoch=64)


def trained(x, y):
    return predict(hr.train(x, y, plan=short(hr.plan(x, y)), seed=0, verbose=0), X)


def pretrained(x, y):
    model = network()
    hr.pretrain(model, x, ["hidden_1"], 1, 0, steps_per_epoch=2, seed=0)
    return model.get_weights()[0]


def monitored(x, y):
    callback, logs = hr.callbacks.NetworkMonitor(x, y), {}
    callback.set_model(network())
    callback.set_params({})
    callback.on_train_begin()
    callback.on_epoch_end(0, logs)
    return list(logs.values())


def estimated(x, y):
    changes = {"rows_per_epoch": 64, "members": (), "validation_fraction": 0}
    options = {"units": (8,), "epochs": 1, "plan_changes": changes, "random_state": 0}
    return hr.estimators.RecipeClassifier(**options).fit(x, y).predict_proba(x)


def planned(x, y):
    # A DataFrame's plan also holds its columns' names.
    left_out = dict.fromkeys(("encoding", "reasons", "format_version"))
    return str(hr.plan(x, y, x).get_config() | left_out)


CALLS = {
    "plan": planned,
    "train": trained,
    "pretrain": pretrained,
    "audit": lambda x, y: str(hr.audit(network(), x, y)),
    "repair": lambda x, y: hr.repair(network(), x, y, 0, seed=0).get_weights()[0],
    "monitor": monitored,
    "mc_predict": lambda x, y: hr.mc_predict(network(), x, 2, seed=0)[0],
    "estimator": estimated,
}
INDEX = np.random.default_rng(0).permutation(60)
ALIKE = {
    "lists": (X.tolist(), Y.tolist()),
    "float64, whole floats": (X.astype("float64"), Y.astype("float64")),
    "float16, a column": (X.astype("float16"), Y[:, None]),
    "integers": (X.astype("int64"), Y.astype("uint8")),
    "booleans, read-only": (read_only(X.astype(bool)), read_only(Y)),
    "a shuffled index": (pd.DataFrame(X, INDEX), pd.Series(Y, INDEX)),
    "tensors": (keras.ops.convert_to_tensor(X), keras.ops.convert_to_tensor(Y)),
    "Fortran order": (np.asfortranarray(X), Y),
}


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize("name", CALLS)
def test_data_as_people_hold_it_gives_the_clean_result(name):
    clean = CALLS[name](X, Y)

    different = [
        form for form in ALIKE if not np.array_equal(CALLS[name](*ALIKE[form]), clean)
    ]

    assert not different


def test_one_hot_labels_give_the_same_model():
    np.testing.assert_allclose(trained(X, np.eye(3)[Y]), trained(X, Y), atol=1e-6)


def with_column(values):
    return np.column_stack([blobs(60)[0], np.broadcast_to(values, 60)])


AWKWARD = {
    "sorted by class": (blobs(60)[0][np.argsort(Y)], np.sort(Y)),
    "labels from 1": (blobs(60)[0], Y + 1),
    "a constant column": (with_column(7.0), Y),
    "an empty column": (with_column(np.nan), Y),
    "a huge column": (with_column(1e12 * (1 + Y)), Y),
    "one feature": (Y[:, None] + 0.0, Y),
    "a class of one": (blobs(60)[0], np.r_[3, Y[1:]]),
    "fewer rows than a batch": blobs(9),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_is_learned(name):
    x, y = AWKWARD[name]

    model = hr.train(x, y, plan=small(hr.plan(x, y), epochs=2), verbose=0)

    assert np.isfinite(predict(model, x)).all()
    assert np.mean(predict(model, x).argmax(axis=1) == y) > 0.9


BAD_INPUTS = {
    "no values": X[:0],
    "infinities": np.where(X, np.inf, X),
    "toarray": sparse.csr_matrix(X),
    "must hold numbers": X.astype(str)[:, :, None],
    "one shape": [*X.tolist()[1:], [1.0]],
}
KERAS_CALLS = {name: call for name, call in CALLS.items() if name != "estimator"} | {
    "compare": lambda x, y: hr.compare(x, y, X)
}


@pytest.mark.parametrize("name", KERAS_CALLS)
@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_inputs_are_refused_before_any_training(name, message, monkeypatch):
    monkeypatch.delattr(hr.backend.fit_adapter, "fit")
    x = BAD_INPUTS[message]

    with pytest.raises(ValueError, match=message):
        KERAS_CALLS[name](x, Y[: np.shape(x)[0]] if message == "no values" else Y)


@pytest.mark.parametrize("name", ["plan", "compare", "audit", "repair", "monitor"])
@pytest.mark.parametrize(
    ("message", "y"),
    [
        ("same number of rows", Y[1:]),
        ("missing", np.where(Y, Y, np.nan)),
        ("0 or more", Y - 1),
    ],
)
def test_bad_labels_are_refused(name, message, y):
    with pytest.raises(ValueError, match=message):
        KERAS_CALLS[name](X, y)


@pytest.mark.parametrize("y", [Y + 1, np.eye(3)[Y]])
@pytest.mark.contract
def test_labels_that_do_not_fit_the_compiled_loss_are_named(y):
    with pytest.raises(ValueError, match="compiled loss"):
        hr.audit(network(), X, y)


@pytest.mark.parametrize("call", [hr.pretrain, hr.audit, hr.repair, hr.mc_predict])
def test_an_unbuilt_model_is_refused(call):
    with pytest.raises(ValueError, match="not built"):
        call(keras.Sequential([keras.layers.Dense(2)] * 2), X)


TOO_LARGE = {
    "must be below": lambda: hr.train(X, np.r_[Y[1:], 2_000_000_000]),
    "parameters. Received": lambda: hr.build(hr.plan(X, Y).replace(units=[10**6] * 3)),
    "fewer `units`": lambda: hr.models.dropout_mlp((6,), 2_000_000_000),
}


@pytest.mark.parametrize("message", TOO_LARGE)
def test_what_is_past_a_limit_is_refused_without_allocating(message):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    tracemalloc.start()

    with pytest.raises(ValueError, match=message):
        TOO_LARGE[message]()

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.2 * before


def test_no_call_writes_a_file_or_changes_its_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = X.copy(), Y.copy()

    for call in CALLS.values():
        call(x, y)

    assert same_weights((x, y), (X, Y))
    assert not list(tmp_path.iterdir())
