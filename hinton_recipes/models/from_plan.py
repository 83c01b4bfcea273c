"""Builds the network that a `Plan` describes."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops, tree

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.backend import Tensor
from hinton_recipes.data import named
from hinton_recipes.data.sources import Source
from hinton_recipes.inspection.graph import Graph
from hinton_recipes.models import frontends, members, readouts, stacks
from hinton_recipes.models.encoding_model import with_encoding
from hinton_recipes.models.member_layers import Mixture
from hinton_recipes.models.output_head import NEVER
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.plans import Plan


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
    features: KerasTensor
    scaled: KerasTensor
    last: tuple[Any, KerasTensor]

    def __post_init__(self) -> None:
        self.stores_prefix = self.features is not self.joined

    @functools.cached_property
    def _graph(self) -> tuple[Graph, dict[int, KerasTensor]]:
        """The model's graph, and its tensor for each of the model's own."""
        graph = Graph(self.model)
        outputs = {id(call.layer.output): call.output for call in graph.calls}
        return graph, outputs | {id(self.model.input): graph.input}

    def _run(self, wanted: Any, known: Any, values: Any, training: bool) -> Tensor:
        graph, tensors = self._graph
        wanted, known = tree.map_structure(lambda x: tensors[id(x)], (wanted, known))
        return graph.run(wanted, known, values, training)

    def as_inputs(self, rows: Source) -> Source:
        return named.apart(rows, self.layout)

    def fixed_prefix(self, x: Any) -> Tensor:
        return self._run(self.features, self.joined, x, False)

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
        self.mixture.shares.assign(self.mixture.shares.numpy() * factor)
        self.mixture.shift.assign(self.mixture.shift.numpy() * factor + shift)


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


def _inputs(plan: Plan, shape: tuple[Any, ...]) -> tuple[Any, KerasTensor]:
    """Returns the model's inputs, and the one tensor of `shape` that they make."""
    if not plan.input_layout:
        return (x := keras.Input(shape, name="inputs")), x
    inputs, columns = {}, []
    for key, own in plan.input_layout:
        x = keras.Input(shape if None in shape else own, name=key.replace("/", "_"))
        inputs[key] = x
        columns.append(x if own else keras.layers.Reshape((1,), dtype="float32")(x))
    return inputs, keras.layers.Concatenate(dtype="float32", name="all_inputs")(columns)


def prior_logits(plan: Plan) -> np.ndarray:
    """Returns the output biases that predict how common each label is."""
    share = np.array(plan.targets.mean)
    if plan.task == "regression":
        return np.zeros_like(share)
    if plan.task == "multilabel":
        share = np.clip(share, 1e-4, 1 - 1e-4)
        return np.log(share / (1 - share))
    return np.log(share, out=np.full_like(share, NEVER), where=share > 0)


def _one_network(
    x: KerasTensor, plan: Plan, frontend: frontends.Frontend, seeds: Seeds
) -> tuple[KerasTensor, keras.Layer]:
    """Returns the last hidden layer's outputs, and the output layer."""
    outputs = frontend.num_outputs(plan)
    x = stacks.dense(
        x,
        plan.units,
        seeds,
        num_outputs=outputs,
        dropout=plan.dropout,
        max_norm=plan.max_norm,
        # A unit that passes on one input of thousands would lose most of them.
        reads_relu=frontend.is_convolutional and x.shape[-1] <= plan.units[0],
        positive=plan.positive_weights,
    )
    return x, keras.layers.Dense(
        outputs,
        kernel_initializer=stacks.small_weights(x.shape[-1], seeds()),
        bias_initializer=stacks.constant(prior_logits(plan)[:outputs]),
        dtype="float32",
        name="logits",
    )


def network(plan: Plan) -> PlannedParts:
    """Returns the parts of the uncompiled model of `plan`."""
    seeds, frontend = Seeds(plan.seed), frontends.of(plan)
    inputs, joined = _inputs(plan, frontend.input_shape)
    fixed = frontend.fixed(joined, plan.filters, plan.convolutions)
    x = frontend.arranged(frontend.augmented(fixed, plan, seeds))
    scaled = layers.Standardize(**vars(plan.scaling), name="scaled")(x)
    x = frontend.learned(scaled, plan, seeds)
    if plan.members:
        each = members.side_by_side(x, plan, scaled.shape[-1], seeds)
        last = members.mixture(plan, prior_logits(plan), seeds)
    else:
        each, last = _one_network(x, plan, frontend, seeds)
    x = logits = frontend.finish(last(each), scaled, plan)
    if beside := readouts.of(frontend, fixed, scaled, plan, seeds):
        mixture, x = readouts.averaged(logits, beside, seeds())
    if plan.task == "regression":
        outputs = frontend.in_target_units(x, scaled, plan)
        if plan.targets.shape:
            outputs = keras.layers.Reshape(plan.targets.shape, dtype="float32")(outputs)
    else:
        name = "softmax" if plan.task == "classification" else "sigmoid"
        outputs = keras.layers.Activation(name, dtype="float32", name="outputs")(x)
    model = with_encoding(keras.Model(inputs, outputs, name="recipe"), plan.encoding)
    features = fixed if frontend.is_costly else joined
    found = model, plan.input_layout, joined, features, scaled, (last, logits)
    if beside:
        return ReadoutParts(*found, beside, mixture)
    return MemberParts(*found) if plan.members else PlannedParts(*found)
