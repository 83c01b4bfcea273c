"""Stores this version's files, which every later release must open.

Run it for a release that changes a saved format, with `models` or `estimators`.
Never rewrite an old file.
"""

import json
import pathlib
import pickle
import sys

import numpy as np
from cases import KINDS, every_kind_of_column, predict, small

import hinton_recipes as hr


def models(folder):
    for name in ("table", "regression", "image", "audio", "forecast"):
        x, y, planned = KINDS[name]()
        plan = small(hr.plan(x, y, **planned, seed=0), units=(8, 8), epochs=1)
        plan = plan.replace(filters=(4,) * len(plan.filters))
        metrics = ["auc"] if name == "image" else None
        model = hr.train(x, y, plan=plan, metrics=metrics, verbose=0)
        x, y = x[:4].astype("float32"), y[:4].astype("float32")
        model.save(folder / f"{name}.keras")
        np.savez_compressed(folder / name, x, y, predict(model, x))
        (folder / f"{name}.json").write_text(json.dumps(plan.get_config(), indent=1))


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
