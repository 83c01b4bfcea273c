"""`hr.train(model=)` beside the user's own `fit`, on networks as users write them."""

from statistics import geometric_mean

import harness
import keras
import numpy as np
from keras import tree
from networks import NETWORKS

import hinton_recipes as hr


def _own_fit(model, data):
    """Adam and early stopping, with a tenth of the shuffled rows held out."""
    loss = "sparse_categorical_crossentropy"
    if model.output_shape[-1] == 1:
        loss = "mse" if data.task == "regression" else "binary_crossentropy"
    model.compile("adam", loss)
    order = np.random.default_rng(0).permutation(len(data.y))
    stop = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
    x, y = tree.map_structure(lambda array: array[order], data[:2])
    model.fit(x, y, validation_split=0.1, epochs=300, callbacks=[stop], verbose=0)
    return model


@harness.suite("Network", NETWORKS, geometric_mean)
def own_networks(folder, name):
    build, load = NETWORKS[name]
    data = load(folder)

    def predictions(effort):
        keras.utils.set_random_seed(0)
        if effort:
            options = {"effort": effort, "seed": 0, "verbose": 0}
            model = hr.train(data.x, data.y, model=build(data), **options)
        else:
            model = _own_fit(build(data), data)
        found = model.predict(data.x_test, batch_size=250, verbose=0)
        is_one_sigmoid = data.task == "classification" and found.shape[1] == 1
        return np.c_[1 - found, found] if is_one_sigmoid else found

    ways = {"Standard": "standard", "Fast": "fast", "Own `fit`": None}
    return {
        way: harness.scored(data.error, predictions, effort)
        for way, effort in ways.items()
    }
