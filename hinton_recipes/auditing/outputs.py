"""Judges whether a model's output layer suits its loss and its labels."""

from typing import Any, NamedTuple

import numpy as np
from keras import tree

from hinton_recipes.auditing.subject import Subject
from hinton_recipes.inspection import compiled, loss_functions, output_layer

_RANGES = {"relu": (0, np.inf), "sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1)}
# So many targets may lie beyond an activation's range, as noise would put them.
_OUT_OF_REACH = 0.1


class Mismatch(NamedTuple):
    """An output that cannot learn.

    Attributes:
        evidence: Why not.
        remedy: What to do.
        activation: The one that would suit.
        last_layer: The layer that should have it, if that is known.
    """

    evidence: str
    remedy: str
    activation: str
    last_layer: Any


def mismatch(subject: Subject) -> Mismatch | None:
    """Returns what is wrong with the activation of a model's one output, if any."""
    model, graph = subject.model, subject.probe.graph if subject.probe else None
    x = subject.rows.sample(4)[0]
    outputs = tree.flatten(graph.output if graph else model(x, training=False))
    if len(outputs) > 1:
        return None
    found = output_layer.find(graph) if graph else output_layer.OutputLayer()
    activation = output_layer.activation_of(model, graph, x)
    loss, y = compiled.loss_of(model), subject.rows.labels
    is_regression = loss_functions.is_for_regression(loss)
    last = found.activated or found.layer
    over_units = getattr(found.activated, "axis", -1) == -1
    if activation == "softmax" and outputs[0].shape[-1] == 1 and over_units:
        return Mismatch(
            "A softmax over one unit always gives 1.",
            "Use a sigmoid, or one unit for each class.",
            "linear"
            if is_regression or loss_functions.takes_logits(loss)
            else "sigmoid",
            last,
        )
    if loss is not None and (misreading := loss_functions.misreading(loss, activation)):
        return Mismatch(*misreading, loss_functions.activation_for(loss), last)
    if activation == "relu" and loss_functions.takes_logits(loss):
        return Mismatch(
            "The logits pass a ReLU, so a class that falls below zero never recovers.",
            "Give the output layer no activation.",
            "linear",
            last,
        )
    low, high = _RANGES.get(activation, (-np.inf, np.inf))
    if (
        is_regression
        and y is not None
        and np.mean((y < low) | (y > high)) > _OUT_OF_REACH
    ):
        return Mismatch(
            f"A {activation} cannot reach targets from {y.min():g} to {y.max():g}.",
            "Give the output layer no activation.",
            "linear",
            last,
        )
    return None
