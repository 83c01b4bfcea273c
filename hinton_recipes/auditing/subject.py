"""What is known of the model under audit."""

import functools
from collections.abc import Sequence
from typing import Any

import keras

from hinton_recipes.inspection.graph import all_layers
from hinton_recipes.inspection.health import Health
from hinton_recipes.inspection.hidden_layers import Block
from hinton_recipes.inspection.probe import Probe, read_rows
from hinton_recipes.inspection.training_state import is_trained

_SAMPLE_ROWS = 1024


def listed(names: Sequence[str]) -> str:
    """Returns the first few names, quoted.

    >>> listed("abcde")
    "'a', 'b', 'c' and 2 more"
    """
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(map(repr, names[:3])) + more


class Subject:
    """A model, its data, and measurements of one on a sample of the other.

    Attributes:
        layers: Every layer, however deeply nested.
        probe: `None` if the model's layers cannot be followed.
        obstacle: In that case, why not.
        blocks: The hidden layers, by unique names.
        health: Their measurements, by the same names.
    """

    def __init__(self, model: keras.Model, x: Any, y: Any, steps: int | None) -> None:
        self.rows = read_rows(model, x, y, steps)
        self.model, self.layers = model, all_layers(model)
        self.probe: Probe | None = None
        self.obstacle = "The model has no hidden layer."
        self.blocks: dict[str, Block] = {}
        self.health: dict[str, Health] = {}
        try:
            self.probe = Probe(model, self.rows, _SAMPLE_ROWS, gradients=True)
        except NotImplementedError as error:
            self.obstacle = str(error)
            return
        self.blocks = self.probe.blocks
        if self.blocks:
            self.health = self.probe.measure()[0]
            self.first_input = self.probe.first_input()

    @functools.cached_property
    def trained(self) -> bool:
        return is_trained(self.model)
