"""The denoising autoencoder of one layer (Vincent et al., 2010)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes import backend, layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.backend import Tensor
from hinton_recipes.data.statistics.columns import share_one_range
from hinton_recipes.inspection.health import rms
from hinton_recipes.inspection.hidden_layers import NORMALIZATIONS, Block
from hinton_recipes.layers.general import our_kind
from hinton_recipes.models.member_layers import MemberDense
from hinton_recipes.pretraining.damping import Damping

_RATES = {"mask": 0.5, "swap": 0.2, "noise": 0.3}
# These let a positive factor on the weights pass through to the outputs.
_HOMOGENEOUS = ("relu", "leaky_relu", "leakyrelu", "prelu", "linear")


def _size(x: np.ndarray) -> float:
    return rms(x) or 1.0


def corruption_for(sample: np.ndarray, below: str | None) -> str:
    """Returns the corruption for inputs like `sample`, made by activation `below`.

    Zero means "nothing here" for pixels and ReLUs, but is a value like any other
    in a table's column or from a tanh.
    """
    if below == "tanh":
        return "noise"
    return "mask" if below or sample.ndim > 2 or share_one_range(sample) else "swap"


def _copy(layer: Any, shape: tuple[Any, ...], **changes: Any) -> keras.Layer:
    """Returns a float32 copy of `layer`, without penalties or constraints."""
    if isinstance(layer, MemberDense):
        return layer.first_member()
    config = layer.get_config() | {"dtype": "float32"} | changes
    for key in config:
        if key.endswith(("_regularizer", "_constraint")):
            config[key] = None
        elif key.endswith("_initializer"):
            config[key] = "zeros"
    copy = our_kind(layer).from_config(config)
    copy.build(shape)
    # An activation with weights, such as `PReLU`, is not part of the copy.
    copy.set_weights(layer.get_weights()[: len(copy.weights)])
    return copy


def _decoder(layer: Any, shape: tuple[int, ...], seed: int) -> list[keras.Layer]:
    """Returns the layers that map `layer`'s outputs back to inputs of `shape`."""
    options = {"dtype": "float32"}
    start = keras.initializers.VarianceScaling(0.1, seed=seed)
    if isinstance(layer, keras.layers.Dense | MemberDense):
        return [keras.layers.Dense(shape[-1], kernel_initializer=start, **options)]
    spans, crops, pads = [], [], []
    geometry = shape[:-1], layer.kernel_size, layer.strides, layer.dilation_rate
    for size, kernel, stride, dilation in zip(*geometry, strict=True):
        span = (kernel - 1) * dilation + 1
        reach = size - span if layer.padding == "valid" else size - 1
        covered = reach // stride * stride + span
        before = {"valid": 0, "causal": span - 1, "same": max(covered - size, 0) // 2}
        spare = covered + max(stride - span, 0) - before[layer.padding] - size
        spans.append(span)
        crops.append((before[layer.padding], max(spare, 0)))
        pads.append((0, max(-spare, 0)))
    rank = len(spans)
    transposed = getattr(keras.layers, f"Conv{rank}DTranspose")
    return [
        transposed(
            shape[-1], spans, layer.strides, kernel_initializer=start, **options
        ),
        *(
            getattr(keras.layers, f"{name}{rank}D")(
                tuple(sides) if rank > 1 else sides[0], **options
            )
            for name, sides in (("Cropping", crops), ("ZeroPadding", pads))
            if np.any(sides)
        ),
    ]


class Denoiser(keras.Model):
    """A copy of a block, and a decoder, which learn to undo corruption.

    It works on inputs of unit size, so that one learning rate suits any data.
    Its output is each row's loss. Of members side by side it trains the first, and
    hands its weights back to all.

    Args:
        block: The block to copy. It is not touched before `hand_back`.
        sample: Some of the block's inputs.
        below: The activation that made them, or `None` for data.
        rate: The share of inputs to corrupt, or the size of the noise.
        seeds: For the decoder and the corruption.
    """

    def __init__(
        self,
        block: Block,
        sample: np.ndarray,
        below: str | None,
        rate: float | None,
        seeds: Seeds,
    ) -> None:
        super().__init__(name="denoiser", dtype="float32")
        self._block, self._below = block, below
        self.corruption = corruption_for(sample, below)
        self._rate = _RATES[self.corruption] if rate is None else rate
        in_unit_range = sample.min() >= 0 and sample.max() <= 1
        self._probabilities = below == "sigmoid" or (
            below is None and in_unit_range and self.corruption == "mask"
        )
        self._scale = 1.0 if self._probabilities else _size(sample)

        shape = (None, *sample.shape[1:])
        self._encoder = _copy(block.layer, shape, activation=None)
        shape = self._encoder.compute_output_shape(shape)
        self._copies = {
            str(number): _copy(call.layer, shape)
            for number, call in enumerate(block.tail)
            if getattr(call.layer, "weights", None)
        }
        self._decoder = _decoder(block.layer, sample.shape[1:], seeds())
        self._dropout = layers.Dropout(self._rate, seed=seeds(), dtype="float32")
        self._generator = keras.random.SeedGenerator(seeds())
        self._damping = Damping(sample / self._scale, self._encoder.kernel.shape)
        self._encoder.kernel.assign(self._damping.undo(self._encoder.kernel.numpy()))
        self._decode(self._encode(sample[:1]))
        mean = sample.reshape(-1, sample.shape[-1]).mean(axis=0) / self._scale
        if self._probabilities:
            mean = np.log((mean + 1e-3) / (1 - mean + 1e-3))
        self._decoder[0].bias.assign(mean)
        self.built = True

    def _corrupt(self, x: Tensor) -> Tensor:
        if self.corruption == "mask":
            return self._dropout(x, training=True)
        draws = backend.random_bytes(ops.shape(x), self._generator)
        draws = ops.cast(draws, "float32") / 256
        if self.corruption == "swap":  # Batches are shuffled: any other row will do.
            return ops.where(draws < self._rate, ops.roll(x, 1, axis=0), x)
        return x + (draws - 0.5) * (12**0.5 * self._rate * self._scale)

    def _encode(self, x: Tensor) -> Tensor:
        x = self._block.layer.activation(self._encoder(self._damping(x / self._scale)))
        for number, call in enumerate(self._block.tail):
            if str(number) in self._copies:
                x = self._copies[str(number)](x, training=True)
            else:
                x = ops.cast(call.layer(x), "float32")
        return x

    def _decode(self, x: Tensor) -> Tensor:
        for layer in self._decoder:
            x = layer(x)
        return x

    def call(self, inputs: Tensor) -> Tensor:
        if isinstance(self._block.layer, MemberDense) and len(inputs.shape) == 3:
            inputs = inputs[:, 0]
        outputs = self._decode(self._encode(self._corrupt(inputs)))
        if self._probabilities:
            losses = ops.binary_crossentropy(inputs, outputs, from_logits=True)
        else:
            losses = ops.square(outputs - inputs / self._scale)
        return ops.mean(losses, axis=tuple(range(1, len(inputs.shape))))

    def rebuild(self, x: np.ndarray) -> np.ndarray:
        """Returns the reconstruction of `x`, uncorrupted."""
        y = self._decode(self._encode(x))
        return backend.to_numpy(
            ops.sigmoid(y) if self._probabilities else y * self._scale
        )

    def hand_back(self, sample: np.ndarray) -> list[keras.Layer]:
        """Gives the block its new weights, and returns the decoder that suits them."""
        block, gain = self._block, 1.0
        normalized = any(isinstance(call.layer, NORMALIZATIONS) for call in block.tail)
        if block.activation in _HOMOGENEOUS and not normalized:
            # Outputs as large as the inputs, or a deep stack drifts in size.
            gain = _size(sample) / _size(backend.to_numpy(self._encode(sample)))
        kernel, *bias = self._encoder.get_weights()
        kernel = self._damping.absorb(kernel)
        weights = [kernel * gain / self._scale, *(b * gain for b in bias)]
        if isinstance(block.layer, MemberDense):
            weights = block.layer.weights_for(*weights)
        for variable, value in zip(block.layer.weights, weights, strict=False):
            value = ops.convert_to_tensor(value, variable.dtype)
            variable.assign(
                variable.constraint(value) if variable.constraint else value
            )
        for number, copy in self._copies.items():
            if copy.trainable:
                block.tail[int(number)].layer.set_weights(copy.get_weights())

        kernel, offset = self._decoder[0].get_weights()
        self._decoder[0].set_weights(
            [kernel * self._scale / gain, offset * self._scale]
        )
        activation = "sigmoid" if self._probabilities else self._below
        if activation in ("sigmoid", "relu"):
            return [
                *self._decoder,
                keras.layers.Activation(activation, dtype="float32"),
            ]
        return list(self._decoder)
