"""The one training engine: fits a model's parts by a plan."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes import _optimizers, objectives
from hinton_recipes._seeds import Seeds, chosen
from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.data import sources
from hinton_recipes.data.sources import Source
from hinton_recipes.inspection import compiled
from hinton_recipes.inspection.tensorboard_logs import LogDir
from hinton_recipes.inspection.training_state import is_trained
from hinton_recipes.models.backbone_parts import BackboneParts
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.models.planned_parts import MemberParts, ReadoutParts
from hinton_recipes.planning import defaults
from hinton_recipes.planning.backbone import for_fine_tuning
from hinton_recipes.plans import Plan
from hinton_recipes.schedules import Progress
from hinton_recipes.training import (
    best_epoch,
    feature_cache,
    held_out,
    input_pipeline,
    rate_trial,
    run_callbacks,
)
from hinton_recipes.training.member_choice import MemberChoice
from hinton_recipes.training.readout_choice import ReadoutChoice
from hinton_recipes.training.run_data import RunData
from hinton_recipes.training.step_model import TrainingStepModel

# The share of the peak rate that the returned model is left with.
_LATER_RATE = 0.1


class Run:
    """One run of a plan, on a model that is compiled with `objective`.

    What `fit` runs is a `TrainingStepModel`, which shares the model's optimizer.
    """

    def __init__(
        self, parts: ModelParts, objective: Objective, plan: Plan, data: RunData
    ) -> None:
        self.parts, self.objective, self.plan, self.data = parts, objective, plan, data
        self._seeds = Seeds(replicas.from_chief(chosen(plan.seed)))
        self._steps = math.ceil(plan.rows_per_epoch / plan.batch_size)
        self._features = feature_cache.for_run(parts, data, bool(plan.consistency))
        self._trainer = self._compiled_step_model()

    def _compiled_step_model(self) -> TrainingStepModel:
        plan, model, data = self.plan, self.parts.model, self.data
        arguments = self.objective.compile_arguments
        smoothed = plan.task == "classification" and plan.label_smoothing
        # Without held-out rows, nothing could undo the smoothing.
        if smoothed and not self.objective.is_own and data.validation:
            arguments["loss"] = objectives.SmoothedCrossentropy(
                plan.label_smoothing, data.class_shares(plan.targets)
            )
        elif self.objective.reads_outputs:
            arguments["loss"] = self.objective.loss.loss
        is_dense = not (plan.filters or plan.own_network or plan.pretrained)
        size = model.count_params() if is_dense else 0
        arguments |= fit_adapter.compile_options(
            self._steps, plan.epochs, size, plan.batch_size * bool(plan.members)
        )
        arguments |= compiled.execution_options(plan.model)
        trainer = TrainingStepModel(self.parts, plan, self.objective)
        trainer.compile(model.optimizer, **arguments)
        fit_adapter.make_variables(trainer, data.training.first[1], model.output_shape)
        return trainer

    def find_rate(self) -> None:
        """Gives `plan` a learning rate, if it is left to a trial. No weight changes."""
        plan, optimizer = self.plan, self.parts.model.optimizer
        if plan.learning_rate is not None or _optimizers.has_schedule(optimizer):
            return
        rows = self._features.validation or self._features.training
        rows = sources.Arrays(
            replicas.rows_from_chief(rows.sample(defaults.TRIAL_ROWS))
        )

        def score() -> float:
            # Calibrated, or a dead network would beat one that is merely too sure.
            return held_out.score(self.parts, plan, self.objective, rows).losses.mean()

        with self.parts.fitting():
            rate, reason = rate_trial.find_rate(
                self._trainer,
                input_pipeline.training_batches(self._features, plan, plan.seed or 0),
                score,
                run_steps=self._steps * plan.epochs,
                is_trained=is_trained(self.parts.model),
            )
        reasons = {**plan.reasons, "learning_rate": reason}
        self.plan = dataclasses.replace(plan, learning_rate=rate, reasons=reasons)

    def _is_clear_gain(self, kept: held_out.Score, other: held_out.Score) -> bool:
        are_log_odds = self.plan.task != "regression" and not self.objective.is_own
        return best_epoch.is_clear_gain(kept.losses - other.losses, are_log_odds)

    def _best_weights(
        self, rows: Source, earlier: list[np.ndarray] | None
    ) -> held_out.Score:
        """Takes `earlier` or plainer weights if they do better. Returns the score."""
        arguments = self.parts, self.plan, self.objective, rows
        kept = held_out.score(*arguments)
        for offer in (lambda: earlier, self.parts.plainer_weights):
            if weights := offer():
                other = held_out.score(*arguments, weights)
                if self._is_clear_gain(kept, other):
                    self.parts.model.set_weights(weights)
                    kept = other
        return kept

    def fit(
        self,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        verbose: Any = "auto",
        log_dir: LogDir = None,
        initial_epoch: int = 0,
    ) -> keras.callbacks.History:
        """Finds the rate, pretrains, trains, chooses an epoch and calibrates."""
        self.find_rate()
        with self.parts.fitting():
            history = self._fit(callbacks, verbose, log_dir, initial_epoch)
        self._trainer.reset_metrics()  # The model shares any that the user made.
        history.set_model(self.parts.model)
        history.plan = self.plan
        self.parts.model.history = history
        return history

    def _set_rate(self, share_of_peak: float) -> None:
        if self.plan.learning_rate is not None:
            rate = self.plan.learning_rate * share_of_peak
            self.parts.model.optimizer.learning_rate = rate

    def _fit(
        self,
        callbacks: Sequence[Any],
        verbose: Any,
        log_dir: LogDir,
        initial_epoch: int,
    ) -> keras.callbacks.History:
        plan, model, features = self.plan, self.parts.model, self._features
        self._set_rate(1)  # It may have been restored.
        progress = Progress(plan.epochs)
        best = best_epoch.BestEpoch(progress)
        ours = run_callbacks.for_run(
            self.parts,
            plan,
            self.data,
            progress,
            callbacks,
            verbose,
            log_dir,
            self._seeds(),
        )
        ours.append(self._trainer.ramp_callback(progress))
        theirs_choose = any(
            getattr(c, "restore_best_weights", False) for c in callbacks
        )
        rows, choice, batches, readouts = features.validation, None, None, None
        if isinstance(self.parts, ReadoutParts):
            readouts = ReadoutChoice(self.parts, plan, self.objective)
            readouts.solve(features, spares_held_out=self._fine_tunes)
        if rows and isinstance(self.parts, MemberParts):
            choice = MemberChoice(self.parts, plan, self.objective, rows)
            ours.insert(1, choice)  # Before any that read its logs.
        elif rows:
            batches = input_pipeline.validation_batches(rows, plan)
            ours += [] if theirs_choose else [best]
        trained_on = feature_cache.with_augmented(self.parts, self.data, features)
        history = fit_adapter.fit(
            self._trainer,
            input_pipeline.training_batches(trained_on, plan, self._seeds()),
            [*ours, *callbacks],
            validation_data=batches,
            initial_epoch=initial_epoch,
            epochs=plan.epochs,
            steps_per_epoch=self._steps,
            verbose=verbose,
        )
        if not all(np.isfinite(weights).all() for weights in model.get_weights()):
            raise FloatingPointError(
                "The weights are not finite. Lower `learning_rate`."
            )
        history.held_out = None
        if rows:
            score = (
                choice.finish(features.training, theirs_choose)
                if choice
                else self._best_weights(rows, best.weights)
            )
            if score.rescaling:
                self.parts.rescale_logits(*score.rescaling)
            history.held_out = score.pairs if plan.task == "regression" else None
        history.members = choice.choices if choice else []
        if readouts:
            steps = len(history.epoch) * self._steps
            history.members, pairs = readouts.finish(steps)
            if self._fine_tunes and (tuned := self._fine_tuned(verbose)):
                pairs = tuned.pairs
            elif self._fine_tunes:
                readouts.solve(features)
                history.members, pairs = readouts.finish(steps)
            history.held_out = pairs if plan.task == "regression" else None
        self._set_rate(_LATER_RATE)
        return history

    @property
    def _fine_tunes(self) -> bool:
        is_frozen = isinstance(self.parts, BackboneParts)
        return bool(is_frozen and self.plan.fine_tuning_steps and self.data.validation)

    def _fine_tuned(self, verbose: Any) -> held_out.Score | None:
        """Trains a backbone's upper layers, and undoes that unless it is a gain."""
        assert isinstance(self.parts, BackboneParts)
        parts, plan = self.parts.for_fine_tuning(), for_fine_tuning(self.plan)
        weights = parts.model.get_weights()
        with parts.unfrozen():
            optimizer = _optimizers.make(plan.learning_rate)
            parts.model.compile(optimizer, **self.objective.compile_arguments)
            run = Run(parts, self.objective, plan, self.data)
            rows = run._features.validation
            assert rows
            before = held_out.score(parts, plan, self.objective, rows)
            run.fit(verbose=verbose)
        after = held_out.score(parts, plan, self.objective, rows)
        if not (is_kept := self._is_clear_gain(before, after)):
            parts.model.set_weights(weights)
        reason = (
            f"{'kept' if is_kept else 'undone'}: the held-out loss went from "
            f"{before.losses.mean():.3g} to {after.losses.mean():.3g}"
        )
        reasons = {**self.plan.reasons, "fine_tuning_steps": reason}
        self.plan = dataclasses.replace(self.plan, reasons=reasons)
        return after if is_kept else None

    def evaluate(self, rows: Source) -> dict[str, float]:
        """Returns the finished model's compiled loss and metrics on `rows`."""
        batches = input_pipeline.in_order(self.parts.as_inputs(rows), self.plan)
        return fit_adapter.evaluate(self.parts.model, batches)
