"""Layers for pictures of shape `(height, width, channels)`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from hinton_recipes._saving import register
from hinton_recipes.backend import Tensor
from hinton_recipes.layers.general import Augmentation, Shape

# Should two classes be each other's mirror image after all, most of the pictures then
# still show their own, and the network can learn it.
_UNCHANGED_SHARE = 1 / 3
_MAX_VIEWS = 4


class Orientation(NamedTuple):
    """One of a square's eight: it is transposed, then flipped, then mirrored."""

    transposed: bool = False
    flipped: bool = False
    mirrored: bool = False

    def of(self, x: Any) -> Any:
        """Returns a batch of pictures, or of their arrays, in this orientation."""
        library: Any = np if isinstance(x, np.ndarray) else ops
        if self.transposed:
            x = library.swapaxes(x, 1, 2)
        for axis in [1] * self.flipped + [2] * self.mirrored:
            x = library.flip(x, axis)
        return x


SYMMETRIES = {
    "mirror": Orientation(mirrored=True),
    "flip": Orientation(flipped=True),
    "turn": Orientation(transposed=True, flipped=True),
}


def possible_symmetries(shape: Sequence[int]) -> list[str]:
    """Returns those that keep this shape: only a square can be turned."""
    return [name for name in SYMMETRIES if shape[:1] == shape[1:2] or name != "turn"]


def orientations(symmetries: Sequence[str]) -> list[Orientation]:
    """Returns all that these `SYMMETRIES` lead to, the unchanged one first.

    >>> [len(orientations(some)) for some in (["flip"], ["turn"], ["turn", "flip"])]
    [2, 4, 8]
    """
    every = list(itertools.starmap(Orientation, itertools.product((0, 1), repeat=3)))
    square, found = np.arange(4).reshape(1, 2, 2), every[:1]
    for known in found:  # It grows.
        for name in symmetries:
            moved = SYMMETRIES[name].of(known.of(square))
            same = next(one for one in every if np.array_equal(one.of(square), moved))
            found += [same] * (same not in found)
    return sorted(found)


def other_views(symmetries: Sequence[str]) -> list[Orientation]:
    """Returns the changed orientations that a prediction averages over."""
    return orientations(symmetries)[1:_MAX_VIEWS]


@register
class Reorient(keras.layers.Layer):
    """Gives pictures one fixed `Orientation`."""

    def __init__(self, orientation: Sequence[bool], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.orientation = Orientation(*map(bool, orientation))

    def call(self, inputs: Tensor) -> Tensor:
        return self.orientation.of(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "orientation": list(self.orientation)}


@register
class RandomOrientation(Augmentation):
    """Mirrors, flips or turns each picture at random, in training.

    Args:
        symmetries: Any of `"mirror"` (left to right), `"flip"` (top to bottom) and,
            for square pictures, `"turn"` (by right angles).
        seed: Makes the choices repeatable.
    """

    def __init__(
        self, symmetries: Sequence[str], seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, **{"dtype": None, **kwargs})
        self.symmetries = tuple(symmetries)

    def augment(self, x: Tensor) -> Tensor:
        choices = np.array(orientations(self.symmetries), "int32")
        draw = (self.draws(x, 1)[0][:, 0] - _UNCHANGED_SHARE) / (1 - _UNCHANGED_SHARE)
        chosen = ops.take(choices, ops.cast(ops.relu(draw) * len(choices), "int32"), 0)
        for axis in np.flatnonzero(choices.any(axis=0)):
            changed = Orientation(*(np.arange(3) == axis).tolist()).of(x)
            x = ops.where(ops.reshape(chosen[:, axis], (-1, 1, 1, 1)) > 0, changed, x)
        return x

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "symmetries": self.symmetries}


@register
class Cutout(Augmentation):
    """Blanks a random box of each picture in training (DeVries and Taylor, 2017).

    It is dropout for regions: no one part of a picture can be relied on.

    Args:
        size: The box's share of the height, and of the width.
        seed: Makes the boxes repeatable.
    """

    def __init__(self, size: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **{"dtype": None, **kwargs})
        self.size = size

    def augment(self, x: Tensor) -> Tensor:
        rows, columns = (
            ops.abs(ops.linspace(0.0, 1.0, length, dtype="float32") - centre)
            < self.size / 2
            for length, centre in zip(x.shape[1:3], self.draws(x, 2), strict=True)
        )
        box = ops.logical_and(rows[:, :, None, None], columns[:, None, :, None])
        return x * (1 - ops.cast(box, x.dtype))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size}
