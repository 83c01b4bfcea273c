"""Pretraining as part of `fit`."""

import inspect
import warnings
from typing import Any

from hinton_recipes.callbacks.base import DataCallback
from hinton_recipes.inspection.training_state import is_trained
from hinton_recipes.pretraining import PretrainingResult, pretrain


class GreedyPretraining(DataCallback):
    """Calls `hr.pretrain` on the model before its first training step.

    Trained weights are never pretrained over, so a second or resumed `fit` is left
    alone, and so is a trained model that was compiled again. Put this before any
    callback that reads the weights in `on_epoch_begin`.

    Args:
        x: Inputs, with or without labels.
        *args: As in `hr.pretrain`.
        **kwargs: As in `hr.pretrain`.

    Attributes:
        result: What `hr.pretrain` returned, or `None` if it has not run.
    """

    def __init__(self, x: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(kwargs.pop("log_dir", None))
        inspect.signature(pretrain).bind(None, x, *args, **kwargs)
        self._args, self._kwargs = (x, *args), kwargs
        self.result: PretrainingResult | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # `on_train_begin` would overwrite what `BackupAndRestore` restores.
        # Hyperband restores weights but not the optimizer, so `iterations == 0`
        # alone would pretrain over a resumed trial.
        if epoch or self.model.optimizer.iterations.numpy():
            return
        if self.result and self.result.model is self.network:
            return
        # Compiling again, as fine-tuning does, resets the optimizer too.
        if is_trained(self.network):
            warnings.warn(
                f"Not pretraining {self.network.name!r}, whose weights are trained. To "
                "overwrite them, call `hr.pretrain`.",
                stacklevel=1,
            )
        else:
            self.result = pretrain(
                self.network, *self._args, **self._kwargs, log_dir=self.log_dir
            )
