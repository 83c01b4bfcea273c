"""Hinton and Salakhutdinov's 784-1000-500-250-30 autoencoder on MNIST.

The error is the squared error of a test image, pixels in 0..1. They reached 3.00.
"""

import time

import harness
import keras
import numpy as np
from sklearn.decomposition import PCA

import hinton_recipes as hr

EPOCHS, BATCH_SIZE = 60, 256


def _pixels(folder):
    data = folder.load("mnist")
    return [x.reshape(-1, 784).astype("float32") / 255 for x in (data.x, data.x_test)]


def _stack(inputs, widths, last):
    hidden = [keras.layers.Dense(width, "relu") for width in widths[:-1]]
    output = keras.layers.Dense(widths[-1], last)
    return keras.Sequential([keras.Input((inputs,)), *hidden, output])


def _fine_tune(label, model, x, x_test, start):
    steps = len(x) // BATCH_SIZE * EPOCHS
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps * 19 // 20, warmup_target=2e-3, warmup_steps=steps // 20
    )
    model.compile(keras.optimizers.Adam(rate), "binary_crossentropy", jit_compile=True)
    rng = np.random.default_rng(0)
    for _ in range(EPOCHS):
        rows = x[rng.permutation(len(x))[: len(x) - len(x) % BATCH_SIZE]]
        model.fit(rows, rows, batch_size=BATCH_SIZE, shuffle=False, verbose=0)
    seconds = time.perf_counter() - start
    rebuilt = model.predict(x_test, batch_size=500, verbose=0)
    harness.report(label, np.square(rebuilt - x_test).sum(axis=1).mean(), seconds)


def pretrained(folder):
    x, x_test = _pixels(folder)
    keras.utils.set_random_seed(0)
    start, encoder = time.perf_counter(), _stack(784, [1000, 500, 250, 30], None)
    result = hr.pretrain(
        encoder, x, encoder.layers, epochs=2, corruption=0.1, verbose=2
    )
    _fine_tune(
        "pretrained (target 4.5 in 1,200 s)", result.autoencoder, x, x_test, start
    )


def from_scratch(folder):
    x, x_test = _pixels(folder)
    keras.utils.set_random_seed(0)
    encoder = _stack(784, [1000, 500, 250, 30], None)
    model = keras.Sequential([encoder, _stack(30, [250, 500, 1000, 784], "sigmoid")])
    _fine_tune("the same net, not pretrained", model, x, x_test, time.perf_counter())


def pca(folder):
    x, x_test = _pixels(folder)
    start, model = time.perf_counter(), PCA(30).fit(x)
    rebuilt = model.inverse_transform(model.transform(x_test))
    error = np.square(rebuilt - x_test).sum(axis=1).mean()
    harness.report("PCA, 30 components", error, time.perf_counter() - start)


if __name__ == "__main__":
    harness.main(__doc__, pretrained, from_scratch, pca)
