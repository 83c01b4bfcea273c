"""All that is particular to a backend or to a distribution strategy."""

from hinton_recipes.backend.ops import (
    JAX,
    TENSORFLOW,
    Tensor,
    batch_mean,
    compiled,
    for_few_calls,
    full_precision,
    gradient,
    is_tf_dataset,
    on_arrays,
    random_bytes,
    to_numpy,
    traced,
)

__all__ = [
    "JAX",
    "TENSORFLOW",
    "Tensor",
    "batch_mean",
    "compiled",
    "for_few_calls",
    "full_precision",
    "gradient",
    "is_tf_dataset",
    "on_arrays",
    "random_bytes",
    "to_numpy",
    "traced",
]
