"""Searches around a plan with keras-tuner."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import keras_tuner

from hinton_recipes import _checks, rules
from hinton_recipes.backend import replicas
from hinton_recipes.models import building, compiling, stacks
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.planning import architecture
from hinton_recipes.plans import Plan, check_plan
from hinton_recipes.training import fit_loop, run_data
from hinton_recipes.training.run_callbacks import of_kind


def _choice(hp: Any, name: str, planned: Any, others: Iterable[Any]) -> Any:
    # Choices, since a grid over a range would not contain the planned value.
    values = sorted({planned, *others})
    return hp.Choice(name, values, default=planned)


def _units(hp: Any, plan: Plan) -> tuple[int, ...]:
    depth, width = len(plan.units), plan.units[0]
    inputs, outputs = architecture.dense_inputs(plan), len(plan.targets.mean)
    parameters = rules.min_parameters(plan.num_examples, plan.effort)
    narrowest = stacks.width_for(parameters, inputs, outputs, depth)
    widths = [size for size in (width // 2, width * 2) if size >= min(narrowest, width)]
    chosen = (
        _choice(hp, "depth", depth, (depth + 1, depth + 2)),
        _choice(hp, "width", width, widths),
    )
    return plan.units if chosen == (depth, width) else (chosen[1],) * chosen[0]


def _corruption(hp: Any, plan: Plan) -> float | None:
    # As text, since the values of one choice must all have one type.
    planned = "auto" if plan.corruption is None else str(plan.corruption)
    if any(one.name == "corruption" and not one.conditions for one in hp.space):
        found = hp.get("corruption")  # The user's own.
    else:
        with hp.conditional_scope("pretrain", [True]):
            found = (
                _choice(hp, "corruption", planned, ("0.15", "0.3", "0.6")) or planned
            )
    return None if found == "auto" else float(found)


def _fresh(metrics: Sequence[Any] | None) -> list[Any] | None:
    """Returns copies of `metrics`, whose variables belong to the scope now open."""
    if metrics is None:
        return None
    return [
        m.from_config(m.get_config()) if isinstance(m, keras.Metric) else m
        for m in metrics
    ]


class RecipeHyperModel(keras_tuner.HyperModel):
    """A search space around a plan, within the rules. Its defaults are the plan.

    The hyperparameters are `depth`, `width`, `dropout`, `input_dropout`,
    `learning_rate`, `pretrain`, `corruption` and, for a classifier with unlabelled
    rows, `consistency`. Fix or narrow them through the tuner's `hyperparameters=`.

    A trial runs every stage of `hr.train`. It is scored, and saved for
    `get_best_models`, as the finished and calibrated model.

    Args:
        plan: From `hr.plan`.
        loss: As in `hr.train`.
        metrics: As in `hr.train`. An objective that Keras knows by name, such as
            `"val_auc"`, need not be listed.
        **kwargs: For `keras_tuner.HyperModel`.

    Example:

    >>> import hinton_recipes as hr
    >>> plan = hr.plan([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    >>> hp = keras_tuner.HyperParameters()
    >>> depth = hp.Fixed("depth", 5)
    >>> len(RecipeHyperModel(plan).get_plan(hp).units)
    5
    """

    def __init__(
        self,
        plan: Plan,
        *,
        loss: Any = None,
        metrics: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_plan(plan)
        self.plan, self.loss, self.metrics = plan, loss, metrics
        self._latest: ModelParts | None = None

    def get_plan(self, hp: keras_tuner.HyperParameters) -> Plan:
        """Returns the plan that a trial's hyperparameters stand for."""
        plan, rate = self.plan, self.plan.learning_rate
        others = {
            "dropout": (0.05, 0.1, 0.2, 0.3, 0.45),
            "input_dropout": (0.0, 0.05, round(plan.input_dropout * 0.75 + 0.15, 2)),
            "learning_rate": (rate / 2, rate * 2, rate * 4),
        }
        if plan.num_unlabeled and plan.task == "classification":
            others["consistency"] = (0.0, 0.5, 1.0, 2.0, 4.0)
        pretrain = bool(hp.Boolean("pretrain", default=plan.pretrain))
        chosen: dict[str, Any] = {"pretrain": pretrain}
        chosen |= {"corruption": _corruption(hp, plan), "units": _units(hp, plan)}
        for name, values in others.items():
            chosen[name] = _choice(hp, name, float(getattr(plan, name)), values)
        return plan.replace(
            **{k: v for k, v in chosen.items() if v != getattr(plan, k)}
        )

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """Returns the compiled, untrained model of a trial."""
        plan = self.get_plan(hp)
        self._latest, _ = building.compiled_parts(plan, self.loss, _fresh(self.metrics))
        model = self._latest.model
        # The tuner loads checkpoints, which hold the optimizer's state too.
        model.optimizer.build(model.trainable_variables)
        return model

    def _objectives(self, tuner: Any) -> tuple[Any, list[Any] | None]:
        """Returns the loss, and metrics that include the tuner's objective."""
        if tuner is None:
            return self.loss, _fresh(self.metrics)
        metrics = _fresh(tuner.metrics or self.metrics)
        metrics = metrics or list(compiling.DEFAULT_METRICS[self.plan.task])
        names = [getattr(m, "name", None) or getattr(m, "__name__", m) for m in metrics]
        objective = tuner.oracle.objective
        for one in getattr(objective, "objectives", [objective]):
            name = one.name.removeprefix("val_")
            if name not in names:
                # If Keras does not know it, a callback may log it.
                with contextlib.suppress(ValueError):
                    keras.metrics.get(name)
                    metrics.append(name)
        return tuner.loss or self.loss, metrics

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        x: Any,
        y: Any = None,
        unlabeled: Any = None,
        validation_data: Any = None,
        callbacks: Sequence[Any] = (),
        verbose: Any = "auto",
        *,
        epochs: int | None = None,
        initial_epoch: int = 0,
        batch_size: int | None = None,
        groups: Any = None,
        steps_per_epoch: int | None = None,
        sample_weight: Any = None,
        class_weight: Any = None,
    ) -> dict[str, float]:
        """Runs a trial, and returns its metrics. `tuner.search` passes its arguments.

        They are those of `hr.train`. `epochs` and `batch_size` replace the plan's.
        """
        _checks.verbosity(verbose)
        if not (parts := self._latest) or parts.model is not model:
            raise ValueError("`model` must be the one that `build` returned last.")
        given = {"epochs": epochs, "batch_size": batch_size}
        plan = self.get_plan(hp).replace(**{k: v for k, v in given.items() if v})
        audio = plan.modality == "audio"
        added = [c for c in callbacks if type(c).__module__.startswith("keras_tuner.")]
        tuner = next((c.tuner for c in added if hasattr(c, "tuner")), None)
        # The tuner's checkpoint would keep an epoch from before calibration.
        checkpoints = [c for c in added if hasattr(c, "objective")]
        boards = of_kind(callbacks, keras.callbacks.TensorBoard)
        with replicas.scope_of(model):
            rows = run_data.read(
                x, y, sample_weight, unlabeled, validation_data, audio, steps_per_epoch
            )
            data = run_data.gather(plan, rows, groups, class_weight)
            if tuner and not data.validation and "val_" in tuner.oracle.objective.name:
                raise keras_tuner.errors.FatalValueError(
                    "This plan holds no rows out, so trials cannot be scored. Pass "
                    "`validation_data=`."
                )
            objective = compiling.objective(plan, *self._objectives(tuner))
            model.compile(model.optimizer, **objective.compile_arguments)
            run = fit_loop.Run(parts, objective, plan, data)
            history = run.fit(
                [c for c in callbacks if c not in checkpoints],
                verbose,
                boards[0].log_dir if boards else None,
                initial_epoch,
            )
            logs = {name: values[-1] for name, values in history.history.items()}
            if data.validation:
                scores = run.evaluate(data.validation)
                logs |= {f"val_{name}": value for name, value in scores.items()}
            for checkpoint in checkpoints:
                checkpoint.set_model(model)
                checkpoint.on_epoch_end(plan.epochs - 1, logs)
        return logs
