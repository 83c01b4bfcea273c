"""Models with one planted fault each, and healthy ones."""

import keras
import numpy as np
from cases import bars, blobs
from keras import initializers, layers, regularizers

import hinton_recipes as hr

TABLE = blobs(600, columns=12, spread=0.4)
TABLE = ((TABLE[0] - TABLE[0].mean()) / TABLE[0].std(), TABLE[1])
IMAGES = bars(128)[0][..., None] / 255, bars(128)[1]
SERIES = IMAGES[0][..., 0], IMAGES[1]


def mlp(depth=3, width=64, dropout=0.1, first=(), bad=None, **options):
    """The healthy twin. `options` go to layer number `bad`, or to all."""
    stack = [keras.Input((12,)), *first]
    for number in range(depth):
        sound = {"activation": "relu", "kernel_initializer": "he_normal"}
        chosen = sound | options if bad in (None, number) else sound
        stack.append(layers.Dense(width, **chosen, name=f"hidden_{number}"))
    stack += [layers.Dropout(dropout, name="drop")] if dropout else []
    return keras.Sequential([*stack, layers.Dense(3, "softmax", name="last")])


def convnet(**options):
    options = {"padding": "same", "activation": "relu"} | options
    convs = [layers.Conv2D(16, 3, **options, name=f"hidden_{n}") for n in range(3)]
    head = [
        layers.GlobalMaxPooling2D(),
        layers.Dropout(0.1),
        layers.Dense(2, "softmax"),
    ]
    return keras.Sequential([keras.Input((12, 12, 1)), *convs, *head])


def separate(norm, activation, **options):
    stack = [keras.Input((12,))]
    for number in range(3):
        stack += [
            layers.Dense(64, name=f"hidden_{number}"),
            norm(**options),
            activation(),
        ]
    return keras.Sequential([*stack, layers.Dropout(0.1), layers.Dense(3, "softmax")])


def nested(inner):
    inputs = keras.Input((12,))
    return keras.Model(inputs, keras.Sequential([inner])(inputs))


def resnet():
    x = inputs = keras.Input((12, 12, 1))
    x = layers.Conv2D(16, 3, padding="same")(x)
    for _ in range(6):
        y = layers.ReLU()(
            layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(x))
        )
        y = layers.BatchNormalization(gamma_initializer="zeros")(
            layers.Conv2D(16, 1)(y)
        )
        gate = layers.Dense(16, "sigmoid")(layers.GlobalAveragePooling2D()(x))
        x = layers.ReLU()(x + layers.Multiply()([y, layers.Reshape((1, 1, 16))(gate)]))
    return keras.Model(inputs, layers.Dense(2)(layers.GlobalAveragePooling2D()(x)))


def transformer():
    inputs = keras.Input((12, 12))
    x = layers.Dense(32)(inputs)
    x = layers.LayerNormalization()(
        x + layers.MultiHeadAttention(2, 16, dropout=0.1)(x, x)
    )
    x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, "gelu")(x)))
    return keras.Model(inputs, layers.Dense(2)(layers.GlobalAveragePooling1D()(x)))


def with_weight_decay():
    model = mlp()
    model.compile(keras.optimizers.AdamW(), "sparse_categorical_crossentropy")
    return model


def flattening():
    stack = [layers.Flatten(), *mlp().layers]
    dense = [type(layer).from_config(layer.get_config()) for layer in stack]
    return keras.Sequential([keras.Input((12, 12, 1)), *dense])


def normal(deviation):
    return initializers.RandomNormal(0, deviation)


def constant(value):
    return initializers.Constant(value)


def dead_behind_a_norm():
    options = {"beta_initializer": constant(-9)}
    return separate(
        layers.BatchNormalization, lambda: layers.Activation("relu"), **options
    )


