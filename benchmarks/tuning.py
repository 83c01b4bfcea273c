"""What 15 trials of random search gain over the plan, and over a generic space."""

import tempfile

import harness
import keras
import keras_tuner
import numpy as np
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

TRIALS = 15
TABLES = ("concrete", "spambase", "splice_dna", "wine_quality_white", "pendigits")


def _generic(data):
    """The space of keras-tuner's tutorial, with inputs and targets standardized."""

    def build(hp):
        scaling = keras.layers.Normalization(
            mean=data.x.mean(0), variance=data.x.var(0)
        )
        model = keras.Sequential([keras.Input(data.x.shape[1:]), scaling])
        for layer in range(hp.Int("num_layers", 1, 3)):
            units = hp.Int(f"units_{layer}", 32, 512, step=32)
            model.add(
                keras.layers.Dense(units, hp.Choice("activation", ["relu", "tanh"]))
            )
        if hp.Boolean("dropout"):
            model.add(keras.layers.Dropout(0.25))
        adam = keras.optimizers.Adam(hp.Float("lr", 1e-4, 1e-2, sampling="log"))
        if data.task == "regression":
            model.add(keras.layers.Dense(1))
            model.add(keras.layers.Rescaling(float(data.y.std()), float(data.y.mean())))
            model.compile(adam, "mse", steps_per_execution=8)
        else:
            model.add(keras.layers.Dense(int(data.y.max()) + 1, "softmax"))
            model.compile(
                adam, "sparse_categorical_crossentropy", steps_per_execution=8
            )
        return model

    return build


def _best(hypermodel, rows, **options):
    with tempfile.TemporaryDirectory() as folder:
        tuner = keras_tuner.RandomSearch(
            hypermodel, "val_loss", TRIALS, seed=1, directory=folder
        )
        tuner.search(**rows, **options)
        return tuner.get_best_models()[0]


def _rows(data):
    x, x_held, y, y_held = train_test_split(
        data.x, data.y, test_size=0.2, random_state=0
    )
    return {"x": x, "y": y, "validation_data": (x_held, y_held), "verbose": 0}


def _error(data, model):
    return data.error(model.predict(data.x_test, verbose=0))


def searches(folder):
    """The search's winner, beside the plan's mean and deviation over three seeds."""
    for name in folder.chosen(TABLES):
        rows = _rows(data := folder.load(name))
        plan = hr.plan(rows["x"], rows["y"], task=data.task, effort="fast", seed=0)
        errors = [_error(data, hr.train(plan=plan, seed=n, **rows)) for n in range(3)]
        model, seconds = harness.timed(_best, hr.tuning.RecipeHyperModel(plan), rows)
        note = f"the plan: {np.mean(errors):.2f} ± {np.std(errors, ddof=1):.2f}"
        harness.report(name, _error(data, model), seconds, note)


def generic(folder):
    for name in folder.chosen(TABLES):
        data, stop = folder.load(name), keras.callbacks.EarlyStopping(patience=10)
        model, seconds = harness.timed(
            _best, _generic(data), _rows(data), epochs=100, callbacks=[stop]
        )
        harness.report(name, _error(data, model), seconds)


if __name__ == "__main__":
    harness.main(__doc__, searches, generic)
