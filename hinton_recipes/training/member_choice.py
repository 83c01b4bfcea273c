"""Lets held-out rows stop each kind of member, and weigh the kinds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops, tree

from hinton_recipes import backend, rules
from hinton_recipes.backend import Tensor, replicas
from hinton_recipes.data import sources, targets
from hinton_recipes.data.sources import Source
from hinton_recipes.inspection import loss_functions
from hinton_recipes.models import members
from hinton_recipes.models.compiling import Objective
from hinton_recipes.models.output_head import NEVER
from hinton_recipes.models.planned_parts import MemberParts
from hinton_recipes.plans import Member, Plan
from hinton_recipes.training import calibration, ensemble, held_out, ridge_members
from hinton_recipes.training.run_data import RunData

# The running average of the weights looks back about this many steps.
_AVERAGED_STEPS = 48
# A kind is given up after 1.5 times the epochs to its last gain, and so many more.
_PATIENCE = 3
# An epoch counts as a gain from this share of the loss on.
_LEAST_GAIN = 0.001
# The kinds' weights are multiples of one in so many.
_ROUNDS = 12
_CHUNK_ROWS = 512


class Choice(NamedTuple):
    """What held-out rows made of one kind of member.

    Attributes:
        kind: As in the plan. Beside read-outs, "network" or the name of a view.
        share: Its weight in the model.
        steps: After how many it was best, or 0 if it was solved in closed form.
    """

    kind: Member | str
    share: float
    steps: int


class _Best(NamedTuple):
    """A kind at the epoch of its least held-out loss."""

    epoch: int
    weights: list[np.ndarray]
    outputs: np.ndarray
    factor: float
    losses: np.ndarray


def greedy_shares(loss_of: Callable[[np.ndarray], float], kinds: int) -> np.ndarray:
    """Returns shares found by adding whichever kind helps most (Caruana et al., 2004).

    >>> greedy_shares(lambda shares: abs(shares @ [0, 4, 9] - 1), 3)
    array([0.75, 0.25, 0.  ])
    """
    counts = np.zeros(kinds)
    for total in range(1, _ROUNDS + 1):
        losses = [loss_of((counts + one) / total) for one in np.eye(kinds)]
        counts[np.argmin(np.nan_to_num(losses, nan=np.inf))] += 1
    return counts / _ROUNDS


class MemberChoice(keras.callbacks.Callback):
    """Judges a running average of each kind's weights, on the rows that it holds out.

    It takes the place of `fit`'s own validation, which would run the same rows again,
    and logs the same `val_` entries. It ends the run once every kind is past its best.
    """

    def __init__(
        self, parts: MemberParts, plan: Plan, objective: Objective, data: RunData
    ) -> None:
        super().__init__()
        self._parts, self._plan, self._objective = parts, plan, objective
        assert data.validation
        rows = sources.join(data.validation.chunks())
        places = np.arange(len(rows[1])) if data.places is None else data.places
        self._places, x, self._y, *rest = held_out.some_of((places, *rows), plan)
        weights = ensemble.fold_weights(rest, len(x), plan.folds)
        self._weights = weights.max(axis=1)
        self._has_own_folds = bool((weights != weights[:, :1]).any())
        self._labels = targets.as_matrix(self._y, plan.task, plan.targets)
        self._prior = parts.mixture.shift.numpy()
        if plan.task != "regression":
            exclusive = plan.task == "classification"
            self._log_losses = calibration.hedged_log_losses(
                self._labels, self._prior, exclusive, len(x)
            )
        shares = (weights + 1e-30) / (weights + 1e-30).sum(axis=1, keepdims=True)
        # Of one size, so that they are traced once.
        count = math.ceil(len(x) / _CHUNK_ROWS)
        places = np.resize(np.arange(len(x)), (count, math.ceil(len(x) / count)))
        self._chunks = [(x[some], shares[some]) for some in places]
        self._run = backend.traced(
            self._forward, parts.model.get_weights(), *self._chunks[0]
        )
        self._average: list[np.ndarray] = []
        self._epochs = 0
        self._best: dict[int, _Best] = {}
        self._gained = [0] * len(plan.members)
        self.choices: list[Choice] = []
        self.linear: held_out.Answers | None = None

    def _forward(self, weights: list[Tensor], x: Tensor, fold_shares: Tensor) -> Tensor:
        parts, plan = self._parts, self._plan
        with keras.StatelessScope(list(zip(parts.model.weights, weights, strict=True))):
            found = parts.outputs(parts.before_noise(x, False), x, False)
        found = ops.subtract(found, self._prior)
        found = ops.reshape(found, (-1, len(plan.members), plan.folds, found.shape[-1]))
        return ops.sum(found * fold_shares[:, None, :, None], axis=2)

    def _outputs(self, weights: list[np.ndarray]) -> np.ndarray:
        """Returns each kind's outputs, less the prior, where it holds the rows out."""
        tensors = list(map(ops.convert_to_tensor, weights))
        found = [backend.to_numpy(self._run(tensors, *rows)) for rows in self._chunks]
        return np.concatenate(found)[: len(self._y)].swapaxes(0, 1)

    def _predictions(self, outputs: np.ndarray) -> np.ndarray:
        outputs = ops.convert_to_tensor(outputs + self._prior, "float32")
        return backend.to_numpy(self._parts.predictions(outputs, None))

    def _own_losses(self, outputs: np.ndarray) -> np.ndarray:
        losses = loss_functions.row_losses(
            self._objective.loss, self._y, self._predictions(outputs)
        )
        return backend.to_numpy(losses) * self._weights

    def _losses(self, outputs: np.ndarray) -> np.ndarray:
        """Returns each row's weighted loss, by which kinds and epochs are compared."""
        plan = self._plan
        if self._objective.is_own:
            return self._own_losses(outputs)
        if plan.task != "regression":
            losses = self._log_losses(outputs + self._prior)
        elif variation := list(self._parts.mixture.variation):
            # The Poisson deviance. Squared error would heed only the largest targets.
            means = np.maximum(1 + outputs * variation, ensemble.SMALLEST_SHARE)
            y = np.maximum(self._labels / plan.targets.mean, 0)
            losses = (means - y - y * np.log(means / (y + 1e-30))).mean(axis=1)
        else:
            y = (self._labels - plan.targets.mean) / plan.targets.scale
            losses = np.square(outputs - y).mean(axis=1)
        return losses * self._weights

    def _judged(
        self, epoch: int, weights: list[np.ndarray], outputs: np.ndarray
    ) -> _Best:
        factor = 1.0
        if self._plan.task != "regression" and not self._objective.is_own:
            # Or smoothing and overconfidence would decide, which calibration undoes.
            factor = calibration.best_factor(lambda f: self._losses(f * outputs).sum())
        return _Best(epoch, weights, outputs, factor, self._losses(factor * outputs))

    def _logs(self, mixed: np.ndarray) -> dict[str, Any]:
        rows = self._y, self._predictions(mixed), self._weights
        # The metrics still hold the epoch's training rows.
        with keras.StatelessScope():
            self.model.reset_metrics()
            logs = self.model.compute_metrics(None, *map(ops.convert_to_tensor, rows))
        logs = tree.map_structure(ops.convert_to_tensor, logs)  # Floats in Keras 3.13.
        logs = backend.to_numpy(logs) | {"loss": self._own_losses(mixed).mean()}
        return {
            name: value if value.ndim else float(value) for name, value in logs.items()
        }

    def final_logs(self) -> dict[str, Any]:
        """Returns the finished model's loss and metrics, out of fold."""
        mixture = self._parts.mixture
        outputs = self._outputs(self._parts.model.get_weights())
        shift = mixture.shift.numpy() - self._prior
        return self._logs(
            np.tensordot(mixture.shares.numpy(), outputs - shift, 1) + shift
        )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        latest, self._epochs = self.model.get_weights(), self._epochs + 1
        share = max(
            1 - np.exp(-self.params["steps"] / _AVERAGED_STEPS), 2 / (self._epochs + 1)
        )
        pairs = zip(self._average or latest, latest, strict=True)
        self._average = [old + float(share) * (new - old) for old, new in pairs]
        outputs = self._outputs(self._average)
        mixed = np.tensordot(self._parts.mixture.shares.numpy(), outputs, 1)
        logs.update({f"val_{name}": value for name, value in self._logs(mixed).items()})
        is_overfit = False
        for kind, found in enumerate(outputs):
            now = self._judged(epoch, self._average, found)
            rise = now.losses - self._best.setdefault(kind, now).losses
            if rise.sum() < 0:
                self._best[kind] = now
            if -rise.sum() > _LEAST_GAIN * abs(now.losses.sum()):
                self._gained[kind] = epoch
            is_overfit |= rise.sum() > 2 * rise.std() * np.sqrt(len(rise))
        leader = min(self._best, key=lambda kind: self._best[kind].losses.sum())
        latest_gain = max(
            gained
            for kind, gained in enumerate(self._gained)
            if kind == leader or not self._plan.members[kind].is_linear
        )
        # A loss that is merely level may yet fall, as the learning rate does.
        if replicas.from_chief(
            int(is_overfit and epoch >= 1.5 * latest_gain + _PATIENCE)
        ):
            self.model.stop_training = True

    def finish(self, training: Source, keeps_weights: bool) -> held_out.Score:
        """Gives each kind its best weights and its share, and returns their score."""
        model, best = self._parts.model, list(self._best.values())
        weights = model.get_weights()
        if keeps_weights or not best:
            best = [self._judged(0, weights, found) for found in self._outputs(weights)]
        if self._plan.members[-1].is_linear:
            solved = ridge_members.weights_for(self._parts, self._plan, training)
            for kind, found in enumerate(self._outputs(solved)):
                if self._plan.members[kind].is_linear:
                    both = best[kind], self._judged(-1, solved, found)
                    best[kind] = min(both, key=lambda one: one.losses.sum())
        for place, owners in enumerate(members.kind_of_each(model, self._plan)):
            if owners is not None:
                rows = [best[kind].weights[place][n] for n, kind in enumerate(owners)]
                weights[place] = np.stack(rows)
        model.set_weights(weights)
        outputs = np.stack([one.factor * one.outputs for one in best])
        shares = greedy_shares(
            lambda s: self._losses(np.tensordot(s, outputs, 1)).sum(), len(best)
        )
        self._parts.mixture.shares.assign(shares * [one.factor for one in best])
        steps = [(one.epoch + 1) * self.params["steps"] for one in best]
        self.choices = list(
            map(Choice, self._plan.members, shares.tolist(), steps, strict=True)
        )
        pairs = zip(self._plan.members, best, strict=True)
        if linear := [one for kind, one in pairs if kind.is_linear]:
            one = min(linear, key=lambda one: one.losses.sum())
            predictions = self._predictions(one.factor * one.outputs)
            self.linear = held_out.Answers(predictions, self._labels, self._weights)
        mixed = np.tensordot(shares, outputs, 1)
        readings = mixed + self._prior, mixed + self._prior, self._predictions(mixed)
        found = readings, self._y, self._weights
        score = held_out.judge(found, self._plan, self._objective, self._places)
        return score._replace(
            rescaling=score.rescaling and self._surer(score.rescaling)
        )

    def _surer(self, rescaling: calibration.Rescaling) -> calibration.Rescaling:
        """Allows for the model knowing more rows than each member that was judged."""
        plan = self._plan
        power = rules.scarcity(plan.num_examples) * self._has_own_folds / 2
        factor = (1 - plan.validation_fraction) ** -power
        prior = np.where(self._prior > NEVER, self._prior, 0)
        shift = prior + factor * (rescaling.shift - prior)
        return calibration.Rescaling(factor * rescaling.factor, shift)
