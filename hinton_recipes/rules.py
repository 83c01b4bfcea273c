"""The thresholds that the seven rules set."""

MIN_HIDDEN_LAYERS = 3

# "A million parameters for a thousand examples" is the aim on small data. On
# large data that is out of reach, and ten per example is the floor.
AMPLE_PARAMETERS_PER_EXAMPLE = 1000
MIN_PARAMETERS_PER_EXAMPLE = 10
MAX_PARAMETERS = {"fast": 1_000_000, "standard": 4_000_000, "best": 16_000_000}


def min_parameters(num_examples: int, effort: str) -> int:
    """Returns the fewest parameters that a model for this many examples may have."""
    return min(MIN_PARAMETERS_PER_EXAMPLE * num_examples, MAX_PARAMETERS[effort])
