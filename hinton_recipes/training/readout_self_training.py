"""Gives the read-outs pseudo-labels, where folds of the labels gain by them."""

from typing import NamedTuple

import numpy as np

from hinton_recipes.data import splitting, targets
from hinton_recipes.data.statistics import class_shares, ridge, self_training
from hinton_recipes.models.readouts import Readout
from hinton_recipes.plans import Plan
from hinton_recipes.training import held_out, weighing
from hinton_recipes.training.calibration import LOGIT_SIZE
from hinton_recipes.training.readout_solver import Labeled, Solver

_FOLDS = 8
# The least gain, in standard errors. Smaller ones turn out as losses on new rows.
_EVIDENCE = 1.0


class Outcome(NamedTuple):
    """What became of self-training.

    Attributes:
        outputs: The read-outs' now, for each labelled row when it is left out.
        shares: Of the classes among the unlabelled rows.
        answers: On the same folds, without those rows and with them.
        labels: Their classes, if the read-outs now learn from them.
    """

    outputs: np.ndarray
    shares: np.ndarray
    answers: tuple[held_out.Answers, ...] = ()
    labels: np.ndarray | None = None


def tried(
    solver: Solver,
    readouts: list[Readout],
    plan: Plan,
    rows: Labeled,
    outputs: np.ndarray,
    folds: np.ndarray | None,
    unlabeled: np.ndarray,
) -> Outcome:
    """Solves the read-outs again with the `unlabeled` rows, if that is a gain.

    They have been solved on `rows` alone, which gave `outputs` under these `folds`.
    """
    y, count = targets.as_matrix(rows.y, plan.task, plan.targets), len(rows.y)
    is_solved = (
        np.ones(count, bool) if folds is None else (folds == ridge.JUDGED).any(1)
    )
    if folds is None:
        held = splitting.own_folds(_FOLDS, 1 / _FOLDS, y.argmax(axis=1), None, seed=0)
        folds = np.where(held, ridge.JUDGED, ridge.TRAINED)
    if (is_judged := (folds == ridge.JUDGED).any(axis=1)).sum() < 2:
        return Outcome(outputs, y.mean(axis=0))

    def calibrated(unseen: np.ndarray, some: np.ndarray, *others: np.ndarray) -> list:
        judge = weighing.Judge(plan, y[some], rows.weights[some])
        rescaling = judge.calibration(unseen[some])
        logits = (judge.prior + rescaling.apply(one) for one in (unseen[some], *others))
        return [held_out.probabilities(one, plan.task) for one in logits]

    x = np.concatenate([rows.x, unlabeled])
    views, spreads = zip(*(solver.features(one, x) for one in readouts), strict=True)
    guesses = [
        view[count:] * spread @ one.layer.get_weights()[0] + one.layer.get_weights()[1]
        for one, view, spread in zip(readouts, views, spreads, strict=True)
    ]
    unseen, others = calibrated(outputs.mean(axis=1), is_solved, np.mean(guesses, 0))
    shares = class_shares.estimate(unseen, y[is_solved], others)
    found = self_training.fit(list(views), y, rows.weights, folds, shares)
    taught = LOGIT_SIZE * np.stack([fit.unseen for fit in found.fits], 1)
    known = y[is_judged], rows.weights[is_judged]
    answers = tuple(
        held_out.Answers(calibrated(one, is_judged)[0], *known)
        for one in (LOGIT_SIZE * found.alone.mean(axis=0), taught.mean(axis=1))
    )
    without, with_them = (one.losses(plan) * one.weights for one in answers)
    if not held_out.standard_errors(without - with_them) > _EVIDENCE:
        return Outcome(outputs, shares, answers)
    for one, fit, spread in zip(readouts, found.fits, spreads, strict=True):
        kernel = fit.kernel / spread[:, None]
        one.layer.set_weights([LOGIT_SIZE * kernel, LOGIT_SIZE * fit.bias])
    outputs = np.where(is_judged[:, None, None], taught, outputs)
    return Outcome(outputs, shares, answers, found.pseudo_labels.argmax(axis=1))
