"""Our time beside the usual way's. Planning and compiling count."""

import subprocess
import sys

import harness
import keras
import numpy as np
from harness import suite, timed
from keras import layers

import hinton_recipes as hr

GOAL = 1.55
WIDTHS = (784, 1024, 1024, 1024, 10)
PASSES, ROWS = 3, 49_152


def _textbook():
    """Three 1,024-unit layers with the usual dropout rates, and max-norm."""
    keras.utils.set_random_seed(0)
    stack = [keras.Input((28, 28)), layers.Flatten(), layers.Rescaling(1 / 255)]
    for rate in (0.2, 0.5, 0.5):
        limit = keras.constraints.MaxNorm(3)
        dense = layers.Dense(
            1024, "relu", kernel_initializer="he_normal", kernel_constraint=limit
        )
        stack += [layers.Dropout(rate), dense]
    model = keras.Sequential([*stack, layers.Dropout(0.5), layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


@suite("Data", ["MNIST as a table"])
def time_to_error(folder, name):
    data = folder.load("mnist")

    def textbook():
        model, curve = _textbook(), [(0, 100)]
        while curve[-1][1] > GOAL and len(curve) <= 40:
            seconds = timed(model.fit, data.x, data.y, batch_size=128, verbose=0)[1]
            error = data.error(model.predict(data.x_test, batch_size=1000, verbose=0))
            curve.append((round(curve[-1][0] + seconds, 1), round(error, 2)))
        return {"value": error, "seconds": curve[-1][0], "curve": curve[1:]}

    return harness.efforts(data, modality="table") | {"Textbook Keras": textbook}


def _steps(data, batch_size):
    x, y = data.x[:ROWS], data.y[:ROWS]
    same = {"units": WIDTHS[1:-1], "input_dropout": 0.2, "dropout": 0.5, "max_norm": 3}
    same |= {"adversarial_step": 0, "batch_size": batch_size}
    same |= {"epochs": PASSES, "rows_per_epoch": ROWS}
    options = {"modality": "table", "plan": lambda plan: plan.replace(**same)}
    return (
        lambda: hr.train(x, y, verbose=0, **options),
        lambda: _textbook().fit(x, y, batch_size, PASSES, verbose=0),
    )


def _stack():
    hidden = [layers.Dense(256, "relu") for _ in range(4)]
    return keras.Sequential([keras.Input((784,)), *hidden, layers.Dense(10)])


def _usual_pretraining(x, goals):
    """Freeze, add a layer, `fit` again, until each layer's loss is down to ours."""
    below = []
    for goal in goals:
        dense = layers.Dense(256, "relu")
        wanted = keras.Sequential(below).predict(x, 1000, verbose=0) if below else x
        top = layers.Dense(wanted.shape[1], None if below else "sigmoid")
        model = keras.Sequential([*below, layers.Dropout(0.5), dense, top])
        model.compile("adam", "mse")
        for _ in range(12):
            model.fit(x, wanted, 128, verbose=0)
            squares = np.square(model(x[:2000]) - wanted[:2000])
            if squares.mean() / wanted.var(0).mean() <= goal:
                break
        dense.trainable = False
        below.append(dense)


def _pretraining(data):
    x = data.x.reshape(-1, 784).astype("float32") / 255
    goals = [one.relative_loss for one in hr.pretrain(_stack(), x, verbose=0).layers]
    return (
        lambda: hr.pretrain(_stack(), x, verbose=0),
        lambda: _usual_pretraining(x, goals),
    )


def _monte_carlo(data, model):
    x = data.x_test[:1000].astype("float32")
    return (
        lambda: hr.mc_predict(model, x, samples=50),
        lambda: np.std([model(x, training=True) for _ in range(50)], axis=0),
    )


def _convolutional():
    frontend = hr.models.conv_frontend((28, 28), "image")
    head = hr.models.dropout_mlp(frontend.output_shape[1:], 10, units=[256] * 3)
    return keras.Sequential([keras.Input((28, 28)), frontend, head])


def _monitoring(data):
    def fit(*callbacks):
        model = hr.models.dropout_mlp((28, 28), 10, units=[512] * 3)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True))
        model.fit(x, data.y, 128, epochs=3, callbacks=callbacks, verbose=0)

    x = data.x.astype("float32") / 255
    return lambda: fit(hr.callbacks.NetworkMonitor(x, data.y)), fit


def _importing(data):
    return [
        lambda code=code: subprocess.run([sys.executable, "-c", code], check=True)
        for code in ("import hinton_recipes", "import keras")
    ]


# From MNIST to two functions: ours, and the usual way.
PARTS = {
    "The textbook network in batches of 128": lambda data: _steps(data, 128),
    "The textbook network in batches of 1,024": lambda data: _steps(data, 1024),
    "Pretraining four layers": _pretraining,
    "`mc_predict`, dense": lambda data: _monte_carlo(data, _textbook()),
    "`mc_predict`, convolutional": lambda data: _monte_carlo(data, _convolutional()),
    "A `fit` with `NetworkMonitor`": _monitoring,
    "Importing": _importing,
}


@suite("What", PARTS)
def parts(folder, name):
    # The first layer needs no gradient for its inputs.
    flops = 6 * np.dot(WIDTHS[:-1], WIDTHS[1:]) - 2 * WIDTHS[0] * WIDTHS[1]

    def cell(run):
        seconds = timed(run)[1]
        rate = f"{PASSES * ROWS * flops / seconds / 1e9:.0f} GFLOP/s"
        return {"seconds": seconds, "note": rate * ("batches" in name)}

    ours, usual = PARTS[name](folder.load("mnist"))
    return {"Ours": lambda: cell(ours), "Stock Keras": lambda: cell(usual)}
