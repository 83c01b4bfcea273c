"""Turns a `Plan` into a `keras.Model`."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from hinton_recipes import layers, objectives
from hinton_recipes._seeds import Seeds
from hinton_recipes.data import modality as modalities
from hinton_recipes.models import stacks
from hinton_recipes.plans import Plan

# Low enough that the probability is exactly zero, and stays so in training.
_NEVER = -1e4
DEFAULT_METRICS = {
    "classification": ("accuracy",),
    "multilabel": ("binary_accuracy",),
    "regression": ("root_mean_squared_error", "mae"),
}


def check_plan(plan: Plan) -> None:
    """Refuses anything but a plan."""
    if not isinstance(plan, Plan):
        raise ValueError(f"Expected a plan from `hr.plan`. Received: {plan!r:.80}.")


def _inputs(plan: Plan) -> tuple[Any, KerasTensor]:
    """Returns the model's inputs, and the one tensor of `input_shape` they make."""
    shape = (None, *plan.input_shape[1:]) if plan.sample_rate else plan.input_shape
    if not plan.input_layout:
        return (x := keras.Input(shape, name="inputs")), x
    inputs, columns = {}, []
    for key, own in plan.input_layout:
        x = keras.Input(shape if plan.sample_rate else own, name=key.replace("/", "_"))
        inputs[key] = x
        columns.append(x if own else keras.layers.Reshape((1,), dtype="float32")(x))
    return inputs, keras.layers.Concatenate(dtype="float32", name="all_inputs")(columns)


def _own_augmentation(x: KerasTensor, plan: Plan) -> KerasTensor:
    if not isinstance(plan.augment, keras.Layer):
        return x
    # A copy, so that models built from one plan share no state.
    return type(plan.augment).from_config(plan.augment.get_config())(x)


def _scaled(x: KerasTensor, plan: Plan) -> KerasTensor:
    """Applies everything up to and including the layer named "scaled"."""
    if plan.modality != "table":
        shape = modalities.with_channels(plan.input_shape, plan.modality)
        x = stacks.with_channels(x, shape)
    if plan.sample_rate:
        x = stacks.log_mel(x, plan.sample_rate, len(plan.filters), plan.convolutions)
    x = _own_augmentation(x, plan)
    if plan.modality == "table" and len(x.shape) != 2:
        x = keras.layers.Flatten(dtype="float32", name="flatten")(x)
    return layers.Standardize(**vars(plan.scaling), name="scaled")(x)


def _shift_limits(shape: Sequence[int], modality: str) -> list[int]:
    if modality == "audio":
        return [8]
    limits = [min(round(size / 14), 127) for size in shape[1:-1]]
    return [0, *limits[1:]] if modality == "video" else limits


def _frontend(x: KerasTensor, plan: Plan, seeds: Seeds) -> KerasTensor:
    level = None
    if plan.forecast:
        # The convolutions see a window's shape, which a trend leaves alone. Its
        # level goes round them, bounded, for the same reason.
        level = keras.layers.GlobalAveragePooling1D(dtype="float32", name="mean")(x)
        x = keras.layers.Subtract(dtype="float32", name="centred")([x, level])
        x = layers.Standardize([0], plan.forecast.swing, name="swing")(x)
        level = layers.Standardize([0], [1], clip=1, name="level")(level)
    if plan.augment is True:
        limits = _shift_limits(x.shape, plan.modality)
        x = layers.RandomShift(limits, seeds(), name="shift")(x)
    x = stacks.convolutional(
        x,
        plan.filters,
        seeds,
        modality=plan.modality,
        convolutions=plan.convolutions,
        keep_position=plan.task == "regression",
        positive=plan.positive_weights,
        max_norm=plan.max_norm,
    )
    return x if level is None else keras.layers.Concatenate(name="joined")([x, level])


def _first_guess(plan: Plan) -> np.ndarray:
    """Returns the output biases that predict how common each label is."""
    share = np.array(plan.targets.mean)
    if plan.task == "regression":
        return np.zeros_like(share)
    if plan.task == "multilabel":
        share = np.clip(share, 1e-4, 1 - 1e-4)
        return np.log(share / (1 - share))
    return np.log(share, out=np.full_like(share, _NEVER), where=share > 0)


def _fixed(values: Any) -> keras.initializers.Initializer:
    return keras.initializers.Constant(np.asarray(values).tolist())


