"""What a layer's activations and weights say about its health."""

import dataclasses

import numpy as np

from hinton_recipes import rules

# These give exactly zero, and no gradient, for a negative input.
_CAN_DIE = ("relu", "relu6", "bounded_relu")
# The middle and the half-width of each bounded activation's range.
_RANGES = {"sigmoid": (0.5, 0.5), "hard_sigmoid": (0.5, 0.5), "tanh": (0.0, 1.0)}


def sparsity(activations: np.ndarray) -> float:
    """Returns the share of activations that are exactly zero.

    >>> sparsity(np.array([[0.0, 2.0], [0.0, 0.0]]))
    0.75
    """
    return float(np.mean(activations == 0))


def dead_fraction(activations: np.ndarray) -> float:
    """Returns the share of ReLU units that are off for every example.

    Units are the last axis, so a filter that fires at any position is alive.

    >>> dead_fraction(np.array([[0.0, 0.0, 3.0, 0.0], [1.0, 0.0, 0.0, 0.0]]))
    0.5
    """
    return float(np.mean(~activations.reshape(-1, activations.shape[-1]).any(axis=0)))


def saturated_fraction(activations: np.ndarray, activation: str) -> float:
    """Returns the share of activations whose slope is under 4% of its peak.

    >>> saturated_fraction(np.array([[0.999, 0.5, 0.001, 0.7]]), "sigmoid")
    0.5
    """
    middle, reach = _RANGES.get(activation, (0.0, np.inf))
    return float(np.mean(np.abs(activations - middle) > 0.98 * reach))


def duplicate_fraction(kernel: np.ndarray) -> float:
    """Returns the share of units whose weights repeat an earlier unit's.

    >>> duplicate_fraction(np.ones((3, 4)))
    0.75
    """
    units = np.ascontiguousarray(kernel.reshape(-1, kernel.shape[-1]).T)
    return 1 - len({unit.tobytes() for unit in units}) / len(units)


def rms(values: np.ndarray) -> float:
    """Returns the root mean square."""
    return float(np.sqrt(np.mean(np.square(values, dtype="float64"))))


def centred_rms(values: np.ndarray) -> float:
    """Returns the size of the part of `values` that differs between examples."""
    return rms(values - values.mean(axis=0, dtype="float64").astype(values.dtype))


@dataclasses.dataclass(frozen=True)
class Health:
    """One hidden layer, measured on a sample.

    Attributes:
        activation: The name of its nonlinearity.
        units: Its width, or its number of filters.
        dead_fraction: The share of ReLU units that never fire.
        sparsity: The share of activations that are zero.
        saturated_fraction: The share that lie at a sigmoid's or a tanh's limits.
        signal_size: The activations' root mean square.
        signal_spread: That of their differences between examples.
        gradient_size: The length of a row's gradient here, if it was measured.
    """

    activation: str
    units: int
    dead_fraction: float
    sparsity: float
    saturated_fraction: float
    signal_size: float
    signal_spread: float
    gradient_size: float | None

    @property
    def is_dying(self) -> bool:
        """Whether more units are dead than chance explains.

        Symmetric weights alone switch off about half of a layer whose inputs
        hardly vary, give or take the luck of a few units.
        """
        chance = 0.5 + 1.7 / self.units**0.5
        return self.dead_fraction > chance or self.dead_fraction >= rules.DEAD


def layer_health(
    activation: str, values: np.ndarray, gradient: np.ndarray | None
) -> Health:
    """Returns the health of a layer with these activations, units last."""
    with np.errstate(invalid="ignore", over="ignore"):
        return Health(
            activation,
            values.shape[-1],
            dead_fraction(values) if activation in _CAN_DIE else 0.0,
            sparsity(values),
            saturated_fraction(values, activation) if activation in _RANGES else 0.0,
            rms(values),
            centred_rms(values),
            None if gradient is None else rms(gradient) * gradient[0].size ** 0.5,
        )
