"""The model that `fit` runs: one training step, under Keras's own `train_step`."""

from typing import Any

import keras
from keras import ops, tree

from hinton_recipes.backend import Tensor
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.output_head import as_network_outputs
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.plans import Plan
from hinton_recipes.schedules import Progress
from hinton_recipes.training import consistency, ensemble
from hinton_recipes.training.stand_in import StandIn

LABELED, UNLABELED = "labeled_features", "unlabeled_features"


class TrainingStepModel(StandIn):
    """Runs a model's parts on a labelled batch, and perhaps an unlabelled one.

    A batch is a dict of `LABELED` and perhaps `UNLABELED`. Anything else, such as
    a callback's call of `predict`, goes to the model as it is.
    """

    def __init__(self, parts: ModelParts, plan: Plan, objective: Objective) -> None:
        super().__init__(parts)
        self._plan = plan
        self._helpers = list(parts.helpers)
        self._form = objective.loss.form if objective.reads_outputs else None
        self._ramp = self.add_weight((), "zeros", trainable=False, name="ramp")
        shares = keras.initializers.Constant(list(plan.targets.mean))
        self.class_shares = self.add_weight(
            (len(plan.targets.mean),), shares, trainable=False, name="class_shares"
        )
        self.built = True

    def ramp_callback(self, progress: Progress, start: float = 0.0) -> Any:
        """Returns the callback that brings consistency in, from this `start` on."""

        def update(epoch: int, logs: Any) -> None:
            self._ramp.assign(consistency.ramp_at(start + progress.at(epoch + 0.5)))

        return keras.callbacks.LambdaCallback(on_epoch_begin=update)

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not isinstance(inputs, dict) or LABELED not in inputs:
            return self.inner_model(inputs, training=training)
        parts, features = self.parts, inputs[LABELED]
        if training and UNLABELED in inputs:
            return self._with_unlabeled(features, inputs[UNLABELED])
        x = moved = parts.before_noise(features, training)
        if training and self._plan.adversarial_step:
            moved, _ = self._moved(x, features)
        outputs = parts.outputs(moved, features, training)
        return {"outputs": outputs, "predictions": parts.predictions(outputs, x)}

    def _moved(self, x: Tensor, features: Any) -> tuple[Tensor, Tensor]:
        parts = self.parts
        return consistency.adversarial_inputs(
            lambda x: parts.logits(parts.outputs(x, features, training=False)),
            x,
            self._plan.adversarial_step,
            parts.noise_scale,
        )

    def _with_unlabeled(self, labeled: Any, unlabeled: Any) -> dict[str, Tensor]:
        parts, plan = self.parts, self._plan
        count = ops.shape(tree.flatten(labeled)[0])[0]
        features = tree.map_structure(_joined, labeled, unlabeled)
        x = parts.before_noise(features, training=True)
        # Moving the few labelled rows too can merge two look-alike classes.
        moved, clean = self._moved(x[count:], unlabeled)
        outputs = parts.joint_outputs(x[:count], moved, features)
        labels = consistency.pseudo_labels(
            clean, self.class_shares, plan.label_smoothing, self._ramp
        )
        loss = consistency.consistency_loss(labels, parts.logits(outputs[count:]))
        return {
            "outputs": outputs[:count],
            "predictions": parts.predictions(outputs[:count], x[:count]),
            # Not `add_loss`: replicas that wait for each other would share its list.
            "consistency": plan.consistency * self._ramp * loss,
        }

    def compute_loss(
        self,
        x: Any = None,
        y: Tensor = None,
        y_pred: Any = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        found = _named(y_pred)
        y_pred = found["predictions"]
        if self._form:  # The user's loss, which reads the network's own outputs.
            y_pred = found.get("outputs", as_network_outputs(y_pred, self._form))
        y_pred, y, sample_weight = ensemble.flattened(
            y_pred, y, sample_weight, self._plan
        )
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        return loss + found.get("consistency", 0)

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Any, sample_weight: Tensor = None
    ) -> Any:
        predictions = _named(y_pred)["predictions"]
        predictions, sample_weight = ensemble.averaged(
            predictions, sample_weight, self._plan
        )
        return super().compute_metrics(x, y, predictions, sample_weight)


def _joined(labeled: Tensor, unlabeled: Tensor) -> Tensor:
    if labeled.dtype != unlabeled.dtype:  # Bytes beside floats.
        labeled, unlabeled = (ops.cast(x, "float32") for x in (labeled, unlabeled))
    return ops.concatenate([labeled, unlabeled])


def _named(y_pred: Any) -> dict[str, Tensor]:
    return y_pred if isinstance(y_pred, dict) else {"predictions": y_pred}
