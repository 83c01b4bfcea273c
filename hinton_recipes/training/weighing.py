"""Calibrates and weighs members by the likelihood of rows that they did not see."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from hinton_recipes.models.from_plan import prior_logits
from hinton_recipes.models.output_head import NEVER
from hinton_recipes.plans import Plan
from hinton_recipes.training import calibration

# The pull towards the shares that were expected, in rows' worth of evidence.
_PRIOR_ROWS = 4


def best_shares(
    outputs: np.ndarray,
    cost: Callable[[np.ndarray], float],
    expected: np.ndarray,
) -> np.ndarray:
    """Returns the members' likeliest shares. On few rows they stay near `expected`.

    Args:
        outputs: Of shape `(members, rows, outputs)`.
        cost: The negative log-likelihood of an average of them.
        expected: Shares above zero.

    >>> outputs, expected = np.array([[[0.0]], [[1.0]]]), np.array([0.2, 0.8])
    >>> best_shares(outputs, lambda mean: 0.0, expected)
    array([0.2, 0.8])
    >>> best_shares(outputs, lambda z: 1000 * z.sum(), expected).round(2)
    array([1., 0.])
    """

    def total(logits: np.ndarray) -> float:
        logs = special.log_softmax(logits)
        mean = np.tensordot(np.exp(logs).astype(outputs.dtype), outputs, 1)
        return float(cost(mean)) - _PRIOR_ROWS * expected @ logs

    options = {"eps": 1e-3, "ftol": 1e-5}
    found = optimize.minimize(
        total, np.log(expected), method="L-BFGS-B", options=options
    )
    return special.softmax(found.x)


class Judge:
    """Scores outputs on some rows. A classifier's are its logits less `prior`.

    Args:
        plan: Of the run.
        wanted: The classes' 0/1 columns, or the outputs that would be exactly right.
        weights: One for each row.
    """

    def __init__(self, plan: Plan, wanted: np.ndarray, weights: np.ndarray) -> None:
        self.prior, self._task = prior_logits(plan), plan.task
        self._wanted, self._weights = wanted.astype("float32"), weights / weights.mean()
        # Windows that share targets are less evidence than so many separate rows.
        self._rows = len(wanted) / np.sqrt(plan.horizon if plan.shares_channels else 1)
        if self._task != "regression":
            exclusive = self._task == "classification"
            # All of them, or a few held-out ones would favour any unsure member.
            rows = plan.num_examples
            self._losses = calibration.hedged_log_losses(
                wanted, self.prior, exclusive, rows
            )

    def cost(self, outputs: np.ndarray) -> float:
        """Returns the negative log-likelihood."""
        if self._task != "regression":
            return self._weights @ self._losses(self.prior + outputs)
        squares = np.square(outputs - self._wanted).mean(axis=1, dtype="float64")
        return self._rows / 2 * np.log(self._weights @ squares + 1e-30)

    def calibration(self, outputs: np.ndarray) -> calibration.Rescaling:
        """Returns what makes a classifier's `outputs` as sure as they are right."""
        if self._task == "regression":
            return calibration.Rescaling(1.0, np.zeros(1))
        rough = calibration.best_factor(lambda factor: self.cost(factor * outputs))
        labels = self._wanted, self._weights, self._task == "classification"
        factor, shift = calibration.fit(
            self.prior + rough * outputs, *labels, shift=True
        )
        prior = np.where(self.prior > NEVER, self.prior, 0)
        return calibration.Rescaling(factor * rough, shift + (factor - 1) * prior)
