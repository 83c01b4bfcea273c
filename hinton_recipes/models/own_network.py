"""The parts of a network that the user built.

It is always called whole, as `fit` calls it, so its masks, its penalties and any
`training=False` inside it keep their meaning.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import layers
from hinton_recipes._seeds import Seeds
from hinton_recipes.backend import Tensor
from hinton_recipes.inspection import output_layer
from hinton_recipes.inspection.graph import all_layers, graph_of
from hinton_recipes.inspection.training_state import is_trained
from hinton_recipes.layers.general import MOMENTUM
from hinton_recipes.models import copying, output_head, stacks
from hinton_recipes.models.encoding_model import with_encoding
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.plans import Plan


class OwnParts(ModelParts):
    """The user's `network`, whose layers `model` shares, and ends with calibration.

    Noise goes onto the one input that the plan names.
    """

    def __init__(self, network: keras.Model, plan: Plan) -> None:
        assert plan.own_network
        self.network, self._own = network, plan.own_network
        self._inputs = self._own.inputs_of(network)
        model, self.head = output_head.attached(
            network, self._inputs, plan.task, self._own.activation, plan.targets.absent
        )
        self.model = with_encoding(model, plan.encoding)
        self.noise_scale = np.array(plan.scaling.scale, "float32")
        self._output_gain = plan.output_gain
        if isinstance(plan.augment, keras.Layer):
            self.helpers = [copying.copy_of_layer(plan.augment)]
        elif plan.augment:
            self.helpers = [layers.RandomShift(self._own.shifts, Seeds(plan.seed)())]
        graph = graph_of(network, self._inputs)
        call = output_layer.plain_dense(graph)
        self._dense = call.layer if call else None
        self._is_fresh = bool(call) and not is_trained(self._dense)
        same = "sigmoid" if self.head.is_binary else self.head.activation.__name__
        # Whether the head's work can be moved into the output layer's weights. The
        # plan's activation may be one that the layer only behaves like.
        activation = output_layer.find(graph).activation if graph else None
        self._folds = call and (plan.scale_targets or activation in ("linear", same))
        if plan.scale_targets and self._is_fresh:
            scale, mean = np.array([plan.targets.scale, plan.targets.mean])
            if self._own.activation == "relu":  # No shift passes through it.
                scale, mean = np.hypot(scale, mean), np.zeros(1)
            self.head.rescale(scale, mean)

    def _augmented(self, x: Tensor) -> Tensor:
        for layer in self.helpers:
            lacks_channels = 0 < len(self._own.shifts) == len(x.shape) - 1
            y = layer(x[..., None] if lacks_channels else x, training=True)
            x = ops.cast(y[..., 0] if lacks_channels else y, x.dtype)
        return x

    def _call(self, x: Tensor, features: Any, training: bool) -> Tensor:
        """Returns the network's output, with `x` in place of the noisy input."""
        inputs = tree.flatten(features)
        inputs[self._own.noisy_input or 0] = x
        inputs = tree.pack_sequence_as(features, inputs)
        return tree.flatten(self.network(inputs, training=training))[0]

    def _stateless(self) -> keras.StatelessScope:
        """Returns the scope for a pass that adds no penalty and moves no average."""
        return keras.StatelessScope([(v, v.value) for v in self.network.variables])

    def before_noise(self, features: Any, training: bool) -> Tensor:
        x = tree.flatten(features)[self._own.noisy_input or 0]
        return self._augmented(x) if training else x

    def outputs(self, x: Tensor, features: Any, training: bool) -> Tensor:
        with contextlib.nullcontext() if training else self._stateless():
            return self._call(x, features, training)

    def joint_outputs(self, x: Tensor, moved: Tensor, features: Any) -> Tensor:
        # Apart, or BatchNorm would learn the statistics of noise. A network without
        # dropout needs noise from us, so these rows are augmented a second time.
        count, noisy = ops.shape(x)[0], self._augmented(moved)
        with self._stateless():
            others = tree.map_structure(lambda a: a[count:], features)
            unlabeled = self._call(noisy, others, training=True)
        first = tree.map_structure(lambda a: a[:count], features)
        return ops.concatenate([self._call(x, first, training=True), unlabeled])

    def logits(self, outputs: Tensor) -> Tensor:
        return self.head.logits(outputs)

    def predictions(self, outputs: Tensor, x: Tensor) -> Tensor:
        # With absent classes, or the network itself would never learn to avoid them.
        return self.head.activation(self.logits(outputs))

    def rescale_logits(self, factor: float, shift: np.ndarray) -> None:
        self.head.rescale(factor, shift)

    @contextlib.contextmanager
    def as_stored(self) -> Iterator[None]:
        # A checkpoint may be loaded into the user's architecture, which has no head.
        if not self._folds:
            yield
            return
        head = self.head.get_weights()
        factor, shift = self.head.take_rescaling()
        stacks.rescale(self._dense, factor, shift)
        try:
            yield
        finally:
            stacks.rescale(self._dense, 1 / factor, -shift / factor)
            self.head.set_weights(head)

    @contextlib.contextmanager
    def fitting(self) -> Iterator[None]:
        norms = {
            layer: layer.momentum
            for layer in all_layers(self.network)
            if isinstance(layer, keras.layers.BatchNormalization)
        }
        before = self.model.get_weights()
        if self._dense and self._is_fresh:
            self._dense.kernel.assign(self._dense.kernel.numpy() * self._output_gain)
        start, diverged = self.model.get_weights(), False
        for layer, momentum in norms.items():
            layer.momentum = min(momentum, MOMENTUM)
        try:
            yield
        except FloatingPointError:
            diverged = True
            raise
        finally:
            for layer, momentum in norms.items():
                layer.momentum = momentum
            if diverged or all(
                map(np.array_equal, start, self.model.get_weights(), strict=True)
            ):
                self.model.set_weights(before)
            elif self._folds:
                # So that the user's object is calibrated too, or in the targets' units.
                stacks.rescale(self._dense, *self.head.take_rescaling())
