"""Solves the read-outs before a network trains, and weighs it afterwards."""

from typing import Any

import numpy as np

from hinton_recipes import backend
from hinton_recipes.backend import replicas
from hinton_recipes.data import sources
from hinton_recipes.data.sources import Source
from hinton_recipes.data.statistics import ridge
from hinton_recipes.inspection import loss_functions
from hinton_recipes.models import stacks
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.from_plan import ReadoutParts
from hinton_recipes.plans import Plan
from hinton_recipes.training import feature_cache, held_out, holding_out, weighing
from hinton_recipes.training.member_choice import Choice
from hinton_recipes.training.readout_solver import Labeled, Solver
from hinton_recipes.training.run_data import RunData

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
        places, weights = (
            start + np.arange(len(y)),
            rest[0] if rest else np.ones(len(y)),
        )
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


class ReadoutChoice:
    """Gives each read-out its weights, its calibration and its share.

    Every labelled row is both trained on and judged, but for the user's own
    `validation_data`, which is only judged.
    """

    def __init__(
        self, parts: ReadoutParts, plan: Plan, objective: Objective, data: RunData
    ) -> None:
        assert plan.readouts
        self._parts, self._plan, self._objective = parts, plan, objective
        self._solver = Solver(parts, plan)
        widest = max(np.prod(one.view.features.shape[1:]) for one in parts.readouts)
        room = _MAX_FEATURES // widest, _MAX_VALUES // data.training.first[0].size
        most = min(plan.readouts.rows, 1 + int(min(room)))
        between = data.between and feature_cache.features(parts, data.between)
        own = None if data.is_validation_given else data.validation
        rows, places = _gathered([r for r in (data.training, own, between) if r], most)
        folds = _usable_folds(
            None if data.folds is None else data.folds[places], rows.x
        )
        self._solver.adapt(rows.x)
        wanted = self._solver.wanted(rows)
        outputs = np.stack(
            [self._solver.solve(one, rows, wanted, folds) for one in parts.readouts], 1
        )
        places -= data.training.num_rows
        is_held = (places >= 0) & (places < (own.num_rows if own else 0))
        judged: Any = rows, wanted, outputs, is_held
        if folds is not None:
            judged = sources.pick(judged, (folds == ridge.JUDGED).any(axis=1))
        if data.validation and not own:
            judged = sources.join([judged, *self._read_out(data.validation, most)])
        rows, wanted, outputs, is_held = held_out.some_of(judged, plan)
        self._judge = weighing.Judge(plan, wanted, rows.weights)
        self._shares, mixed = self._weigh(outputs.swapaxes(0, 1).copy())
        self._held = sources.pick((rows, wanted, mixed), is_held)
        self._assign(self._expected_share())

    def _read_out(self, validation: Source, most: int) -> list[Any]:
        if not len((rows := _gathered([validation], most)[0]).y):
            return []
        each = [
            self._solver.in_chunks(one.outputs, rows.x) for one in self._parts.readouts
        ]
        return [(rows, self._solver.wanted(rows), np.stack(each, 1), rows.weights > 0)]

    def _weigh(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Calibrates the read-outs, and returns their shares and their average."""
        judge, layers = self._judge, [one.layer for one in self._parts.readouts]
        for layer, own in zip(layers, outputs, strict=True):
            stacks.rescale(layer, *(rescaling := judge.calibration(own)))
            own[:] = rescaling.apply(own)
        shares = weighing.best_shares(
            outputs, judge.cost, np.full(len(layers), 1 / len(layers)), self._plan.task
        )
        mixed = np.tensordot(shares, outputs, 1)
        factor, shift = rescaling = judge.calibration(
            mixed
        )  # An average is too modest.
        for layer in layers:
            stacks.rescale(layer, factor, shift + judge.prior[: layer.units])
        return shares, rescaling.apply(mixed)

    def _has_other_loss(self) -> bool:
        return self._objective.is_own and not loss_functions.is_usual(
            self._objective.loss
        )

    def _expected_share(self) -> float:
        return (
            _SHARE_UNDER_OTHER_LOSS
            if self._has_other_loss()
            else self._plan.network_share
        )

    def _assign(self, share: float) -> None:
        self._parts.mixture.shares.assign(np.r_[share, (1 - share) * self._shares])

    def _other_cost(self, rows: Labeled, network: np.ndarray) -> Any:
        def losses(outputs: np.ndarray) -> np.ndarray:
            predictions = self._solver.predictions(rows.x, outputs + self._judge.prior)
            found = loss_functions.row_losses(self._objective.loss, rows.y, predictions)
            return backend.to_numpy(found) * rows.weights

        unit = losses(network).std() + 1e-30
        return lambda outputs: losses(outputs).sum(dtype="float64") / unit

    def finish(self, steps: int) -> tuple[list[Choice], Any]:
        """Weighs the trained network.

        It returns each member's share, and any held-out predictions and targets.
        """
        (rows, wanted, mixed), prior = self._held, self._judge.prior
        share, pairs = self._expected_share(), None
        if len(wanted):
            network = self._solver.in_chunks(self._parts.last[1], rows.x)
            # Calibration has rescaled the logit of a class that has no rows, too.
            both = np.stack(
                [np.where(prior > prior.max() - 1e3, network - prior, 0), mixed]
            )
            cost = weighing.Judge(self._plan, wanted, rows.weights).cost
            if self._has_other_loss():
                cost = self._other_cost(rows, both[0])
            shares = weighing.best_shares(
                both, cost, np.array([share, 1 - share]), self._plan.task
            )
            self._assign(share := shares[0])
            mixed = prior + np.tensordot(shares, both, 1)
            pairs = self._solver.predictions(rows.x, mixed), rows.y
        names = [one.name for one in self._parts.readouts]
        pairs_of_names = zip(names, ((1 - share) * self._shares).tolist(), strict=True)
        others = [Choice(name, own, 0) for name, own in pairs_of_names]
        return [Choice("network", float(share), steps), *others], pairs
