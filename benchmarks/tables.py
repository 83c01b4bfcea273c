"""Our estimators beside the usual tools, all at their defaults.

Set REALMLP_PYTHON to the Python of an environment with `pytabkit` to include it.
"""

import collections

import harness
import numpy as np
import pandas as pd
from sklearn import compose, ensemble, metrics, neural_network, pipeline, preprocessing

import hinton_recipes as hr

TABLES = (
    *("letter", "magic", "mammography", "pendigits", "spambase", "splice_dna"),
    *(*harness.REGRESSIONS, "adult"),
)


def _load(folder, name):
    if name != "adult":
        data = folder.load(name)
        x, x_test = (pd.DataFrame(x).add_prefix("x") for x in (data.x, data.x_test))
        return data._replace(x=x, x_test=x_test)
    parts = []
    for part in ("train", "test"):
        path = folder.path / "csv" / f"adult_{part}.csv.gz"
        frame = pd.read_csv(path, skipinitialspace=True)
        parts += [frame, frame.pop("income").str.startswith(">").to_numpy(int)]
    if folder.validation:
        parts = [parts[0][:-8000], parts[1][:-8000], parts[0][-8000:], parts[1][-8000:]]
    return harness.Data(*parts)


def _models(task, seed):
    kind = "Classifier" if task == "classification" else "Regressor"

    def encoded(model, text, numbers):
        is_text = compose.make_column_selector(dtype_exclude="number")
        columns = compose.make_column_transformer((text, is_text), remainder=numbers)
        return pipeline.make_pipeline(columns, model)

    trees = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=seed)
    as_categories = preprocessing.FunctionTransformer(
        lambda x: x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    )
    mlp = getattr(neural_network, f"MLP{kind}")(random_state=seed)
    if task == "regression":
        mlp = compose.TransformedTargetRegressor(
            mlp, transformer=preprocessing.StandardScaler()
        )
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return {
        "ours": getattr(hr.estimators, f"Recipe{kind}")(random_state=seed),
        "trees": pipeline.make_pipeline(as_categories, trees),
        "MLP": encoded(mlp, one_hot, preprocessing.StandardScaler()),
    }


def _runs(data, seeds):
    for seed in seeds:
        for who, model in _models(data.task, seed).items():
            seconds = harness.timed(model.fit, data.x, data.y)[1]
            yield (
                who,
                getattr(model, "predict_proba", model.predict)(data.x_test),
                seconds,
            )
    x, x_test = data.x.to_dict("list"), data.x_test.to_dict("list")
    if found := harness.in_own_environment("realmlp", x, data.y, x_test, data.task):
        yield "RealMLP", *found


def every_table(folder, names=TABLES, seeds=range(3)):
    totals = collections.defaultdict(list)
    for name in names:
        data, scores = _load(folder, name), collections.defaultdict(list)
        for who, predictions, seconds in _runs(data, seeds):
            is_classes = data.task == "classification"
            loss = metrics.log_loss(data.y_test, predictions) if is_classes else np.nan
            scores[who].append((data.error(predictions), seconds, loss))
        for who, rows in scores.items():
            error, seconds, loss = np.mean(rows, axis=0)
            note = f"± {np.std(rows, axis=0)[0]:.2f}, log-loss {loss:.4f}"
            harness.report(f"{name}, {who}", error, seconds, note)
            totals[who].append((np.log(error), seconds))
    for who, rows in totals.items():
        logs, seconds = np.sum(rows, axis=0)
        harness.report(
            f"Geometric mean and total, {who}", np.exp(logs / len(rows)), seconds
        )


def one_seed(folder):
    every_table(folder, seeds=[0])


def realmlp_alone(folder):
    every_table(folder, seeds=[])


if __name__ == "__main__":
    harness.main(__doc__, every_table, one_seed, realmlp_alone)
