"""A run before it trains: its compiled step, and what is measured by trying that."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras

from hinton_recipes import _optimizers, objectives
from hinton_recipes._seeds import Seeds, chosen
from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.data import sources
from hinton_recipes.inspection import compiled
from hinton_recipes.inspection.tensorboard_logs import LogDir
from hinton_recipes.inspection.training_state import is_trained
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.training import (
    feature_cache,
    held_out,
    input_pipeline,
    rate_trial,
    run_callbacks,
    short_runs,
    time_limit,
)
from hinton_recipes.training.display import Display
from hinton_recipes.training.run_data import RunData
from hinton_recipes.training.step_model import TrainingStepModel


class CompiledRun:
    """One run of a plan, on a model that is compiled with `objective`.

    What `fit` runs is a `TrainingStepModel`, which shares the model's optimizer.

    Attributes:
        most_stretch: How many times longer than planned a deadline may make the run.
            With `None`, its length is changed only if it falls behind.
    """

    def __init__(
        self,
        parts: ModelParts,
        objective: Objective,
        plan: Plan,
        data: RunData,
        display: Display | None = None,
        log_dir: LogDir = None,
        deadline: time_limit.Deadline | None = None,
    ) -> None:
        self.parts, self.objective, self.plan, self.data = parts, objective, plan, data
        self.display, self.log_dir = display or Display(0), log_dir
        self.deadline = deadline
        self.most_stretch: float | None = None
        seeds = Seeds(replicas.from_chief(chosen(plan.seed)))
        self._pretraining_seed, self._seed, self._trial_seed = seeds(), seeds(), seeds()
        self._features = feature_cache.for_run(parts, data, bool(plan.consistency))
        self.trainer = self._compiled_step_model()

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.plan.rows_per_epoch / self.plan.batch_size)

    @property
    def needs_folds(self) -> bool:
        """Whether too few rows are held out to calibrate one network by."""
        plan, rows = self.plan, self.data.validation
        is_few = not rows or rows.num_rows < defaults.CALIBRATION_ROWS
        can_split = plan.trial_steps and not self.data.is_validation_given
        return bool(is_few and can_split and not (plan.members or plan.readouts))

    def _execution_options(self) -> dict[str, Any]:
        plan = self.plan
        is_dense = not (plan.filters or plan.own_network or plan.pretrained)
        size = self.parts.model.count_params() if is_dense else 0
        return fit_adapter.compile_options(
            self.steps_per_epoch,
            plan.epochs,
            size,
            plan.batch_size * bool(plan.members),
        ) | compiled.execution_options(plan.model)

    def _compiled_step_model(self) -> TrainingStepModel:
        plan, model, data = self.plan, self.parts.model, self.data
        arguments = self.objective.compile_arguments
        smoothed = plan.task == "classification" and plan.label_smoothing
        # Without calibration, nothing could undo the smoothing.
        if (
            smoothed
            and not self.objective.is_own
            and (data.validation or self.needs_folds)
        ):
            arguments["loss"] = objectives.SmoothedCrossentropy(
                plan.label_smoothing, data.class_shares(plan.targets)
            )
        elif self.objective.reads_outputs:
            arguments["loss"] = self.objective.loss.loss
        trainer = TrainingStepModel(self.parts, plan, self.objective)
        replicas.agree_on_overflow(model.optimizer)
        trainer.compile(model.optimizer, **arguments | self._execution_options())
        fit_adapter.make_variables(trainer, data.training.first[1], model.output_shape)
        return trainer

    def find_rate(self) -> None:
        """Gives `plan` a learning rate, if it is left to a trial. No weight changes."""
        plan, optimizer = self.plan, self.parts.model.optimizer
        if plan.learning_rate is not None or _optimizers.has_schedule(optimizer):
            return
        rows = self._features.validation or self._features.training
        rows = sources.Arrays(
            replicas.rows_from_chief(rows.sample(defaults.ROUGH_TEST_ROWS))
        )

        def score() -> float:
            # Calibrated, or a dead network would beat one that is merely too sure.
            return held_out.score(self.parts, plan, self.objective, rows).losses.mean()

        with self.parts.fitting(), self.display.stage("learning rate", 0.1):
            rate, reason = rate_trial.find_rate(
                self.trainer,
                input_pipeline.training_batches(self._features, plan, plan.seed or 0),
                score,
                run_steps=self.steps_per_epoch * plan.epochs,
                is_trained=is_trained(self.parts.model),
                deadline=self._part_of_time(defaults.PREPARING_TIME_SHARE),
            )
        reasons = {**plan.reasons, "learning_rate": reason}
        self.plan = dataclasses.replace(plan, learning_rate=rate, reasons=reasons)

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[Callable[[], None]]:
        """Returns the context for training that is undone. It yields what undoes it."""
        with self.parts.fitting(), short_runs.undone(self.trainer) as restore:
            yield restore

    @functools.cached_property
    def step_seconds(self) -> float:
        """How long a step takes on this machine, once it is traced."""
        batches = input_pipeline.training_batches(self._features, self.plan, 0)
        steps = max(self.trainer.steps_per_execution, defaults.STEP_GROUP // 2)
        options = {"epochs": 2, "steps_per_epoch": steps, "verbose": 0}
        with self.rehearsing():
            return time_limit.seconds_for_a_step(
                lambda timer: fit_adapter.fit(self.trainer, batches, timer, **options)
            )

    def _part_of_time(self, share: float) -> time_limit.Deadline | None:
        """Returns the deadline for a stage, which leaves the time to finish the run."""
        if not self.deadline:
            return None
        seconds, part = defaults.SPARE_TIME
        spare = seconds + part * self.deadline.whole.seconds
        if self.most_stretch and (rows := self.data.validation):
            spare += 2 * self.step_seconds * rows.num_rows / self.plan.batch_size
        return self.deadline.part(share, spare)

    def _fill(self, deadline: time_limit.Deadline) -> None:
        """Changes the plan's length to what fits before `deadline`."""
        plan, size = self.plan, defaults.STEP_GROUP
        assert self.most_stretch
        planned = plan.epochs * self.steps_per_epoch
        rows = self.data.validation.num_rows if self.data.validation else 0
        each = self.steps_per_epoch + rows / plan.batch_size * defaults.FORWARD_COST
        epochs = defaults.TIME_SHARE * deadline.left() / self.step_seconds / each
        stretch = min(max(epochs, 0) / plan.epochs, self.most_stretch)
        if stretch == 1:
            return
        groups = max(stretch * planned / size, 1)
        each = max(round(min(stretch, 1) ** 0.5 * self.steps_per_epoch / size), 1)
        length = {"epochs": max(int(groups / each), 1)}
        length["rows_per_epoch"] = each * size * plan.batch_size
        reason = f"of {length['rows_per_epoch']:,} rows, to fit the time limit"
        reasons = {**plan.reasons, "epochs": reason}
        self.plan = dataclasses.replace(plan, **length, reasons=reasons)  # type: ignore[arg-type]

    def _pretraining(self) -> keras.callbacks.Callback:
        if deadline := self._part_of_time(defaults.PREPARING_TIME_SHARE):
            # A step for each layer costs about two such steps of the network.
            steps = max(int(deadline.left() / 2 / self.step_seconds), 1)
            if steps < self.plan.pretrain_steps:
                self.plan = dataclasses.replace(self.plan, pretrain_steps=steps)
        options = self.display.fit_verbose, self.log_dir, self._pretraining_seed
        return run_callbacks.pretraining(self.parts, self.plan, self.data, *options)

    def pretrain(self) -> None:
        """Pretrains now, and not at the start of `fit`."""
        (callback := self._pretraining()).set_model(self.trainer)
        callback.on_epoch_begin(0)
