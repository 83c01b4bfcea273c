"""The learning-rate schedule of every training stage."""

from typing import Any

import keras

from hinton_recipes.backend import fit_adapter

_WARM_UP = 0.1


class WarmUpAndDecay(keras.callbacks.Callback):
    """Raises the rate to `peak` over a tenth of the run, then lowers it to zero.

    The rate stays a plain number: a model compiled with a `LearningRateSchedule`
    learns nothing in a later `fit`. Its place comes from the epoch, so a resumed
    run keeps it. Once anything else sets the rate, this stops.

    Args:
        peak: The highest rate.
        epochs: The length of the whole run.
    """

    def __init__(self, peak: float, epochs: int) -> None:
        super().__init__()
        self.peak, self.epochs = peak, epochs

    def _rate(self) -> float:
        return float(self.model.optimizer.learning_rate.numpy())

    def on_train_begin(self, logs: Any = None) -> None:
        self._ours: float | None = None
        # Several replicas fuse no steps, but must follow the rates of one device.
        self._run = fit_adapter.fused_steps(self.params["steps"], self.epochs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch
        if self._ours is None:
            self._ours = self._rate()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch % self._run or self._rate() != self._ours:
            return
        middle = batch + self._run / 2
        done = (self._epoch + middle / self.params["steps"]) / self.epochs
        share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        self.model.optimizer.learning_rate = self.peak * max(share, 0.0)
        self._ours = self._rate()
