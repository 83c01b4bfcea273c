"""Solves the read-outs before a network trains, and weighs it afterwards."""

from typing import Any, NamedTuple

import numpy as np

from hinton_recipes import backend
from hinton_recipes.backend import replicas
from hinton_recipes.data import sources, targets
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge
from hinton_recipes.inspection import loss_functions
from hinton_recipes.models import stacks
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.output_head import NEVER
from hinton_recipes.models.planned_parts import ReadoutParts
from hinton_recipes.planning import defaults
from hinton_recipes.plans import Plan
from hinton_recipes.training import (
    feature_cache,
    held_out,
    holding_out,
    readout_self_training,
    weighing,
)
from hinton_recipes.training.member_choice import Choice
from hinton_recipes.training.readout_solver import Labeled, Solver
from hinton_recipes.training.report import Findings
from hinton_recipes.training.run_data import RunData
from hinton_recipes.training.time_limit import Deadline

# The most values in all the rows' inputs, and in one view of them.
_MAX_VALUES = 2**26
_MAX_FEATURES = 2**25
# Read-outs are fitted by least squares, so under another loss they must earn a share.
_SHARE_UNDER_OTHER_LOSS = 0.95


def _gathered(parts: list[Source], most: int) -> tuple[Labeled, np.ndarray]:
    """Returns up to `most` rows that have weight, and their positions."""
    keys = sources.sampling_keys().random(sum(part.num_rows for part in parts))
    chosen, start, found = np.zeros(len(keys), bool), 0, []
    chosen[sources.smallest_keys(keys, most)] = True
    for x, y, *rest in (chunk for part in parts for chunk in part.chunks()):
        places = start + np.arange(len(y))
        weights = rest[0] if rest else np.ones(len(y))
        # A data set that filters at random may yield more rows than it did.
        is_kept = chosen[places % len(keys)] & (weights > 0)
        found.append(sources.pick((x, y, weights, places), is_kept))
        start += len(y)
    x, y, weights, places = replicas.rows_from_chief(sources.join(found))
    return Labeled(x, y, weights), places


def _usable_folds(folds: np.ndarray | None, x: np.ndarray) -> np.ndarray | None:
    """Returns the folds with rows on both sides. By default, copies stay together."""
    if folds is None:
        firsts: dict[bytes, int] = {}
        copies = [firsts.setdefault(row.tobytes(), len(firsts)) for row in x]
        if len(firsts) == len(x):
            return None
        folds = holding_out.group_folds(np.array(copies))
    trained, judged = (
        (folds == part).sum(axis=0) for part in (ridge.TRAINED, ridge.JUDGED)
    )
    folds = folds[:, (trained > 1) & (judged > 0)]
    return folds if folds.size else None


class _Judged(NamedTuple):
    """Rows, with what the read-outs made of them unseen.

    Attributes:
        rows: Inputs, labels and weights.
        wanted: As in `weighing.Judge`.
        outputs: Of shape `(rows, read-outs, outputs)`.
        is_held: Whether the network does not train on them either.
    """

    rows: Labeled
    wanted: np.ndarray
    outputs: np.ndarray
    is_held: np.ndarray


