"""Lets each use of unlabelled rows stay only if folds of the labels speak for it."""

import dataclasses
from typing import Any

import numpy as np

from hinton_recipes.backend import replicas
from hinton_recipes.data import sources
from hinton_recipes.data.statistics import class_shares
from hinton_recipes.planning import defaults
from hinton_recipes.training import backups, graph_teacher, held_out
from hinton_recipes.training.cross_validation import Folds
from hinton_recipes.training.fit_loop import Run, Start


def _most_agreed(probabilities: np.ndarray) -> int:
    """Returns the run whose answers the others give most often.

    A run that has split two classes the wrong way is alone in that.

    >>> _most_agreed(np.eye(2)[[[0, 0, 0], [0, 0, 1], [0, 1, 1]]])
    1
    """
    answers = probabilities.argmax(axis=-1)
    return int((answers[:, None] == answers).sum(axis=(1, 2)).argmax())


def _needed_by_consistency(alone: held_out.Answers) -> float:
    """Returns the least gain that short starts must show, in standard errors.

    They understate what a whole run gains, the more so the better the pseudo-labels.
    """
    chance = alone.y.mean(axis=0).max()
    skill = 1 - alone.errors("classification").mean() / max(1 - chance, 1e-9)
    return float(np.interp(skill, (0, 1), defaults.CONSISTENCY_EVIDENCE_RANGE))


def _tried(run: Run, alone: Run) -> Start:
    """Returns the start of whichever run is to go on, and notes what each gave."""
    plan, display = run.plan, run.display
    assert run.data.unlabeled
    others = sources.Arrays(
        replicas.rows_from_chief(run.data.unlabeled.sample(defaults.TEST_ROWS))
    )
    with alone.rehearsing(), display.stage("labels alone", 0.05):
        baseline = found = alone.cross_validate(others, uses_unlabeled=False)
    verdict: dict[str, Any] = {"pretrain": False, "consistency": 0.0}
    if not (unseen := baseline.score.answers):
        return Start(verdict)

    def beats_it(found: Folds, least: float) -> bool:
        gain = held_out.gain(baseline.score, found.score)
        return replicas.from_chief(gain > least)

    # Members have folds of their own, and read-outs are solved first: both start anew.
    teacher, goes_on = None, not (plan.members or plan.readouts)
    if plan.consistency:
        shares = class_shares.estimate(*unseen[:2], baseline.others.mean(axis=0))
        shares = np.array(replicas.from_chief(shares.tolist()))
    if plan.consistency and goes_on:
        with display.stage("graph", 0.05):
            teacher = graph_teacher.of(run.parts, plan, run.data, shares)
        is_better = bool(teacher and teacher.error <= unseen.errors(plan.task).mean())
        teacher = teacher if replicas.from_chief(is_better) else None
    with run.rehearsing() as restore:
        # Pretraining adds nothing to a start on a graph's labels.
        if plan.pretrain and not teacher:
            with display.stage("pretraining", 0.2):
                run.pretrain()
                found = run.cross_validate(others, uses_unlabeled=False)
            verdict["pretrain"] = beats_it(found, defaults.PRETRAINING_EVIDENCE)
            if not verdict["pretrain"]:
                restore()
        weights = run.parts.model.get_weights()
        if plan.consistency:
            # Half way, since a class that starts as the commonest can swallow the rest.
            shares = np.sqrt(shares * unseen.y.mean(axis=0))
            run.trainer.class_shares.assign(shares := shares / shares.sum())
            with display.stage("short starts", 0.35):
                found = run.cross_validate(others, uses_unlabeled=True, teacher=teacher)
            if beats_it(found, _needed_by_consistency(unseen)):
                verdict |= {"consistency": plan.consistency, "shares": shares.tolist()}
                if goes_on:
                    fold = replicas.from_chief(_most_agreed(found.others))
                    verdict |= {"fold": fold, "graph": bool(teacher)}
                    weights = found.weights[fold]
            else:
                verdict["pretrain"] = False  # The run was planned for both.
    for one in (run, alone):
        one.findings.without_and_with = unseen, found.score.answers
    if verdict["pretrain"] or verdict["consistency"]:
        return Start(verdict, weights, found.score)
    return Start(verdict, None, baseline.score)


def chosen_run(run: Run, alone: Run, callbacks: Any) -> Run:
    """Returns `run` with the stages that earn their place, or else `alone`.

    Args:
        run: Of a plan that uses unlabelled rows.
        alone: The run that the labelled rows would get without them.
        callbacks: The user's. A run that they resume keeps its first verdict.
    """
    if verdict := backups.verdict_in(callbacks):
        start = Start(verdict)
    else:
        alone.find_rate()
        run.find_rate()
        start = _tried(run, alone)
    stages = {name: start.verdict[name] for name in ("pretrain", "consistency")}
    reasons = {
        name: f"{'kept' if is_kept else 'dropped'} after a trial on folds of the labels"
        for name, is_kept in stages.items()
        if getattr(run.plan, name)
    }
    run = run if any(stages.values()) else alone
    reasons = {**run.plan.reasons, **reasons}
    run.plan = dataclasses.replace(run.plan, **stages, reasons=reasons)
    run.start = start
    return run
