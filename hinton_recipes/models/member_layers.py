"""Layers that run several members side by side, on `(rows, members, units)` tensors.

Their configs are part of the saved-model format.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes import layers
from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor
from hinton_recipes.layers.general import GAIN_PACE, Shape

# A log-link member predicts at most `exp` of this, times the targets' mean.
_LARGEST_LOG = 12.0


@register
class MemberDense(keras.layers.Layer):
    """One dense layer for each member, as one batched product.

    Args:
        members: How many there are. Inputs without that axis go to all of them.
        units: Of each.
        activation: As in `Dense`.
        kernel_initializer: For one member. Each gets a seed of its own.
        max_norm: If given, the longest that a unit's weight vector may grow.
        input_scales: `(start, stop, scales)`: each member reads that run of inputs at
            its own size.
        has_gains: Whether each input has a fast-learning gain, with which a member
            turns useless ones down (Holzmüller et al., 2024).
    """

    use_bias = True

    def __init__(
        self,
        members: int,
        units: int,
        activation: str | None = None,
        kernel_initializer: Any = "zeros",
        max_norm: float | None = None,
        input_scales: Sequence[Any] = (),
        has_gains: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.members, self.units, self.max_norm = members, units, max_norm
        self.activation = keras.activations.get(activation)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.Zeros()
        self.input_scales, self.has_gains = input_scales, has_gains

    def _initial_kernel(self, shape: Shape, dtype: Any = None) -> Tensor:
        config = self.kernel_initializer.get_config()
        seed = config.get("seed")
        seeds = (
            {} if seed is None else {"seed": seed + n} for n in range(self.members)
        )
        each = (self.kernel_initializer.from_config(config | own) for own in seeds)
        return ops.stack([start(shape[1:], dtype) for start in each])

    def build(self, input_shape: Shape) -> None:
        shape = (self.members, input_shape[-1], self.units)
        limit = self.max_norm and keras.constraints.MaxNorm(self.max_norm, axis=1)
        self.kernel = self.add_weight(
            shape, self._initial_kernel, constraint=limit, name="kernel"
        )
        self.bias = self.add_weight((self.members, self.units), "zeros", name="bias")
        if self.has_gains:
            self.gain = self.add_weight(shape[:2], "zeros", name="gain")
        self._scales = np.ones((*shape[:2], 1), "float32")
        for start, stop, scales in self.input_scales:
            self._scales[:, start:stop, 0] = np.array(scales)[:, None]

    def _scaled(self, kernel: Tensor) -> Tensor:
        # On the kernel, since on the inputs a gain would need a product of its own.
        if self.has_gains:
            kernel = kernel * (1 + GAIN_PACE * self.gain[:, :, None])
        return (
            kernel * ops.cast(self._scales, kernel.dtype)
            if self.input_scales
            else kernel
        )

    def call(self, inputs: Tensor) -> Tensor:
        equation = "ri,mio->rmo" if len(inputs.shape) == 2 else "rmi,mio->rmo"
        kernel = self._scaled(ops.convert_to_tensor(self.kernel))
        return self.activation(ops.einsum(equation, inputs, kernel) + self.bias)

    def first_member(self) -> keras.layers.Dense:
        """Returns a float32 copy of the first member, without its activation."""
        dense = keras.layers.Dense(
            self.units, kernel_initializer="zeros", dtype="float32"
        )
        dense.build(self.kernel.shape[:2])
        dense.set_weights([self._scaled(self.kernel.value)[0], self.bias.value[0]])
        return dense

    def weights_for(self, kernel: np.ndarray, bias: np.ndarray) -> list[np.ndarray]:
        """Returns the weights that act as these, given for one member or for each."""
        scales = self._scaled(ops.ones_like(self._scales))
        kernel = ops.divide_no_nan(kernel.astype("float32"), scales)
        return [
            ops.convert_to_numpy(kernel),
            np.broadcast_to(bias, self.bias.shape).astype("float32"),
        ]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.members, self.units)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "members": self.members,
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "max_norm": self.max_norm,
            "input_scales": self.input_scales,
            "has_gains": self.has_gains,
        }


@register
class MemberDropout(layers.Dropout):
    """Dropout with a rate for each member, in proportion to its `shares` of `rate`."""

    def __init__(self, rate: float, shares: Sequence[float], **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.shares = np.asarray(shares, "float64")

    def _rates(self) -> np.ndarray:
        return self.rate * self.shares[:, None]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shares": self.shares.tolist()}


@register
class Mixture(keras.layers.Layer):
    """The weighted mean of the members' logits, or of their scaled predictions.

    Members come kind by kind, and those of one kind weigh alike. In training, a random
    half of them stands for each kind, so they learn apart and `mc_predict` sees where
    they disagree.

    Args:
        shares: Each kind's weight at the start.
        shift: What is added to each output at the start.
        log_links: For each kind, whether it gives the logarithm of its prediction.
        variation: For those, each target's deviation over its mean.
        seed: For the members that are left out in training.
    """

    def __init__(
        self,
        shares: Sequence[float],
        shift: Sequence[float],
        log_links: Sequence[bool],
        variation: Sequence[float] = (),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self._start = {"shares": list(shares), "shift": list(shift)}
        self.log_links, self.variation = list(log_links), list(variation)
        self.dropout = layers.Dropout(0.5, seed=seed, dtype="float32")

    def build(self, input_shape: Shape) -> None:
        self.shares, self.shift = (
            self.add_weight(
                (len(values),),
                keras.initializers.Constant(list(values)),
                trainable=False,
                name=name,
            )
            for name, values in self._start.items()
        )
        self._folds = input_shape[1] // len(self.log_links)

    def _linked(self, x: Tensor) -> Tensor:
        if not any(self.log_links):
            return x
        variation = ops.array(self.variation, "float32")
        logs = ops.minimum(x * ops.minimum(variation, 1), _LARGEST_LOG)
        is_log = np.repeat(list(self.log_links), self._folds)[:, None]
        return ops.where(is_log, (ops.exp(logs) - 1) / variation, x)

    def each(self, inputs: Tensor) -> Tensor:
        """Returns what the layer would give for each member alone."""
        return self._linked(inputs) + self.shift

    def rescale(self, factor: float, shift: np.ndarray) -> None:
        """Multiplies the outputs, and then shifts them."""
        self.shares.assign(self.shares.numpy() * factor)
        self.shift.assign(self.shift.numpy() * factor + shift)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        x = ops.reshape(
            self._linked(inputs),
            (-1, len(self.log_links), self._folds, inputs.shape[-1]),
        )
        kept = self.dropout(ops.ones_like(x[..., :1]), training=training) + 1e-6
        by_kind = ops.sum(x * kept, axis=2) / ops.sum(kept, axis=2)
        return ops.sum(by_kind * self.shares[:, None], axis=1) + self.shift

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **{name: list(values) for name, values in self._start.items()},
            "log_links": list(self.log_links),
            "variation": list(self.variation),
            "seed": self.dropout.seed,
        }


def mixed(
    each: list[keras.KerasTensor], shares: list[float], seed: int
) -> tuple[Mixture, keras.KerasTensor]:
    """Returns the layer that weighs the outputs of separate members, and its own."""
    size = each[0].shape[-1]
    x = keras.layers.Concatenate(dtype="float32", name="members")(each)
    x = keras.layers.Reshape((len(each), size), dtype="float32", name="by_member")(x)
    links = [False] * len(each)
    mixture = Mixture(shares, [0.0] * size, links, seed=seed, name="mixture")
    return mixture, mixture(x)
