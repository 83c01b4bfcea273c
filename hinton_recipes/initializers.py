"""Initial weights that suit the nonlinearity."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes._saving import register
from hinton_recipes._seeds import Seeds
from hinton_recipes.backend import Tensor

__all__ = ["HePositive"]

# The share of a unit's weight that is spread over all of its inputs. At 0.1,
# fifty layers average the differences between units away.
_FLOOR = 0.01


@register
class HePositive(keras.initializers.Initializer):
    """Small positive weights under which a ReLU signal keeps its size.

    Taking the absolute value of He et al.'s (2015) weights would grow the
    signal by about `sqrt(fan_in)` a layer, and make every unit compute the same
    average. Here each unit takes 0.99 from one input, and 0.01 in small random
    parts from all of them, so weights average `1 / fan_in`. The favoured inputs
    are spread evenly, and a convolution takes them at its central position.

    Use it for Dense and Conv kernels that read ReLU outputs. On signed inputs
    it would drop the negative half: use `"he_normal"` there.

    Args:
        seed: Makes the weights repeatable. Each call continues the sequence, so
            layers that share one instance get different weights.

    Example:

    >>> kernel = np.asarray(HePositive(seed=0)((100, 50)))
    >>> bool(kernel.min() > 0), round(float(kernel.mean()), 4)
    (True, 0.01)
    """

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed
        self._seeds = Seeds(seed)

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Tensor:
        if len(shape) < 2:
            raise ValueError(
                "`HePositive` makes kernels, of shape `(..., inputs, units)`. "
                f"Received: shape={tuple(shape)}. Leave biases at zero."
            )
        *window, inputs, units = shape
        rng = np.random.default_rng(self._seeds())
        kernel = rng.uniform(0.5, 1.5, shape) * _FLOOR / math.prod(shape[:-1])
        favoured = rng.permutation(np.resize(rng.permutation(inputs), units))
        centre = kernel[tuple((size - 1) // 2 for size in window)]
        centre[favoured, np.arange(units)] += 1 - _FLOOR
        return keras.ops.convert_to_tensor(kernel, dtype or keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed}


def matching(
    activation: str, reads_relu: bool, seed: int
) -> keras.initializers.Initializer:
    """Returns the initializer for a layer with this activation and input."""
    if activation == "relu" and reads_relu:
        return HePositive(seed)
    if activation == "selu":
        return keras.initializers.LecunNormal(seed)
    if activation in ("linear", "sigmoid", "tanh", "softsign", "hard_sigmoid"):
        return keras.initializers.GlorotUniform(seed)
    return keras.initializers.HeNormal(seed)
