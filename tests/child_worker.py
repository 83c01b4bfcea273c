"""One of the two workers of `test_distribution`. Nothing here is seeded."""

import json
import pathlib

import keras
import numpy as np
import tensorflow as tf
from cases import accuracy, bars, blobs, small

import hinton_recipes as hr

first_rows = []


class Witness(keras.metrics.Sum):
    """Counts rows."""

    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(keras.ops.ones_like(y_pred[:, 0]))


def note(weights):
    """Keeps the first batch's sample weights, which tell its rows apart."""
    first_rows[:] = first_rows or weights.tolist()


class Noting(keras.losses.SparseCategoricalCrossentropy):
    def __call__(self, y_true, y_pred, sample_weight=None):
        if tf.is_tensor(sample_weight) and tf.distribute.get_replica_context():
            tf.numpy_function(note, [sample_weight], [])
        return super().__call__(y_true, y_pred, sample_weight)


def main():
    strategy = hr.distribute.get_strategy()
    x, y = blobs(400)
    weights = 1 + np.arange(111) / 1000
    labeled = tf.data.Dataset.from_tensor_slices((x[:111], y[:111], weights))
    labeled = labeled.shuffle(111).batch(16)
    unlabeled = tf.data.Dataset.from_tensor_slices(x).shuffle(400).batch(16)
    with strategy.scope():
        plan = small(hr.plan(labeled, unlabeled=unlabeled), units=(16,), epochs=1)
        options = {"loss": Noting(), "metrics": [Witness(name="rows")], "verbose": 0}
        model = hr.train(labeled, None, unlabeled, plan, log_dir="logs", **options)
        plain = keras.Sequential([keras.Input((6,)), keras.layers.Dense(3, "softmax")])
        plain.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    with strategy.scope():
        pictures, labels = bars(64)  # Of bytes, which workers cannot average.
        timed = small(hr.plan(pictures, labels, modality="table"), epochs=10**4)
        timed = timed.replace(rows_per_epoch=512)
        timed = hr.train(pictures, labels, plan=timed, time_limit=3, verbose=0)
    history = plain.fit(x, y, 200, epochs=2, validation_data=(x, y), verbose=0)
    assert plain.predict(x[:33], verbose=0).shape == (33, 3)
    found = {
        "plan": plan.get_config(),
        "weights": [w.tolist() for w in model.get_weights()],
        "timed_weights": [w.tolist() for w in timed.get_weights()],
        "accuracy": accuracy(model, x, y),
        "val_rows": model.history.history["val_rows"][-1],
        "first_rows": first_rows,
        "plain_weights": [w.tolist() for w in plain.get_weights()],
        "plain_losses": history.history["val_loss"],
    }
    pathlib.Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
