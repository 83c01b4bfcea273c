"""Networks as Keras users write them, each with its data as they would prepare it."""

import keras
import numpy as np
import pandas as pd
from harness import Data
from keras import layers

_IMAGES = 12_000


def _standardized(data):
    axes = tuple(range(data.x.ndim - 1))
    mean, std = data.x.mean(axes), data.x.std(axes) + 1e-6
    x, x_test = (((x - mean) / std).astype("f4") for x in (data.x, data.x_test))
    return data._replace(x=x, x_test=x_test)


def _pixels(data):
    x, x_test = (
        (x.reshape(*x.shape[:3], -1) / 255).astype("f4")
        for x in (data.x[:_IMAGES], data.x_test)
    )
    return data._replace(x=x, y=data.y[:_IMAGES], x_test=x_test)


def _bases(data):
    """Turns three 0/1 columns for each DNA base into its id."""
    x, x_test = (
        (x.reshape(len(x), -1, 3) @ [1, 2, 3]).astype("i4")
        for x in (data.x, data.x_test)
    )
    return data._replace(x=x, x_test=x_test)


def _strokes(data):
    """Turns each row into the pen's eight positions."""
    x, x_test = (x.reshape(-1, 8, 2) for x in (data.x, data.x_test))
    return _standardized(data._replace(x=x, x_test=x_test))


def _adult(folder):
    parts = [
        pd.read_csv(folder.path / f"csv/adult_{part}.csv.gz", skipinitialspace=True)
        for part in ("train", "test")
    ]
    if folder.validation:
        parts = [parts[0][:-6500], parts[0][-6500:]]
    count, table = len(parts[0]), pd.concat(parts)
    y = table.pop("income").str.startswith(">").to_numpy("i4")
    numbers = table.select_dtypes("number")
    scaled = (numbers - numbers[:count].mean()) / numbers[:count].std()
    x = {"numbers": scaled.to_numpy("f4")}
    for name in table.columns.drop(numbers.columns):
        x[name.replace("-", "_")] = pd.factorize(table[name])[0].astype("i4")
    rows = [{k: v[part] for k, v in x.items()} for part in np.s_[:count, count:]]
    return Data(rows[0], y[:count], rows[1], y[count:])


def _output(data):
    if data.task == "regression":
        return layers.Dense(1)
    return layers.Dense(int(data.y.max()) + 1, "softmax")


def mlp(data):
    hidden = [layers.Dense(128, "relu") for _ in range(2)]
    return keras.Sequential([keras.Input(data.x.shape[1:]), *hidden, _output(data)])


def convnet(data):
    return keras.Sequential(
        [
            keras.Input(data.x.shape[1:]),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            _output(data),
        ]
    )


def resnet(data):
    def convolve(x, filters, size=3, strides=1):
        x = layers.Conv2D(filters, size, strides, "same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    inputs = keras.Input(data.x.shape[1:])
    x = layers.ReLU()(convolve(inputs, 16))
    for filters in (32, 64):
        branch = convolve(layers.ReLU()(convolve(x, filters, strides=2)), filters)
        x = layers.ReLU()(branch + convolve(x, filters, 1, 2))
    return keras.Model(inputs, _output(data)(layers.GlobalAveragePooling2D()(x)))


def lstm(data):
    stack = [keras.Input(data.x.shape[1:]), layers.LSTM(64), _output(data)]
    return keras.Sequential(stack)


class Positions(layers.Layer):
    def build(self, shape):
        self.offsets = self.add_weight(shape[1:], "uniform")

    def call(self, x):
        return x + self.offsets


def transformer(data):
    inputs = keras.Input(data.x.shape[1:], dtype=data.x.dtype.name)
    embed = layers.Embedding(4, 32) if data.x.ndim == 2 else layers.Dense(32)
    x = Positions()(embed(inputs))
    attended = layers.Dropout(0.1)(layers.MultiHeadAttention(2, 16)(x, x))
    x = layers.LayerNormalization()(x + attended)
    mixed = layers.Dropout(0.1)(layers.Dense(32)(layers.Dense(64, "relu")(x)))
    x = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x + mixed))
    return keras.Model(inputs, _output(data)(x))


def embeddings(data):
    inputs = {
        name: keras.Input(column.shape[1:], dtype=column.dtype.name, name=name)
        for name, column in data.x.items()
    }
    x = layers.Concatenate()(
        [
            x if name == "numbers" else layers.Embedding(64, 8)(x)
            for name, x in inputs.items()
        ]
    )
    x = layers.Dropout(0.2)(layers.Dense(128, "relu")(x))
    return keras.Model(inputs, layers.Dense(1, "sigmoid")(layers.Dense(64, "relu")(x)))


def _on(name, prepare):
    return lambda folder: prepare(folder.load(name))


# For each name, what builds the network from the data, and what loads the data.
NETWORKS = {
    "MLP, letter": (mlp, _on("letter", _standardized)),
    "Convnet, MNIST": (convnet, _on("mnist", _pixels)),
    "Residual net, Fashion-MNIST": (resnet, _on("fashion_mnist", _pixels)),
    "LSTM, Japanese vowels": (lstm, _on("japanese_vowels", _standardized)),
    "Transformer, splice": (transformer, _on("splice_dna", _bases)),
    "Embeddings, adult": (embeddings, _adult),
    "MLP, spambase": (mlp, _on("spambase", _standardized)),
    "MLP, concrete": (mlp, _on("concrete", _standardized)),
    "MLP, California": (mlp, _on("california_housing", _standardized)),
    "Convnet, CIFAR-10": (convnet, _on("cifar10_small", _pixels)),
    "LSTM, pendigits": (lstm, _on("pendigits", _strokes)),
    "Transformer, NATOPS": (transformer, _on("NATOPS", _standardized)),
}
