"""What the suites share: their data, their form, and how a run is scored."""

import functools
import os
import pathlib
import pickle
import subprocess
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from sklearn import metrics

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

    def loss(self, predictions):
        """Likewise, with 100 times the log-loss for classes."""
        if self.task == "regression":
            return self.error(predictions)
        classes = range(predictions.shape[1])
        return 100 * metrics.log_loss(self.y_test, predictions, labels=classes)

    def first(self, count):
        return self._replace(x=self.x[:count], y=self.y[:count])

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
    """The data sets. With `validation`, part of the training rows is the test."""

    path: pathlib.Path
    validation: bool

    def arrays(self, name):
        (path,) = (*self.path.glob(f"{name}.npz"), *self.path.glob(f"*/{name}.npz"))
        return np.load(path)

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


class Suite(NamedTuple):
    """One table of the manual: a row for each set, and a column for each way.

    Attributes:
        ways: From a folder and a set's name to a function for each way. That returns a
            cell: a dict with any of `value`, `spread`, `seconds` and `note`.
        heading: Of the first column.
        sets: Their names.
        mean: Makes the last row, if there is one.
        is_timed: Whether its seconds count, so that it needs a quiet machine.
    """

    ways: Callable[[Folder, str], dict[str, Callable[[], dict]]]
    heading: str
    sets: Iterable[str]
    mean: Callable[[list[float]], float] | None = None
    is_timed: bool = True

    @property
    def name(self):
        return self.ways.__name__


def suite(*args, **kwargs):
    """Makes a function the `ways` of a `Suite`."""
    return lambda ways: Suite(ways, *args, **kwargs)


def timed(function, *args, **kwargs):
    """Returns what `function` returns, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def predictions(data, unlabeled=None, seed=0, **options):
    """Trains on `data`, and returns our predictions for its test rows."""
    options |= {"task": data.task, "seed": seed, "verbose": 0}
    model = hr.train(data.x, data.y, unlabeled, **options)
    return model.predict(data.x_test, batch_size=250, verbose=0)


def scored(score, predict, *args, **kwargs):
    """Returns the way that times `predict`, and scores what it returns."""

    def way():
        found, seconds = timed(predict, *args, **kwargs)
        return {"value": score(found), "seconds": seconds}

    return way


def efforts(data, score=None, **options):
    """Returns our two usual ways."""
    score = score or data.error
    return {
        effort.title(): scored(score, predictions, data, effort=effort, **options)
        for effort in ("standard", "fast")
    }


@functools.cache
def _peers():
    command = [os.environ["PEERS_PYTHON"], pathlib.Path(__file__).with_name("peers.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def peer(score, name, *arguments):
    """Returns the way that runs a function of `peers.py`, in their environment."""

    def way():
        pickle.dump((name, arguments), _peers().stdin)
        _peers().stdin.flush()
        found, seconds = pickle.load(_peers().stdout)
        return {"value": score(found), "seconds": seconds}

    return way


def mean_and_spread(values):
    return {"value": np.mean(values), "spread": np.std(values, ddof=1)}
