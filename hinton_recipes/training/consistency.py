"""The wrapper that `fit` trains when a step needs more than the model itself."""

from typing import Any

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import backend
from hinton_recipes.backend import Tensor
from hinton_recipes.inspection.graph import Graph
from hinton_recipes.models import from_plan
from hinton_recipes.plans import Plan

_SHARPENING = 1.5
_BALANCING_ROUNDS = 4


class Wrapper(keras.Model):
    """Runs a planned model on stored features, moved rows and unlabelled rows.

    A batch is `{"labeled": x}` or `{"labeled": x, "unlabeled": u}`, each the
    result of `store`. Anything else goes to the model as it is. The wrapper has
    no trainable weights of its own, and saves and loads as the model does, so
    callbacks see no difference.

    The moves are those of adversarial training and of its "virtual" form
    (Miyato et al., 2018), found from the predicted class in one extra pass.
    """

    def __init__(self, model: keras.Model, plan: Plan) -> None:
        super().__init__(name=model.name, dtype="float32")
        self.planned_model, self._plan = model, plan
        self._graph = Graph(from_plan.after_joining(model))
        self._ramp = self.add_weight((), "zeros", trainable=False, name="ramp")
        self.built = True

    def _tensor(self, name: str) -> Any:
        return self._graph.call_of(name).output

    def _stored(self) -> Any:
        return self._tensor("log_mel") if self._plan.sample_rate else self._graph.input

    def store(self, x: np.ndarray) -> np.ndarray:
        """Returns the features of `x` that are too slow to compute at each step."""
        return backend.to_numpy(self._graph.run(self._stored(), self._graph.input, x))

    def ramp(self) -> keras.callbacks.Callback:
        """Returns the callback that brings consistency in over half of the run."""

        def update(epoch: int, logs: Any) -> None:
            self._ramp.assign(min(1.0, 2 * (epoch + 0.5) / self._plan.epochs) ** 2)

        return keras.callbacks.LambdaCallback(on_epoch_begin=update)

    def _logits(self, x: Tensor, training: bool) -> Tensor:
        logits, scaled = self._tensor("logits"), self._tensor("scaled")
        return self._graph.run(logits, scaled, x, training)

    def _moved(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns `x` moved against its prediction, and that prediction's logits."""
        if not self._plan.adversarial_step:
            return x, self._logits(x, training=False)

        def doubt(x: Tensor) -> tuple[Tensor, Tensor]:
            logits = self._logits(x, training=False)
            top = ops.one_hot(ops.argmax(logits, axis=-1), logits.shape[-1])
            # Cross-entropy points the same way, but underflows on sure rows.
            rivals = ops.logsumexp(logits - 1e4 * top, axis=-1)
            return ops.sum(rivals) - ops.sum(logits * top), logits

        slope, logits = backend.gradient(doubt, x)
        axes = tuple(range(1, len(x.shape)))
        size = ops.sqrt(ops.sum(ops.square(slope), axes, keepdims=True)) + 1e-12
        return x + ops.stop_gradient(slope / size) * self._plan.adversarial_step, logits

    def _guesses(self, logits: Tensor) -> Tensor:
        """Returns sharpened predictions, balanced towards the labels' shares."""
        shares = np.array(self._plan.targets.mean, "float32")
        guesses = ops.softmax(ops.stop_gradient(logits) * _SHARPENING)
        # Unbalanced, the classes that are easy to be sure of swallow the others.
        # It fades as classes form: few labels give their shares only roughly.
        for _ in range(_BALANCING_ROUNDS):
            shortage = (shares + 1e-8) / (backend.batch_mean(guesses) + 1e-8)
            guesses = guesses * shortage ** (1 - self._ramp)
            guesses = guesses / (ops.sum(guesses, axis=-1, keepdims=True) + 1e-30)
        # As soft as the labels, or the network learns to tell the two kinds apart.
        smoothing = self._plan.label_smoothing
        return guesses * (1 - smoothing) + shares * smoothing

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        if not isinstance(inputs, dict) or "labeled" not in inputs:
            return self.planned_model(inputs, training=training)
        parts = [inputs[key] for key in ("labeled", "unlabeled") if key in inputs]
        x = ops.concatenate([ops.cast(part, "float32") for part in parts])
        x = self._graph.run(self._tensor("scaled"), self._stored(), x, training)
        if training and (self._plan.adversarial_step or len(parts) > 1):
            x, clean = self._moved(x)
        logits = self._logits(x, training)
        count = ops.shape(parts[0])[0]
        outputs = self._graph.run(
            self._graph.output, self._tensor("logits"), logits[:count]
        )
        if not training or len(parts) == 1:
            return outputs
        # Not `add_loss`: replicas that wait for each other would share its list.
        crossentropy = keras.losses.CategoricalCrossentropy(True, dtype="float32")
        loss = crossentropy(self._guesses(clean[count:]), logits[count:])
        return outputs, self._plan.consistency * self._ramp * loss

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Any = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        outputs, *disagreement = tree.flatten(y_pred)
        loss = super().compute_loss(x, y, outputs, sample_weight, training)
        return sum(disagreement, loss)

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Any, sample_weight: Tensor = None
    ) -> Any:
        return super().compute_metrics(x, y, tree.flatten(y_pred)[0], sample_weight)

    def get_layer(self, *args: Any, **kwargs: Any) -> keras.Layer:
        return self.planned_model.get_layer(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.planned_model.save(*args, **kwargs)

    def save_weights(self, *args: Any, **kwargs: Any) -> None:
        self.planned_model.save_weights(*args, **kwargs)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        self.planned_model.load_weights(*args, **kwargs)

    def to_json(self, **kwargs: Any) -> str:
        return self.planned_model.to_json(**kwargs)
