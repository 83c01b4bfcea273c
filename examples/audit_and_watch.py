"""Finds why a model does not learn, repairs it, and writes TensorBoard logs.

Afterwards: tensorboard --logdir logs --host 127.0.0.1 --load_fast=false
"""

import keras
from sklearn.datasets import load_digits

import hinton_recipes as hr

keras.utils.set_random_seed(0)
digits = load_digits()
x, y = digits.data / 16, digits.target

hidden = [keras.layers.Dense(128, "sigmoid", kernel_regularizer="l2") for _ in range(8)]
model = keras.Sequential(
    [keras.Input((64,)), *hidden, keras.layers.Dense(10, "softmax")]
)
print(hr.audit(model, x, y))
better = hr.repair(model, x, y)

for name, network in (("before", model), ("after", better)):
    network.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    callbacks = [
        hr.callbacks.NetworkMonitor(x[:1400], y[:1400], log_dir=f"logs/{name}"),
        keras.callbacks.TensorBoard(f"logs/{name}"),
    ]
    network.fit(x[:1400], y[:1400], epochs=15, callbacks=callbacks, verbose=0)
    _, accuracy = network.evaluate(x[1400:], y[1400:], verbose=0)
    print(f"Accuracy {name} repair: {accuracy:.1%}")

# With `hr.train`, one argument logs the plan, every stage, the layers and an audit.
hr.train(x[:200], y[:200], x[200:], effort="fast", log_dir="logs/train", verbose=0)
