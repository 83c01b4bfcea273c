"""Members: several networks, trained side by side in one `fit`, and averaged.

On a small table, several short runs beat one long one. Each member holds out rows of
its own, so none is wasted. Tensors then have an axis of members after the rows, and
so do the rows' weights, which are zero where a member does not read a row.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from hinton_recipes.backend import Tensor
from hinton_recipes.data import sources
from hinton_recipes.models import from_plan
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.plans import Plan
from hinton_recipes.training.run_data import RunData, held_out_rows


class Members(ModelParts):
    """The parts of a model that gives the mean of `count` networks of one plan."""

    def __init__(self, plan: Plan, count: int) -> None:
        self._each = [from_plan.network(one) for one in _plans(plan, count)]
        inputs = keras.Input(plan.input_shape, name="inputs")
        for number, member in enumerate(self._each, 1):
            member.model.name = f"network_{number}"
        outputs = [member.model(inputs) for member in self._each]
        mean = keras.layers.Average(dtype="float32", name="average")(outputs)
        self.model = keras.Model(inputs, mean, name="recipes")

    def _stacked(self, run: Callable[[ModelParts, int], Tensor]) -> Tensor:
        return ops.stack([run(one, k) for k, one in enumerate(self._each)], axis=1)

    def before_noise(self, features: Any, training: bool) -> Tensor:
        return self._stacked(lambda one, _: one.before_noise(features, training))

    def outputs(self, x: Tensor, features: Any, training: bool) -> Tensor:
        return self._stacked(lambda one, k: one.outputs(x[:, k], features, training))

    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        return self._stacked(lambda one, k: one.predictions(outputs[:, k], x[:, k]))

    def rescale_logits(self, factor: float, shift: np.ndarray) -> None:
        for member in self._each:
            member.rescale_logits(factor, shift)


def _plans(plan: Plan, count: int) -> list[Plan]:
    return [plan.replace(seed=(plan.seed or 0) + number) for number in range(count)]


def with_own_folds(data: RunData, plan: Plan, count: int, groups: Any) -> RunData:
    """Returns rows that have not been split, with some held out for each member."""
    x, y, *rest = sources.join(data.training.chunks())
    rows = sources.Arrays((x, y))
    held = np.stack(
        [held_out_rows(one, rows, groups) for one in _plans(plan, count)], 1
    )
    weights = (rest[0] if rest else np.ones(len(y), "float32"))[:, None]
    judged = np.flatnonzero(held.any(axis=1))
    # So that the loss is the mean over the members that hold a row out.
    shares = (held * count / np.maximum(held.sum(1, keepdims=True), 1)).astype(
        "float32"
    )
    return dataclasses.replace(
        data,
        training=sources.Arrays((x, y, weights * ~held)),
        validation=sources.Arrays((x, y, weights * shares), judged)
        if len(judged)
        else None,
    )


def flattened(outputs: Sequence[Tensor], y: Tensor, weights: Tensor) -> Any:
    """Returns its arguments with a row for each member, if there are members."""
    if len(outputs[0].shape) < 3:
        return outputs, y, weights
    count = outputs[0].shape[1]
    outputs = [ops.reshape(one, (-1, one.shape[-1])) for one in outputs]
    return outputs, ops.repeat(y, count, axis=0), ops.reshape(weights, (-1,))


def averaged(predictions: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each row's mean over the members that read it, and the row's weight."""
    if len(predictions.shape) < 3:
        return predictions, weights
    shares = (weights + 1e-30) / ops.sum(weights + 1e-30, axis=1, keepdims=True)
    return ops.sum(predictions * shares[:, :, None], axis=1), ops.mean(weights, axis=1)
