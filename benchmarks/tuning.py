"""What 15 trials of random search gain over the plan, and over a generic space."""

import tempfile

import harness
import keras
import keras_tuner
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

TRIALS = 15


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


def searches(folder):
    for name in ("concrete", "spambase", "splice_dna"):
        data = folder.load(name)
        x, x_held, y, y_held = train_test_split(
            data.x, data.y, test_size=0.2, random_state=0
        )
        rows = {"x": x, "y": y, "validation_data": (x_held, y_held), "verbose": 0}
        plan = hr.plan(x, y, task=data.task, effort="fast", seed=0)
        stop = keras.callbacks.EarlyStopping(patience=10)
        ways = {
            "the plan": harness.timed(hr.train, plan=plan, **rows),
            "our space": harness.timed(_best, hr.tuning.RecipeHyperModel(plan), rows),
            "generic space": harness.timed(
                _best, _generic(data), rows, epochs=100, callbacks=[stop]
            ),
        }
        for way, (model, seconds) in ways.items():
            error = data.error(model.predict(data.x_test, verbose=0))
            harness.report(f"{name}, {way}", error, seconds)


if __name__ == "__main__":
    harness.main(__doc__, searches)
