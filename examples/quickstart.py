"""Handwritten digits with most labels hidden. It needs no download."""

import keras
import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import hinton_recipes as hr

keras.utils.set_random_seed(0)
x, y = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(x, y, test_size=500, stratify=y, random_state=0)
x, unlabeled, y, _ = train_test_split(x, y, train_size=100, stratify=y, random_state=0)

plan = hr.plan(x, y, unlabeled=unlabeled, effort="fast", seed=0)
print(plan)
model = hr.train(x, y, unlabeled=unlabeled, plan=plan, verbose=0)

plain = keras.Sequential(
    [
        keras.layers.Rescaling(1 / 16),
        keras.layers.Dense(256, "relu"),
        keras.layers.Dense(256, "relu"),
        keras.layers.Dense(10, "softmax"),
    ]
)
plain.compile("adam", "sparse_categorical_crossentropy")
plain.fit(x, y, epochs=100, verbose=0)

for name, fitted in (("plain Keras MLP", plain), ("hr.train", model)):
    guesses = fitted.predict(x_test, verbose=0).argmax(axis=1)
    print(f"Test error, {name}: {np.mean(guesses != y_test):.1%}")

model.save("digits.keras")
# The same plan and seed give the same random start, so the rest was learned.
start, end = (m.get_layer("hidden_1").get_weights()[0] for m in (hr.build(plan), model))
figure, axes = pyplot.subplots(4, 12, figsize=(9, 3.3), layout="constrained")
figure.suptitle("The filters that 48 units of the first hidden layer learned")
for panel, weights in zip(axes.flat, (end - start).T, strict=False):
    limit = np.abs(weights).max()
    panel.imshow(weights.reshape(8, 8), cmap="RdBu_r", vmin=-limit, vmax=limit)
    panel.axis("off")
figure.savefig("filters.png")
print("Saved digits.keras and filters.png")
