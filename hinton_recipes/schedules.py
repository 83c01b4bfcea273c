"""A run's progress, and the learning-rate schedule that follows it."""

import dataclasses
from typing import Any

import keras

from hinton_recipes import _checks, _optimizers
from hinton_recipes.backend import fit_adapter

_WARM_UP = 0.1
# While an epoch's length is unknown, it is taken to have this many steps to go.
_STEPS_AHEAD = 100


@dataclasses.dataclass
class Progress:
    """How far a run has come, from 0 to 1.

    The learning rate, the consistency ramp and the choice of epoch all read it.

    Attributes:
        epochs: In the whole run.
        skipped: The share of it that a time limit has cut out.
    """

    epochs: int
    skipped: float = 0.0

    def at(self, epochs_done: float) -> float:
        """Returns the progress after so many epochs, which need not be whole."""
        return epochs_done / self.epochs + self.skipped


class WarmUpAndDecay(keras.callbacks.Callback):
    """Raises the learning rate over a tenth of `fit`, then lowers it to zero.

    The decay is linear. It allows a peak several times higher than a constant rate
    does, and a run that ends on it needs no early stopping. Afterwards the optimizer
    has its rate back, so a further `fit` learns.

    The place in the schedule comes from the epoch, so a resumed run keeps it. Once
    another callback sets the rate, this one stops.

    Args:
        peak: The highest rate. By default it is the optimizer's. Give it to resume
            from a checkpoint that holds a partly decayed rate.
        progress: For a run that is longer than this `fit`.

    Example:

    >>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    >>> model.compile(keras.optimizers.Adam(0.01), "mse")
    >>> x, schedule = keras.ops.ones((320, 1)), WarmUpAndDecay()
    >>> run = model.fit(x, x, epochs=3, callbacks=[schedule], verbose=0)
    >>> [round(rate, 3) for rate in run.history["learning_rate"]]
    [0.008, 0.004, 0.0]
    """

    def __init__(
        self, peak: float | None = None, *, progress: Progress | None = None
    ) -> None:
        super().__init__()
        _checks.number("peak", 1 if peak is None else peak, zero=False)
        self.peak, self.progress = peak, progress
        self._last_set: float | None = None

    def _rate(self) -> float:
        return float(self.model.optimizer.learning_rate.numpy())

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        if _optimizers.has_schedule(model.optimizer):
            raise ValueError(
                "`WarmUpAndDecay` needs a plain number as the optimizer's learning "
                "rate. Received: a schedule. Leave one of the two out."
            )
        # Here, since `BackupAndRestore` may restore a decayed rate in
        # `on_train_begin`. An interrupted `fit` leaves one too.
        if self._rate() != self._last_set:
            self._original = self._rate()

    def on_train_begin(self, logs: Any = None) -> None:
        self._progress = self.progress or Progress(self.params["epochs"])
        self._steps, self._last_set = self.params["steps"], None
        # Several replicas fuse no steps, but must follow the rates of one device.
        stride = fit_adapter.fused_steps(self._steps or 1, self._progress.epochs)
        fused = min(self.model.steps_per_execution, self._steps or 1)
        self._stride = max(stride, fused)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._next_update = epoch, 0
        if self._last_set is None:
            self._last_set = self._rate()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch < self._next_update or self._rate() != self._last_set:
            return
        self._next_update, middle = batch + self._stride, batch + self._stride / 2
        part = min(middle / (self._steps or middle + _STEPS_AHEAD), 1)
        done = self._progress.at(self._epoch + part)
        share = max(min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)), 0.0)
        self.model.optimizer.learning_rate = (self.peak or self._original) * share
        self._last_set = self._rate()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._steps = self._steps or self._next_update
        logs["learning_rate"] = self._rate()

    def on_train_end(self, logs: Any = None) -> None:
        if self._rate() == self._last_set:
            self.model.optimizer.learning_rate = self._original
        self._last_set = None
