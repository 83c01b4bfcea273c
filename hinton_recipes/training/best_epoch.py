"""Chooses between the last epoch's weights and an earlier epoch's."""

from typing import Any

import keras
import numpy as np

from hinton_recipes.schedules import Progress

_AVERAGING = 0.25
# Before it has learned much, a network wins on few rows only by luck.
_EARLIEST = 0.2
_LEAST_LOG_ODDS = 2


class BestEpoch(keras.callbacks.Callback):
    """Remembers the model's weights from where `val_loss` was least.

    Both are running averages over a few epochs: while the learning rate is high,
    one epoch's weights are much worse than the mean of several.
    """

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._least, self._count = progress, np.inf, 0
        self._averages: list[Any] = []
        self.weights: list[np.ndarray] | None = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if "val_loss" not in logs:
            return
        latest = [logs["val_loss"], *self.model.get_weights()]
        pairs = zip(self._averages or latest, latest, strict=True)
        self._count += 1
        share = max(_AVERAGING, 2 / (self._count + 1))
        self._averages = [old + share * (new - old) for old, new in pairs]
        if self._progress.at(epoch + 1) > _EARLIEST and self._averages[0] < self._least:
            self._least, *self.weights = self._averages


def is_clear_gain(gains: np.ndarray, are_log_odds: bool) -> bool:
    """Returns whether each held-out row's fall in loss justifies going back.

    The last epoch has had the whole decay of the learning rate. The least of many
    noisy validation losses is often luck, so it must win by more than half its
    standard error. A classifier must also make the rows much likelier: a few that
    both epochs get right can differ steadily, and say nothing.
    """
    half_error = gains.std() * np.sqrt(len(gains)) / 2
    return bool(gains.sum() > max(half_error, _LEAST_LOG_ODDS * are_log_odds))
