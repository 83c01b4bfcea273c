"""Keeps a unit with many inputs of one sign alive while it is pretrained.

Adam moves all of such a unit's weights the same way at the same pace, so a few
steps switch it off for good. Its copy therefore reads inputs whose common part is
shrunk. That is a linear map, which the kernel takes over afterwards.
"""

import math

import numpy as np
from keras import ops

from hinton_recipes.backend import Tensor

# A step may move a unit by this many learning rates, as if it had so many inputs.
_MOST_DRIFT = 128


class Damping:
    """Shrinks inputs like `sample` along their mean, for a kernel of this shape."""

    def __init__(self, sample: np.ndarray, shape: tuple[int, ...]) -> None:
        *window, inputs, _ = shape
        mean = sample.reshape(-1, inputs).mean(axis=0, dtype="float64")
        drift = math.prod(window) * np.abs(mean).sum()
        self._factor = float(_MOST_DRIFT / max(drift, _MOST_DRIFT))
        self._along = (mean / (np.linalg.norm(mean) or 1)).astype("float32")[:, None]

    def __call__(self, x: Tensor) -> Tensor:
        if self._factor == 1:
            return x
        # A grouped convolution's groups become rows of their own.
        rows = ops.reshape(x, (-1, len(self._along)))
        common = ops.multiply(ops.matmul(rows, self._along), self._along.T)
        return x + (self._factor - 1) * ops.reshape(common, ops.shape(x))

    def _scaled(self, kernel: np.ndarray, factor: float) -> np.ndarray:
        return kernel + (factor - 1) * self._along * (self._along.T @ kernel)

    def absorb(self, kernel: np.ndarray) -> np.ndarray:
        """Returns a kernel for plain inputs, given one for damped inputs."""
        return self._scaled(kernel, self._factor)

    def undo(self, kernel: np.ndarray) -> np.ndarray:
        """Returns the kernel that `absorb` would turn into this one."""
        return self._scaled(kernel, 1 / self._factor)
