"""Short runs of a compiled step, which leave the model as it was."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np

from hinton_recipes.backend import fit_adapter
from hinton_recipes.schedules import Progress, WarmUpAndDecay
from hinton_recipes.training import time_limit
from hinton_recipes.training.step_model import TrainingStepModel

# Enough for the consistency ramp, which moves once an epoch.
_MOST_EPOCHS = 12


@contextlib.contextmanager
def undone(model: keras.Model) -> Iterator[Callable[[], None]]:
    """Yields what puts back the weights, seeds and optimizer, and calls it last."""
    variables = [*model.variables, *model.optimizer.variables]
    start = [np.array(variable.numpy()) for variable in variables]

    def restore() -> None:
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)

    try:
        yield restore
    finally:
        restore()


def fit(
    trainer: TrainingStepModel,
    batches: fit_adapter.Batches,
    steps: int,
    peak: float | None,
    callbacks: Sequence[keras.callbacks.Callback],
    ramp_from: float = 0.0,
    deadline: time_limit.Deadline | None = None,
) -> None:
    """Trains for about `steps`, with a whole warm-up and decay."""
    groups = math.ceil(steps / trainer.steps_per_execution)
    each = math.ceil(groups / _MOST_EPOCHS)
    progress = Progress(round(groups / each))
    ours = time_limit.pacing(progress, deadline)
    ours += [trainer.ramp_callback(progress, ramp_from), *callbacks]
    fit_adapter.fit(
        trainer,
        batches,
        ours + ([WarmUpAndDecay(peak, progress=progress)] if peak else []),
        epochs=progress.epochs,
        steps_per_epoch=each * trainer.steps_per_execution,
        verbose=0,
    )
