"""Lets callbacks treat the model that `fit` runs as the one that the user gets."""

from typing import Any

import keras

_FORWARDED = (
    *("input", "inputs", "input_shape", "output", "outputs", "output_shape"),
    *("layers", "get_layer", "summary", "to_json", "export"),
    *("get_weights", "set_weights", "save", "save_weights", "load_weights"),
)


class StandIn(keras.Model):
    """A model whose layers, weights and files are those of `inner_model`."""

    def __init__(self, inner_model: keras.Model) -> None:
        super().__init__(name=inner_model.name, dtype="float32", autocast=False)
        self.inner_model = inner_model


def _forwarded(name: str) -> Any:
    return property(lambda self: getattr(self.inner_model, name))


for _name in _FORWARDED:
    setattr(StandIn, _name, _forwarded(_name))
