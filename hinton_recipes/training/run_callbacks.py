"""The callbacks that a planned run adds to the user's own."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes.backend import replicas
from hinton_recipes.callbacks.greedy_pretraining import GreedyPretraining
from hinton_recipes.callbacks.network_monitor import NetworkMonitor
from hinton_recipes.inspection import tensorboard_logs
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.schedules import Progress, WarmUpAndDecay
from hinton_recipes.training.run_data import RunData

_RATE_CALLBACKS = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
)


class _StopIfNotFinite(keras.callbacks.Callback):
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise FloatingPointError(
                f"The loss became {logs['loss']} in epoch {epoch + 1}. Lower the "
                "plan's `learning_rate`, and check any loss or weights of your own."
            )


class _Backup(keras.callbacks.Callback):
    """Has `backups` save the weights that pretraining or a short start gave."""

    def __init__(self, backups: Sequence[keras.callbacks.BackupAndRestore]) -> None:
        super().__init__()
        self._backups = backups

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for backup in () if epoch else self._backups:
            backup.on_epoch_end(-1)


class _Pretraining(GreedyPretraining):
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        with warnings.catch_warnings():
            # The plan has said what is left alone, unless a backup restored it.
            warnings.filterwarnings("ignore", "Not pretraining")
            super().on_epoch_begin(epoch, logs)


def of_kind(callbacks: Sequence[Any], kind: Any) -> list[Any]:
    """Returns the callbacks that are instances of `kind`."""
    return [callback for callback in callbacks if isinstance(callback, kind)]


def choose_weights(callbacks: Sequence[Any]) -> bool:
    """Returns whether one of the user's callbacks picks the final weights."""
    return any(getattr(one, "restore_best_weights", False) for one in callbacks)


def pretraining(
    parts: ModelParts,
    plan: Plan,
    data: RunData,
    verbose: int,
    log_dir: tensorboard_logs.LogDir,
    seed: int,
) -> GreedyPretraining:
    """Returns the callback that pretrains as `plan` says."""
    epochs = min(plan.pretrain_steps, defaults.PRETRAINING_EPOCHS)
    return _Pretraining(
        parts.as_inputs(data.unlabeled or data.training),
        epochs=epochs,
        steps_per_epoch=plan.pretrain_steps // epochs,
        corruption=plan.corruption,
        verbose=verbose,
        log_dir=log_dir,
        seed=seed,
    )


def for_run(
    parts: ModelParts,
    plan: Plan,
    data: RunData,
    progress: Progress,
    theirs: Sequence[Any],
    log_dir: tensorboard_logs.LogDir,
    first: GreedyPretraining | None,
) -> list[keras.callbacks.Callback]:
    """Returns the callbacks that carry out `plan`, to go before the user's own."""
    ours: list[keras.callbacks.Callback] = [_StopIfNotFinite()]
    if plan.learning_rate and not of_kind(theirs, _RATE_CALLBACKS):
        ours.append(WarmUpAndDecay(plan.learning_rate, progress=progress))
    ours += [first] if first else []
    if plan.pretrain or plan.consistency:
        ours.append(_Backup(of_kind(theirs, keras.callbacks.BackupAndRestore)))
    if log_dir is not None:
        tensorboard_logs.write_text(log_dir, "plan", str(plan))
        ours.append(NetworkMonitor(parts.as_inputs(data.training), log_dir=log_dir))
        if replicas.is_chief() and not of_kind(theirs, keras.callbacks.TensorBoard):
            ours.append(keras.callbacks.TensorBoard(os.fspath(log_dir)))
    return ours
