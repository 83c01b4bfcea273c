"""Turns one `seed=` argument into as many independent seeds as a call needs."""

import random

import numpy as np

from hinton_recipes import _checks


def chosen(seed: int | None) -> int:
    """Returns `seed`, or for `None` a draw that `keras.utils.set_random_seed` fixes."""
    if seed is None:
        return random.getrandbits(31)
    _checks.count("seed", seed, minimum=0)
    return int(seed)


class Seeds:
    """A callable that returns a new integer seed each time.

    Args:
        seed: Fixes the sequence. `None` takes one draw from Python's `random`.
    """

    def __init__(self, seed: int | None) -> None:
        self._rng = np.random.default_rng(chosen(seed))

    def __call__(self) -> int:
        return int(self._rng.integers(1, 2**31 - 1))
