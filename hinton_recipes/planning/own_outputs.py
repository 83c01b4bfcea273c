"""Decides the task from a user's network and labels, or refuses the pair."""

import dataclasses
from typing import Any

import numpy as np

from hinton_recipes.data import targets
from hinton_recipes.inspection import loss_functions
from hinton_recipes.inspection.output_layer import PROBABILITIES


def _infer(y: np.ndarray, columns: int, activation: str, loss: Any) -> tuple[str, str]:
    name = loss_functions.loss_name(loss)
    outputs = f"{columns} {activation} output{'s' * (columns > 1)}"
    if y.shape[1] == 1 < columns:
        return "classification", f"one label a row, and {outputs}"
    if not targets.is_binary(y):
        return "regression", f"targets other than 0 and 1, and {outputs}"
    if activation not in PROBABILITIES and loss_functions.is_for_regression(loss):
        return "regression", f"{outputs}, compiled with {name}"
    are_labels = activation == "sigmoid" or (
        "binary" in name and activation != "softmax"
    )
    if columns > 1 and (are_labels or not targets.is_one_hot(y)):
        return "multilabel", f"rows of 0 and 1, and {outputs}"
    return "classification", f"labels of 0 and 1, and {outputs}"


def _obstacle(
    task: str, y: np.ndarray, found: targets.Targets, columns: int, activation: str
) -> str | None:
    needed = len(found.mean)
    if activation == "softmax" and (columns == 1 or task == "multilabel"):
        return "A softmax shares out 1 between its units. Use a sigmoid"
    if task == "classification" and not found.one_hot:
        if needed > max(columns, 2):
            return f"Label {needed - 1} needs {needed} outputs, as labels count from 0"
    elif needed != columns:
        return f"Labels in {needed} columns need as many outputs"
    if (
        activation in PROBABILITIES
        and task == "regression"
        and abs(y - 0.5).max() > 0.5
    ):
        return (
            f"Targets from {y.min():g} to {y.max():g} are out of its reach. Number two "
            "classes 0 and 1, give more classes a unit each, or drop the activation"
        )
    return None


def task_and_targets(
    y: np.ndarray, task: str | None, columns: int, activation: str, loss: Any
) -> tuple[str, str, targets.Targets]:
    """Returns the task, the reason for it, and the description of `y`.

    Args:
        y: All the labels.
        task: As the user gave it, if at all.
        columns: The width of the network's output.
        activation: Its activation.
        loss: What the network was compiled with, or `None`.
    """
    matrix, reason = targets.as_columns(y), "as asked"
    if task is None:
        task, reason = _infer(matrix, columns, activation, loss)
    found = targets.describe(y, task)
    if obstacle := _obstacle(task, matrix, found, columns, activation):
        raise ValueError(
            f"The labels do not fit the model's {columns} {activation} "
            f"output{'s' * (columns > 1)}. {obstacle}."
        )
    if loss is not None:
        loss_functions.check_labels(loss, y, (None, columns))
        if misreading := loss_functions.misreading(loss, activation):
            raise ValueError(" ".join(misreading))
    unused = (0.0,) * max(columns - len(found.mean), 0)
    return task, reason, dataclasses.replace(found, mean=found.mean + unused)
