"""`hr.train(model=)` beside the user's own `fit`, on networks as users write them."""

import keras
import numpy as np
from harness import main, timed
from keras import tree
from networks import OTHERS, SIX

import hinton_recipes as hr

SEEDS = range(3)
IMAGES = ("Convnet, MNIST", "Residual net, Fashion-MNIST")


def rows(x, index):
    return tree.map_structure(lambda array: array[index], x)


def peer(model, data, seed, unlabeled=None, **stopping):
    """Adam and early stopping, with a tenth of the shuffled rows held out."""
    loss = "sparse_categorical_crossentropy"
    if model.output_shape[-1] == 1:
        loss = "mse" if data.task == "regression" else "binary_crossentropy"
    model.compile("adam", loss)
    order = np.random.default_rng(seed).permutation(len(data.y))
    stop = keras.callbacks.EarlyStopping(
        patience=10, restore_best_weights=True, **stopping
    )
    x, y = rows(data.x, order), data.y[order]
    model.fit(x, y, validation_split=0.1, epochs=300, callbacks=[stop], verbose=0)
    return model


def patient_peer(model, data, seed, unlabeled):
    """The same, but it waits until BatchNorm's averages have caught up."""
    return peer(model, data, seed, start_from_epoch=30)


def recipe(effort, uses_unlabeled=True):
    def train(model, data, seed, unlabeled):
        unlabeled = unlabeled if uses_unlabeled else None
        options = {"model": model, "effort": effort, "seed": seed, "verbose": 0}
        return hr.train(data.x, data.y, unlabeled, **options)

    return train


def run(way, build, data, seed, one_in):
    """Returns the test error and the seconds, with one label in `one_in`."""
    unlabeled = None
    if one_in > 1:
        order = np.random.default_rng(seed).permutation(len(data.y))
        few, rest = np.split(order, [len(order) // one_in])
        data, unlabeled = data._replace(x=data.x[few], y=data.y[few]), data.x[rest]
    keras.utils.set_random_seed(seed)
    model, seconds = timed(way, build(data), data, seed, unlabeled)
    outputs = model.predict(data.x_test, batch_size=250, verbose=0)
    if data.task == "classification" and outputs.shape[1] == 1:
        outputs = np.c_[1 - outputs, outputs]
    return data.error(outputs), seconds


def table(folder, networks, ways, one_in=1, seeds=SEEDS):
    """Prints each way's mean error, its deviation between seeds, and its time."""
    print("| Network |", " | ".join(ways), "|")
    means = []
    for name, (build, load) in networks.items():
        data = load(folder)
        found = np.array(
            [[run(way, build, data, s, one_in) for s in seeds] for way in ways.values()]
        )
        means.append(found.mean(axis=1))
        cells = zip(
            means[-1], found[..., 0].std(axis=1, ddof=len(seeds) > 1), strict=True
        )
        text = (f"{e:.2f} ± {spread:.2f}, {s:.1f} s" for (e, s), spread in cells)
        print(f"| {name} |", " | ".join(text), "|", flush=True)
    text = (f"{e:.2f}, {s:.1f} s" for e, s in np.exp(np.log(means).mean(axis=0)))
    print("| Geometric mean |", " | ".join(text), "|")


WAYS = {"Own fit": peer, "Standard": recipe("standard"), "Fast": recipe("fast")}


def six(folder):
    table(folder, SIX, WAYS)


def others(folder):
    table(folder, OTHERS, WAYS, seeds=[0])


def few_labels(folder):
    ways = {"Own fit": peer, "Patient fit": patient_peer}
    ways |= {
        "Labels alone": recipe("standard", False),
        "Unlabelled too": recipe("standard"),
    }
    table(folder, {name: SIX[name] for name in IMAGES}, ways, one_in=20)


if __name__ == "__main__":
    main(__doc__, six, others, few_labels)
