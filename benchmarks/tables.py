"""Tables, beside CatBoost and skrub.

`DATA/tables` holds the raw ones, and an `index.json` with each one's target and task.
"""

import json
from statistics import geometric_mean

import harness
import numpy as np
import pandas as pd
from harness import Data, suite
from sklearn import model_selection

import hinton_recipes as hr

RAW_CLASSES = (
    *("credit_g", "telco_churn", "bank_marketing", "amazon_access", "caravan"),
    *("credit_default", "app_reviews"),
)
RAW_REGRESSIONS = (
    *("ames_housing", "bike_sharing", "insurance_charges", "employee_salaries"),
    "doctor_visits",
)
CLEAN = (
    *("letter", "magic", "mammography", "pendigits", "spambase", "splice_dna"),
    *harness.REGRESSIONS,
)


def _read(folder, name):
    about = json.loads((folder.path / "tables/index.json").read_text())[name]
    x = pd.read_csv(folder.path / "tables" / f"{name}.csv.gz")
    x = x.drop(columns=about["drop"]).drop_duplicates()
    y = x.pop(about["target"]).to_numpy()
    if about["task"] == "classification":
        y = np.unique(y, return_inverse=True)[1]
    return x, y, about["task"]


def _split(folder, x, y, task):
    for seed in range(1 + folder.validation):
        test = np.random.default_rng(seed).permutation(len(x)) < len(x) // 4
        data = Data(x[~test], y[~test], x[test], y[test], task)
        x, y = data.x, data.y
    return data


def _ways(data, score):
    # Lists, since the peers may have another version of pandas.
    x, x_test = data.x.to_dict("list"), data.x_test.to_dict("list")
    return harness.efforts(data, score) | {
        peer: harness.peer(score, peer.lower(), x, data.y, x_test, data.task)
        for peer in ("CatBoost", "skrub")
    }


@suite("Table", RAW_CLASSES + RAW_REGRESSIONS, geometric_mean)
def raw_tables(folder, name):
    data = _split(folder, *_read(folder, name))
    return _ways(data, data.loss)


@suite("Table", CLEAN, geometric_mean)
def clean_tables(folder, name):
    data = folder.load(name)
    x, x_test = (pd.DataFrame(x).add_prefix("x") for x in (data.x, data.x_test))
    return _ways(data._replace(x=x, x_test=x_test), data.error)


def _sharp(name):
    """Returns a synthetic table of three columns, with sharp edges and no noise."""
    a, b, c = np.random.default_rng(0).uniform(size=(6000, 3)).T
    angle, radius = np.arctan2(a - 0.5, b - 0.5), np.hypot(a - 0.5, b - 0.5)
    y = {
        "chequers": (a * 6 // 1 + b * 6 // 1) % 2 > 0,
        "spiral": np.sin(2 * angle + 36 * radius) > 0,
        "steps": (a * 7 // 1 % 3) * (b > 0.37) + np.sin(25 * c) / 2,
    }[name]
    task = "classification" if y.dtype == bool else "regression"
    return pd.DataFrame({"a": a, "b": b, "c": c}), y * 1, task


@suite(
    "Table",
    ("tissue_genes", "colon_genes", "chequers", "spiral", "steps"),
    is_timed=False,
)
def unusual_tables(folder, name):
    if name.endswith("genes"):  # One test part would have only a few rows.
        x, y, task = _read(folder, name)
        if folder.validation:
            x, y, *_ = _split(folder._replace(validation=False), x, y, task)
        folds = model_selection.StratifiedKFold(4, shuffle=True, random_state=0)
        splits = [Data(x.iloc[a], y[a], x.iloc[b], y[b]) for a, b in folds.split(x, y)]
    else:
        splits = [_split(folder, *_sharp(name))]

    def way(who):
        cells = (_ways(data, data.loss)[who] for data in splits)
        return lambda: {"value": np.mean([cell()["value"] for cell in cells])}

    return {who: way(who) for who in ("Standard", "skrub")}


@suite("Table", RAW_REGRESSIONS, is_timed=False)
def intervals(folder, name):
    data = _split(folder, *_read(folder, name))

    def coverage():
        estimator = hr.estimators.RecipeRegressor(random_state=0).fit(data.x, data.y)
        low, high = estimator.predict_interval(data.x_test, coverage=0.9).T
        return {"value": 100 * np.mean((low <= data.y_test) & (data.y_test <= high))}

    return {"Test rows inside a 90% interval": coverage}
