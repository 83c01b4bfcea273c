"""Scores a model on held-out rows, under any weights, and leaves it as it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops, tree
from scipy import special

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
_LEAST_PROBABILITY = 1e-7


class Answers(NamedTuple):
    """Predictions for rows that were not trained on.

    Attributes:
        predictions: Calibrated probabilities, or values in the targets' units.
        y: The classes' 0/1 columns, or the targets.
        weights: One for each row.
    """

    predictions: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def errors(self, task: str) -> np.ndarray:
        """Returns each row's share of wrong answers, or its mean squared error."""
        if task == "classification":
            return 1.0 * (self.predictions.argmax(axis=1) != self.y.argmax(axis=1))
        if task == "multilabel":
            return np.mean((self.predictions > 0.5) != self.y, axis=1)
        return np.square(self.predictions - self.y).mean(axis=1)

    def losses(self, plan: Plan) -> np.ndarray:
        """Returns each row's log-loss, or its squared error over the variance."""
        p, y = self.predictions, self.y
        if plan.task == "regression":
            return np.square((p - y) / plan.targets.scale).mean(axis=1)
        others = (1 - y) * np.log(np.maximum(1 - p, _LEAST_PROBABILITY))
        own = y * np.log(np.maximum(p, _LEAST_PROBABILITY))
        return -(own + others * (plan.task == "multilabel")).sum(axis=1)


class Score(NamedTuple):
    """How a model does on held-out rows.

    Attributes:
        losses: Each row's, weighted.
        rescaling: For a classifier, the calibration.
        answers: For the same rows.
        places: Where they stand among the labelled rows, or in `validation_data`.
    """

    losses: np.ndarray
    rescaling: calibration.Rescaling | None = None
    answers: Answers | None = None
    places: np.ndarray = np.zeros(1, int)


def standard_errors(gains: np.ndarray) -> float:
    """Returns the rows' mean gain over its standard error.

    >>> standard_errors(np.array([0.0, 2, 0, 2]))
    2.0
    """
    error = gains.std(dtype="float64") / np.sqrt(len(gains))
    return float(gains.mean(dtype="float64") / (error + 1e-30))


def gain(before: Score, after: Score) -> float:
    """Returns the fall in loss in standard errors, on the rows that both judged."""
    _, first, second = np.intersect1d(before.places, after.places, return_indices=True)
    if not (before.answers and after.answers and len(first) > 1):
        return -np.inf
    return standard_errors(before.losses[first] - after.losses[second])


def probabilities(logits: np.ndarray, task: str) -> np.ndarray:
    """Returns a classifier's `logits` as probabilities."""
    if task == "multilabel":
        return special.expit(logits)
    return special.softmax(logits, axis=-1)


def forward(parts: ModelParts, rows: Source) -> sources.Rows:
    """Returns `rows` with outputs, logits and predictions in place of features.

    It is not traced: on the few rows that are held out, that would take longer.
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
    places: np.ndarray | None = None,
) -> Score:
    """Returns how the model does on `rows`, with `weights` in place of its own."""
    pairs = zip(parts.model.weights, weights or (), strict=weights is not None)
    with keras.StatelessScope(list(pairs)):
        found = forward(parts, rows)
    return judge(found, plan, objective, places)


def some_of(rows: sources.Rows, plan: Plan) -> sources.Rows:
    """Returns as many of the held-out `rows` as are worth judging."""
    most = min(_MAX_ROWS, _MAX_OUTPUTS // len(plan.targets.mean))
    return sources.pick(rows, slice(None, None, sources.length(rows) // most + 1))


def judge(
    rows: sources.Rows,
    plan: Plan,
    objective: Objective,
    places: np.ndarray | None = None,
    shifts: bool = True,
) -> Score:
    """Returns the score of what `forward` gave, for the rows at these `places`.

    Without `shifts`, calibration is a temperature alone, which suits other runs too.
    """
    readings, y, *rest = rows
    places = np.arange(len(y)) if places is None else places
    found = some_of((readings, y, rest[0] if rest else np.ones(len(y)), places), plan)
    if not all(np.isfinite(reading).all() for reading in found[0]):
        return Score(np.full(1, np.inf))
    if not found[2].any():
        return Score(np.zeros(1))
    (outputs, logits, predictions), y, weight, places = sources.pick(
        found, found[2] > 0
    )
    weight, labels = (
        weight / weight.mean(),
        targets.as_matrix(y, plan.task, plan.targets),
    )
    rescaling, calibrated = None, predictions.reshape(labels.shape)
    if plan.task != "regression":
        exclusive = plan.task == "classification"
        # A shift would undo what the user's own loss is there to do.
        shifts &= not objective.is_own
        rescaling = calibration.fit(logits, labels, weight, exclusive, shifts)
        calibrated = probabilities(rescaling.apply(logits), plan.task)
    if rescaling and not objective.is_own:
        losses = calibration.log_losses(rescaling.apply(logits), labels, exclusive)
    else:
        loss, read = objective.loss, predictions
        if objective.reads_outputs:
            loss, read = loss.loss, outputs
        losses = backend.to_numpy(loss_functions.row_losses(loss, y, read))
    return Score(
        losses * weight, rescaling, Answers(calibrated, labels, weight), places
    )
