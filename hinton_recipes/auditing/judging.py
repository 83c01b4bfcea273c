"""`audit`, and the rules that are judged from a model's structure."""

import math
from typing import Any

import keras
import numpy as np
from keras import tree

from hinton_recipes import _optimizers, rules
from hinton_recipes.auditing import signals
from hinton_recipes.auditing.report import Finding, Report
from hinton_recipes.auditing.subject import Subject, listed
from hinton_recipes.data import modality
from hinton_recipes.inspection import compiled
from hinton_recipes.inspection.graph import all_layers, has_kernel
from hinton_recipes.inspection.hidden_layers import dropout_rate

NO_DECAY = "Compile with an optimizer that has none, such as `keras.optimizers.Adam()`."
_USE_DROPOUT = (
    "Regularize with dropout of 0.1 to 0.5 alone. `hr.repair` changes the layers."
)
PENALTIES = tuple(
    f"{part}_regularizer"
    for part in (
        *("kernel", "bias", "activity", "recurrent", "embeddings"),
        *("depthwise", "pointwise", "gamma", "beta"),
    )
)


def weight_decay(model: keras.Model) -> float | None:
    """Returns the weight decay of the optimizer that `model` was compiled with."""
    optimizer = compiled.optimizer_of(model)
    return optimizer and _optimizers.inner(optimizer).weight_decay


def _weighted_layers(layer: Any) -> int:
    inside = all_layers(layer)
    return sum(has_kernel(part) and all_layers(part) == [part] for part in inside)


def _depth(subject: Subject) -> Finding:
    if subject.probe is None:
        depth = _weighted_layers(subject.model) - 1
    else:
        # The longest path, since layers side by side add no depth.
        below: dict[int, int] = {}
        for call in subject.probe.graph.calls:
            deepest = max((below.get(id(x), 0) for x in call.inputs), default=0)
            own = _weighted_layers(call.layer)
            below |= {id(x): deepest + own for x in tree.flatten(call.output)}
        depth = max(below.values(), default=0) - 1
    evidence = f"Hidden layers: {max(depth, 0)}."
    if depth >= rules.MIN_HIDDEN_LAYERS:
        return Finding("depth", "pass", evidence)
    remedy = f"Use {rules.MIN_HIDDEN_LAYERS} or more, as `hr.models.dropout_mlp` does."
    return Finding("depth", "fail", evidence, remedy, tuple(subject.blocks))


def _pretraining(subject: Subject) -> Finding:
    rows, remedy = subject.rows.num_rows, ""
    if rows <= rules.FEW_LABELS:
        remedy = (
            f"{rows:,} labels are few. If you have unlabelled rows, call "
            "`hr.pretrain(model, unlabeled)` before `fit`."
        )
    evidence = "A model does not show whether it was pretrained."
    return Finding("pretraining", "skipped", evidence, remedy)


def _overparameterization(subject: Subject) -> Finding:
    parameters, rows = subject.model.count_params(), subject.rows.num_rows
    evidence = (
        f"{parameters:,} parameters for {rows:,} rows: {parameters / rows:,.1f} each."
    )
    wanted = rules.MIN_PARAMETERS_PER_EXAMPLE * rows
    if parameters >= wanted:
        return Finding("overparameterization", "pass", evidence)
    remedy = f"Widen the layers to {wanted:,} parameters or more, with dropout."
    return Finding(
        "overparameterization", "fail", evidence, remedy, tuple(subject.blocks)
    )


def _dropout(subject: Subject) -> Finding:
    rates = {layer: dropout_rate(layer) for layer in subject.layers}
    crushing = [
        layer.name for layer, rate in rates.items() if rate >= rules.MAX_DROPOUT
    ]
    penalized = [
        layer.name
        for layer in subject.layers
        if any(getattr(layer, name, None) for name in PENALTIES)
    ]
    decay, highest = weight_decay(subject.model), max(rates.values())
    problems = {
        f"{listed(crushing)} drops up to {highest:.0%} of its inputs.": crushing,
        f"There are L1 or L2 penalties in {listed(penalized)}.": penalized,
        f"The optimizer has a weight decay of {decay}.": decay,
        "There is no dropout.": not highest,
    }
    if not any(problems.values()):
        return Finding("dropout", "pass", f"Rates up to {highest:g}, and no penalty.")
    remedies = {
        _USE_DROPOUT: crushing or penalized or not highest,
        NO_DECAY: decay,
    }
    return Finding(
        "dropout",
        "fail",
        " ".join(evidence for evidence, found in problems.items() if found),
        " ".join(remedy for remedy, needed in remedies.items() if needed),
        (*crushing, *penalized),
        fault=bool(crushing),
    )


def _convolution(subject: Subject) -> Finding:
    kinds = {type(layer).__name__ for layer in subject.layers if has_kernel(layer)}
    if any("Conv" in kind for kind in kinds):
        return Finding("convolution", "pass", "The model has convolutions.")
    if any(
        word in kind for kind in kinds for word in ("RNN", "LSTM", "GRU", "Attention")
    ):
        return Finding("convolution", "skipped", "Other layers handle order here.")
    alike, shape = 0.0, ()
    for x in tree.flatten(subject.rows.sample(512)[0]):
        if x.dtype != object and math.prod(x.shape[1:]) >= rules.MIN_SPATIAL_VALUES:
            x = np.nan_to_num(x.astype("float64"))
            scores = (modality.locality(x, axis) for axis in range(1, x.ndim))
            alike, shape = max((alike, shape), (max(scores), x.shape[1:]))
    if alike <= modality.LOCAL:
        return Finding("convolution", "pass", "The inputs show no spatial structure.")
    evidence = f"Neighbouring inputs correlate {alike:.2f} more than distant ones."
    remedy = "`hr.models.conv_frontend` first."
    if len(shape) == 1:
        remedy = (
            f"If these are flattened images or series, reshape them and put {remedy}"
        )
        return Finding("convolution", "skipped", evidence, remedy)
    evidence += " Only dense layers read them."
    return Finding(
        "convolution", "fail", evidence, f"Put {remedy}", (*subject.blocks,)[:1]
    )


def judge(subject: Subject) -> Report:
    """Returns the findings on `subject`."""
    judges = (
        *(_depth, _pretraining, signals.initialization, signals.relu),
        *(_overparameterization, _dropout, _convolution),
    )
    return Report(subject.model.name, [j(subject) for j in judges], subject.health)


def audit(
    model: keras.Model, x: Any, y: Any = None, *, steps_per_epoch: int | None = None
) -> Report:
    """Judges `model` against the seven rules, and leaves it exactly as it was.

    It measures up to 1,024 rows from all over the data. Faults that stop
    learning come first, then other departures from the rules.

    Args:
        model: Any built model, trained or not.
        x: All the training inputs, as `fit` takes them, since they are counted.
        y: Their labels, unless `x` is a data set. With a compiled loss, they make
            the measured gradient that of the loss.
        steps_per_epoch: For a data set that repeats, the batches in one pass.

    Example:

    >>> deep = [keras.layers.Dense(32, "sigmoid") for _ in range(12)]
    >>> model = keras.Sequential([keras.Input((8,)), *deep])
    >>> report = audit(model, np.random.default_rng(0).normal(size=(100, 8)))
    >>> [finding.rule for finding in report.faults], report["relu"].status
    (['initialization'], 'fail')
    """
    return judge(Subject(model, x, y, steps_per_epoch))
