"""Time limits, large data, and each way of passing data."""

import functools
import os
import pathlib
import subprocess
import sys

import harness
import keras
import numpy as np
import pandas as pd
from harness import suite, timed

import hinton_recipes as hr

FAST = {"effort": "fast", "seed": 0, "verbose": 0}
# It takes a core for ten seconds in every twenty.
RIVAL = """import time
while True:
    time.sleep(10); end = time.time() + 10
    while time.time() < end: pass"""


@suite("Data", ("letter", "CricketX", "fashion_mnist"))
def time_limits(folder, name):
    data = folder.load(name)

    def run(limit, rival="pass"):
        options = {"time_limit": limit, "seed": 0, "verbose": 0}
        with subprocess.Popen([sys.executable, "-c", rival]) as other:
            try:
                model, seconds = timed(hr.train, data.x, data.y, **options)
            finally:
                other.kill()
        found = model.predict(data.x_test, 250, verbose=0)
        return {"value": data.error(found), "seconds": seconds}

    quiet = {f"{n} s": functools.partial(run, n) for n in (15, 60, 300)}
    return quiet | {f"{n} s, busy": functools.partial(run, n, RIVAL) for n in (15, 60)}


def table(rows, columns=50, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns), "float32")
    return x, (np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + x[:, 3] / 2 > 0).astype(int)


def _count(name):
    return int(name.split()[0].replace(",", ""))


@suite("Data", ("2,000,000 rows", "200,000 rows", "MNIST as a table"), is_timed=False)
def best_effort(folder, name):
    if name.endswith("rows"):
        data = harness.Data(*table(_count(name)), *table(100_000, seed=1))
    else:
        data = folder.load("mnist")
    options = {"effort": "best", "modality": "table"}
    return {"Best": harness.scored(data.error, harness.predictions, data, **options)}


class Stream(keras.utils.PyDataset):
    """Makes each batch when it is asked for."""

    def __init__(self, make, count):
        super().__init__()
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


def _in_new_process(call, **variables):
    code = f"import budget; print(budget.{call})"
    command, variables = [sys.executable, "-c", code], os.environ | variables
    here = pathlib.Path(__file__).parent
    return float(subprocess.check_output(command, cwd=here, env=variables))


def seconds_to_train(*rows):
    return timed(hr.train, *rows, **FAST)[1]


@suite("A table of", ("256 rows", "5,120 rows", "128,000 rows"))
def interfaces(folder, name):
    import tensorflow as tf

    x, y = table(rows := _count(name))
    frame = pd.DataFrame(x).add_prefix("x")
    batches = [(x[n : n + 128], y[n : n + 128]) for n in range(0, rows, 128)]
    estimator = hr.estimators.RecipeClassifier(effort="fast", random_state=0)
    first_call = functools.partial(
        _in_new_process, f"seconds_to_train(*budget.table({rows}))"
    )
    ways = {
        "Arrays": lambda: seconds_to_train(x, y),
        "DataFrame": lambda: seconds_to_train(frame, y),
        "Estimator": lambda: timed(estimator.fit, frame, y)[1],
        "`tf.data`": lambda: seconds_to_train(
            tf.data.Dataset.from_tensor_slices((x, y)).batch(128)
        ),
        "`PyDataset`": lambda: seconds_to_train(
            Stream(batches.__getitem__, len(batches))
        ),
        "First call": first_call,
        "First call, JAX": lambda: first_call(KERAS_BACKEND="jax"),
    }
    return {way: lambda run=run: {"seconds": run()} for way, run in ways.items()}


def _peak_on_stream(rows):
    hr.train(Stream(lambda n: table(1000, seed=n), rows // 1000), **FAST)
    # `getrusage` would count the parent's memory too.
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 2**20


@suite("A stream of", ("300,000 rows", "3,000,000 rows"), is_timed=False)
def stream_memory(folder, name):
    call = f"_peak_on_stream({_count(name)})"
    return {"Peak memory in GB": lambda: {"value": _in_new_process(call)}}
