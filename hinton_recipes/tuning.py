"""Searches around a plan with keras-tuner."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import keras_tuner

from hinton_recipes import _checks, rules
from hinton_recipes.backend import replicas
from hinton_recipes.inspection import compiled
from hinton_recipes.models import building, compiling, stacks
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.planning import architecture
from hinton_recipes.planning.own_network import pretraining_obstacle
from hinton_recipes.plans import Member, Plan, check_plan
from hinton_recipes.training import encoded_rows, fit_loop, run_data, search_evidence
from hinton_recipes.training.display import Display
from hinton_recipes.training.run_callbacks import of_kind

__all__ = ["RecipeHyperModel"]


def _choice(hp: Any, name: str, planned: Any, others: Iterable[Any]) -> Any:
    # Choices, since a grid over a range would not contain the planned value.
    values = sorted({planned, *others})
    return hp.Choice(name, values, default=planned)


def _units(hp: Any, plan: Plan) -> tuple[int, ...]:
    depth, width = len(plan.units), plan.units[0]
    inputs, outputs = architecture.dense_inputs(plan), len(plan.targets.mean)
    parameters = rules.min_parameters(plan.num_examples, plan.effort)
    narrowest = stacks.width_for(parameters / plan.networks, inputs, outputs, depth)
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


def _our_network_space(plan: Plan) -> dict[str, tuple[Any, ...]]:
    space: dict[str, tuple[Any, ...]] = {
        "dropout": (0.05, 0.1, 0.2, 0.3, 0.45),
        "input_dropout": (0.0, 0.05, round(plan.input_dropout * 0.75 + 0.15, 2)),
    }
    if plan.members:
        space["rows_per_epoch"] = (2 * plan.rows_per_epoch, 4 * plan.rows_per_epoch)
    if step := plan.adversarial_step:
        space["adversarial_step"] = (step / 2, step * 1.5)
    if plan.shift is not None and plan.augment is True:
        space |= {"shift": (0.03, 0.08, 0.15), "cutout": (0.0, 0.25, 0.5)}
    if plan.readouts:
        space["network_share"] = (0.1, 0.4, 0.7)
    return space


def _members(hp: Any, plan: Plan, dropout: float) -> tuple[Member, ...]:
    """Returns the plan's kinds of member, as different from each other as they were."""
    factor = _choice(hp, "bin_scale", 1.0, (0.3, 2.0)) if plan.bins else 1
    most = max(kind.dropout for kind in plan.members)
    return tuple(
        kind
        if kind.is_linear
        else dataclasses.replace(
            kind,
            dropout=round(dropout * (kind.dropout / most if most else 1), 4),
            bin_scale=kind.bin_scale * factor,
        )
        for kind in plan.members
    )


