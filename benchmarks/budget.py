"""Time limits, large data and data sets."""

import os
import pathlib
import subprocess
import sys

import harness
import keras
import numpy as np
from harness import timed

import hinton_recipes as hr

LIMITED = ("letter", "series/CricketX", "fashion_mnist")


def _limits(folder, limits):
    for name in folder.chosen(LIMITED):
        data = folder.load(name)
        for limit in limits:
            options = {"time_limit": limit, "seed": 0, "verbose": 0}
            model, seconds = timed(hr.train, data.x, data.y, **options)
            error = data.error(model.predict(data.x_test, 250, verbose=0))
            note = f"{seconds - limit:+.1f} s, effort {model.history.plan.effort}"
            harness.report(f"{name}, limit {limit} s", error, seconds, note)


def limits(folder):
    _limits(folder, (15, 60, 300))


def limits_slowed(folder):
    """Another process takes the same cores for ten seconds in every twenty."""
    code = """import time
while True:
    time.sleep(10); end = time.time() + 10
    while time.time() < end: pass"""
    with subprocess.Popen([sys.executable, "-c", code]) as other:
        try:
            _limits(folder, (15, 60))
        finally:
            other.kill()


def table(rows, columns=50, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns), "float32")
    return x, (np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + x[:, 3] / 2 > 0).astype(int)


def two_million(folder):
    for rows in (200_000, 2_000_000):
        data = harness.Data(*table(rows), *table(100_000, seed=1))
        harness.score(f"{rows:,} rows of 50 columns", data, effort="best")


class Stream(keras.utils.PyDataset):
    """Makes each batch when it is asked for."""

    def __init__(self, make, count):
        super().__init__()
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


def data_sets(folder):
    import tensorflow as tf

    options = {"modality": "table", "effort": "fast", "seed": 0, "verbose": 0}
    hr.train(*table(200), **options)  # The first call imports and warms up.
    for name in ("letter", "mnist"):
        x, y, *_ = folder.load(name)
        batches = [(x[n : n + 128], y[n : n + 128]) for n in range(0, len(x), 128)]
        arrays = timed(hr.train, x, y, **options)[1]
        for kind, rows in (
            ("tf.data", tf.data.Dataset.from_tensor_slices((x, y)).batch(128)),
            ("PyDataset", Stream(batches.__getitem__, len(batches))),
        ):
            seconds = timed(hr.train, rows, **options)[1]
            print(f"{name}, {kind}: {seconds:.1f} s against {arrays:.1f}", flush=True)


def _in_new_process(call, **variables):
    code = f"import budget; print(budget.{call})"
    here = os.path.dirname(os.path.abspath(__file__))
    command, variables = [sys.executable, "-c", code], os.environ | variables
    return float(subprocess.check_output(command, cwd=here, env=variables))


def _first_call(rows):
    return timed(hr.train, *table(rows, 10), effort="fast", verbose=0)[1]


def first_call(folder):
    for rows in (150, 5000):
        for backend in ("tensorflow", "jax"):
            seconds = _in_new_process(f"_first_call({rows})", KERAS_BACKEND=backend)
            print(f"{rows} rows, {backend}: {seconds:.1f} s", flush=True)


def _peak_on_stream(batches):
    hr.train(Stream(lambda n: table(1000, seed=n), batches), effort="fast", verbose=0)
    # `getrusage` would count the parent's memory too.
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 2**20


def stream_memory(folder):
    for batches in (300, 3000):
        peak = _in_new_process(f"_peak_on_stream({batches})")
        print(f"{batches * 1000:,} rows: {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    harness.main(
        __doc__,
        *(limits, limits_slowed, two_million, data_sets, first_call, stream_memory),
    )
