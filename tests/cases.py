"""Small data whose answers are known by construction, and quick ways to train."""

import dataclasses
import os
import subprocess
import sys

import keras
import numpy as np
import pandas as pd

import hinton_recipes as hr
from hinton_recipes.data import splitting

IS_OLD_KERAS = tuple(map(int, keras.__version__.split(".")[:2])) < (3, 16)


def blobs(rows=300, classes=3, columns=6, spread=0.5, seed=0):
    """Class `k` is high in column `k`."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    x = rng.normal(0, spread, (rows, columns)) + 3 * np.eye(columns)[y]
    return x.astype("float32"), y


def bars(rows=192, size=12, seed=0):
    """Grey uint8 images of one thick bar: horizontal for 0, vertical for 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    x = rng.integers(0, 30, (rows, size, size)).astype("uint8")
    for image, label, start in zip(x, y, rng.integers(0, size - 2, rows), strict=True):
        (image.T if label else image)[start : start + 3] = 255
    return x, y


def tones(rows=64, samples=1600, seed=0):
    """Int16 clips at 8 kHz: near 400 Hz for 0, near 1,500 Hz for 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    pitch = np.where(y, 1500, 400) * rng.uniform(0.9, 1.1, rows)
    waves = np.sin(2 * np.pi * pitch[:, None] * np.arange(samples) / 8000)
    return (waves * rng.uniform(2000, 20000, (rows, 1))).astype("int16"), y


def fruit(rows=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": rng.integers(0, 4000, rows) / 4,
            "colour": rng.choice(["red", "green", "blue"], rows),
            "ripe": rng.random(rows) < 0.5,
            "picked": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )


def every_kind_of_column(rows=1200):
    """The table that the stored estimators were fitted on. It must never change."""
    n = np.arange(rows)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(n * 7 % 900, "D")
    colours = np.array(["red", "Green", "blue ", None], object)[n % 4]
    colours[:2] = "mauve", "teal"
    return pd.DataFrame(
        {
            "size": np.where(n % 9, n * 37 % 101 / 4, np.nan),
            "count": pd.array([k % 7 or None for k in range(rows)], "Int64"),
            "ripe": n % 3 == 0,
            "wait": pd.to_timedelta(n % 50, "min"),
            "price": [f"${k % 83}.50" for k in n],
            "weight": [f"{k % 61} kg" for k in n],
            "rooms": [str(k % 40) if k % 11 else "40+" for k in n],
            "fee": np.where(n % 5, 0, 7.5 * (1 + n // 5 % 12)),
            "at": 1.7e9 + n % 200,
            "picked": days,
            "sold": days[::-1].strftime("%B %d, %Y"),
            "colour": colours,
            "shop": pd.Categorical(n % 6),
            "note": [f"Lot {k}, as seen" for k in n],
            "FruitId": n,
            7: n % 13 / 2,
        }
    )


def _with_gaps():
    x, y = blobs()
    x[::7, 0] = np.nan
    return x, y


def _walks():
    walks = np.random.default_rng(0).normal(size=(99, 9, 2)).cumsum(axis=1)
    return walks[:, :-1], walks[:, -1]


# For each kind of model that we build: inputs, labels and arguments of `hr.plan`.
KINDS = {
    "table": lambda: (*_with_gaps(), {}),
    "multilabel": lambda: (blobs()[0], blobs()[0][:, :4] > 0, {}),
    "regression": lambda: (blobs()[0], blobs()[0][:, 1:3] * 1e5, {}),
    "image": lambda: (*bars(), {}),
    "video": lambda: (np.stack([bars(64)[0]] * 3, 1)[..., None], bars(64)[1], {}),
    "series": lambda: (*bars(), {"modality": "series"}),
    "audio": lambda: (*tones(), {"sample_rate": 8000}),
    "forecast": lambda: (*_walks(), {}),
}


def small(plan, **changes):
    """Returns `plan` with a short run, and few layers, since tracing each is slow."""
    network = {
        "units": (32,),
        "filters": (8,) * bool(plan.filters),
        "convolutions": 1,
        "folds": min(plan.folds, 2),
    }
    if plan.modality == "image" and not plan.pretrained:
        network |= {"stem": plan.stem and 8, "symmetries": (), "global_pooling": False}
    if plan.readouts and not plan.pretrained:
        network["readouts"] = dataclasses.replace(plan.readouts, width=64)
    tiny = ({} if plan.own_network else network) | {
        "epochs": 4,
        "rows_per_epoch": 1024,
        "batch_size": 32,
        "unlabeled_batch_size": 32,
        "pretrain_steps": 16,
        "trial_steps": 0,
        "learning_rate": 0.01,
    }
    return plan.replace(**tiny | changes)


def hold_out(source, *args, **kwargs):
    held = splitting.held_out_rows(*args, **kwargs)
    return source.split(held) if held.any() else (source, None)


def quick(x, y=None, unlabeled=None, *, planned=None, changes=None, **kwargs):
    """Trains the small version of the default plan."""
    plan = small(hr.plan(x, y, unlabeled, **planned or {}), **changes or {})
    return hr.train(x, y, unlabeled, plan, **{"verbose": 0} | kwargs)


def predict(model, x):
    return keras.ops.convert_to_numpy(model(np.asarray(x, "float32")))


def accuracy(model, x, y):
    return np.mean(predict(model, x).argmax(axis=1) == y)


def same_weights(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def run_python(*arguments, cwd=None, **environment):
    """Runs Python in a fresh process, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


class Batches(keras.utils.PyDataset):
    def __init__(self, *arrays, size=32):
        super().__init__()
        self.arrays, self.size = arrays, size

    def __len__(self):
        return -(-len(keras.tree.flatten(self.arrays)[0]) // self.size)

    def __getitem__(self, index):
        rows = slice(index * self.size, (index + 1) * self.size)
        return keras.tree.map_structure(lambda array: array[rows], self.arrays)
