"""The parts of each kind of network that we build."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops, tree

from hinton_recipes import backend, layers
from hinton_recipes.backend import Tensor
from hinton_recipes.data import named
from hinton_recipes.data.sources import Source
from hinton_recipes.inspection.graph import Graph
from hinton_recipes.models import readouts, stacks
from hinton_recipes.models.member_layers import Mixture
from hinton_recipes.models.parts import ModelParts


@dataclasses.dataclass(eq=False)
class PlannedParts(ModelParts):
    """The parts of a network that we built.

    Attributes:
        layout: Of a dict of inputs.
        joined: Their one tensor, which is what a run's rows are.
        features: The end of the fixed prefix if that is stored, or else `joined`.
        scaled: The tensor that noise is added to.
        last: The output layer, and its outputs.
    """

    model: keras.Model
    layout: named.Layout
    joined: KerasTensor
    features: Any
    scaled: KerasTensor
    last: tuple[Any, KerasTensor]

    def __post_init__(self) -> None:
        self.stores_prefix = self.features is not self.joined

    @functools.cached_property
    def _graph(self) -> tuple[Graph, dict[int, KerasTensor]]:
        """The model's graph, and its tensor for each of the model's own."""
        graph = Graph(self.model)
        outputs = {id(call.layer.output): call.output for call in graph.calls}
        inputs = zip(*map(tree.flatten, (self.model.input, graph.input)), strict=True)
        return graph, outputs | {id(theirs): ours for theirs, ours in inputs}

    def _in_graph(self, tensors: Any) -> Any:
        found = self._graph[1]
        return tree.map_structure(lambda x: found.get(id(x), x), tensors)

    @functools.cached_property
    def _functions(self) -> dict[tuple[int, ...], Any]:
        return {}

    def _run(self, wanted: Any, known: Any, values: Any, training: bool) -> Tensor:
        key = tuple(map(id, tree.flatten((wanted, None, known))))
        wanted, known = self._in_graph((wanted, known))
        run = functools.partial(self._graph[0].run, wanted, known, training=training)
        if not (training or key in self._functions):
            self._functions[key] = backend.for_few_calls(run, self.model)
        return (run if training else self._functions[key])(values)

    def as_inputs(self, rows: Source) -> Source:
        return named.apart(rows, self.layout)

    def prefix(self) -> Any:
        def features(x: np.ndarray) -> np.ndarray:
            x = x.astype("float32", copy=False)
            return backend.to_numpy(self._run(self.features, self.joined, x, False))

        return features

    def before_noise(self, features: Any, training: bool) -> Tensor:
        features = ops.cast(features, "float32")
        return self._run(self.scaled, self.features, features, training)

    def outputs(self, x: Tensor, features: Any, training: bool) -> Tensor:
        return self._run(self.last[1], self.scaled, x, training)

    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        known = (self.last[1], self.scaled)
        return self._run(self.model.output, known, (outputs, x), False)

    def rescale_logits(self, factor: float, shift: np.ndarray) -> None:
        stacks.rescale(self.last[0], factor, shift)


class MemberParts(PlannedParts):
    """The parts of a model with members. `outputs` has those of each, before mixing."""

    @property
    def mixture(self) -> Mixture:
        return self.last[0]

    def outputs(self, x: Tensor, features: Any, training: bool) -> Tensor:
        return self.mixture.each(
            self._run(self.mixture.input, self.scaled, x, training)
        )

    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        return self._run(self.model.output, self.last[1], outputs, False)

    def rescale_logits(self, factor: float, shift: np.ndarray) -> None:
        self.mixture.rescale(factor, shift)


@dataclasses.dataclass(eq=False)
class ReadoutParts(PlannedParts):
    """The parts of a network with read-outs beside it. `outputs` has the network's.

    Attributes:
        readouts: In the order of the mixture's members, after the network.
        mixture: The layer that weighs them.
    """

    readouts: list[readouts.Readout]
    mixture: Mixture

    @property
    def filters(self) -> list[layers.RandomFilters]:
        return [x for x in self.model.layers if isinstance(x, layers.RandomFilters)]

    def computed(self, wanted: Any, features: Any, given: Any = ()) -> Any:
        """Returns the tensors `wanted`, with `given` pairs in place of others."""
        known, values = zip((self.features, features), *given, strict=True)
        return self._run(wanted, known, values, False)

    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        known = (self.mixture.output, self.scaled)
        return self._run(self.model.output, known, (outputs, x), False)


@dataclasses.dataclass(eq=False)
class SymmetricParts(PlannedParts):
    """The parts of a network that averages over mirrored, flipped or turned pictures.

    A training step runs it on the unchanged ones alone.

    Attributes:
        mixture: The layer that averages.
    """

    mixture: Mixture

    def final_outputs(self, x: Tensor, features: Any) -> Tensor:
        return self._run(self.mixture.output, self.scaled, x, False)

    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        return self._run(self.model.output, self.mixture.output, outputs, False)

    def plainer_weights(self) -> list[np.ndarray] | None:
        shares = self.mixture.shares
        alone = np.eye(shares.shape[0], dtype="float32")[0]
        return [alone if one is shares else one.numpy() for one in self.model.weights]
