"""Seconds for every call through every interface, at two sizes ten times apart.

Run it with KERAS_BACKEND=jax too. `memory` needs TensorFlow.
"""

import subprocess
import sys
import tempfile

import harness
import keras
import keras_tuner
import numpy as np
import pandas as pd

import hinton_recipes as hr

BATCH = 64


class Batches(keras.utils.PyDataset):
    def __init__(self, x, y):
        super().__init__()
        self.x, self.y = x, y

    def __len__(self):
        return len(self.x) // BATCH

    def __getitem__(self, index):
        rows = slice(index * BATCH, (index + 1) * BATCH)
        return self.x[rows], self.y[rows]


def _interfaces(x, y):
    yield "arrays", (x, y)
    yield "PyDataset", (Batches(x, y), None)
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        yield "tf.data", (tf.data.Dataset.from_tensor_slices((x, y)).batch(BATCH), None)


def _trial(plan, x, y):
    with tempfile.TemporaryDirectory() as folder:
        space = hr.tuning.RecipeHyperModel(plan)
        tuner = keras_tuner.GridSearch(
            space, "val_loss", max_trials=1, directory=folder
        )
        tuner.search(x, y, verbose=0)


def _calls(plan, x, y):
    """Each training call makes one pass, so that time should follow the rows."""
    model = hr.models.dropout_mlp(plan.input_shape, 2, units=[128] * 3)
    return {
        "plan": lambda: hr.plan(x, y),
        "train": lambda: hr.train(x, y, plan=plan, verbose=0),
        "pretrain": lambda: hr.pretrain(model, x, epochs=1, verbose=0),
        "audit": lambda: hr.audit(model, x, y),
        "repair": lambda: hr.repair(model, x, y, verbose=0),
        "mc_predict": lambda: hr.mc_predict(model, x, samples=4),
    }


def calls(folder):
    for rows in (12_800, 128_000):
        x = np.random.default_rng(0).normal(size=(rows, 80)).astype("float32")
        y = (x[:, 0] * x[:, 1] > 0).astype(int)
        once = {"epochs": 1, "rows_per_epoch": rows // 4096 * 4096, "units": (128,) * 3}
        plan = hr.plan(x, y, effort="fast").replace(**once)
        estimator = hr.estimators.RecipeClassifier(effort="fast", plan_changes=once)
        frame = pd.DataFrame(x).assign(kind=np.array(["a", "b"])[y])
        ways = {name: _calls(plan, *data) for name, data in _interfaces(x, y)}
        ways["others"] = {
            "a trial": lambda: _trial(plan, x, y),  # noqa: B023
            "estimator's fit": lambda: estimator.fit(frame, y),  # noqa: B023
            "its predict": lambda: estimator.predict(frame),  # noqa: B023
        }
        for name, found in ways.items():
            times = (
                f"{call} {harness.timed(run)[1]:.2f}" for call, run in found.items()
            )
            print(f"{rows:,} rows, {name}:", ", ".join(times), flush=True)


STREAM = """
import resource, sys, time, tensorflow as tf, hinton_recipes as hr
rows = int(sys.argv[1])
def batch(n):
    x = tf.random.stateless_normal((250, 400), [n, 0])
    return x, tf.cast(x[:, 0] > 0, "int32")
stream, start = tf.data.Dataset.range(rows // 250).map(batch), time.perf_counter()
plan = hr.plan(stream).replace(
    units=(128,) * 3, pretrain=True, pretrain_steps=rows // 1000, epochs=1,
    rows_per_epoch=rows // 4096 * 4096,
)
hr.train(stream, plan=plan, verbose=0)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"{rows:,} rows: {time.perf_counter() - start:.0f} s, {peak:.2f} GB")
"""


def memory(folder):
    """Plans, pretrains and trains on streams of 160 MB and 1.6 GB."""
    for rows in (100_000, 1_000_000):
        subprocess.run([sys.executable, "-c", STREAM, str(rows)], check=True)


if __name__ == "__main__":
    harness.main(__doc__, calls, memory)
