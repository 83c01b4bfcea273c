"""`train`: the whole recipe in one call."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes import _checks, planning
from hinton_recipes.inspection import tensorboard_logs
from hinton_recipes.models import building
from hinton_recipes.plans import Plan
from hinton_recipes.training import fit_loop, run_data


def train(
    x: Any,
    y: Any = None,
    unlabeled: Any = None,
    plan: Plan | None = None,
    validation_data: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    verbose: Any = "auto",
    *,
    task: str | None = None,
    modality: str | None = None,
    sample_rate: int | None = None,
    effort: str | None = None,
    augment: bool | keras.Layer | None = None,
    split: str | None = None,
    groups: Any = None,
    steps_per_epoch: int | None = None,
    seed: int | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    loss: Any = None,
    metrics: Sequence[Any] | None = None,
    log_dir: tensorboard_logs.LogDir = None,
) -> keras.Model:
    """Plans, builds, pretrains and fits a network, and returns it.

    The result is a plain Functional model that takes raw inputs. A classifier
    gives calibrated probabilities, column `k` for label `k`. A regressor
    predicts in the targets' own units.

    Args:
        x: An array with NaN for missing values, a dict of columns, a batched
            `tf.data.Dataset` or a `keras.utils.PyDataset`.
        y: Labels or targets, unless `x` is a data set.
        unlabeled: More rows like `x`, without labels.
        plan: From `hr.plan`. Left out, one is made from `task`, `modality`,
            `sample_rate`, `effort`, `augment` and `split`, which `hr.plan` describes.
        validation_data: `(x, y)`, `(x, y, sample_weight)` or a data set. Left
            out, some labelled rows are held out as the plan says.
        callbacks: For the `fit` that follows pretraining. One that sets the
            learning rate replaces our schedule.
        verbose: As in `fit`.
        groups: One value a row. No group is both trained on and held out.
        steps_per_epoch: For a data set that repeats, the batches in one pass.
        seed: Makes the run repeatable.
        sample_weight: One weight a row.
        class_weight: `"balanced"`, or a dict with a weight for every class. The
            probabilities are then calibrated to the weighted classes.
        loss: In place of the task's usual loss.
        metrics: In place of the task's usual metrics.
        log_dir: A folder for TensorBoard logs.

    Example:

    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = train(x, x[:, 0] > 0, effort="fast", verbose=0)
    >>> model.predict(np.array([[2.0, 0, 0, 0]]), verbose=0).argmax(axis=1)
    array([1])
    """
    _checks.verbosity(verbose)
    given: dict[str, Any] = {"task": task, "modality": modality, "effort": effort}
    given |= {"sample_rate": sample_rate, "augment": augment, "split": split}
    choices = {k: v for k, v in given.items() if v is not None}
    if plan is not None and (choices or not isinstance(plan, Plan)):
        raise ValueError(
            f"`plan` must come from `hr.plan`, and already fixes {list(given)}. "
            f"Received: {type(plan).__name__} and {list(choices)}. Pass those to "
            "`hr.plan`."
        )
    audio = bool(plan.sample_rate if plan else sample_rate)
    rows = run_data.read(
        x, y, sample_weight, unlabeled, validation_data, audio, steps_per_epoch
    )
    if plan is None:
        plan = planning.plan(
            rows.labeled, None, rows.unlabeled, groups=groups, **choices
        )
    expected = plan.num_unlabeled and (plan.pretrain or plan.consistency)
    ignored = not (plan.num_unlabeled or plan.pretrain or plan.consistency)
    if ignored if rows.unlabeled else expected:
        warnings.warn(
            f"The plan was made for {plan.num_unlabeled:,} unlabelled rows, so it will "
            "not work as intended. Pass the same `unlabeled=` to `plan` and `train`.",
            stacklevel=2,
        )
    if seed is not None:
        plan = plan.replace(seed=seed)
    data = run_data.gather(plan, rows, groups, class_weight)

    parts, objective = building.compiled_parts(plan, loss, metrics)
    fit_loop.Run(parts, objective, plan, data).fit(callbacks or (), verbose, log_dir)
    return parts.model
