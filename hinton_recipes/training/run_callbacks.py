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


class _Pretraining(GreedyPretraining):
    """Has `backups` save the pretrained weights."""

    backups: Sequence[keras.callbacks.BackupAndRestore] = ()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        with warnings.catch_warnings():
            # The plan has said what is left alone, unless a backup restored it.
            warnings.filterwarnings("ignore", "Not pretraining")
            super().on_epoch_begin(epoch, logs)
        if self.result and not epoch:
            for backup in self.backups:
                backup.on_epoch_end(-1)


def of_kind(callbacks: Sequence[Any], kind: Any) -> list[Any]:
    """Returns the callbacks that are instances of `kind`."""
    return [callback for callback in callbacks if isinstance(callback, kind)]


def for_run(
    parts: ModelParts,
    plan: Plan,
    data: RunData,
    progress: Progress,
    theirs: Sequence[Any],
    verbose: Any,
    log_dir: tensorboard_logs.LogDir,
    seed: int,
) -> list[keras.callbacks.Callback]:
    """Returns the callbacks that carry out `plan`, to go before the user's own."""
    ours: list[keras.callbacks.Callback] = [_StopIfNotFinite()]
    if plan.learning_rate and not of_kind(theirs, _RATE_CALLBACKS):
        ours.append(WarmUpAndDecay(plan.learning_rate, progress=progress))
    if plan.pretrain:
        epochs = min(plan.pretrain_steps, defaults.PRETRAINING_EPOCHS)
        pretraining = _Pretraining(
            parts.as_inputs(data.unlabeled or data.training),
            epochs=epochs,
            steps_per_epoch=plan.pretrain_steps // epochs,
            corruption=plan.corruption,
            verbose=verbose,
            log_dir=log_dir,
            seed=seed,
        )
        pretraining.backups = of_kind(theirs, keras.callbacks.BackupAndRestore)
        ours.append(pretraining)
    if log_dir is not None:
        tensorboard_logs.write_text(log_dir, "plan", str(plan))
        ours.append(NetworkMonitor(parts.as_inputs(data.training), log_dir=log_dir))
        if replicas.is_chief() and not of_kind(theirs, keras.callbacks.TensorBoard):
            ours.append(keras.callbacks.TensorBoard(os.fspath(log_dir)))
    return ours
