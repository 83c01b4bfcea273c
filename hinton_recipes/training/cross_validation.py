"""Judges one network on all of its few labels, by a short run for each fold."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hinton_recipes.data import sources
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.parts import ModelParts
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.training import feature_cache, held_out, input_pipeline, short_runs
from hinton_recipes.training.display import Display
from hinton_recipes.training.graph_teacher import Teacher
from hinton_recipes.training.run_data import RunData, on_every_worker
from hinton_recipes.training.step_model import TrainingStepModel
from hinton_recipes.training.time_limit import Deadline


class Folds(NamedTuple):
    """What runs on folds of the labels showed.

    Attributes:
        score: Of each row, by the run that did not train on it.
        others: For a classifier, each run's probabilities for some unlabelled rows.
        weights: The model's, after each run.
    """

    score: held_out.Score
    others: np.ndarray
    weights: list[list[np.ndarray]]


def _splits(parts: ModelParts, stored: RunData, count: int) -> Iterator[RunData]:
    """Yields the features of up to `count` folds, or those of the user's own split."""
    if stored.is_validation_given:
        yield stored
        return
    rows = stored.splitter.source
    for fold in stored.splitter.folds(defaults.TRIAL_FOLDS).T[:count]:
        judged = on_every_worker(rows.split(fold == ridge.JUDGED)[1])
        yield dataclasses.replace(
            stored,
            training=feature_cache.features(
                parts, rows.split(fold != ridge.TRAINED)[0]
            ),
            validation=judged and feature_cache.features(parts, judged),
            places=np.flatnonzero(fold == ridge.JUDGED),
        )


def run(
    trainer: TrainingStepModel,
    plan: Plan,
    objective: Objective,
    stored: RunData,
    count: int,
    others: Source | None,
    teacher: Teacher | None,
    display: Display,
    seed: int,
    deadline: Deadline | None,
) -> Folds:
    """Trains for `plan.trial_steps` on each of `count` folds, from the same weights.

    Args:
        trainer: It is left as it was.
        plan: Of the run.
        objective: Likewise.
        stored: Its features. Any unlabelled ones are trained on.
        count: The most folds to run.
        others: Raw rows to predict.
        teacher: Its rows are trained on too.
        display: Its bar moves to the end of its stage.
        seed: For the batches.
        deadline: Of the whole run.
    """
    parts, found, places, logits, weights = trainer.parts, [], [], [], []
    for number, data in enumerate(_splits(parts, stored, count)):
        if teacher:
            data = data.with_pseudo_labels(teacher.x, teacher.labels[number])
        assert data.validation
        with short_runs.undone(trainer):
            batches = input_pipeline.training_batches(data, plan, seed + 2 * number)
            bar = display.callbacks(1 / (count - number))
            by = deadline and deadline.part(defaults.SHORT_RUN_TIME_SHARE)
            steps, peak = plan.trial_steps, plan.learning_rate
            short_runs.fit(trainer, batches, steps, peak, bar, deadline=by)
            found.append(held_out.forward(parts, data.validation))
            given = np.arange(data.validation.num_rows)
            places.append(given if data.places is None else data.places)
            weights.append(parts.model.get_weights())
            if others:
                features = feature_cache.features(parts, others)
                logits.append(held_out.forward(parts, features)[0][1])
    if not found:
        return Folds(held_out.Score(np.zeros(1)), np.array([]), [])
    judged = sources.join(found), plan, objective, np.concatenate(places)
    # Only a temperature carries over to another run. But runs are compared with shifts,
    # or one that has learned the unlabelled rows' class shares would lose by that.
    score = held_out.judge(*judged, shifts=False)
    score = score._replace(losses=held_out.judge(*judged).losses)
    answers = np.array(logits)
    if logits and score.rescaling:
        answers = held_out.probabilities(score.rescaling.apply(answers), plan.task)
    return Folds(score, answers, weights)
