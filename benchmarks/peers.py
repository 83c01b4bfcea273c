"""Runs a peer that needs an environment of its own. `harness` calls it."""

import pathlib
import pickle
import sys
import time


def realmlp(x, y, x_test, task):
    """`pip install pytabkit 'torch<2.9'`. It gives the CPU time of one thread."""
    import pandas as pd
    import pytabkit

    x, x_test = pd.DataFrame(x), pd.DataFrame(x_test)
    text = x.columns.difference(x.select_dtypes("number").columns)
    x, x_test = (f.astype(dict.fromkeys(text, "category")) for f in (x, x_test))
    kind = "Regressor" if task == "regression" else "Classifier"
    model = getattr(pytabkit, f"RealMLP_TD_{kind}")(random_state=0, n_threads=1)
    return _fitted(model, x, y, x_test, task)


def _fitted(model, x, y, x_test, task, **options):
    """Returns a model's predictions, and the CPU time of all its threads."""
    start = time.process_time()
    model.fit(x, y, **options)
    seconds = time.process_time() - start
    predict = model.predict if task == "regression" else model.predict_proba
    return predict(x_test), seconds


def catboost(x, y, x_test, task):
    """`pip install catboost`. Text columns are its categories."""
    import catboost
    import pandas as pd

    x, x_test = pd.DataFrame(x), pd.DataFrame(x_test)
    text = list(x.select_dtypes(exclude="number"))
    x, x_test = (f.fillna(dict.fromkeys(text, "")) for f in (x, x_test))
    kind = "Regressor" if task == "regression" else "Classifier"
    model = getattr(catboost, f"CatBoost{kind}")(verbose=0)
    return _fitted(model, x, y, x_test, task, cat_features=text)


def skrub(x, y, x_test, task):
    """`pip install skrub`."""
    import pandas as pd
    import skrub

    model = skrub.tabular_pipeline(task)
    return _fitted(model, pd.DataFrame(x), y, pd.DataFrame(x_test), task)


def _aeon(name, x, y, x_test):
    """Returns classes, and the seconds and CPU seconds to fit and predict."""
    from aeon.classification import convolution_based

    x, x_test = (a.swapaxes(1, 2).astype("float64", order="C") for a in (x, x_test))
    model = getattr(convolution_based, f"{name}Classifier")(random_state=0)
    start, cpu = time.perf_counter(), time.process_time()
    found = model.fit(x, y).predict(x_test)
    return found, time.perf_counter() - start, time.process_time() - cpu


def aeon(*sets):
    """`pip install aeon torch`. Numba first compiles, on the smallest sets."""
    names = "MiniRocket", "MultiRocketHydra"
    by_size = sorted(sets, key=lambda one: -one[0].size)
    for smallest in {one[0].shape[2] > 1: one for one in by_size}.values():
        for name in names:
            _aeon(name, *smallest)
    return [{name: _aeon(name, *one) for name in names} for one in sets]


def autokeras(x, y, x_test):
    """`pip install autokeras tensorflow tensorboard`."""
    import autokeras
    import keras

    keras.utils.set_random_seed(0)
    start = time.perf_counter()
    search = autokeras.ImageClassifier(max_trials=1, seed=0, overwrite=True)
    search.fit(x, y, verbose=0)
    seconds = time.perf_counter() - start
    return search.export_model().predict(x_test, verbose=0), seconds


if __name__ == "__main__":
    peer, exchange = globals()[sys.argv[1]], pathlib.Path(sys.argv[2])
    exchange.write_bytes(pickle.dumps(peer(*pickle.loads(exchange.read_bytes()))))
