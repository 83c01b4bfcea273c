"""`train`: the whole recipe in one call."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes import board, building, checks, fitting, planning, replicas
from hinton_recipes.data import examples, reading, sources, splitting, targets
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.plans import Plan


def read_validation(data: Any, x: Any, audio: bool) -> Source | None:
    """Returns the rows of a `validation_data=` argument, with `x`'s column order."""
    if data is None:
        return None
    if reading.is_dataset(data):
        return reading.read(data, name="validation_data", audio=audio)
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(
            "`validation_data` must be `(x, y)`, `(x, y, sample_weight)` or a data "
            f"set. Received: {type(data).__name__}."
        )
    inputs = reading.in_order_of(x, data[0], "validation_data")
    return reading.read(inputs, *data[1:], name="validation_data", audio=audio)


def _hold_out(plan: Plan, source: Source, groups: Any) -> tuple[Source, Source | None]:
    if groups is not None:
        groups = splitting.check_groups(groups, source, plan.split)
    elif plan.split == "groups":
        raise ValueError("This plan holds out whole groups. Pass `groups=` again.")
    if plan.validation_fraction:
        source = source.settled()
    strata = targets.strata(source.labels, plan.task)
    # Never a fresh seed: a resumed run must hold out the same rows.
    return splitting.hold_out(
        source, plan.validation_fraction, strata, plan.split, groups, plan.seed or 0
    )


def gather(
    plan: Plan,
    labeled: Source,
    unlabeled: Source | None,
    validation: Source | None,
    groups: Any,
    class_weight: Any,
) -> examples.Examples:
    """Returns the rows of a run, checked against `plan` and split as it says."""
    audio = plan.modality == "audio"
    weights = None
    if class_weight is not None:
        checks.one_of("With class_weight, the task", plan.task, ("classification",))
        weights = examples.class_weights(class_weight, plan.targets)

    def with_known_labels(rows: Rows) -> Rows:
        targets.check(rows[1], plan.task, plan.targets)
        return rows

    def checked(source: Source, name: str) -> Source:
        if source.labels is not None:
            targets.check(source.labels, plan.task, plan.targets)
            # A stream may yet bring labels that its first pass did not.
            source = sources.Mapped(source, with_known_labels, whole_rows=True)
        return examples.conform(
            source, plan.input_shape, plan.input_layout, audio, name
        )

    if (expected := replicas.from_chief(labeled.num_rows)) != labeled.num_rows:
        raise ValueError(
            "Give every worker all the rows: each takes its own share. Received: "
            f"{labeled.num_rows:,} here and {expected:,} on the chief."
        )
    training = checked(labeled, "x")
    if validation is None:
        training, validation = _hold_out(plan, training, groups)
    else:
        validation = checked(validation, "validation_data")
    if validation and replicas.several_workers():
        # Shares of a data set that each worker shuffles would overlap.
        rows = replicas.rows_from_chief(sources.join(validation.chunks()))
        validation = sources.Arrays(rows)
    if unlabeled:
        unlabeled = checked(unlabeled, "unlabeled")
        if audio:  # One batch holds clips of both kinds.
            training, unlabeled = reading.equally_long(training, unlabeled)
    return examples.Examples(
        examples.prepared(training, weights),
        validation and examples.prepared(validation, weights),
        unlabeled and examples.prepared(unlabeled, None),
        weights,
    )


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
    log_dir: board.LogDir = None,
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
    checks.verbosity(verbose)
    given = {"task": task, "modality": modality, "sample_rate": sample_rate}
    given |= {"effort": effort, "augment": augment, "split": split}  # type: ignore[dict-item]
    choices: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
    if plan is not None and (choices or not isinstance(plan, Plan)):
        raise ValueError(
            f"`plan` must come from `hr.plan`, and already fixes {list(given)}. "
            f"Received: {type(plan).__name__} and {list(choices)}. Pass those to "
            "`hr.plan`."
        )
    audio = bool(plan.sample_rate if plan else sample_rate)
    labeled = reading.read(x, y, sample_weight, audio=audio, steps=steps_per_epoch)
    unlabeled = reading.read_unlabeled(unlabeled, audio, x)
    validation = read_validation(validation_data, x, audio)
    if plan is None:
        plan = planning.plan(labeled, None, unlabeled, groups=groups, **choices)
    expected = plan.num_unlabeled and (plan.pretrain or plan.consistency)
    ignored = not (plan.num_unlabeled or plan.pretrain or plan.consistency)
    if ignored if unlabeled else expected:
        warnings.warn(
            f"The plan was made for {plan.num_unlabeled:,} unlabelled rows, so it will "
            "not work as intended. Pass the same `unlabeled=` to `plan` and `train`.",
            stacklevel=2,
        )
    if seed is not None:
        plan = plan.replace(seed=seed)
    data = gather(plan, labeled, unlabeled, validation, groups, class_weight)

    model = building.build(plan, loss=loss, metrics=metrics)
    fitting.fit(
        model,
        plan,
        data,
        loss=loss,
        metrics=metrics,
        callbacks=callbacks or (),
        log_dir=log_dir,
        verbose=verbose,
    )
    return model
