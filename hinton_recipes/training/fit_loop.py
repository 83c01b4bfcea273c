"""Fits a built model by its plan."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes import objectives
from hinton_recipes._seeds import Seeds, chosen
from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.data import named, sources
from hinton_recipes.data.examples import Examples
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.inspection import tensorboard_logs
from hinton_recipes.models import from_plan
from hinton_recipes.plans import Plan
from hinton_recipes.training import best_epoch, run_callbacks
from hinton_recipes.training.consistency import Wrapper

# The share of the peak rate that the returned model is left with.
_LATER_RATE = 0.1


def _batches(parts: dict[str, Source], plan: Plan, wrapped: bool, seed: int) -> Any:
    sizes = [
        replicas.divisible(n) for n in (plan.batch_size, plan.unlabeled_batch_size)
    ]

    def read() -> Iterator[Rows]:
        feeds = [
            source.batches(sizes[number], seed + number)
            for number, source in enumerate(parts.values())
        ]
        for batches in zip(*feeds, strict=True):
            x = {name: batch[0] for name, batch in zip(parts, batches, strict=True)}
            yield (x if wrapped else x["labeled"], *batches[0][1:])

    return read


def _in_order(rows: Source, plan: Plan) -> Any:
    """Returns `rows` as `evaluate` takes them under the strategy in scope."""
    # Keras needs a first batch that the replicas share equally.
    size = min(replicas.divisible(4 * plan.batch_size), rows.num_rows)
    size -= size % replicas.count()
    if not size:
        raise ValueError(
            f"Validation needs a row for each of the {replicas.count()} replicas. "
            f"Received: {rows.num_rows}. Raise the plan's `validation_fraction`, or "
            "pass more `validation_data`."
        )
    count = math.ceil(rows.num_rows / size)
    return fit_adapter.finite(lambda: sources.rebatch(rows.chunks(), size), count)


def _validation(rows: Source | None, wrapper: Wrapper | None, plan: Plan) -> Any:
    if rows and wrapper and plan.sample_rate:
        rows = rows.map(wrapper.store)
    if rows and wrapper:
        rows = sources.Mapped(rows, lambda x: {"labeled": x})
    return rows and _in_order(rows, plan)


def evaluate(model: keras.Model, plan: Plan, rows: Source) -> dict[str, float]:
    """Returns the compiled loss and metrics of `model` on `rows`."""
    rows = named.apart(rows, plan.input_layout)
    return fit_adapter.evaluate(model, _in_order(rows, plan))


def fit(
    model: keras.Model,
    plan: Plan,
    data: Examples,
    *,
    loss: Any = None,
    metrics: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: Any = "auto",
    log_dir: tensorboard_logs.LogDir = None,
    initial_epoch: int = 0,
) -> keras.callbacks.History:
    """Pretrains, trains and calibrates `model`, which `build(plan)` made."""
    seeds = Seeds(replicas.from_chief(chosen(plan.seed)))
    parts = {"labeled": data.training}
    if plan.consistency and data.unlabeled:
        parts["unlabeled"] = data.unlabeled
    wrapper = None
    # A restored backup leaves its epoch on the model, for every later `fit` too.
    backups = run_callbacks.of_kind(callbacks, keras.callbacks.BackupAndRestore)
    special = plan.sample_rate or plan.adversarial_step or plan.input_layout
    if special or backups or len(parts) > 1:
        wrapper = Wrapper(model, plan)
        if plan.sample_rate:
            parts = {name: part.map(wrapper.store) for name, part in parts.items()}

    final = from_plan.compile_arguments(plan, loss, metrics)
    during = dict(final)
    smoothed = plan.task == "classification" and plan.label_smoothing
    # Without held-out rows, nothing could undo the smoothing.
    if smoothed and loss is None and data.validation:
        during["loss"] = objectives.SmoothedCrossentropy(
            plan.label_smoothing, data.class_shares(plan.targets)
        )
    steps = math.ceil(plan.rows_per_epoch / plan.batch_size)
    size = 0 if plan.filters else model.count_params()
    trainer = wrapper or model
    trainer.compile(
        model.optimizer,
        **during,
        **fit_adapter.compile_options(steps, plan.epochs, size),
    )
    model.optimizer.learning_rate = plan.learning_rate  # It may have been restored.
    if not model.optimizer.built:  # A backup may be written before the first step.
        model.optimizer.build(model.trainable_variables)
    fit_adapter.make_metrics(trainer, data.training.first[1], model.output_shape)

    best = best_epoch.BestEpoch(model)
    ours = run_callbacks.for_run(plan, data, callbacks, verbose, log_dir, seeds())
    if not any(getattr(c, "restore_best_weights", False) for c in callbacks):
        ours.append(best)
    if wrapper:
        ours.append(wrapper.ramp())
    history = fit_adapter.fit(
        trainer,
        _batches(parts, plan, wrapper is not None, seeds()),
        [*ours, *callbacks],
        validation_data=_validation(data.validation, wrapper, plan),
        initial_epoch=initial_epoch,
        epochs=plan.epochs,
        steps_per_epoch=steps,
        verbose=verbose,
    )

    if data.validation:
        best_epoch.finish(model, plan, data.validation, best, own_loss=loss is not None)
    if not all(np.isfinite(weights).all() for weights in model.get_weights()):
        raise FloatingPointError("The weights are not finite. Lower `learning_rate`.")
    model.optimizer.learning_rate = plan.learning_rate * _LATER_RATE
    trainer.reset_metrics()  # Or the first `evaluate` would add to their last state.
    model.compile(model.optimizer, **final)
    history.set_model(model)
    model.history = history
    return history
