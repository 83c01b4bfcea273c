"""Small networks as users write them, each with data that it can learn."""

import keras
import numpy as np
from cases import bars, blobs
from keras import layers

X, Y = blobs()
IDS = (Y + 3 * (np.arange(300) % 2))[:, None]
WORDS = np.array(["ant", "bée", "cat", "dog", "eel", "fox"])[IDS]
# Each row is its class's id, some fillers, and padding.
TOKENS = np.where(np.arange(5) < 1 + np.arange(300)[:, None] % 4, 7, 0)
TOKENS[:, :1] = IDS + 1
IMAGES = bars()


def mlp(*last, shape=(6,)):
    last = last or [layers.Dense(3, "softmax")]
    hidden = layers.Dense(16, "relu", name="hidden")
    return keras.Sequential([keras.Input(shape), hidden, *last])


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, activation=None, **kwargs):
        super().__init__(**kwargs)
        self.kind = activation
        self.hidden, self.drop = layers.Dense(16, "relu"), layers.Dropout(0.1)
        self.last = layers.Dense(3, activation)

    def call(self, inputs, training=False):
        x = keras.ops.concatenate(keras.tree.flatten(inputs), axis=1)
        return self.last(self.drop(self.hidden(x), training=training))

    def get_config(self):
        return {**super().get_config(), "activation": self.kind}


@keras.saving.register_keras_serializable("tests")
class Opaque(Subclassed):
    def call(self, inputs, training=False):
        if isinstance(inputs, keras.KerasTensor):
            raise TypeError("Backend operations take no symbolic tensors.")
        return super().call(inputs, training)


def nested():
    inputs = keras.Input((6,))
    frozen = keras.Sequential([layers.Dense(32), layers.BatchNormalization()])
    x = frozen(inputs, training=False)
    frozen.trainable = False
    return keras.Model(inputs, mlp(shape=(32,))(x))


def convnet():
    stack = [
        layers.Rescaling(1 / 255),
        layers.Conv2D(8, 3),
        layers.BatchNormalization(),
    ]
    head = [layers.ReLU(), layers.GlobalMaxPooling2D(), layers.Dense(2)]
    return keras.Sequential([keras.Input((12, 12, 1)), *stack, *head])


def recurrent():
    embedding = layers.Embedding(8, 4, mask_zero=True)
    stack = [embedding, layers.GRU(8), layers.Dense(3, "softmax")]
    return keras.Sequential([keras.Input((None,)), *stack])


def attention():
    inputs = keras.Input((5,), dtype="int32")
    x = layers.Embedding(8, 8)(inputs)
    x = layers.Dropout(0.1)(x + layers.MultiHeadAttention(1, 4)(x, x))
    return keras.Model(inputs, layers.Dense(3)(layers.GlobalMaxPooling1D()(x)))


def beside_numbers(dtype="int32", *lookup):
    code = keras.Input((1,), dtype=dtype, name="code")
    numbers = keras.Input((3,), name="numbers")
    x = code
    for layer in (*lookup, layers.Embedding(8, 4), layers.Flatten()):
        x = layer(x)
    x = layers.Dense(16, "relu")(layers.Concatenate()([x, numbers]))
    x = layers.Dense(3, "softmax")(layers.Dropout(0.1)(x))
    return keras.Model({"code": code, "numbers": numbers}, x)


def with_strings():
    return beside_numbers("string", layers.StringLookup(vocabulary=np.unique(WORDS)))


def text():
    vectorizer = layers.TextVectorization(output_mode="multi_hot")
    vectorizer.adapt(WORDS[:, 0].tolist())
    stack = [vectorizer, layers.Dense(8, "relu"), layers.Dense(3)]
    return keras.Sequential([keras.Input((), dtype="string"), *stack])


# Name: (builder, inputs, labels).
NETWORKS = {
    "softmax": (mlp, X, Y),
    "one logit": (lambda: mlp(layers.Dense(1)), X, Y % 2),
    "one sigmoid": (lambda: mlp(layers.Dense(1, "sigmoid")), X, Y % 2),
    "one-hot, unbuilt": (
        lambda: keras.Sequential([layers.Dense(3), layers.Softmax()]),
        X,
        np.eye(3)[Y],
    ),
    "nested, partly frozen": (nested, X, Y),
    "subclassed, two inputs": (Subclassed, [X[:, :2], X[:, 2:]], Y),
    "opaque": (lambda: Opaque("softmax"), X, Y),
    "bytes into convolutions": (convnet, *IMAGES),
    "masked ids": (recurrent, TOKENS, Y),
    "attention": (attention, TOKENS, Y),
    "ids beside numbers": (beside_numbers, {"code": IDS, "numbers": X[:, 3:]}, Y),
    "strings beside numbers": (with_strings, {"code": WORDS, "numbers": X[:, 3:]}, Y),
    "text": (text, WORDS[:, 0], Y),
}
