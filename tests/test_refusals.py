"""Bad input is refused, with its cause, before a model is built."""

import keras
import numpy as np
import pytest
from cases import Batches, blobs, tones

import hinton_recipes as hr

X, Y = blobs(60)
PLAN = hr.plan(X, Y)
FAR = X.astype("float64") + 1.7e9

CASES = {
    "no values": {"x": X[:0], "y": Y[:0]},
    "same number of rows": {"x": X, "y": Y[:-1]},
    "no labels": {"x": X},
    "infinities": {"x": X + np.inf, "y": Y},
    "missing or infinite": {"x": X, "y": np.where(Y == 1, np.nan, Y)},
    "two or more classes": {"x": X, "y": Y * 0},
    "unlabeled=": {"x": X, "y": Y - 1},
    "must be below": {"x": X, "y": np.r_[Y[1:], 2_000_000_000]},
    "holds 'a'": {"x": X, "y": np.array(["a", "b", "c"])[Y], "task": "regression"},
    "no empty cells": {"x": X, "y": np.array(["a", "b", ""])[Y]},
    "one shape": {"x": [[1, 2], [3]], "y": [0, 1]},
    "row of `unlabeled`": {"x": X, "y": Y, "unlabeled": X[:, :2]},
    "row of `validation_data`": {"x": X, "y": Y, "validation_data": (X[:, :2], Y)},
    "classes 0 to 2": {"x": X, "y": Y, "validation_data": (X, Y + 1)},
    "row of `x`": {"x": X[:, :2], "y": Y, "plan": PLAN},
    "already fixes": {"x": X, "y": Y, "plan": PLAN, "effort": "fast"},
    "`effort` must be": {"x": X, "y": Y, "effort": "quick"},
    "one key for each class": {"x": X, "y": Y, "class_weight": {"0": 1, "1": 2}},
    "non-negative": {"x": X, "y": Y, "sample_weight": -np.ones(60)},
    "above zero": {"x": X, "y": Y, "sample_weight": np.zeros(60)},
    "leave out `y`": {"x": Batches(X, Y), "y": Y},
    "two or more groups": {"x": X, "y": Y, "groups": np.zeros(60)},
    "`groups=` again": {"x": X, "y": Y, "plan": hr.plan(X, Y, groups=np.arange(60))},
    "needs `sample_rate=`": {"x": X, "y": Y, "modality": "audio"},
    "look like audio": dict(zip("xy", tones(samples=4000), strict=True)),
    "swing about zero": {"x": tones(samples=4000)[0] / 32768, "y": tones()[1]},
    "channel 2 has a mean of -1699999999": {
        "x": Batches(X - [0, 0, 1.7e9, 0, 0, 0], Y)
    },
    "`time_limit` must be": {"x": X, "y": Y, "time_limit": True},
    "how `x` varies": {"x": FAR[..., None], "y": Y, "modality": "series"},
    "lose how `x`": {"x": [FAR[n % 9 :, :2] for n in range(60)], "y": Y},
    "how `y` varies": {"x": Batches(X, FAR[:, 0])},
    "needs one-hot": {"x": X, "y": Y, "metrics": ["AUC"]},
    "channels-first": {"x": np.ones((60, 3, 16, 16)), "y": Y},
    "from_logits": {
        "x": X,
        "y": Y,
        "loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    },
    "one column for each class": {"x": X, "y": Y > 0, "loss": "binary_crossentropy"},
}


@pytest.mark.parametrize("message", CASES)
def test_train_refuses(message, monkeypatch):
    monkeypatch.delattr(hr.models.from_plan, "network")

    with pytest.raises(ValueError, match=message):
        hr.train(**CASES[message])


def test_an_offset_that_float32_can_hold_or_a_constant_with_rounding_is_taken():
    x = np.stack([X + np.float64(1e5), 1e5 + 1e-11 * X.astype("float64")], axis=-1)
    x[:, 0, 0] = 1e5 + X[:, 0] / 1000  # A common start.

    assert hr.plan(x, Y, modality="series").input_shape == (6, 2)
