"""The fixed layers of a table's frontend. Their configs are part of saved models."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor
from hinton_recipes.layers.general import Shape


@register
class OneHotColumns(keras.layers.Layer):
    """Gives the other columns, and then a 0/1 column for each level of each category.

    Rows are stored as codes, so their memory does not grow with the levels.

    Args:
        categories: For each column of codes, its position and its number of levels.
    """

    def __init__(self, categories: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.categories = np.asarray(categories, "int32")

    def call(self, inputs: Tensor) -> Tensor:
        columns, sizes = self.categories.T
        levels = np.concatenate([np.arange(size, dtype="float32") for size in sizes])
        codes = ops.take(inputs, np.repeat(columns, sizes), axis=1)
        flags = ops.cast(ops.equal(codes, levels), "float32")
        others = np.setdiff1d(np.arange(inputs.shape[1]), columns).astype("int32")
        if not others.size:
            return flags
        return ops.concatenate([ops.take(inputs, others, axis=1), flags], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[1] + int((self.categories[:, 1] - 1).sum()))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "categories": self.categories.tolist()}


@register
class PiecewiseLinear(keras.layers.Layer):
    """Adds how far a value has come through each bin (Gorishniy et al., 2022).

    With them a dense layer can follow sharp changes along one column, as trees do.

    Args:
        columns: For each bin, the column that it is of.
        low: Where it starts.
        high: Where it ends.
        center: Its mean, which is subtracted.
    """

    def __init__(
        self,
        columns: Sequence[int],
        low: Sequence[float],
        high: Sequence[float],
        center: Sequence[float],
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.columns = np.asarray(columns, "int32")
        self.low, self.high, self.center = np.array([low, high, center], "float32")

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.divide(
            ops.subtract(ops.take(inputs, self.columns, axis=1), self.low),
            self.high - self.low,
        )
        return ops.concatenate(
            [inputs, ops.subtract(ops.clip(x, 0, 1), self.center)], axis=1
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[1] + self.columns.size)

    def get_config(self) -> dict[str, Any]:
        names = ("columns", "low", "high", "center")
        return super().get_config() | {n: getattr(self, n).tolist() for n in names}
