"""What the layers that are already pretrained make of the rows."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes import backend
from hinton_recipes.backend import replicas
from hinton_recipes.data.sources import Source
from hinton_recipes.inspection.graph import Call, Graph

_SAMPLE_ROWS = 512
_SAMPLE_VALUES = 2**19


class Features:
    """A model's tensors, computed for every row or for a sample of them."""

    def __init__(self, graph: Graph, source: Source) -> None:
        self.graph, self._source, self.num_rows = graph, source, source.num_rows
        self._known, self._stored = graph.input, source
        self._settled: set[Call] = set()
        values = sum(array.size for array in keras.tree.flatten(source.first))
        rows = int(np.clip(_SAMPLE_VALUES // values, 16, _SAMPLE_ROWS))
        # Workers that start from one sample and one seed stay identical.
        self.sample = replicas.rows_from_chief(source.sample(rows)[0])

    def _run(self, wanted: Any, known: Any, values: Any) -> Any:
        return backend.to_numpy(self.graph.run(wanted, known, values))

    def sampled(self, tensor: Any) -> Any:
        return self._run(tensor, self.graph.input, self.sample)

    def of(self, tensor: Any, rows_needed: int) -> Source:
        """Returns `tensor` for every row, from the last stored one where possible."""
        if self.graph.upstream(tensor, self._known)[1]:
            self._known, self._stored = self.graph.input, self._source
        run = functools.partial(self._run, tensor, self._known)
        self._stored, self._known = self._stored.map(run, rows_needed), tensor
        return self._stored

    def settle(self, calls: Sequence[Call]) -> None:
        """Sets BatchNorm statistics from clean rows, as the layers above see them."""
        for call in calls:
            layer = call.layer
            is_norm = isinstance(layer, keras.layers.BatchNormalization)
            if is_norm and layer.trainable and call not in self._settled:
                x = np.moveaxis(self.sampled(call.inputs[0]), layer.axis, -1)
                x = x.reshape(-1, x.shape[-1])
                layer.moving_mean.assign(x.mean(axis=0, dtype="float64"))
                layer.moving_variance.assign(x.var(axis=0, dtype="float64"))
                self._settled.add(call)
