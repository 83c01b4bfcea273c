"""All that is particular to a backend or to a distribution strategy."""

from hinton_recipes.backend.ops import (
    TENSORFLOW,
    Tensor,
    batch_mean,
    compiled,
    gradient,
    is_tf_dataset,
    on_arrays,
    random_bytes,
    to_numpy,
    traced,
)

__all__ = [
    "TENSORFLOW",
    "Tensor",
    "batch_mean",
    "compiled",
    "gradient",
    "is_tf_dataset",
    "on_arrays",
    "random_bytes",
    "to_numpy",
    "traced",
]
