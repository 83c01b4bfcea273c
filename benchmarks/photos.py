"""Photos of flowers, from scratch and on a backbone.

`DATA/flowers.zip` has a folder for each class under `flowers/train` and `flowers/test`.
The variable `BACKBONE` names a `.keras` model that takes 0..255 pixels.
"""

import os
import tempfile
import zipfile

import harness
import keras
import numpy as np

SIZE = 128


def _flowers(folder, size):
    with tempfile.TemporaryDirectory() as path:
        zipfile.ZipFile(folder.path / "flowers.zip").extractall(path)
        train, test = (
            next(
                keras.utils.image_dataset_from_directory(
                    f"{path}/flowers/{part}",
                    image_size=(size, size),
                    batch_size=10_000,
                    shuffle=False,
                    verbose=False,
                ).as_numpy_iterator()
            )
            for part in ("train", "test")
        )
    return folder.parts(*train, *test)


def _backbone():
    return keras.saving.load_model(os.environ["BACKBONE"])


def scratch(folder):
    harness.score("flowers", _flowers(folder, 96), "target 17")


def backbone(folder):
    data = _flowers(folder, SIZE)
    for effort in ("fast", "standard", "best"):
        label = f"flowers on a backbone, {effort}"
        harness.score(label, data, "target 11", backbone=_backbone(), effort=effort)


def few_labels(folder):
    whole, errors = _flowers(folder, SIZE), []
    for seed in range(3):
        data, rest = whole.few_labels(50, seed)
        options = {"backbone": _backbone(), "seed": seed}
        harness.score(f"10 labels a class alone, draw {seed}", data, **options)
        errors.append(harness.score("and the rest", data, unlabeled=rest, **options))
    print(f"With the rest unlabelled: mean {np.mean(errors):.2f}; target 25")


def _by_the_guide(data, base):
    """Trains a new top on the frozen model, and then all of it at a low rate."""
    inputs = keras.Input(data.x.shape[1:])
    x = keras.layers.RandomRotation(0.1)(keras.layers.RandomFlip("horizontal")(inputs))
    x = keras.layers.Dropout(0.2)(base(x, training=False))
    model = keras.Model(inputs, keras.layers.Dense(data.y.max() + 1, "softmax")(x))
    order = np.random.default_rng(0).permutation(len(data.x))
    for is_trained, rate, epochs in ((False, 1e-3, 2), (True, 1e-5, 1)):
        for layer in base.layers:
            is_norm = isinstance(layer, keras.layers.BatchNormalization)
            layer.trainable = is_trained and not is_norm
        model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
        model.fit(data.x[order], data.y[order], epochs=epochs, verbose=0)
    return model


def guide(folder):
    """The recipe of Keras's guide to transfer learning."""
    keras.utils.set_random_seed(0)
    data = _flowers(folder, SIZE)
    model, seconds = harness.timed(_by_the_guide, data, _backbone())
    error = data.error(model.predict(data.x_test, verbose=0))
    harness.report("flowers by the guide", error, seconds)


if __name__ == "__main__":
    harness.main(__doc__, scratch, backbone, few_labels, guide)