def _outputs(logits: KerasTensor, scaled: KerasTensor, plan: Plan) -> KerasTensor:
    last = {"dtype": "float32", "name": "outputs"}
    if plan.task != "regression":
        name = "softmax" if plan.task == "classification" else "sigmoid"
        return keras.layers.Activation(name, **last)(logits)
    if plan.forecast is None:
        scale, mean = list(plan.targets.scale), list(plan.targets.mean)
        return keras.layers.Rescaling(scale, mean, **last)(logits)
    older = scaled.shape[1] - plan.forecast.steps
    x = keras.layers.Cropping1D((older, 0), dtype="float32", name="recent")(scaled)
    x = keras.layers.Flatten(dtype="float32", name="recent_values")(x)
    linear = keras.layers.Dense(
        logits.shape[-1],
        kernel_initializer=_fixed(plan.forecast.kernel),
        bias_initializer=_fixed(plan.forecast.bias),
        trainable=False,
        dtype="float32",
        name="forecast",
    )(x)
    correction = keras.layers.Rescaling(
        list(plan.forecast.residual), dtype="float32", name="correction"
    )(logits)
    return keras.layers.Add(**last)([linear, correction])


def network(plan: Plan) -> keras.Model:
    """Returns the uncompiled model of `plan`."""
    seeds = Seeds(plan.seed)
    inputs, x = _inputs(plan)
    x = scaled = _scaled(x, plan)
    if plan.modality != "table":
        x = _frontend(x, plan, seeds)
    if plan.input_dropout:
        x = layers.Dropout(plan.input_dropout, seed=seeds(), name="input_dropout")(x)
    if plan.periodic_features:
        # Fast waves memorize noisy labels, but suit the fine detail of a regression.
        frequency = 3.0 if plan.task == "regression" else 0.7
        x = layers.PeriodicFeatures(
            plan.periodic_features,
            plan.periodic_columns,
            frequency,
            seeds(),
            name="periodic",
        )(x)
    x = stacks.dense(
        x,
        plan.units,
        seeds,
        num_outputs=len(plan.targets.mean),
        dropout=plan.dropout,
        max_norm=plan.max_norm,
        # A unit that passes on one input of thousands would lose most of them.
        reads_relu=plan.modality != "table" and x.shape[-1] <= plan.units[0],
        positive=plan.positive_weights,
    )
    logits = keras.layers.Dense(
        len(plan.targets.mean),
        kernel_initializer=keras.initializers.RandomNormal(
            0, 0.1 / math.sqrt(x.shape[-1]), seeds()
        ),
        bias_initializer=_fixed(_first_guess(plan)),
        dtype="float32",
        name="logits",
    )(x)
    return keras.Model(inputs, _outputs(logits, scaled, plan), name="recipe")


def after_joining(model: keras.Model) -> keras.Model:
    """Returns a planned model's layers as a model that takes one array."""
    if not isinstance(model.input, dict):
        return model
    return keras.Model(
        model.get_layer("all_inputs").output, model.output, name=model.name
    )


def _loss(plan: Plan, loss: Any) -> Any:
    if loss is not None:
        objectives.check_loss(loss, plan.task)
        return loss
    if plan.task == "regression":
        scale = plan.forecast.residual if plan.forecast else plan.targets.scale
        return objectives.ScaledSquaredError(scale)
    if plan.task == "multilabel":
        return "binary_crossentropy"
    return f"{'' if plan.targets.one_hot else 'sparse_'}categorical_crossentropy"


def compile_arguments(plan: Plan, loss: Any, metrics: Any) -> dict[str, Any]:
    """Returns the `loss` and `metrics` to compile with, defaults filled in."""
    if metrics is None:
        metrics = DEFAULT_METRICS[plan.task]
    if not isinstance(metrics, list | tuple):
        raise ValueError(f"`metrics` must be a list. Received: {metrics!r}.")
    if plan.task == "classification" and len(plan.targets.mean) == 2:
        metrics = map(objectives.for_two_classes, metrics)
    elif plan.task == "classification" and not plan.targets.one_hot:
        objectives.refuse_binary(metrics)
    return {"loss": _loss(plan, loss), "metrics": list(metrics)}


def build(
    plan: Plan, *, loss: Any = None, metrics: Sequence[Any] | None = None
) -> keras.Model:
    """Returns the compiled, untrained model of `plan`. It takes raw inputs.

    Args:
        plan: From `hr.plan`.
        loss: In place of the task's usual loss. It gets probabilities, or
            predictions in the targets' own units.
        metrics: In place of the task's usual metrics.

    Example:

    >>> import hinton_recipes as hr
    >>> build(hr.plan(np.eye(6), [0, 1, 2, 0, 1, 2])).output_shape
    (None, 3)
    """
    check_plan(plan)
    arguments = compile_arguments(plan, loss, metrics)
    model = network(plan)
    # The optimizer is left unbuilt, so that users can still freeze layers.
    model.compile(keras.optimizers.Adam(plan.learning_rate), **arguments)
    return model
