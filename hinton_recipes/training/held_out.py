"""Scores a model on held-out rows, under any weights, and leaves it as it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import backend
from hinton_recipes.data import sources, targets
from hinton_recipes.data.sources import Source
from hinton_recipes.inspection import loss_functions
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.plans import Plan
from hinton_recipes.training import calibration

_MAX_ROWS = 20_000
_MAX_OUTPUTS = 2**21


class Score(NamedTuple):
    """How a model does on held-out rows.

    Attributes:
        losses: Each row's, weighted.
        rescaling: For a classifier, the calibration.
        pairs: The predictions, before any calibration, and the targets.
    """

    losses: np.ndarray
    rescaling: calibration.Rescaling | None = None
    pairs: tuple[np.ndarray, np.ndarray] | None = None


def forward(parts: ModelParts, rows: Source) -> sources.Rows:
    """Returns `rows` with outputs, logits and predictions in place of features.

    It runs eagerly: on the few rows that are held out, tracing would take longer.
    """

    def run(features: Any) -> Any:
        features = tree.map_structure(ops.convert_to_tensor, features)
        x = parts.before_noise(features, training=False)
        outputs = parts.final_outputs(x, features)
        found = outputs, parts.logits(outputs), parts.predictions(outputs, x)
        return backend.to_numpy(found)

    return sources.join(sources.Mapped(rows, run).chunks())


def score(
    parts: ModelParts,
    plan: Plan,
    objective: Objective,
    rows: Source,
    weights: Sequence[np.ndarray] | None = None,
) -> Score:
    """Returns how the model does on `rows`, with `weights` in place of its own."""
    pairs = zip(parts.model.weights, weights or (), strict=weights is not None)
    with keras.StatelessScope(list(pairs)):
        found = forward(parts, rows)
    return judge(found, plan, objective)


def some_of(rows: sources.Rows, plan: Plan) -> sources.Rows:
    """Returns as many of the held-out `rows` as are worth judging."""
    most = min(_MAX_ROWS, _MAX_OUTPUTS // len(plan.targets.mean))
    return sources.pick(rows, slice(None, None, sources.length(rows) // most + 1))


def judge(rows: sources.Rows, plan: Plan, objective: Objective) -> Score:
    """Returns the score of what `forward` gave."""
    readings, y, *rest = some_of(rows, plan)
    found = readings, y, rest[0] if rest else np.ones(len(y))
    if not all(np.isfinite(reading).all() for reading in found[0]):
        return Score(np.full(1, np.inf))
    if not found[2].any():
        return Score(np.zeros(1))
    (outputs, logits, predictions), y, weight = sources.pick(found, found[2] > 0)
    weight = weight / weight.mean()
    rescaling = None
    if plan.task != "regression":
        labels = targets.as_matrix(y, plan.task, plan.targets)
        exclusive = plan.task == "classification"
        # A shift would undo what the user's own loss is there to do.
        shifts = not objective.is_own
        rescaling = calibration.fit(logits, labels, weight, exclusive, shifts)
    if rescaling and not objective.is_own:
        losses = calibration.log_losses(rescaling.apply(logits), labels, exclusive)
    else:
        loss, read = objective.loss, predictions
        if objective.reads_outputs:
            loss, read = loss.loss, outputs
        losses = backend.to_numpy(loss_functions.row_losses(loss, y, read))
    return Score(losses * weight, rescaling, (predictions, y))
