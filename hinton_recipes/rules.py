"""The thresholds that the seven rules set."""

import math

from hinton_recipes import _efforts

MIN_HIDDEN_LAYERS = 3

# Up to this many labelled rows, unlabelled ones are worth using.
FEW_LABELS = 10_000

# A signal or gradient this much smaller or larger than at its start is lost.
VANISHED = 2e-4
EXPLODED = 100.0
# What float32 can leave of a value that should be zero, beside values of size 1.
ROUNDING = 1e-6
LARGE_INPUT = 20.0
MAX_DUPLICATES = 0.5

RECTIFIERS = (
    *("relu", "relu6", "bounded_relu", "leaky_relu", "leakyrelu", "prelu", "elu"),
    *("gelu", "silu", "swish", "hard_silu", "hard_swish", "mish", "selu", "softplus"),
)
# With this share of its ReLUs never firing, a layer has stopped learning.
DEAD = 0.9
REVIVE = (
    "Lower the learning rate, scale the inputs, and start again from sound weights "
    "and zero biases, as `hr.repair` gives."
)
# Before and after training, which drives healthy units towards their limits.
SATURATED = (0.5, 0.9)

# "A million parameters for a thousand examples" is the aim on small data. On
# large data that is out of reach, and ten per example is the floor.
AMPLE_PARAMETERS_PER_EXAMPLE = 1000
MIN_PARAMETERS_PER_EXAMPLE = 10
MAX_PARAMETERS = {"fast": 1_000_000, "standard": 4_000_000, "best": 16_000_000}

MAX_DROPOUT = 0.9

# Fewer input values than this are a table, whatever their order.
MIN_SPATIAL_VALUES = 32


def min_parameters(num_examples: int, effort: _efforts.Effort) -> int:
    """Returns the fewest parameters that a model for this many examples may have."""
    cap = _efforts.value_at(effort, MAX_PARAMETERS, powers=(1, 1))
    return min(MIN_PARAMETERS_PER_EXAMPLE * num_examples, cap)


def scarcity(num_examples: int) -> float:
    """Returns 1 for a hundred labels or fewer, falling to 0 at a thousand.

    >>> [scarcity(n) for n in (50, 100, 1000)]
    [1.0, 1.0, 0.0]
    """
    return min(max(0.0, 3 - math.log10(num_examples)), 1.0)
