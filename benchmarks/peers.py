"""The peers, at their defaults and on all cores. `harness.peer` calls them.

They run under the Python that `PEERS_PYTHON` names, which has `peers.txt` installed.
Each returns its test predictions, and the seconds to fit and predict.
"""

import os
import pickle
import sys
import tempfile
import time

import numpy as np
import pandas as pd


def _fitted(model, x, y, x_test, task="classification", **options):
    start = time.perf_counter()
    model.fit(x, y, **options)
    predict = model.predict if task == "regression" else model.predict_proba
    return predict(x_test), time.perf_counter() - start


def catboost(x, y, x_test, task):
    """Text columns are its categories, unless a table is only text."""
    import catboost

    x, x_test = pd.DataFrame(x), pd.DataFrame(x_test)
    text = list(x.select_dtypes(exclude="number"))
    x, x_test = (f.fillna(dict.fromkeys(text, "")) for f in (x, x_test))
    kind = "Regressor" if task == "regression" else "Classifier"
    model = getattr(catboost, f"CatBoost{kind}")(verbose=0, allow_writing_files=False)
    features = "text_features" if x.shape[1] == 1 else "cat_features"
    return _fitted(model, x, y, x_test, task, **{features: text})


def skrub(x, y, x_test, task):
    import skrub

    model = skrub.tabular_pipeline(task)
    return _fitted(model, pd.DataFrame(x), y, pd.DataFrame(x_test), task)


def aeon(name, x, y, x_test):
    from aeon.classification import convolution_based

    x, x_test = (a.swapaxes(1, 2).astype("float64", order="C") for a in (x, x_test))
    model = getattr(convolution_based, f"{name}Classifier")(random_state=0, n_jobs=-1)
    _fitted(model, x[:4], np.arange(4) % 2, x[:4])  # Numba compiles.
    return _fitted(model, x, y, x_test)


def autokeras(x, y, x_test):
    """One trial."""
    import autokeras
    import keras

    keras.utils.set_random_seed(0)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        search = autokeras.ImageClassifier(max_trials=1, seed=0, directory=folder)
        search.fit(x, y, verbose=0)
        found = search.export_model().predict(x_test, batch_size=250, verbose=0)
    return found, time.perf_counter() - start


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the peers print must not get among the answers.
    while sys.stdin.buffer.peek():
        name, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[name](*arguments), answers)
        answers.flush()
