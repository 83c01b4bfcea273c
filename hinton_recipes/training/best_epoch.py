"""What held-out rows decide after training: the epoch to keep, and calibration."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from hinton_recipes import backend
from hinton_recipes.data import sources, targets
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.inspection.graph import Graph
from hinton_recipes.models import from_plan
from hinton_recipes.plans import Plan
from hinton_recipes.training import calibration

_AVERAGING = 0.25
_LEAST_LOG_ODDS = 2
_MAX_ROWS = 20_000
_MAX_OUTPUTS = 2**21


def forward(model: keras.Model, rows: Source, layer: str = "outputs") -> Iterator[Rows]:
    """Yields `rows` with a planned model's `layer` computed in place of `x`.

    It runs eagerly: on the few rows that are held out, tracing would take longer.
    """
    graph = Graph(from_plan.after_joining(model))
    wanted = graph.call_of(layer).output

    def run(x: np.ndarray) -> np.ndarray:
        return backend.to_numpy(graph.run(wanted, graph.input, x.astype("float32")))

    return sources.Mapped(rows, run).chunks()


class BestEpoch(keras.callbacks.Callback):
    """Remembers `model`'s weights from where `val_loss` was least.

    Both are running averages over a few epochs: while the learning rate is high,
    one epoch's weights are much worse than the mean of several.
    """

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self._watched, self._least, self._count = model, np.inf, 0
        self._averages: list[Any] = []
        self.weights: list[np.ndarray] | None = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if "val_loss" not in logs:
            return
        latest = [logs["val_loss"], *self._watched.get_weights()]
        pairs = zip(self._averages or latest, latest, strict=True)
        self._count += 1
        share = max(_AVERAGING, 2 / (self._count + 1))
        self._averages = [old + share * (new - old) for old, new in pairs]
        # Before it has learned much, a network wins on few rows only by luck.
        if epoch >= self.params["epochs"] // 5 and self._averages[0] < self._least:
            self._least, *self.weights = self._averages


def _predicted(model: keras.Model, plan: Plan, rows: Source) -> list[np.ndarray]:
    """Returns logits (or a regressor's predictions), targets and row weights."""
    layer = "outputs" if plan.task == "regression" else "logits"
    most = min(_MAX_ROWS, _MAX_OUTPUTS // len(plan.targets.mean))
    found = sources.join(forward(model, rows, layer))
    outputs, y, *weights = sources.pick(
        found, slice(None, None, len(found[1]) // most + 1)
    )
    weight = weights[0] if weights else np.ones(len(y))
    y = targets.as_matrix(y, plan.task, plan.targets)
    return [outputs, y, weight / max(weight.mean(), 1e-30)]


def _judge(
    model: keras.Model, plan: Plan, rows: Source, own_loss: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Calibrates `model`, and returns each row's loss and the new weights."""
    outputs, y, weights = _predicted(model, plan, rows)
    if plan.task == "regression":
        losses = np.square((outputs - y) / plan.targets.scale).mean(axis=1)
        return losses * weights, model.get_weights()
    exclusive = plan.task == "classification"
    # A shift would undo what the user's own loss is there to do.
    factor, shift = calibration.fit(outputs, y, weights, exclusive, not own_loss)
    layer = model.get_layer("logits")
    kernel, bias = layer.get_weights()
    layer.set_weights([kernel * factor, bias * factor + shift])
    losses = calibration.log_losses(outputs * factor + shift, y, exclusive)
    return losses * weights, model.get_weights()


def finish(
    model: keras.Model, plan: Plan, rows: Source, best: BestEpoch, own_loss: bool
) -> None:
    """Calibrates `model`, having gone back to the best epoch if that is clearly so.

    The last epoch has had the whole decay of the learning rate. The least of
    many noisy validation losses is often luck, so it must win by more than half
    its standard error. A classifier must also make the rows much likelier: a few
    that both epochs get right can differ steadily, and say nothing.
    """
    last, weights = _judge(model, plan, rows, own_loss)
    if best.weights is None or own_loss:
        return
    model.set_weights(best.weights)
    gain = last - _judge(model, plan, rows, own_loss)[0]
    least = 0 if plan.task == "regression" else _LEAST_LOG_ODDS
    if gain.sum() <= max(gain.std() * np.sqrt(len(gain)) / 2, least):
        model.set_weights(weights)
