"""The simple models that a report sets beside the run's own."""

import numpy as np
from keras import tree

from hinton_recipes.data import sources, targets
from hinton_recipes.data.statistics import columns, ridge
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.training.held_out import Answers
from hinton_recipes.training.run_data import RunData

# The linear model is fitted to about this many values, and within this range of rows.
_VALUES, _ROWS_RANGE = 2**21, (200, 5000)


def constant(answers: Answers, plan: Plan) -> Answers:
    """Returns the answers of the model that ignores its inputs."""
    mean = np.average(answers.y, 0, answers.weights)
    if plan.task == "regression":
        mean = np.array(plan.targets.mean)
    return answers._replace(predictions=np.broadcast_to(mean, answers.y.shape))


def linear(stored: RunData, plan: Plan) -> Answers | None:
    """Returns a ridge fit's answers for held-out rows, or of few for each left out.

    There is none for inputs that are not numbers of one shape, or for members, whose
    rows are each held out by some.
    """
    parts = [rows for rows in (stored.training, stored.validation) if rows]
    inputs = [tree.flatten(rows.first[0]) for rows in parts]
    if (
        plan.reads_ids
        or plan.members
        or len({tuple(a.shape for a in x) for x in inputs}) > 1
    ):
        return None
    size = int(np.clip(_VALUES // sum(a.size for a in inputs[0]), *_ROWS_RANGE))
    samples = [rows.sample(size) for rows in parts]
    x, y = sources.join(rows[:2] for rows in samples)
    weights = np.concatenate([(*rows, np.ones(len(rows[1])))[2] for rows in samples])
    numbers = [a.reshape(len(y), -1) for a in tree.flatten(x) if a.dtype != object]
    is_trained = np.arange(len(y)) < len(samples[0][1])
    is_plain = plan.split == "shuffled" and stored.splitter.distinct == 1
    is_few = (~is_trained).sum() < defaults.CALIBRATION_ROWS
    is_trained |= is_plain and is_few and not stored.is_validation_given
    is_fitted = is_trained & (weights > 0)
    if not numbers or is_fitted.sum() < 2:
        return None
    x = np.ma.masked_invalid(np.hstack(numbers, dtype="float64"), copy=False)
    x = (x - x.mean(axis=0)).filled(0)
    spread = x.std(axis=0)
    x /= spread + columns.LEAST_SPREAD * np.median(spread) + 1e-30
    y = targets.as_matrix(y, plan.task, plan.targets)
    fit = ridge.fit(x[is_fitted], y[is_fitted], weights[is_fitted])
    if is_trained.all():
        return Answers(fit.unseen, y[is_fitted], weights[is_fitted])
    predictions = x[~is_trained] @ fit.kernel + fit.bias
    return Answers(predictions, y[~is_trained], weights[~is_trained])
