"""Adds greedy pretraining to an ordinary Keras model, with one callback."""

import keras
from matplotlib import pyplot
from sklearn.datasets import load_digits

import hinton_recipes as hr

x, y = load_digits(return_X_y=True)
x = x.astype("float32") / 16
few, unlabeled, test = slice(100), slice(1300), slice(1300, None)


def fit_my_model(*callbacks):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((64,)),
            keras.layers.Dense(256, "sigmoid"),
            keras.layers.Dense(128, "sigmoid"),
            keras.layers.Dense(64, "sigmoid"),
            keras.layers.Dense(10, "softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x[few], y[few], epochs=100, callbacks=list(callbacks), verbose=0)
    return 1 - model.evaluate(x[test], y[test], verbose=0)[1]


pretraining = hr.callbacks.GreedyPretraining(
    x[unlabeled], epochs=20, corruption=0.2, verbose=2
)
print(f"Test error without pretraining: {fit_my_model():.1%}")
print(f"Test error with pretraining: {fit_my_model(pretraining):.1%}")

# The same layers and their decoders, as a deep autoencoder.
autoencoder = pretraining.result.autoencoder
autoencoder.fit(x[unlabeled], x[unlabeled], epochs=10, verbose=0)
originals = x[test][:12]
rows = originals, autoencoder.predict(originals, verbose=0)
figure, axes = pyplot.subplots(2, 12, figsize=(9, 2), layout="constrained")
figure.suptitle("Test digits, and below them the autoencoder's reconstructions")
for panel, image in zip(axes.flat, [*rows[0], *rows[1]], strict=True):
    panel.imshow(image.reshape(8, 8), cmap="gray_r")
    panel.axis("off")
figure.savefig("reconstructions.png")
print("Saved reconstructions.png")
