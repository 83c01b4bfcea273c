"""Checks on your hardware that `hr.train` beats a stock `fit`, in each precision.

It uses scikit-learn's small digits, which take under two minutes on a CPU. To fill a
GPU, pass `--data` an .npz file of pictures, such as Keras's mnist.npz.
"""

import argparse
import sys
import time

import keras
import numpy as np
from keras import layers
from sklearn.datasets import load_digits

import hinton_recipes as hr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", help="with x_train, y_train, x_test and y_test")
parser.add_argument("--tpu", help='"local" on a TPU VM')
parser.add_argument("--epochs", type=int, default=20, help="of the stock `fit`")
arguments = parser.parse_args()
strategy = hr.distribute.get_strategy(arguments.tpu)
print(keras.backend.backend(), *keras.distribution.list_devices())

if arguments.data:
    file = np.load(arguments.data)
    x, y, x_test, y_test = map(file.get, ("x_train", "y_train", "x_test", "y_test"))
else:
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    x, y = (15 * x[order]).astype("uint8").reshape(-1, 8, 8), y[order]
    x, y, x_test, y_test = x[:1024], y[:1024], x[1024:], y[1024:]


def error_of(model):
    found = model.predict(x_test, batch_size=256, verbose=0)
    return np.mean(found.argmax(axis=1) != y_test)


class Clock(keras.callbacks.Callback):
    """Notes when each epoch ends, and with `scores` the error, whose time is free."""

    def __init__(self, scores=False):
        super().__init__()
        self.start, self.scores = time.perf_counter(), scores
        self.seconds, self.errors = [], []

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append((now := time.perf_counter()) - self.start)
        if self.scores:
            self.errors.append(error_of(self.model))
            self.start += time.perf_counter() - now

    def show(self, name, error, seconds, rows_per_epoch, batch_size):
        rate = rows_per_epoch / np.median(np.diff([0, *self.seconds]))
        print(
            f"{name:<25}{error:7.2%}{seconds:6.1f} s{rate:11,.0f} rows/s "
            f"in batches of {batch_size}"
        )


def stock():
    """The convolutional network of Keras's first example, trained as it is there."""
    clock = Clock(scores=True)
    stack = [keras.Input(x.shape[1:]), layers.Reshape((*x.shape[1:3], -1))]
    stack.append(layers.Rescaling(1 / 255))
    for filters in (32, 64):
        stack.append(layers.Conv2D(filters, 3, padding="same", activation="relu"))
        stack.append(layers.MaxPooling2D())
    top = layers.Dense(int(y.max()) + 1, "softmax")
    model = keras.Sequential([*stack, layers.Flatten(), layers.Dropout(0.5), top])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, y, 128, arguments.epochs, verbose=0, callbacks=[clock])
    clock.show("stock fit, float32", clock.errors[-1], clock.seconds[-1], len(x), 128)
    return clock


def ours(policy):
    keras.config.set_dtype_policy(policy)
    clock = Clock()
    model = hr.train(
        x, y, modality="image", effort="fast", seed=0, verbose=0, callbacks=[clock]
    )
    seconds, plan = time.perf_counter() - clock.start, model.history.plan
    error = error_of(model)
    clock.show(
        f"hr.train, {policy}", error, seconds, plan.rows_per_epoch, plan.batch_size
    )
    return error, seconds


# A CPU emulates 16 bits slowly, and a TPU lacks float16.
device = keras.distribution.list_devices()[0]
policies = ["float32"] + ["mixed_bfloat16"] * (not device.startswith("cpu"))
policies += ["mixed_float16"] * device.startswith(("gpu", "cuda"))
keras.utils.set_random_seed(0)
with strategy.scope():
    theirs = stock()
    errors, seconds = zip(*map(ours, policies), strict=True)

if reached := [n for n, error in enumerate(theirs.errors) if error <= errors[0]]:
    ratio = theirs.seconds[reached[0]] / seconds[0]
    print(f"A stock fit takes {ratio:.1f} times as long to our error.")
else:
    print(f"A stock fit did not reach our error. Its least: {min(theirs.errors):.2%}.")
if max(errors) > min(errors[0], theirs.errors[-1]) + 0.02:
    sys.exit("Failed: our errors should be alike, and no worse than the stock one.")
print("Passed.")
