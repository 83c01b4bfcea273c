"""The loss and metrics that a planned model is compiled with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hinton_recipes import objectives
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
    """

    loss: Any
    metrics: list[Any]
    is_own: bool

    @property
    def compile_arguments(self) -> dict[str, Any]:
        return {"loss": self.loss, "metrics": self.metrics}


def _usual_loss(plan: Plan) -> Any:
    if plan.task == "regression":
        scale = plan.forecast.residual if plan.forecast else plan.targets.scale
        return objectives.ScaledSquaredError(scale)
    if plan.task == "multilabel":
        return "binary_crossentropy"
    return f"{'' if plan.targets.one_hot else 'sparse_'}categorical_crossentropy"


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
    objectives.check_loss(loss, plan.task)
    return Objective(loss, list(metrics), is_own=True)
