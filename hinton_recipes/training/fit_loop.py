"""The one training engine: fits a model's parts by a plan."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes import _optimizers, backend, objectives
from hinton_recipes._seeds import Seeds, chosen
from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.data import sources
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge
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
    backups,
    best_epoch,
    cross_validation,
    feature_cache,
    held_out,
    input_pipeline,
    rate_trial,
    run_callbacks,
    short_runs,
)
from hinton_recipes.training.cross_validation import Folds
from hinton_recipes.training.display import Display
from hinton_recipes.training.graph_teacher import Teacher
from hinton_recipes.training.member_choice import MemberChoice
from hinton_recipes.training.readout_choice import ReadoutChoice
from hinton_recipes.training.report import Findings, Report
from hinton_recipes.training.run_data import RunData
from hinton_recipes.training.step_model import TrainingStepModel

# The share of the peak rate that the returned model is left with.
_LATER_RATE = 0.1


@dataclasses.dataclass
class Start:
    """What a trial of unlabelled rows leaves to the run.

    Attributes:
        verdict: Which stages stay, the unlabelled rows' class `"shares"`, and the
            `"fold"` whose short start goes on. A resumed run has only this.
        weights: The model's, after those stages' trial.
        score: Of its folds.
    """

    verdict: dict[str, Any] = dataclasses.field(default_factory=dict)
    weights: list[np.ndarray] | None = None
    score: held_out.Score | None = None


class Run:
    """One run of a plan, on a model that is compiled with `objective`.

    What `fit` runs is a `TrainingStepModel`, which shares the model's optimizer.
    """

    def __init__(
        self,
        parts: ModelParts,
        objective: Objective,
        plan: Plan,
        data: RunData,
        display: Display | None = None,
        log_dir: LogDir = None,
    ) -> None:
        self.parts, self.objective, self.plan, self.data = parts, objective, plan, data
        self.display, self.log_dir = display or Display(0), log_dir
        self.start, self.findings = Start(), Findings()
        self._held_out_logs: Callable[[], dict[str, float]] | None = None
        seeds = Seeds(replicas.from_chief(chosen(plan.seed)))
        self._pretraining_seed, self._seed, self._trial_seed = seeds(), seeds(), seeds()
        self._steps = math.ceil(plan.rows_per_epoch / plan.batch_size)
        self._features = feature_cache.for_run(parts, data, bool(plan.consistency))
        self.trainer = self._compiled_step_model()

    def _compiled_step_model(self) -> TrainingStepModel:
        plan, model, data = self.plan, self.parts.model, self.data
        arguments = self.objective.compile_arguments
        smoothed = plan.task == "classification" and plan.label_smoothing
        # Without calibration, nothing could undo the smoothing.
        if (
            smoothed
            and not self.objective.is_own
            and (data.validation or self._needs_folds)
        ):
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

        with self.parts.fitting(), self.display.stage("learning rate", 0.1):
            rate, reason = rate_trial.find_rate(
                self.trainer,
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

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[Callable[[], None]]:
        """Returns the context for training that is undone. It yields what undoes it."""
        with self.parts.fitting(), short_runs.undone(self.trainer) as restore:
            yield restore

    def _pretraining(self) -> keras.callbacks.Callback:
        options = self.display.fit_verbose, self.log_dir, self._pretraining_seed
        return run_callbacks.pretraining(self.parts, self.plan, self.data, *options)

    def pretrain(self) -> None:
        """Pretrains now, and not at the start of `fit`."""
        (callback := self._pretraining()).set_model(self.trainer)
        callback.on_epoch_begin(0)

    def cross_validate(
        self,
        others: Source | None,
        uses_unlabeled: bool,
        count: int = defaults.TRIAL_FOLDS,
        teacher: Teacher | None = None,
    ) -> Folds:
        """Returns how training from the present weights does on rows left out."""
        if isinstance(self.parts, MemberParts):  # They have folds of their own.
            assert others
            with short_runs.undone(self.trainer):
                score = self._train((), None, is_rehearsal=True)[1]
                chunks = self.parts.as_inputs(others).chunks()
                found = [backend.to_numpy(self.parts.model(x)) for x, *_ in chunks]
            score = score or held_out.Score(np.zeros(1))
            return Folds(score, np.concatenate(found)[None], [])
        stored = self._features
        if not uses_unlabeled:
            stored = dataclasses.replace(stored, unlabeled=None)
        arguments = self.trainer, self.plan, self.objective, stored
        return cross_validation.run(
            *arguments, count, others, teacher, self.display, self._trial_seed
        )

    def _best_weights(
        self, rows: Source, *earlier: list[np.ndarray] | None
    ) -> held_out.Score:
        """Takes `earlier` or plainer weights if they do better. Returns the score."""
        arguments = self.parts, self.plan, self.objective, rows
        kept = held_out.score(*arguments)
        offers = [lambda weights=weights: weights for weights in earlier]
        for offer in (*offers, self.parts.plainer_weights):
            if weights := offer():
                other = held_out.score(*arguments, weights)
                if self._is_clear_gain(kept, other):
                    self.parts.model.set_weights(weights)
                    kept = other
        return kept

    def fit(
        self, callbacks: Sequence[Any] = (), initial_epoch: int = 0
    ) -> keras.callbacks.History:
        """Finds the rate, pretrains, trains, chooses an epoch and calibrates."""
        self.find_rate()
        backups.record(callbacks, self.data.splitter.source, self.start.verdict)
        with self.parts.fitting():
            history = self._fit(callbacks, initial_epoch)
        self.trainer.reset_metrics()  # The model shares any that the user made.
        history.set_model(self.parts.model)
        history.plan, history.members = self.plan, self.findings.members
        self.parts.model.history = history
        return history

    def report(self) -> Report:
        """Returns the report of the finished run, having logged it."""
        report = Report.of(self.plan, self.findings, self._features)
        report.write(self.log_dir)
        return report

    def _set_rate(self, share_of_peak: float) -> None:
        if self.plan.learning_rate is not None:
            rate = self.plan.learning_rate * share_of_peak
            self.parts.model.optimizer.learning_rate = rate

    @property
    def _needs_folds(self) -> bool:
        """Whether too few rows are held out to calibrate one network by."""
        rows, is_lone = (
            self.data.validation,
            not (self.plan.members or self.plan.readouts),
        )
        is_few = not rows or rows.num_rows < defaults.CALIBRATION_ROWS
        can_split = self.plan.trial_steps and not self.data.is_validation_given
        return bool(is_lone and is_few and can_split)

    def _take_start(self) -> None:
        verdict, data = self.start.verdict, self.data
        if self.start.weights:
            self.parts.model.set_weights(self.start.weights)
        if "fold" not in verdict:
            return
        self.trainer.class_shares.assign(verdict["shares"])
        if data.validation and not data.is_validation_given:
            # Only the rows that this start has not seen can still be held out.
            fold = data.splitter.folds(defaults.TRIAL_FOLDS)[:, verdict["fold"]]
            fraction = self.plan.validation_fraction
            self.data = data.with_split(
                data.splitter.split(fraction, fold == ridge.JUDGED)
            )
            features = feature_cache.for_run(self.parts, self.data, False)
            unlabeled = self._features.unlabeled
            self._features = dataclasses.replace(features, unlabeled=unlabeled)

    def _fit(
        self, callbacks: Sequence[Any], initial_epoch: int
    ) -> keras.callbacks.History:
        plan, findings, readouts = self.plan, self.findings, None
        self._take_start()
        by_folds = self.start.score if self._needs_folds else None
        if self._needs_folds and not by_folds:
            share = 2 * defaults.CALIBRATION_ROWS / plan.num_examples
            count = math.ceil(defaults.TRIAL_FOLDS * min(share, 1))
            steps = count * plan.trial_steps
            with self.display.stage(
                "folds", steps / (steps + plan.epochs * self._steps)
            ):
                by_folds = self.cross_validate(
                    None, bool(plan.consistency), count
                ).score
        if isinstance(self.parts, ReadoutParts):
            readouts = ReadoutChoice(self.parts, plan, self.objective, findings)
            with self.display.stage("read-outs", 0.2):
                readouts.solve(self._features, self.data.unlabeled, self._fine_tunes)
            self.trainer.class_shares.assign(readouts.class_shares)
        has_more = by_folds or self._fine_tunes
        with self.display.stage("training", 0.85 if has_more else 1):
            history, score = self._train(callbacks, readouts, initial_epoch)
        if by_folds and by_folds.answers:
            score, findings.is_from_short_runs = by_folds, True
            if len(history.epoch) + initial_epoch == plan.epochs:
                self._train_on_every_row(callbacks)
        if score and score.rescaling:
            self.parts.rescale_logits(*score.rescaling)
        findings.score = score
        if readouts:
            self._finish_readouts(readouts, len(history.epoch) * self._steps)
        self._set_rate(_LATER_RATE)
        return history

    def _train(
        self,
        callbacks: Sequence[Any],
        readouts: ReadoutChoice | None,
        initial_epoch: int = 0,
        is_rehearsal: bool = False,
    ) -> tuple[keras.callbacks.History, held_out.Score | None]:
        """Runs the one `fit` that the user's callbacks see, and scores the result."""
        plan, model, features = self.plan, self.parts.model, self._features
        self._set_rate(1)  # It may have been restored.
        progress = Progress(plan.epochs)
        best = best_epoch.BestEpoch(progress)
        pretrains = plan.pretrain and not (is_rehearsal or self.start.verdict)
        ours = run_callbacks.for_run(
            self.parts,
            plan,
            self.data,
            progress,
            callbacks,
            None if is_rehearsal else self.log_dir,
            self._pretraining() if pretrains else None,
        )
        ramp_from = defaults.TAUGHT_RAMP_START * self.start.verdict.get("graph", False)
        ours.append(self.trainer.ramp_callback(progress, ramp_from))
        ours += self.display.callbacks()
        theirs_choose = run_callbacks.choose_weights(callbacks)
        rows, choice, batches = features.validation, None, None
        if rows and isinstance(self.parts, MemberParts):
            choice = MemberChoice(self.parts, plan, self.objective, features)
            ours.insert(1, choice)  # Before any that read its logs.
        elif rows:
            batches = input_pipeline.validation_batches(rows, plan)
            ours += [] if theirs_choose else [best]
        trained_on = feature_cache.with_augmented(self.parts, self.data, features)
        if readouts and readouts.pseudo_labeled and not plan.consistency:
            trained_on = trained_on.with_pseudo_labels(*readouts.pseudo_labeled)
        history = fit_adapter.fit(
            self.trainer,
            input_pipeline.training_batches(trained_on, plan, self._seed),
            [*ours, *callbacks],
            validation_data=batches,
            initial_epoch=initial_epoch,
            epochs=plan.epochs,
            steps_per_epoch=self._steps,
            verbose=0 if is_rehearsal else self.display.fit_verbose,
        )
        if not all(np.isfinite(weights).all() for weights in model.get_weights()):
            raise FloatingPointError(
                "The weights are not finite. Lower `learning_rate`."
            )
        if choice:
            score = choice.finish(features.training, theirs_choose)
            self.findings.members, self.findings.linear = choice.choices, choice.linear
            if not self.data.is_validation_given:
                self._held_out_logs = choice.final_logs
            if is_rehearsal and score.rescaling:
                self.parts.rescale_logits(*score.rescaling)
            return history, score
        goes_back = "fold" in self.start.verdict and not theirs_choose
        start = self.start.weights if goes_back else None
        return history, self._best_weights(rows, best.weights, start) if rows else None

    def _train_on_every_row(self, callbacks: Sequence[Any]) -> None:
        """Brings in the held-out rows, since folds have done their other work."""
        plan, data = self.plan, self.data
        if not (data.validation and plan.learning_rate):
            return
        if run_callbacks.choose_weights(callbacks):
            return
        rows = feature_cache.features(self.parts, data.splitter.source)
        every = dataclasses.replace(self._features, training=rows)
        with self.display.stage("all rows", 1):
            short_runs.fit(
                self.trainer,
                input_pipeline.training_batches(every, plan, self._trial_seed),
                math.ceil(defaults.LAST_STAGE_SHARE * plan.epochs * self._steps),
                defaults.LAST_STAGE_RATE_SHARE * plan.learning_rate,
                self.display.callbacks(),
                ramp_from=1.0,
            )

    @property
    def _fine_tunes(self) -> bool:
        is_frozen = isinstance(self.parts, BackboneParts)
        return bool(is_frozen and self.plan.fine_tuning_steps and self.data.validation)

    def _finish_readouts(self, readouts: ReadoutChoice, steps: int) -> None:
        readouts.finish(steps)
        if self._fine_tunes and (tuned := self._fine_tuned()):
            self.findings.score = tuned
        elif self._fine_tunes:
            readouts.solve(self._features, self.data.unlabeled)
            readouts.finish(steps)

    def _fine_tuned(self) -> held_out.Score | None:
        """Trains a backbone's upper layers, and undoes that unless it is a gain."""
        assert isinstance(self.parts, BackboneParts)
        parts, plan = self.parts.for_fine_tuning(), for_fine_tuning(self.plan)
        weights = parts.model.get_weights()
        with parts.unfrozen():
            optimizer = _optimizers.make(plan.learning_rate)
            parts.model.compile(optimizer, **self.objective.compile_arguments)
            run = Run(parts, self.objective, plan, self.data, self.display)
            rows = run._features.validation
            assert rows
            before = held_out.score(parts, plan, self.objective, rows)
            run.fit()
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

    def evaluate(self) -> dict[str, float]:
        """Returns the finished model's loss and metrics on the held-out rows."""
        if not (rows := self.data.validation):
            return {}
        if self._held_out_logs:  # Some of the members trained on each row.
            return self._held_out_logs()
        batches = input_pipeline.in_order(self.parts.as_inputs(rows), self.plan)
        return fit_adapter.evaluate(self.parts.model, batches)
