"""`calibrate`, for a model that was trained by a `fit` of the user's own."""

from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes import _optimizers, backend
from hinton_recipes.backend import replicas
from hinton_recipes.data import encoding, sources, targets
from hinton_recipes.inspection import (
    compiled,
    model_inputs,
    output_layer,
)
from hinton_recipes.inspection.graph import check_built, graph_of
from hinton_recipes.models import compiling, output_head
from hinton_recipes.models.encoding_model import with_encoding
from hinton_recipes.planning import defaults, own_outputs
from hinton_recipes.training import calibration


def calibrate(
    model: keras.Model, x: Any, y: Any = None, *, sample_weight: Any = None
) -> keras.Model:
    """Returns a classifier whose probabilities match frequencies on these rows.

    It fits one temperature, and a small shift for each class (Guo et al., 2017). That
    also undoes label smoothing and class weights.

    Args:
        model: A trained classifier, which may give logits or probabilities. It is not
            changed. The result shares its layers, and gives one probability for each
            class, for two classes too.
        x: Inputs that the model was not trained on, as `fit` takes them.
        y: Their labels, unless `x` is a data set.
        sample_weight: One weight a row.

    Example:

    >>> timid = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, "sigmoid")])
    >>> timid.set_weights([np.array([[0.1]]), np.zeros(1)])
    >>> x = np.repeat([[-1], [1]], 500, axis=0)
    >>> y = np.repeat([0, 1, 0, 1], [450, 50, 50, 450])
    >>> round(float(calibrate(timid, x, y)(np.ones((1, 1)))[0, 1]), 1)
    0.9
    """
    check_built(model)
    rows = model_inputs.read(model, x, y, sample_weight)
    inputs, loss = model_inputs.like(rows.first[0]), compiled.loss_of(model)
    columns = output_head.output_columns(model, inputs)
    activation = output_layer.activation_of(
        model, graph_of(model, inputs), rows.sample(defaults.OUTPUT_TEST_ROWS)[0]
    )
    task, reason, described = own_outputs.task_and_targets(
        rows.labels, None, columns, activation, loss
    )
    if task == "regression":
        raise ValueError(f"`calibrate` is for classifiers. Received: {reason}.")

    with replicas.scope_of(model):
        calibrated, head = output_head.attached(model, inputs, task, activation, ())
        calibrated = with_encoding(calibrated, encoding.of(model))

        def logits_of(x: Any) -> np.ndarray:
            outputs = model(
                tree.map_structure(keras.ops.convert_to_tensor, x), training=False
            )
            return backend.to_numpy(head.logits(tree.flatten(outputs)[0]))

        logits, labels, *rest = sources.join(sources.Mapped(rows, logits_of).chunks())
        if not np.isfinite(logits).all():
            raise ValueError("The model's outputs must be finite. Check `x` for NaN.")
        weights = rest[0] / rest[0].mean() if rest else np.ones(len(labels))
        labels = targets.as_matrix(labels, task, described)
        head.rescale(
            *calibration.fit(logits, labels, weights, task == "classification", True)
        )
        calibrated.compile(
            _optimizers.make(like=compiled.optimizer_of(model)),
            compiling.crossentropy(task, described),
            metrics=list(compiling.DEFAULT_METRICS[task]),
        )
        calibrated.optimizer.build(calibrated.trainable_variables)  # For saving.
    return calibrated
