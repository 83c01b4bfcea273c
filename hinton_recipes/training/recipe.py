"""`plan` and `train`: the whole recipe in one call, or in two."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Never

import keras

from hinton_recipes import _checks, _efforts, planning
from hinton_recipes.backend import replicas
from hinton_recipes.inspection import tensorboard_logs
from hinton_recipes.models import building
from hinton_recipes.plans import Plan, check_plan
from hinton_recipes.training import (
    backups,
    effort_choice,
    encoded_rows,
    fit_loop,
    interruption,
    run_data,
    unlabeled_trial,
)
from hinton_recipes.training.display import Display, opening
from hinton_recipes.training.report import NoSkillWarning
from hinton_recipes.training.time_limit import Deadline


def plan(
    x: Any,
    y: Any = None,
    unlabeled: Any = None,
    task: str | None = None,
    modality: str | None = None,
    sample_rate: int | None = None,
    effort: _efforts.Effort = "standard",
    *,
    model: keras.Model | None = None,
    backbone: keras.Model | None = None,
    augment: bool | keras.Layer | None = None,
    channels_first: bool | None = None,
    split: str | None = None,
    groups: Any = None,
    steps_per_epoch: int | None = None,
    seed: int | None = None,
) -> Plan:
    """Measures the data, and returns every choice for a network that suits it.

    Args:
        x: A pandas, polars or Arrow table, an array with NaN for missing values, a
            dict of columns, a batched `tf.data.Dataset` or a `keras.utils.PyDataset`.
            Series and audio may be a list of any lengths.
        y: Class names, class numbers or targets, unless `x` is a data set.
        unlabeled: More rows like `x`, without labels.
        task: `"classification"`, `"multilabel"` or `"regression"`. By default it
            is read from `y`.
        modality: `"table"`, `"series"`, `"audio"`, `"image"` or `"video"`. By
            default it is read from `x`. A table's further axes are flattened.
        sample_rate: Samples a second of raw waveforms. It implies audio.
        effort: How much work to spend: `"fast"`, `"standard"`, `"best"`, or a multiple
            of standard. Fast is 0.15 and best is 4.
        model: Your own network, to plan for in place of one that we build. Its
            learning rate is found by a short trial, which leaves it as it was.
        backbone: A pretrained model, to plan a head for, as in `hr.train`.
        augment: `False` for no augmentation, or a layer in place of ours.
        channels_first: Whether a series is `(channels, steps)`. By default it is read
            from `x`.
        split: `"ordered"` holds out the last rows, as time series need.
        groups: One value a row. No group is both trained on and held out.
        steps_per_epoch: For a data set that repeats, the batches in one pass.
        seed: Makes building and training from this plan repeatable. Planning
            for a network that we build draws no random numbers.

    Example:

    >>> plan([[0.1, 5], [0.3, 7], [0.2, 9]], [1.5, 2.5, 4.0]).task
    'regression'
    """
    asked: dict[str, Any] = {"model": model, "task": task, "modality": modality}
    asked |= {"sample_rate": sample_rate, "split": split, "backbone": backbone}
    given = x, y, unlabeled, None
    encoding, rows = encoded_rows.before_planning(
        given, asked, groups, None, steps_per_epoch
    )
    with replicas.scope_of(model):
        planned = planning.make_plan(
            rows.labeled,
            rows.unlabeled,
            **asked,
            effort=effort,
            augment=augment,
            channels_first=channels_first,
            groups=groups,
            seed=seed,
            encoding=encoding,
        )
        if planned.learning_rate is not None:
            return planned
        data = run_data.gather(planned, rows, groups, None)
        parts, objective = building.compiled_parts(planned, None, None, in_place=True)
        run = fit_loop.Run(parts, objective, planned, data)
        run.find_rate()
    return run.plan


def _warn_of_other_unlabeled_rows(plan: Plan, unlabeled: Any) -> None:
    is_used = plan.pretrain or plan.consistency or plan.self_training
    is_unplanned = unlabeled and not (plan.num_unlabeled or is_used)
    if is_unplanned or (not unlabeled and plan.num_unlabeled and is_used):
        warnings.warn(
            f"The plan was made for {plan.num_unlabeled:,} unlabelled rows, so it will "
            "not work as intended. Pass the same `unlabeled=` to `plan` and `train`.",
            stacklevel=4,
        )


def _refuse(arguments: dict[str, Any]) -> None:
    for name in arguments:
        field = {"validation_split": "validation_fraction"}.get(name, name)
        advice = f" Pass `plan=lambda plan: plan.replace({field}=...)`."
        raise TypeError(
            f"`train` has no argument {name!r}.{advice * hasattr(Plan, field)}"
        )


def train(
    x: Any,
    y: Any = None,
    unlabeled: Any = None,
    plan: Plan | Callable[[Plan], Plan] | None = None,
    validation_data: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    verbose: Any = "auto",
    *,
    model: keras.Model | None = None,
    backbone: keras.Model | None = None,
    task: str | None = None,
    modality: str | None = None,
    sample_rate: int | None = None,
    effort: _efforts.Effort | None = None,
    time_limit: float | None = None,
    augment: bool | keras.Layer | None = None,
    channels_first: bool | None = None,
    split: str | None = None,
    groups: Any = None,
    steps_per_epoch: int | None = None,
    seed: int | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    loss: Any = None,
    metrics: Sequence[Any] | None = None,
    log_dir: tensorboard_logs.LogDir = None,
    **refused: Never,
) -> keras.Model:
    """Plans, pretrains, fits and calibrates a network, yours or one that it builds.

    The result is a Functional model that takes raw inputs, and matches a table's
    columns by name. A classifier gives calibrated probabilities, column `k` for label
    `k` or for the `k`th of `hr.class_names`. A regressor predicts in the targets' own
    units. `model.history.report` says how good it is.

    Args:
        x: A pandas, polars or Arrow table, an array with NaN for missing values, a
            dict of columns, a batched `tf.data.Dataset` or a `keras.utils.PyDataset`.
        y: Class names, class numbers or targets, unless `x` is a data set.
        unlabeled: More rows like `x`, without labels.
        plan: From `hr.plan`. Left out, one is made from `task`, `modality`,
            `sample_rate`, `effort`, `augment`, `channels_first` and `split`, which
            `hr.plan` describes. A function gets that one, and returns the plan to run.
        validation_data: `(x, y)`, `(x, y, sample_weight)` or a data set. Left
            out, some labelled rows are held out as the plan says.
        callbacks: For the `fit` that follows pretraining. One that sets the
            learning rate replaces our schedule.
        verbose: By default, a few opening lines, a progress bar and the report. With 2,
            `fit` prints a line an epoch in place of the bar. 0 prints nothing.
        model: Your own network, which is trained in place. It gets `x` unscaled, in
            any form that its `fit` takes, and keeps what it was compiled with. The
            result shares its layers.
        backbone: A pretrained model from raw inputs to a vector or a feature map. The
            result holds a copy of it, and a head that is trained on its features.
        time_limit: Seconds for the whole call. The effort is chosen to fit, up to any
            `effort`. A `plan` that would take longer is cut short.
        groups: One value a row. No group is both trained on and held out.
        steps_per_epoch: For a data set that repeats, the batches in one pass.
        seed: Makes the run repeatable.
        sample_weight: One weight a row.
        class_weight: `"balanced"`, or a dict with a weight for every class. The
            probabilities are then calibrated to the weighted classes.
        loss: In place of the task's usual loss.
        metrics: In place of the task's usual metrics.
        log_dir: A folder for TensorBoard logs.
        **refused: Such as `epochs`. The error says how to set them in the plan.

    Example:

    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = train(x, x[:, 0] > 0, effort="fast", verbose=0)
    >>> model.predict(np.array([[2.0, 0, 0, 0]]), verbose=0).argmax(axis=1)
    array([1])
    """
    _checks.verbosity(verbose)
    _refuse(refused)
    deadline, callbacks = Deadline.of(time_limit), callbacks or ()
    given: dict[str, Any] = {"task": task, "modality": modality, "effort": effort}
    given |= {"sample_rate": sample_rate, "augment": augment, "split": split}
    given |= {"channels_first": channels_first}
    choices = {k: v for k, v in given.items() if v is not None}
    change, plan = (plan, None) if callable(plan) else (None, plan)
    if plan is not None and (choices or not isinstance(plan, Plan)):
        raise ValueError(
            f"`plan` must come from `hr.plan`, and already fixes {list(given)}. "
            f"Received: {type(plan).__name__} and {list(choices)}. Pass those to "
            "`hr.plan`."
        )
    if deadline and plan is None and backups.folders(callbacks):
        raise ValueError(
            "Under `time_limit`, a resumed run could get another network than its "
            "backup holds. Pass a `plan=` from `hr.plan` too."
        )
    data_given = x, y, unlabeled, validation_data
    options = groups, sample_weight, steps_per_epoch
    if plan is None:
        choices |= {"model": model, "backbone": backbone}
        encoding, rows = encoded_rows.before_planning(data_given, choices, *options)
    else:
        plan = plan.for_model(model, backbone)
        plan, rows = encoded_rows.by_plan(data_given, plan, *options)
        model = plan.model
    display = Display(verbose)
    known_features: dict[bytes, Any] = {}

    def run_of(plan: Plan, rows: run_data.RawInputs) -> fit_loop.Run:
        data = run_data.gather(plan, rows, groups, class_weight)
        backups.check(callbacks, data.splitter.source)
        compiled = building.compiled_parts(plan, loss, metrics, in_place=True)
        return fit_loop.Run(*compiled, plan, data, display, log_dir, deadline)

    def run_at(effort: _efforts.Effort) -> fit_loop.Run:
        choices["effort"] = effort
        planned = plan or planning.make_plan(
            *rows[:2],
            groups=groups,
            encoding=encoding,
            known_features=known_features,
            **choices,
        )
        if seed is not None:
            planned = planned.replace(seed=seed)
        if change:
            check_plan(planned := change(planned))
        _warn_of_other_unlabeled_rows(planned, rows.unlabeled)
        return run_of(planned, rows)

    with replicas.scope_of(model), interruption.always_with_model():
        if deadline and plan is None:
            run = effort_choice.fitting_run(run_at, deadline, effort)
        else:
            run = run_at("standard" if effort is None else effort)
        display.say(opening(run.plan, run.parts.model))
        if rows.unlabeled and run.plan.tries_stages:
            alone = planning.for_labels_alone(run.plan, rows.labeled, groups)
            unlabeled = rows.unlabeled if alone.self_training else None
            other = run_of(alone, rows._replace(unlabeled=unlabeled))
            other.most_stretch = run.most_stretch
            run = unlabeled_trial.chosen_run(run, other, callbacks)
        history = run.fit(callbacks)
        history.report = report = run.report()
        answers = run.findings.score and run.findings.score.answers
        is_regression = run.plan.task == "regression"
        history.held_out = answers[:2] if answers and is_regression else None
    display.say(str(report))
    if report.beats_constant is False:
        warnings.warn(
            "On held-out rows, the model is not clearly better than a constant. Check "
            "that the labels belong to the rows, and see `model.history.report`.",
            NoSkillWarning,
            stacklevel=2,
        )
    return run.parts.model
