"""The loss and metrics that a planned model is compiled with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

from hinton_recipes import objectives
from hinton_recipes.data.targets import Targets
from hinton_recipes.inspection import compiled, loss_functions
from hinton_recipes.models.output_head import Calibration, NetworkLoss, NetworkMetric
from hinton_recipes.plans import Plan

DEFAULT_METRICS = {
    "classification": ("accuracy",),
    "multilabel": ("binary_accuracy",),
    "regression": ("root_mean_squared_error", "mae"),
}


class Objective(NamedTuple):
    """What a run minimizes and reports.

    Attributes:
        loss: Of the model's predictions.
        metrics: Likewise.
        is_own: Whether the loss is the user's, and so must not be smoothed or undone.
        weighted_metrics: As in `compile`.
    """

    loss: Any
    metrics: list[Any]
    is_own: bool
    weighted_metrics: list[Any] | None = None

    @property
    def reads_outputs(self) -> bool:
        """Whether the loss is for a network's own outputs, and not the predictions."""
        return isinstance(self.loss, NetworkLoss)

    @property
    def compile_arguments(self) -> dict[str, Any]:
        return {name: v for name, v in self._asdict().items() if name != "is_own"}


def crossentropy(task: str, labels: Targets) -> str:
    """Returns the name of the loss for a classifier's probabilities."""
    if task == "multilabel":
        return "binary_crossentropy"
    return f"{'' if labels.one_hot else 'sparse_'}categorical_crossentropy"


def _usual_loss(plan: Plan) -> Any:
    if plan.task == "regression":
        scale = plan.forecast.residual if plan.forecast else plan.targets.scale
        return objectives.ScaledSquaredError(scale)
    return crossentropy(plan.task, plan.targets)


def objective(
    plan: Plan, loss: Any = None, metrics: Sequence[Any] | None = None
) -> Objective:
    """Returns the user's `loss` and `metrics`, checked, with defaults filled in."""
    if metrics is None:
        metrics = DEFAULT_METRICS[plan.task]
    if not isinstance(metrics, list | tuple):
        raise ValueError(f"`metrics` must be a list. Received: {metrics!r}.")
    if plan.task == "classification" and len(plan.targets.mean) == 2:
        metrics = list(map(objectives.for_two_classes, metrics))
    elif plan.task == "classification" and not plan.targets.one_hot:
        objectives.refuse_binary(metrics)
    if loss is None:
        return Objective(_usual_loss(plan), list(metrics), is_own=False)
    loss_functions.check_loss(loss, plan.task)
    return Objective(loss, list(metrics), is_own=True)


def _kept_metric(metric: Any, form: str | None) -> Any:
    is_function = type(metric) is keras.metrics.MeanMetricWrapper
    fits = isinstance(metric, str) or not (form or is_function)
    return metric if fits else NetworkMetric(metric, form)


def with_compiled(
    found: Objective,
    network: keras.Model,
    head: Calibration,
    plan: Plan,
    has_metrics: bool,
) -> Objective:
    """Returns `found`, with what `network` was compiled with for its defaults."""
    form = head.input_form
    theirs = compiled.loss_of(network)
    is_usual = (
        loss_functions.is_plain_crossentropy(theirs) and plan.task != "regression"
    )
    if not found.is_own and theirs is not None and not is_usual:
        found = found._replace(
            loss=NetworkLoss(theirs, form) if form else theirs, is_own=True
        )
    numbered = plan.task == "classification" and not plan.targets.one_hot
    plain, weighted = (
        [_kept_metric(metric, form) for metric in some]
        for some in compiled.metrics_of(
            network, 1 if numbered else head.columns, head.columns
        )
    )
    if not has_metrics and (plain or weighted):
        found = found._replace(metrics=plain, weighted_metrics=weighted or None)
    return found
