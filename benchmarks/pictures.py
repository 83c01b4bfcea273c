"""Pictures and video, from scratch and on a backbone.

`DATA/flowers.zip` has a folder for each class under `flowers/train` and `flowers/test`.
The variable `BACKBONE` names a `.keras` model from 0..255 pixels to a vector.
"""

import os
import tempfile
import zipfile
from statistics import geometric_mean

import harness
import keras
import numpy as np
from harness import Data, suite
from sklearn import linear_model, model_selection, pipeline, preprocessing

SETS = {"MNIST": "mnist", "Fashion-MNIST": "fashion_mnist", "CIFAR-10": "cifar10_small"}


@suite("First 1,000 rows of", SETS, geometric_mean)
def few_pictures(folder, name):
    data = folder.load(SETS[name]).first(1000)
    peer = harness.peer(data.error, "autokeras", *data[:3])
    return harness.efforts(data) | {"AutoKeras": peer}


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


def _moving(digits, rng, frames=8, size=32):
    """Returns clips of half-size digits moving in one of four directions.

    The frame wraps round, so every position is equally likely in every frame.
    """
    y = rng.integers(0, 4, len(digits))
    canvas = np.pad(digits[:, ::2, ::2], [(0, 0), (0, size - 14), (0, size - 14)])
    velocities = np.array([(0, 2), (0, -2), (2, 0), (-2, 0)])[y]
    starts = rng.integers(0, size, (len(digits), 2))
    clips = [
        [np.roll(image, start + step * velocity, (0, 1)) for step in range(frames)]
        for image, start, velocity in zip(canvas, starts, velocities, strict=True)
    ]
    return np.array(clips)[..., None], y


@suite("Data", (*SETS, "Flowers", "Moving digits"), is_timed=False)
def pictures(folder, name):
    data = folder.load(SETS.get(name, "mnist"))
    if name == "Flowers":
        data = _flowers(folder, 96)
    elif name == "Moving digits":
        rng = np.random.default_rng(0)
        data = Data(*_moving(data.x[:2000], rng), *_moving(data.x_test[:1000], rng))
    return {"Standard": harness.efforts(data)["Standard"]}


def _linear_probe(data, backbone):
    x, x_test = (backbone.predict(x, verbose=0) for x in (data.x, data.x_test))
    probe = model_selection.GridSearchCV(
        linear_model.LogisticRegression(max_iter=1000), {"C": np.logspace(-3, 1, 5)}
    )
    steps = preprocessing.StandardScaler(), probe
    return pipeline.make_pipeline(*steps).fit(x, data.y).predict_proba(x_test)


@suite("Flowers", ("All labels", "50 labels"), geometric_mean)
def backbone(folder, name):
    data, model = _flowers(folder, 128), keras.saving.load_model(os.environ["BACKBONE"])
    if name == "50 labels":
        data = data.few_labels(50, seed=0)[0]
    probe = harness.scored(data.error, _linear_probe, data, model)
    return harness.efforts(data, backbone=model) | {"Linear probe": probe}
