"""The batches that `fit` and `evaluate` read."""

import math
from collections.abc import Iterator
from typing import Any

from hinton_recipes.backend import fit_adapter, replicas
from hinton_recipes.data import sources
from hinton_recipes.data.sources import Rows, Source
from hinton_recipes.plans import Plan
from hinton_recipes.training.run_data import RunData
from hinton_recipes.training.step_model import LABELED, UNLABELED


def training_batches(data: RunData, plan: Plan, seed: int) -> fit_adapter.Batches:
    """Returns what starts an endless series of shuffled batches for a step model."""
    # Now, since they are read on another thread, outside the strategy's scope.
    size, unlabeled_size = map(
        replicas.divisible, (plan.batch_size, plan.unlabeled_batch_size)
    )

    def read() -> Iterator[Rows]:
        others = data.unlabeled and data.unlabeled.batches(unlabeled_size, seed + 1)
        for x, *rest in data.training.batches(size, seed):
            unlabeled = {UNLABELED: next(others)[0]} if others else {}
            yield ({LABELED: x, **unlabeled}, *rest)

    return read


def in_order(rows: Source, plan: Plan) -> Any:
    """Returns `rows` as `evaluate` takes them under the strategy in scope."""
    # Keras needs a first batch that the replicas share equally.
    size = min(replicas.divisible(4 * plan.batch_size), rows.num_rows)
    size -= size % replicas.count()
    if not size:
        raise ValueError(
            f"Validation needs a row for each of the {replicas.count()} replicas. "
            f"Received: {rows.num_rows}. Raise the plan's `validation_fraction`, or "
            "pass more `validation_data`."
        )
    count = math.ceil(rows.num_rows / size)
    return fit_adapter.finite(lambda: sources.rebatch(rows.chunks(), size), count)


def validation_batches(rows: Source, plan: Plan) -> Any:
    """Returns `rows` as a step model evaluates them."""
    return in_order(sources.Mapped(rows, lambda x: {LABELED: x}), plan)
