"""Solves read-outs in closed form, with their outputs for rows left out."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from hinton_recipes import backend
from hinton_recipes.data import targets
from hinton_recipes.data.statistics import columns, forecasts, ridge
from hinton_recipes.models import frontends
from hinton_recipes.models.planned_parts import ReadoutParts
from hinton_recipes.models.readouts import Readout
from hinton_recipes.plans import Plan
from hinton_recipes.training import calibration

# Outputs of random filters that are computed at once, to stay in the processor's cache.
_CHUNK_OUTPUTS = 2**20
# So few run in less time than tracing takes.
_EAGER_CHUNKS = 8
_ADAPTED_ROWS = 64
# A step this long is not lost in the rounding of a large offset.
_LONG_STEP = 1024


class Labeled(NamedTuple):
    """Rows after the model's fixed prefix."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray


class Solver:
    """Runs parts of a model on arrays, and solves its read-outs."""

    def __init__(self, parts: ReadoutParts, plan: Plan) -> None:
        self._parts, self._plan = parts, plan

    def run(self, wanted: Any, x: np.ndarray, *given: tuple[Any, np.ndarray]) -> Any:
        """Returns the tensor `wanted`, with the values `given` in place of others."""
        pairs = [(key, ops.convert_to_tensor(value, "float32")) for key, value in given]
        return backend.to_numpy(
            self._parts.computed(wanted, ops.convert_to_tensor(x), pairs)
        )

    def in_chunks(self, wanted: Any, x: np.ndarray) -> np.ndarray:
        """Returns the tensor `wanted` for any number of rows."""
        settings = self._plan.readouts
        assert settings
        outputs = settings.width * -(-x.shape[1] // settings.stride)
        count = -(
            -len(x) * (outputs if self._parts.filters else x[0].size) // _CHUNK_OUTPUTS
        )
        # Of one size, so that they are traced once.
        size = -(-len(x) // count)
        places = np.resize(np.arange(len(x)), (-(-len(x) // size), size))
        run: Callable[[Any], Any] = functools.partial(self._parts.computed, wanted)
        if count > _EAGER_CHUNKS:
            run = backend.traced(run, x[:size])
        found = [
            backend.to_numpy(run(ops.convert_to_tensor(x[some]))) for some in places
        ]
        return np.concatenate(found)[: len(x)]

    def adapt(self, x: np.ndarray) -> None:
        """Gives the random filters their thresholds."""
        for layer in self._parts.filters:
            layer.adapt(self.run(layer.input, x[:: len(x) // _ADAPTED_ROWS + 1]))

    def predictions(self, x: np.ndarray, average: np.ndarray) -> np.ndarray:
        """Returns what the model gives, given its members' `average`."""
        return self.run(
            self._parts.model.output, x, (self._parts.mixture.output, average)
        )

    def wanted(self, rows: Labeled) -> np.ndarray:
        """Returns the classes' 0/1 columns, or the outputs that would be right."""
        y = targets.as_matrix(rows.y, self._plan.task, self._plan.targets)
        if self._plan.task != "regression":
            return y
        low, high = (
            self.predictions(rows.x, np.full(y.shape, value)).reshape(y.shape)
            for value in (0, _LONG_STEP)
        )
        return (y - low) / (high - low) * _LONG_STEP

    def _shared(
        self,
        readout: Readout,
        features: np.ndarray,
        rows: Labeled,
        y: np.ndarray,
        folds: Any,
    ) -> ridge.Ridge:
        """Returns one fit to the windows of all channels."""
        frontend = frontends.of(self._plan)
        assert isinstance(frontend, frontends.Forecast)
        channels, steps = frontend.channels, readout.layer.units
        steps_first = frontend.has_steps_first(self._plan)

        def finished(outputs: np.ndarray) -> np.ndarray:
            outputs = outputs.reshape(-1, channels, steps)
            return self.run(readout.outputs, rows.x, (readout.layer.output, outputs))

        y, level, high = (
            forecasts.by_channel(values, channels, steps_first).reshape(-1, steps)
            for values in (y, finished(0 * y), finished(0 * y + 1))
        )
        spread = (high - level).mean(axis=1, keepdims=True)
        # Halfway between errors in a window's own units and in the targets'.
        weights = rows.weights.repeat(channels) * spread[:, 0]
        folds = None if folds is None else folds.repeat(channels, axis=0)
        fit = ridge.fit(
            features.reshape(len(y), -1), (y - level) / spread, weights, folds
        )
        return fit._replace(unseen=finished(fit.unseen))

    def features(
        self, readout: Readout, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the read-out's view of `x` over its spread, and that spread."""
        features = self.in_chunks(readout.view.features, x)
        if readout.view.is_weighted:
            return features, np.ones(1)
        spread = features.std(axis=0)
        spread += columns.LEAST_SPREAD * spread.mean() + 1e-6
        return features / spread, spread

    def solve(
        self, readout: Readout, rows: Labeled, wanted: np.ndarray, folds: Any
    ) -> np.ndarray:
        """Sets the read-out's weights, and returns each row's outputs when left out."""
        features, spread = self.features(readout, rows.x)
        if self._plan.task != "regression":
            wanted = calibration.LOGIT_SIZE * (wanted - self._plan.targets.mean)
        if features.ndim == 3:
            fit = self._shared(readout, features, rows, wanted, folds)
        else:
            fit = ridge.fit(features, wanted, rows.weights, folds)
        readout.layer.set_weights([fit.kernel / spread[:, None], fit.bias])
        return fit.unseen.astype("float32")