def _own_network_space(plan: Plan) -> dict[str, tuple[Any, ...]]:
    space: dict[str, tuple[Any, ...]] = {
        "batch_size": (max(plan.batch_size // 2, 1), plan.batch_size * 2)
    }
    if plan.label_smoothing:
        space["label_smoothing"] = (0.0, 0.2)
    if (
        isinstance(plan.augment, bool)
        and plan.own_network
        and any(plan.own_network.shifts)
    ):
        space["augment"] = (False, True)
    return space


def _fresh(metrics: Sequence[Any] | None) -> list[Any] | None:
    """Returns copies of `metrics`, whose variables belong to the scope now open."""
    if metrics is None:
        return None
    return [
        m.from_config(m.get_config()) if isinstance(m, keras.Metric) else m
        for m in metrics
    ]


def _draw_again(model: keras.Model, plan: Plan) -> None:
    """Gives `model` the starting weights of `plan`'s seed.

    Its fixed parts stay, since the tuner builds those again from the first seed.
    """
    other = building.build(plan).trainable_variables
    for variable, drawn in zip(model.trainable_variables, other, strict=True):
        variable.assign(drawn.numpy())


class RecipeHyperModel(keras_tuner.HyperModel):
    """A search space around a plan, within the rules. Its defaults are the plan.

    The hyperparameters are `depth`, `width`, `dropout`, `input_dropout`,
    `learning_rate`, `pretrain`, `corruption`, and those that the manual lists for each
    kind of network. Fix or narrow them through the tuner's `hyperparameters=`.

    A trial runs every stage of its plan. It is scored, and saved for
    `get_best_models`, as the finished and calibrated model. The first trial of any
    search is the plan, and another can beat it only by a clearly lower held-out loss.

    Args:
        plan: From `hr.plan`.
        model: Your own network, if the plan was made for it. Each trial trains a
            copy, from its present weights. The space is then `learning_rate`,
            `batch_size` and whichever apply of `label_smoothing`, `augment`,
            `pretrain`, `corruption` and `consistency`.
        backbone: Your backbone, if the plan was made for it. The trials share its
            features, and the space has no `pretrain`.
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
        model: keras.Model | None = None,
        backbone: keras.Model | None = None,
        loss: Any = None,
        metrics: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_plan(plan)
        self.plan = plan.for_model(model, backbone)
        self.loss, self.metrics = loss, metrics
        self._latest: tuple[ModelParts, Objective] | None = None
        self._policy = keras.config.dtype_policy()
        self._distribution = keras.distribution.distribution()
        self._executions: collections.Counter[Any] = collections.Counter()

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        """Checks where the tuner is being made."""
        if replicas.is_in_scope():
            raise ValueError(
                "keras-tuner breaks a strategy's open scope. Make the tuner and search "
                "outside it, and pass `distribution_strategy=strategy` to the tuner."
            )
        self._policy = keras.config.dtype_policy()

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        """Brings back the policy and JAX's devices, which the tuner resets."""
        keras.config.set_dtype_policy(self._policy)
        self._distribution = keras.distribution.distribution() or self._distribution
        devices = self._distribution
        with devices.scope() if devices else contextlib.nullcontext():
            yield

    def get_plan(self, hp: keras_tuner.HyperParameters) -> Plan:
        """Returns the plan that a trial's hyperparameters stand for."""
        plan = self.plan
        chosen: dict[str, Any] = {}
        if plan.own_network:
            others = _own_network_space(plan)
            can_pretrain = bool(plan.num_unlabeled) and not pretraining_obstacle(
                plan.model
            )
        else:
            others, can_pretrain = _our_network_space(plan), not plan.pretrained
        if rate := plan.learning_rate:
            others["learning_rate"] = (rate / 2, rate * 2, rate * 4)
        is_taught = plan.consistency or not plan.readouts
        if (
            plan.num_unlabeled
            and plan.task == "classification"
            and is_taught
            and not plan.members
        ):
            others["consistency"] = (0.0, 0.5, 1.0, 2.0, 4.0)
        if can_pretrain:
            chosen["pretrain"] = bool(hp.Boolean("pretrain", default=plan.pretrain))
            chosen["corruption"] = _corruption(hp, plan)
        if not plan.own_network:
            chosen["units"] = _units(hp, plan)
        for name, values in others.items():
            kind = type(values[0])
            chosen[name] = _choice(hp, name, kind(getattr(plan, name)), values)
        if plan.members:
            chosen["members"] = _members(hp, plan, chosen["dropout"])
        changes = {k: v for k, v in chosen.items() if v != getattr(plan, k)}
        return plan.replace(**changes)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """Returns the compiled, untrained model of a trial."""
        plan = self.get_plan(hp)
        with self._settings():
            self._latest = building.compiled_parts(
                plan, self.loss, _fresh(self.metrics)
            )
            model = self._latest[0].model
            # The tuner loads checkpoints, which hold the optimizer's state too.
            model.optimizer.build(model.trainable_variables)
        return model

    def _with_defaults(self, hp: keras_tuner.HyperParameters) -> keras.Model | None:
        """Makes a trial the plan's own. Returns its model, if that has changed."""
        drawn = dict(hp.values)
        for one in hp.space:
            hp.values.pop(one.name, None)
        for one in filter(hp.is_active, hp.space):
            hp.values[one.name] = one.default
        return None if hp.values == drawn else self.build(hp)

    def _objective(self, built: Objective, tuner: Any) -> Objective:
        """Returns `built` with the tuner's loss and metrics, and its objective's."""
        if tuner is None:
            return built
        metrics = _fresh(tuner.metrics) or []
        known = metrics or [*built.metrics, *(built.weighted_metrics or ())]
        names = [getattr(m, "name", None) or getattr(m, "__name__", m) for m in known]
        objective = tuner.oracle.objective
        for one in getattr(objective, "objectives", [objective]):
            name = one.name.removeprefix("val_")
            if name not in names:
                # If Keras does not know it, a callback may log it.
                with contextlib.suppress(ValueError):
                    keras.metrics.get(name)
                    metrics.append(name)
        added = compiling.objective(self.plan, tuner.loss, metrics)
        if tuner.loss:
            built = built._replace(loss=added.loss, is_own=True)
        kept = [] if tuner.metrics else built.metrics
        return built._replace(metrics=[*kept, *added.metrics])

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
        if not self._latest or self._latest[0].model is not model:
            raise ValueError("`model` must be the one that `build` returned last.")
        added = [c for c in callbacks if type(c).__module__.startswith("keras_tuner.")]
        tuner, trial = next(
            ((c.tuner, c.trial) for c in added if hasattr(c, "tuner")), (None, None)
        )
        is_first = trial is not None and not trial.trial_id.strip("0")
        if is_first:
            epochs = None if "tuner/epochs" in hp.values else epochs
            with replicas.scope_of(model):
                model = self._with_defaults(hp) or model
        parts, objective = self._latest
        given = {"epochs": epochs, "batch_size": batch_size}
        changes = {name: value for name, value in given.items() if value}
        # Trials are compared on the same rows, so none trains on those it holds out.
        plan = self.get_plan(hp).replace(**changes, trial_steps=0)
        # The tuner's checkpoint would keep an epoch from before calibration.
        checkpoints = [c for c in added if hasattr(c, "objective")]
        boards = of_kind(callbacks, keras.callbacks.TensorBoard)
        with self._settings(), replicas.scope_of(model):
            # For later builds too, since the tuner loads only weights into those.
            self.plan, rows = encoded_rows.by_plan(
                (x, y, unlabeled, validation_data),
                self.plan,
                groups,
                sample_weight,
                steps_per_epoch,
            )
            if self.plan.encoding:
                model.encoding = self.plan.encoding
            data = run_data.gather(plan, rows, groups, class_weight)
            if tuner and not data.validation and "val_" in tuner.oracle.objective.name:
                raise keras_tuner.errors.FatalValueError(
                    "This plan holds no rows out, so trials cannot be scored. Pass "
                    "`validation_data=`."
                )
            objective = self._objective(objective, tuner)
            model.compile(
                model.optimizer,
                **objective.compile_arguments,
                **compiled.execution_options(model),
            )
            log_dir = boards[0].log_dir if boards else None
            if tuner and trial and plan.seed is not None:
                repeat = self._executions[tuner.project_dir, trial.trial_id]
                self._executions[tuner.project_dir, trial.trial_id] += 1
                plan = plan.replace(seed=plan.seed + repeat)
                if repeat and not initial_epoch:
                    _draw_again(model, plan)
            run = fit_loop.Run(parts, objective, plan, data, Display(verbose), log_dir)
            theirs = [one for one in callbacks if one not in checkpoints]
            history = run.fit(theirs, initial_epoch)
            run.display.say("")
            logs = {name: values[-1] for name, values in history.history.items()}
            logs |= {f"val_{name}": value for name, value in run.evaluate().items()}
            if tuner and (score := run.findings.score):
                logs = search_evidence.weighed(logs, score, tuner, is_first)
            for checkpoint in checkpoints:
                checkpoint.set_model(model)
                checkpoint.on_epoch_end(plan.epochs - 1, logs)
        return logs
