"""Loads benchmark data, and runs named cases from the command line."""

import argparse
import os
import pathlib
import pickle
import resource
import subprocess
import tempfile
import time
from typing import NamedTuple

import numpy as np

import hinton_recipes as hr

REGRESSIONS = ("california_housing", "concrete", "wine_quality_white")


class Data(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    task: str = "classification"

    def error(self, predictions):
        """Percent wrong, or 100 times the RMSE over the target's deviation."""
        if self.task == "classification":
            return 100 * np.mean(predictions.argmax(axis=1) != self.y_test)
        squares = np.square(predictions.ravel() - self.y_test)
        return 100 * np.sqrt(squares.mean()) / self.y_test.std()

    def few_labels(self, count, seed):
        """Returns the data with a class-balanced draw of labels, and the other rows."""
        rng, classes = np.random.default_rng(seed), np.unique(self.y)
        drawn = np.concatenate(
            [
                rng.choice(np.flatnonzero(self.y == k), count // len(classes), False)
                for k in classes
            ]
        )
        rest = np.delete(self.x, drawn, axis=0)
        return self._replace(x=self.x[drawn], y=self.y[drawn]), rest


class Folder(NamedTuple):
    path: pathlib.Path
    validation: bool
    only: list | None = None

    def chosen(self, names):
        """Returns those of a suite's sets that `--only` names, or else all."""
        return [name for name in names if not self.only or name in self.only]

    def arrays(self, name):
        return np.load(self.path / f"{name}.npz")

    def load(self, name):
        file = self.arrays(name)
        task = "regression" if name in REGRESSIONS else "classification"
        keys = "x_train", "y_train", "x_test", "y_test"
        return self.parts(*map(file.get, keys), task)

    def parts(self, x, y, x_test, y_test, task="classification"):
        if not self.validation:
            return Data(x, y, x_test, y_test, task)
        order = np.random.default_rng(1).permutation(len(x))
        held, kept = np.split(order, [min(10_000, len(x) // 5)])
        return Data(x[kept], y[kept], x[held], y[held], task)


def timed(function, *args, **kwargs):
    """Returns what `function` returns, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def in_own_environment(peer, *arguments):
    """Runs `peers.py` under the Python that the variable `<PEER>_PYTHON` names.

    It returns the peer's predictions and seconds, or `None` if that is not set.
    """
    if (python := os.environ.get(f"{peer.upper()}_PYTHON")) is None:
        return None
    script = pathlib.Path(__file__).with_name("peers.py")
    with tempfile.TemporaryDirectory() as folder:
        exchange = pathlib.Path(folder, "exchange.pickle")
        exchange.write_bytes(pickle.dumps(arguments))
        command = [python, script, peer, exchange]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return pickle.loads(exchange.read_bytes())


def ours(data, unlabeled=None, seed=0, **planned):
    """Returns our test predictions, and the seconds to plan and train."""
    start = time.perf_counter()
    model = hr.train(
        data.x, data.y, unlabeled, verbose=0, task=data.task, seed=seed, **planned
    )
    seconds = time.perf_counter() - start
    return model.predict(data.x_test, batch_size=250, verbose=0), seconds


def report(label, error, seconds, note=""):
    print(f"{label:<44}{error:7.2f}{seconds:7.0f} s  {note}", flush=True)


def score(label, data, note="", **arguments):
    """Trains on `data`, prints the error and the time, and returns the error."""
    predictions, seconds = ours(data, **arguments)
    report(label, data.error(predictions), seconds, note)
    return data.error(predictions)


def main(description, *cases):
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=pathlib.Path, help="the folder of .npz files")
    parser.add_argument("cases", nargs="+", choices=by_name)
    parser.add_argument(
        "--validation", action="store_true", help="score on part of the training rows"
    )
    parser.add_argument("--only", nargs="+", help="some of a suite's sets")
    arguments = parser.parse_args()
    for name in arguments.cases:
        by_name[name](Folder(arguments.data, arguments.validation, arguments.only))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Peak memory: {peak:.2f} GB")
