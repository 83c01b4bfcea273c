"""What a layer's activations say about it."""

import numpy as np


def sparsity(activations: np.ndarray) -> float:
    """Returns the share of activations that are exactly zero.

    >>> sparsity(np.array([[0.0, 2.0], [0.0, 0.0]]))
    0.75
    """
    return float(np.mean(activations == 0))
