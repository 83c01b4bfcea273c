"""What pretraining reports."""

import dataclasses
import functools
from collections.abc import Callable

import keras

from hinton_recipes.backend import replicas


@dataclasses.dataclass(frozen=True)
class LayerResult:
    """How one layer's pretraining went.

    Attributes:
        name: The layer's name.
        corruption: `"mask"`, `"swap"` or `"noise"`.
        relative_loss: The squared error of rebuilding the layer's input, over
            that of predicting its mean. At 1.0 it learned nothing.
        sparsity_before: The share of its activations that were zero.
        sparsity_after: The share that are zero now.
        history: The denoising loss in each epoch.
    """

    name: str
    corruption: str
    relative_loss: float
    sparsity_before: float
    sparsity_after: float
    history: tuple[float, ...]

    def __str__(self) -> str:
        return (
            f"{self.name}: relative loss {self.relative_loss:.3f}, zero activations "
            f"{self.sparsity_before:.0%} -> {self.sparsity_after:.0%} "
            f"({self.corruption})"
        )


@dataclasses.dataclass(repr=False)
class PretrainingResult:
    """What `hr.pretrain` did. It prints one line a layer.

    Attributes:
        model: The model that was pretrained.
        layers: One `LayerResult` for each pretrained layer, in order.
        skipped: For each hidden layer that was left alone, the reason.
    """

    model: keras.Model
    layers: list[LayerResult]
    skipped: dict[str, str]
    _unroll: Callable[[], keras.Model]

    @functools.cached_property
    def autoencoder(self) -> keras.Model:
        """The pretrained stack and its decoders, compiled for `fit(x, x)`.

        It shares the model's layers, so fitting it trains them too.
        """
        with replicas.scope_of(self.model):
            return self._unroll()

    def __repr__(self) -> str:
        left = [f"{name}: skipped, as {why}" for name, why in self.skipped.items()]
        return "\n".join([*map(str, self.layers), *left])
