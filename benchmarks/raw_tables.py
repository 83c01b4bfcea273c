"""`hr.train` on tables as people have them, beside default CatBoost and skrub.

Set CATBOOST_PYTHON and SKRUB_PYTHON to the Pythons of environments that have them.
`DATA/tables` holds the files, and an `index.json` with each one's target and task.
"""

import collections
import json
import time

import harness
import numpy as np
import pandas as pd
from sklearn import metrics, model_selection

import hinton_recipes as hr

PEERS = ("catboost", "skrub")


def _tables(folder, genes=False):
    for name, about in json.loads(
        (folder.path / "tables/index.json").read_text()
    ).items():
        if name.endswith("genes") == genes:
            x = pd.read_csv(folder.path / "tables" / f"{name}.csv.gz")
            x = x.drop(columns=about["drop"]).drop_duplicates()
            y = x.pop(about["target"]).to_numpy()
            is_class = about["task"] == "classification"
            yield (
                name,
                x,
                np.unique(y, return_inverse=True)[1] if is_class else y,
                about["task"],
            )


def _split(folder, x, y, task):
    for seed in range(1 + folder.validation):
        test = np.random.default_rng(seed).permutation(len(x)) < len(x) // 4
        data = harness.Data(x[~test], y[~test], x[test], y[test], task)
        x, y = data.x, data.y
    return data


def _loss(data, predictions):
    if data.task == "regression":
        return data.error(predictions)
    return metrics.log_loss(
        data.y_test, predictions, labels=range(predictions.shape[1])
    )


def _ours(data, effort):
    start = time.process_time()
    model = hr.train(data.x, data.y, task=data.task, effort=effort, seed=0, verbose=0)
    seconds = time.process_time() - start
    return model.predict(data.x_test, batch_size=4096, verbose=0), seconds


def _scores(data, efforts, peers=PEERS):
    """Returns each one's loss and CPU seconds."""
    found = {effort: _ours(data, effort) for effort in efforts}
    x, x_test = data.x.to_dict("list"), data.x_test.to_dict("list")
    for peer in peers:
        found[peer] = harness.in_own_environment(peer, x, data.y, x_test, data.task)
    return {who: (_loss(data, run[0]), run[1]) for who, run in found.items() if run}


def _print(name, scores):
    cells = (f"| {who} {a:.4g}, {b:.1f} s" for who, (a, b) in scores.items())
    print(name, *cells, flush=True)


def twelve(folder):
    ratios, seconds = collections.defaultdict(list), collections.Counter()
    for name, x, y, task in _tables(folder):
        # CatBoost cannot fit a table whose one column has no value twice.
        peers = PEERS[x.shape[1] == 1 :]
        scores = _scores(_split(folder, x, y, task), ("standard", "fast"), peers)
        _print(name, scores)
        best = min(
            (scores[peer][0] for peer in PEERS if peer in scores), default=np.nan
        )
        for who, (loss, spent) in scores.items():
            ratios[who].append(loss / best)
            seconds[who] += spent
        if "catboost" in scores:
            ratios["fast, over CatBoost"].append(
                scores["fast"][0] / scores["catboost"][0]
            )
    for who, found in ratios.items():
        print(
            f"{who}: geometric mean {np.exp(np.log(found).mean()):.3f}, median "
            f"{np.median(found):.3f}, worst {max(found):.3f}, within 1% on "
            f"{np.sum(np.array(found) <= 1.01)}; {seconds[who]:.0f} CPU s"
        )


def genes(folder):
    """The usual split, and then four folds, since a test part has only a few rows."""
    for name, x, y, task in _tables(folder, genes=True):
        folds = model_selection.StratifiedKFold(4, shuffle=True, random_state=0)
        splits = [_split(folder, x, y, task)]
        splits += [
            harness.Data(x.iloc[a], y[a], x.iloc[b], y[b]) for a, b in folds.split(x, y)
        ]
        rows = []
        for data in splits:
            scores = _scores(data, ["standard"], ["skrub"])
            shares = np.bincount(data.y) / len(data.y)
            constant = _loss(data, np.tile(shares, (len(data.y_test), 1)))
            rows.append(
                {who: loss for who, (loss, _) in scores.items()}
                | {"constant": constant}
            )
        rows = pd.DataFrame(rows)
        print(
            name,
            rows.iloc[0].round(3).to_dict(),
            rows[1:].mean().round(3).to_dict(),
            flush=True,
        )


def intervals(folder):
    for name, x, y, task in _tables(folder):
        if task == "regression":
            data = _split(folder, x, y, task)
            estimator = hr.estimators.RecipeRegressor(random_state=0).fit(
                data.x, data.y
            )
            low, high = estimator.predict_interval(data.x_test, coverage=0.9).T
            print(
                name,
                f"{np.mean((low <= data.y_test) & (data.y_test <= high)):.1%}",
                flush=True,
            )


def sharp(folder):
    """Synthetic tables of three columns, with sharp edges and no noise."""
    x = pd.DataFrame(
        np.random.default_rng(0).uniform(size=(6000, 3)), columns=list("abc")
    )
    a, b, c = x.to_numpy().T
    angle, radius = np.arctan2(a - 0.5, b - 0.5), np.hypot(a - 0.5, b - 0.5)
    for name, y, task in (
        ("chequers", (a * 6 // 1 + b * 6 // 1) % 2 > 0, "classification"),
        ("spiral", np.sin(2 * angle + 36 * radius) > 0, "classification"),
        ("steps", (a * 7 // 1 % 3) * (b > 0.37) + np.sin(25 * c) / 2, "regression"),
    ):
        _print(name, _scores(_split(folder, x, y * 1, task), ("standard", "best")))


def million(folder):
    """A synthetic table: eight numbers, and categories of 1,000 and 100 levels."""
    rng, rows = np.random.default_rng(0), 1_050_000
    x = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x")
    store, item = rng.integers(0, 1000, rows), rng.integers(0, 100, rows)
    y = rng.normal(size=1000)[store] + rng.normal(size=100)[item] * x["x0"]
    y = (
        y + np.sin(2 * x["x1"] * x["x2"]) + abs(x["x3"]) + rng.normal(0, 0.5, rows)
    ).to_numpy()
    x = x.assign(store=[f"S{n}" for n in store], item=[f"I{n}" for n in item])
    for size in (100_000, 1_000_000):
        data = harness.Data(
            x[:size], y[:size], x[1_000_000:], y[1_000_000:], "regression"
        )
        (predictions, _), seconds = harness.timed(_ours, data, "best")
        harness.report(f"{size:,} rows", data.error(predictions), seconds)


if __name__ == "__main__":
    harness.main(__doc__, twelve, genes, intervals, sharp, million)
