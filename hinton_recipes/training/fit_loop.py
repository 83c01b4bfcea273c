"""The one training engine: fits a model's parts by a plan."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes import _optimizers, backend
from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge
from hinton_recipes.models.backbone_parts import BackboneParts
from hinton_recipes.models.planned_parts import MemberParts, ReadoutParts
from hinton_recipes.planning import defaults
from hinton_recipes.planning.backbone import for_fine_tuning
from hinton_recipes.schedules import Progress
from hinton_recipes.training import (
    backups,
    best_epoch,
    cross_validation,
    feature_cache,
    held_out,
    input_pipeline,
    interruption,
    run_callbacks,
    short_runs,
    time_limit,
)
from hinton_recipes.training.compiled_run import CompiledRun
from hinton_recipes.training.cross_validation import Folds
from hinton_recipes.training.graph_teacher import Teacher
from hinton_recipes.training.member_choice import MemberChoice
from hinton_recipes.training.readout_choice import ReadoutChoice
from hinton_recipes.training.report import Findings, Report

# The share of the peak rate that the returned model is left with.
_LATER_RATE = 0.1
# The share of the time for a head, if its backbone is then fine-tuned.
_HEAD_SHARE = 0.2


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


class Run(CompiledRun):
    """Trains by the plan, chooses the weights to keep, and calibrates them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.start, self.findings = Start(), Findings()
        self._held_out_logs: Callable[[], dict[str, float]] | None = None
        self._interruption: KeyboardInterrupt | None = None

    def _is_clear_gain(self, kept: held_out.Score, other: held_out.Score) -> bool:
        are_log_odds = self.plan.task != "regression" and not self.objective.is_own
        return best_epoch.is_clear_gain(kept.losses - other.losses, are_log_odds)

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
                score = self._train(
                    (), None, self._part_of_time(0.25), is_rehearsal=True
                )[1]
                chunks = self.parts.as_inputs(others).chunks()
                found = [backend.to_numpy(self.parts.model(x)) for x, *_ in chunks]
            score = score or held_out.Score(np.zeros(1))
            return Folds(score, np.concatenate(found)[None], [])
        stored = self._features
        if not uses_unlabeled:
            stored = dataclasses.replace(stored, unlabeled=None)
        arguments = self.trainer, self.plan, self.objective, stored
        return cross_validation.run(
            *arguments,
            count,
            others,
            teacher,
            self.display,
            self._trial_seed,
            self.deadline,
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
        if error := self._interruption:
            history.report = self.report()
            error.model = self.parts.model  # type: ignore[attr-defined]
            error.add_note(
                "The best model so far, calibrated, is this error's `model`. In a "
                "notebook or a shell, that is `sys.last_value.model`."
            )
            raise error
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

    def _take_start(self) -> None:
        verdict, data = self.start.verdict, self.data
        if self.start.weights:
            self.parts.model.set_weights(self.start.weights)
        if "shares" in verdict:
            self.trainer.class_shares.assign(verdict["shares"])
        if "fold" in verdict and data.validation and not data.is_validation_given:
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
        by_folds = self.start.score if self.needs_folds else None
        if self.needs_folds and not by_folds:
            share = 2 * defaults.CALIBRATION_ROWS / plan.num_examples
            count = math.ceil(defaults.TRIAL_FOLDS * min(share, 1))
            steps = count * plan.trial_steps
            with self.display.stage(
                "folds", steps / (steps + plan.epochs * self.steps_per_epoch)
            ):
                by_folds = self.cross_validate(
                    None, bool(plan.consistency), count
                ).score
        if isinstance(self.parts, ReadoutParts):
            readouts = ReadoutChoice(self.parts, plan, self.objective, findings)
            with self.display.stage("read-outs", 0.2):
                readouts.solve(
                    self._features,
                    self.data.unlabeled,
                    self._fine_tunes,
                    self._part_of_time(defaults.READOUT_TIME_SHARE),
                )
            self.trainer.class_shares.assign(readouts.class_shares)
        share = 1 / (1 + defaults.LAST_STAGE_SHARE) if by_folds else 1
        share = _HEAD_SHARE if self._fine_tunes else share
        if (deadline := self._part_of_time(share)) and self.most_stretch:
            self._fill(deadline)
        with self.display.stage("training", share):
            history, score = self._train(callbacks, readouts, deadline, initial_epoch)
        if by_folds and by_folds.answers:
            score, findings.is_from_short_runs = by_folds, True
            is_whole = self.plan.epochs - 1 in history.epoch
            is_whole |= bool(deadline and deadline.whole.has_cut)
            if is_whole and not self._interruption:
                self._train_on_every_row(callbacks)
        if score and score.rescaling:
            self.parts.rescale_logits(*score.rescaling)
        findings.score = score
        if readouts:
            self._finish_readouts(readouts, len(history.epoch) * self.steps_per_epoch)
        self._set_rate(_LATER_RATE)
        if self.deadline and self.deadline.whole.has_cut:
            reason = "planned, but the clock left out some steps to end in time"
            reasons = {**self.plan.reasons, "epochs": reason}
            self.plan = dataclasses.replace(self.plan, reasons=reasons)
        return history

    @contextlib.contextmanager
    def _keeping_interruption(self, is_wanted: bool = True) -> Iterator[Any]:
        """Yields a `fit`'s callback, with which Ctrl-C waits for the run to finish."""
        stop = interruption.BetweenSteps()
        try:
            with stop.listening():
                yield stop
        except KeyboardInterrupt as error:
            # Other workers may not have been interrupted, and would never answer.
            if not (is_wanted and stop.can_finish) or replicas.several_workers():
                raise
            self._interruption = error

    def _train(
        self,
        callbacks: Sequence[Any],
        readouts: ReadoutChoice | None,
        deadline: time_limit.Deadline | None,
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
        history = keras.callbacks.History()
        ours = [*time_limit.pacing(progress, deadline), *ours]
        trained_on = feature_cache.with_augmented(self.parts, self.data, features)
        if readouts and readouts.pseudo_labeled and not plan.consistency:
            trained_on = trained_on.with_pseudo_labels(*readouts.pseudo_labeled)
        with self._keeping_interruption(not is_rehearsal) as stop:
            history = fit_adapter.fit(
                self.trainer,
                input_pipeline.training_batches(trained_on, plan, self._seed),
                [stop, *ours, *callbacks, history],
                validation_data=batches,
                initial_epoch=initial_epoch,
                epochs=plan.epochs,
                steps_per_epoch=self.steps_per_epoch,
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
        with self.display.stage("all rows", 1), self._keeping_interruption() as stop:
            short_runs.fit(
                self.trainer,
                input_pipeline.training_batches(every, plan, self._trial_seed),
                math.ceil(
                    defaults.LAST_STAGE_SHARE * plan.epochs * self.steps_per_epoch
                ),
                defaults.LAST_STAGE_RATE_SHARE * plan.learning_rate,
                [stop, *self.display.callbacks()],
                ramp_from=1.0,
                deadline=self._part_of_time(1),
            )

    @property
    def _fine_tunes(self) -> bool:
        is_frozen = isinstance(self.parts, BackboneParts)
        return bool(is_frozen and self.plan.fine_tuning_steps and self.data.validation)

    def _finish_readouts(self, readouts: ReadoutChoice, steps: int) -> None:
        readouts.finish(steps)
        if self._interruption:
            return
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
            run = Run(
                parts,
                self.objective,
                plan,
                self.data,
                self.display,
                None,
                self.deadline,
            )
            rows = run._features.validation
            assert rows
            before = held_out.score(parts, plan, self.objective, rows)
            try:
                run.fit()
            except KeyboardInterrupt as error:
                self._interruption = error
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