class ReadoutChoice:
    """Gives each read-out its weights, its calibration and its share.

    Every labelled row is both trained on and judged, but for the user's own
    `validation_data`, which is only judged.
    """

    def __init__(
        self, parts: ReadoutParts, plan: Plan, objective: Objective, findings: Findings
    ) -> None:
        self._parts, self._plan, self._objective = parts, plan, objective
        self._solver, self._findings = Solver(parts, plan), findings
        self._readouts = parts.readouts
        self.pseudo_labeled: sources.Rows | None = None
        self.class_shares = np.array(plan.targets.mean)

    def _most_rows(self, rows: Source) -> int:
        assert self._plan.readouts
        widest = max(
            np.prod(one.view.features.shape[1:]) for one in self._parts.readouts
        )
        room = min(_MAX_FEATURES // widest, _MAX_VALUES // rows.first[0].size)
        return min(self._plan.readouts.rows, int(room) + 1)

    def _self_trained(
        self, rows: Labeled, outputs: np.ndarray, folds: Any, unlabeled: Source
    ) -> np.ndarray:
        """Solves again with pseudo-labels, if folds gain by it. Returns the outputs."""
        size = min(self._plan.self_training, self._most_rows(sources.Arrays(rows)))
        x, *_ = sources.reduced_sample(unlabeled, size, self._parts.prefix())
        x = replicas.rows_from_chief(x)
        found = readout_self_training.tried(
            self._solver, self._readouts, self._plan, rows, outputs, folds, x
        )
        self.class_shares = found.shares
        if not (self._plan.consistency and self._findings.without_and_with):
            self._findings.without_and_with = found.answers
        self._findings.is_self_trained = found.labels is not None
        self.pseudo_labeled = None if found.labels is None else (x, found.labels)
        return found.outputs

    def _solved(
        self,
        data: RunData,
        held: Source | None,
        unlabeled: Source | None,
        deadline: Deadline | None,
    ) -> _Judged:
        """Solves the read-outs, on the training rows and these `held` out ones."""
        solver, first = self._solver, data.training.num_rows
        between = data.between and feature_cache.features(self._parts, data.between)
        parts = [rows for rows in (data.training, held, between) if rows]
        rows, places = _gathered(parts, self._most_rows(data.training))
        folds = _usable_folds(
            None if data.folds is None else data.folds[places], rows.x
        )
        solver.adapt(rows.x)
        wanted = solver.wanted(rows)
        solved, is_late = [], False
        for one in self._readouts:
            solved.append(solver.solve(one, rows, wanted, folds))
            # The others then stay unsolved, and get no share.
            if deadline and deadline.left() < deadline.seconds / (len(solved) + 1):
                is_late = deadline.whole.has_cut = True
                break
        outputs, self._readouts = np.stack(solved, 1), self._readouts[: len(solved)]
        if unlabeled and self._plan.self_training and not is_late:
            outputs = self._self_trained(rows, outputs, folds, unlabeled)
        is_held = (first <= places) & (places < first + (held.num_rows if held else 0))
        found = _Judged(rows, wanted, outputs, is_held)
        if folds is None:
            return found
        return _Judged(*sources.pick(found, (folds == ridge.JUDGED).any(axis=1)))

    def _with_validation(self, judged: _Judged, validation: Source) -> _Judged:
        solver = self._solver
        rows, _ = _gathered([validation], self._most_rows(validation))
        if not len(rows.y):
            return judged
        outputs = [solver.in_chunks(one.outputs, rows.x) for one in self._readouts]
        more = _Judged(
            rows, solver.wanted(rows), np.stack(outputs, 1), rows.weights > 0
        )
        # Clips may differ in length, and only the held rows' inputs are read again.
        blank = np.broadcast_to(np.float32(0), (len(judged.wanted), *rows.x.shape[1:]))
        judged = judged._replace(rows=judged.rows._replace(x=blank))
        return _Judged(*sources.join([judged, more]))

    def solve(
        self,
        data: RunData,
        unlabeled: Source | None,
        spares_held_out: bool = False,
        deadline: Deadline | None = None,
    ) -> None:
        """Solves, calibrates and weighs the read-outs, before the network trains.

        `spares_held_out` leaves those rows unseen, to judge the whole model by.
        """
        is_spared = data.is_validation_given or spares_held_out
        judged = self._solved(
            data, None if is_spared else data.validation, unlabeled, deadline
        )
        if data.validation and is_spared:
            judged = self._with_validation(judged, data.validation)
        rows, wanted, outputs, is_held = held_out.some_of(judged, self._plan)
        self._judge = weighing.Judge(self._plan, wanted, rows.weights)
        self._shares, average = self._weigh(each := outputs.swapaxes(0, 1).copy())
        self._held = sources.pick((rows, wanted, average), is_held)
        # Where the network holds out few, the report takes the read-outs' rows too.
        is_enough = is_held.sum() >= 2 * defaults.CALIBRATION_ROWS
        is_other = ~is_held & (not (is_spared or is_enough))
        self._others = sources.pick((rows, average), is_other)
        self._linear = [
            sources.pick((rows, own), is_held | is_other)
            for one, own in zip(self._readouts, each, strict=True)
            if one.view.is_linear
        ]
        self._assign(self._expected_share())

    def _weigh(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Calibrates the read-outs, and returns their shares and their average."""
        judge, layers = self._judge, [one.layer for one in self._readouts]
        for layer, own in zip(layers, outputs, strict=True):
            stacks.rescale(layer, *(rescaling := judge.calibration(own)))
            own[:] = rescaling.apply(own)
        trust = np.array([one.view.trust for one in self._readouts])
        shares = weighing.best_shares(outputs, judge.cost, trust / trust.sum())
        # An average of calibrated members is less sure than it should be.
        rescaling = judge.calibration(average := np.tensordot(shares, outputs, 1))
        for layer in layers:
            shift = rescaling.shift + judge.prior[: layer.units]
            stacks.rescale(layer, rescaling.factor, shift)
        return shares, rescaling.apply(average)

    def _has_other_loss(self) -> bool:
        loss = self._objective.loss
        return self._objective.is_own and not loss_functions.is_likelihood(loss)

    def _expected_share(self) -> float:
        if self._has_other_loss():
            return _SHARE_UNDER_OTHER_LOSS
        return self._plan.network_share

    def _assign(self, share: float) -> None:
        unsolved = np.zeros(len(self._parts.readouts) - len(self._readouts))
        shares = np.r_[share, (1 - share) * self._shares, unsolved]
        self._parts.mixture.shares.assign(shares)

    def _other_cost(self, rows: Labeled, network: np.ndarray) -> Any:
        def losses(outputs: np.ndarray) -> np.ndarray:
            predictions = self._solver.predictions(rows.x, outputs + self._judge.prior)
            found = loss_functions.row_losses(self._objective.loss, rows.y, predictions)
            return backend.to_numpy(found) * rows.weights

        unit = losses(network).std() + 1e-30
        return lambda outputs: losses(outputs).sum(dtype="float64") / unit

    def _answers(self, rows: Labeled, outputs: np.ndarray) -> held_out.Answers:
        plan, outputs = self._plan, outputs + self._judge.prior
        y = targets.as_matrix(rows.y, plan.task, plan.targets)
        if plan.task == "regression":
            found = self._solver.predictions(rows.x, outputs).reshape(y.shape)
        else:
            found = held_out.probabilities(outputs, plan.task)
        return held_out.Answers(found, y, rows.weights)

    def finish(self, steps: int) -> None:
        """Weighs the trained network, and notes the members' shares and their score."""
        (rows, wanted, average), prior = self._held, self._judge.prior
        share, findings = self._expected_share(), self._findings
        if len(wanted):
            network = self._solver.in_chunks(self._parts.last[1], rows.x) - prior
            # Calibration has rescaled the logit of a class that has no rows, too.
            both = np.stack([np.where(prior > NEVER, network, 0), average])
            cost = weighing.Judge(self._plan, wanted, rows.weights).cost
            if self._has_other_loss():
                cost = self._other_cost(rows, both[0])
            expected = np.array([share, 1 - share])
            shares = weighing.best_shares(both, cost, expected)
            self._assign(shares[0])
            average = np.tensordot(shares, both, 1)
        judged = sources.join([(rows, average), self._others])
        if len(judged[1]):
            answers = self._answers(*judged)
            losses = answers.losses(self._plan) * answers.weights
            findings.score = held_out.Score(
                losses, None, answers, np.arange(len(losses))
            )
            findings.linear = next((self._answers(*one) for one in self._linear), None)
        share, *others = self._parts.mixture.shares.numpy().tolist()
        findings.members = [Choice("network", share, steps)] + [
            Choice(one.name, own, 0)
            for one, own in zip(self._parts.readouts, others, strict=True)
        ]
