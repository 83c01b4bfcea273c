"""Fits a built model by its plan."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes import backend, board, building, objectives, selection
from hinton_recipes.callbacks import GreedyPretraining, NetworkMonitor
from hinton_recipes.data import sources
from hinton_recipes.data.examples import Examples
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.plans import Plan
from hinton_recipes.schedule import WarmUpAndDecay
from hinton_recipes.seeds import Seeds
from hinton_recipes.wrapping import Wrapper

_RATE_CALLBACKS = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
)
# The share of the peak rate that the returned model is left with.
_LATER_RATE = 0.1


class _StopIfNotFinite(keras.callbacks.Callback):
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise FloatingPointError(
                f"The loss became {logs['loss']} in epoch {epoch + 1}. Lower the "
                "plan's `learning_rate`, and check any loss or weights of your own."
            )


def _callbacks(
    plan: Plan,
    data: Examples,
    theirs: Sequence[Any],
    verbose: Any,
    log_dir: board.LogDir,
    seed: int,
) -> list[keras.callbacks.Callback]:
    ours: list[keras.callbacks.Callback] = [_StopIfNotFinite()]
    if not any(isinstance(callback, _RATE_CALLBACKS) for callback in theirs):
        ours.append(WarmUpAndDecay(plan.learning_rate, plan.epochs))
    if plan.pretrain:
        epochs = min(plan.pretrain_steps, 4)
        pretraining = GreedyPretraining(
            data.unlabeled or data.training,
            epochs=epochs,
            steps_per_epoch=plan.pretrain_steps // epochs,
            corruption=plan.corruption,
            verbose=verbose,
            log_dir=log_dir,
            seed=seed,
        )
        ours.append(pretraining)
    if log_dir is not None:
        board.write_text(log_dir, "plan", str(plan))
        ours.append(NetworkMonitor(data.training, log_dir=log_dir))
        if not any(isinstance(c, keras.callbacks.TensorBoard) for c in theirs):
            ours.append(keras.callbacks.TensorBoard(os.fspath(log_dir)))
    return ours


def _batches(parts: dict[str, Source], plan: Plan, wrapped: bool, seed: int) -> Any:
    sizes = [backend.divisible(n) for n in (plan.batch_size, plan.unlabeled_batch_size)]

    def read() -> Iterator[Rows]:
        feeds = [
            source.batches(sizes[number], seed + number)
            for number, source in enumerate(parts.values())
        ]
        for batches in zip(*feeds, strict=True):
            x = {name: batch[0] for name, batch in zip(parts, batches, strict=True)}
            yield (x if wrapped else x["labeled"], *batches[0][1:])

    return read


def _validation(rows: Source, wrapper: Wrapper | None, plan: Plan) -> Any:
    if wrapper and plan.sample_rate:
        rows = rows.map(lambda x: {"labeled": wrapper.store(x)})
    size = min(4 * plan.batch_size, rows.num_rows)
    size = max(size - size % backend.num_replicas(), backend.num_replicas())
    return lambda: sources.rebatch(rows.chunks(), size)


def fit(
    model: keras.Model,
    plan: Plan,
    data: Examples,
    *,
    loss: Any = None,
    metrics: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: Any = "auto",
    log_dir: board.LogDir = None,
) -> keras.callbacks.History:
    """Pretrains, trains and calibrates `model`, which `build(plan)` made."""
    seeds = Seeds(plan.seed)
    parts = {"labeled": data.training}
    if plan.consistency and data.unlabeled:
        parts["unlabeled"] = data.unlabeled
    wrapper = None
    if plan.sample_rate or plan.adversarial_step or len(parts) > 1:
        wrapper = Wrapper(model, plan)
        if plan.sample_rate:
            parts = {name: part.map(wrapper.store) for name, part in parts.items()}

    final = building.compile_arguments(plan, loss, metrics)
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
        model.optimizer, **during, **backend.compile_options(steps, plan.epochs, size)
    )

    best = selection.BestEpoch(model)
    ours = _callbacks(plan, data, callbacks, verbose, log_dir, seeds())
    if not any(getattr(c, "restore_best_weights", False) for c in callbacks):
        ours.append(best)
    if wrapper:
        ours.append(wrapper.ramp())
    history = backend.fit(
        trainer,
        _batches(parts, plan, wrapper is not None, seeds()),
        _validation(data.validation, wrapper, plan) if data.validation else None,
        epochs=plan.epochs,
        steps_per_epoch=steps,
        callbacks=[*ours, *callbacks],
        verbose=verbose,
    )

    if data.validation:
        selection.finish(model, plan, data.validation, best, own_loss=loss is not None)
    if not all(np.isfinite(weights).all() for weights in model.get_weights()):
        raise FloatingPointError("The weights are not finite. Lower `learning_rate`.")
    model.optimizer.learning_rate = plan.learning_rate * _LATER_RATE
    trainer.reset_metrics()  # Or the first `evaluate` would add to their last state.
    model.compile(model.optimizer, **final)
    history.set_model(model)
    model.history = history
    return history