# Name: (builder, data, the rule that it breaks).
STOP_LEARNING = {
    "tiny weights": (
        lambda: mlp(6, kernel_initializer=normal(0.005)),
        TABLE,
        "initialization",
    ),
    "huge weights": (
        lambda: mlp(4, kernel_initializer=normal(2)),
        TABLE,
        "initialization",
    ),
    "zero weights": (lambda: mlp(kernel_initializer="zeros"), TABLE, "initialization"),
    "equal weights": (
        lambda: mlp(bad=1, kernel_initializer=constant(0.02)),
        TABLE,
        "initialization",
    ),
    "positive He": (
        lambda: mlp(5, kernel_initializer=initializers.RandomUniform(0, 0.3)),
        TABLE,
        "initialization",
    ),
    "deep sigmoids": (lambda: mlp(12, activation="sigmoid"), TABLE, "initialization"),
    "tiny filters": (
        lambda: convnet(kernel_initializer=normal(0.001)),
        IMAGES,
        "initialization",
    ),
    "nested tiny weights": (
        lambda: nested(mlp(kernel_initializer=normal(1e-3))),
        TABLE,
        "initialization",
    ),
    "dead layer": (lambda: mlp(bad=1, bias_initializer=constant(-20)), TABLE, "relu"),
    "dead filters": (lambda: convnet(bias_initializer=constant(-5)), IMAGES, "relu"),
    "dead behind a norm": (dead_behind_a_norm, TABLE, "relu"),
    "saturated sigmoids": (
        lambda: mlp(activation="sigmoid", kernel_initializer=normal(5)),
        TABLE,
        "relu",
    ),
    "saturated tanh": (
        lambda: mlp(bad=0, activation="tanh", bias_initializer=constant(6)),
        TABLE,
        "relu",
    ),
    "crushing dropout": (lambda: mlp(dropout=0.99), TABLE, "dropout"),
}
DEPARTURES = {
    "shallow": (lambda: mlp(1, 512), TABLE, "depth"),
    "narrow": (lambda: mlp(width=24), TABLE, "overparameterization"),
    "tanh": (lambda: mlp(activation="tanh"), TABLE, "relu"),
    "no activation": (lambda: mlp(bad=1, activation=None), TABLE, "relu"),
    "no dropout": (lambda: mlp(dropout=0), TABLE, "dropout"),
    "L2": (lambda: mlp(kernel_regularizer=regularizers.L2(1e-4)), TABLE, "dropout"),
    "L1 activity": (lambda: mlp(bad=2, activity_regularizer="l1"), TABLE, "dropout"),
    "weight decay": (with_weight_decay, TABLE, "dropout"),
    "raw inputs": (lambda: mlp(first=[layers.Rescaling(255)]), TABLE, "initialization"),
    "dense on images": (flattening, IMAGES, "convolution"),
}
HEALTHY = {
    "mlp": (mlp, TABLE),
    "Keras's defaults": (lambda: mlp(6, kernel_initializer="glorot_uniform"), TABLE),
    "sparse": (lambda: mlp(bad=0, bias_initializer=constant(-2)), TABLE),
    "leaky": (lambda: separate(layers.LayerNormalization, layers.LeakyReLU), TABLE),
    "batch norm": (
        lambda: nested(separate(layers.BatchNormalization, layers.ReLU)),
        TABLE,
    ),
    "50 positive layers": (
        lambda: hr.models.dropout_mlp((12,), 3, units=[64] * 50),
        TABLE,
    ),
    "convnet": (convnet, IMAGES),
    "resnet": (resnet, IMAGES),
    "transformer": (transformer, SERIES),
    "lstm": (
        lambda: keras.Sequential(
            [keras.Input((12, 12)), layers.LSTM(32), layers.Dense(2)]
        ),
        SERIES,
    ),
    "mobilenet": (
        lambda: keras.applications.MobileNetV2(
            (32, 32, 1), 0.35, weights=None, classes=2
        ),
        (np.pad(IMAGES[0], [(0, 0), (10, 10), (10, 10), (0, 0)]), IMAGES[1]),
    ),
}
