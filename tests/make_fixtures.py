"""Stores this version's files, which every later release must open.

Run it for a release that changes a saved format, with `models` or `estimators`.
Never rewrite an old file.
"""

import json
import pathlib
import pickle
import sys

import numpy as np
from cases import KINDS, bars, blobs, every_kind_of_column, predict, small
from own_networks import mlp

import hinton_recipes as hr


def _store(folder, name, model, x, y):
    x, y = x[:4].astype("float32"), y[:4].astype("float32")
    config = json.dumps(model.history.plan.get_config(), separators=(",", ":"))
    with (folder / f"{name}.json").open("x") as file:
        print(config, file=file)
    model.save(folder / f"{name}.keras")
    np.savez_compressed(folder / name, x, y, predict(model, x))


def _trained(x, y, changes=(), **options):
    def tiny(plan):
        plan = small(plan, epochs=1, **dict(changes))
        if plan.own_network:
            return plan
        return plan.replace(units=(8, 8), filters=(4,) * len(plan.filters))

    return hr.train(x, y, plan=tiny, effort="fast", seed=0, verbose=0, **options)


def models(folder):
    for name, make in KINDS.items():
        x, y, options = make()
        changes = {}
        if name == "image":
            options |= {"metrics": ["auc"]}
            changes = {"symmetries": ["mirror"], "cutout": 0.2}
        _store(folder, name, _trained(x, y, changes, **options), x, y)

    x, y = blobs()
    _store(folder, "own_network", _trained(x, y, model=mlp()), x, y)
    _store(folder, "backbone", _trained(x, y, backbone=mlp()), x, y)
    table = every_kind_of_column()
    model = _trained(table, np.array(["apple", "pear"])[table["ripe"] * 1])
    _store(folder, "frame", model, model.encode(table), table["ripe"].to_numpy())
    x, y = bars()
    series = [row[n % 5 :, :2] for n, row in enumerate(x)]
    model = _trained(series, y)
    _store(folder, "unequal_series", model, model.encode(series), y)


def estimators(folder):
    table = every_kind_of_column()
    short = {"units": (8,), "epochs": 2, "learning_rate": 0.02, "random_state": 0}
    classifier = hr.estimators.RecipeClassifier(
        **short, n_networks=2, class_weight={"apple": 2.0}
    )
    names = np.array(["apple", "pear", "plum"])[table["shop"].cat.codes % 3]
    regressor = hr.estimators.RecipeRegressor(**short, n_networks=1)
    amounts = table[["fee", 7]].to_numpy()
    for name, estimator, predicted in (
        ("classifier", classifier.fit(table, names), classifier.predict_proba),
        ("regressor", regressor.fit(table, amounts), regressor.predict),
    ):
        with (folder / f"{name}.pickle").open("xb") as file:
            pickle.dump(estimator, file)
        rows = table[:60]
        inputs = estimator.transform_inputs(rows)
        np.savez_compressed(folder / name, inputs, predicted(rows))


if __name__ == "__main__":
    folder = pathlib.Path(__file__).with_name("fixtures") / hr.__version__
    folder.mkdir(exist_ok=True)
    {"models": models, "estimators": estimators}[sys.argv[1]](folder)
