"""The optimizer for networks that read pictures."""

import math
from typing import Any

import keras
from keras import ops

from hinton_recipes import _checks
from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor

__all__ = ["ConvMuon"]

# Jordan's polynomial, which takes small singular values towards 1 in a few steps.
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3
# The root mean square of a step over the learning rate, which is about Adam's.
_STEP_SIZE = 0.5


def _norm(x: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(x))) + 1e-12


def _orthogonalized(matrix: Tensor) -> Tensor:
    """Returns `matrix` with its singular values moved close to 1."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(_orthogonalized(ops.transpose(matrix)))
    x, (a, b, c) = matrix / _norm(matrix), _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = ops.transpose(x) @ x
        x = a * x + x @ (b * gram + c * gram @ gram)
    return x


def _is_convolution_kernel(variable: Any) -> bool:
    # A depthwise kernel's last axis is no set of filters.
    return len(variable.shape) > 3 and variable.shape[-1] > 4


@register
class ConvMuon(keras.optimizers.Adam):
    """Muon for the kernels of 2D and 3D convolutions, and Adam for all else.

    Muon (Jordan et al., 2024) orthogonalizes a kernel's momentum, so that a step moves
    every filter and not only the few strongest directions. `keras.optimizers.Muon`
    does that for dense layers alone, where on a CPU it costs more than it saves.

    Args:
        learning_rate: As for Adam. The kernels' steps are about as long as Adam's.
        momentum: Nesterov momentum, for the kernels of five or more filters.
        keep_norm: Whether each of those keeps its norm, so none may start at zero. If
            batch normalization follows it, growing would only slow its learning down.
        **kwargs: For `keras.optimizers.Adam`.

    Example:

    >>> model = keras.Sequential([keras.Input((8, 8, 8)), keras.layers.Conv2D(8, 3)])
    >>> model.compile(ConvMuon(4e-3), "mse")
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        momentum: float = 0.85,
        keep_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        _checks.number("momentum", momentum, below=1)
        super().__init__(learning_rate, **{"name": "conv_muon", **kwargs})
        self.momentum, self.keep_norm = momentum, keep_norm

    def build(self, variables: Any) -> None:
        if self.built:
            return
        super().build(variables)
        self._kernel_momentums = [
            self.add_variable_from_reference(variable, "muon")
            if _is_convolution_kernel(variable)
            else None
            for variable in variables
        ]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Any) -> None:
        momentum = self._kernel_momentums[self._get_variable_index(variable)]
        if momentum is None:
            super().update_step(gradient, variable, learning_rate)
            return
        latest = gradient + ops.multiply(momentum, self.momentum)
        self.assign(momentum, latest)
        shape = (math.prod(variable.shape[:-1]), variable.shape[-1])
        step = _orthogonalized(ops.reshape(gradient + self.momentum * latest, shape))
        step *= ops.cast(learning_rate, step.dtype) * _STEP_SIZE * math.sqrt(max(shape))
        kernel = ops.subtract(variable, ops.reshape(step, variable.shape))
        if self.keep_norm:
            kernel *= _norm(variable) / _norm(kernel)
        self.assign(variable, kernel)

    def get_config(self) -> dict[str, Any]:
        own = {"momentum": self.momentum, "keep_norm": self.keep_norm}
        return super().get_config() | own
