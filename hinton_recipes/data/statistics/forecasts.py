"""Finds out whether a series regression is a forecast, and fits its linear part.

A ReLU network does not extrapolate, so on a trending series it fails in any
later period. A linear fit does, and the network is left what that fit misses.
"""

import dataclasses

import numpy as np

# The linear fit reads at most this many of a window's last values.
_MAX_INPUTS = 1024
# From a window to its first target, over the usual step inside a window.
_LONGEST_JUMP = 3


@dataclasses.dataclass(frozen=True)
class LinearForecast:
    """A fixed linear map from the last `steps` scaled steps to the targets.

    Attributes:
        steps: How many of a window's last steps it reads.
        kernel: Of shape `(steps * channels, targets)`.
        bias: One value a target.
        residual: The spread of each target that it leaves unexplained.
        swing: The spread of each scaled channel about its window's mean.
    """

    steps: int
    kernel: tuple[tuple[float, ...], ...]
    bias: tuple[float, ...]
    residual: tuple[float, ...]
    swing: tuple[float, ...]

    def __str__(self) -> str:
        return f"last {self.steps} steps"


def fit(windows: np.ndarray, y: np.ndarray) -> tuple[LinearForecast | None, str]:
    """Returns the ridge fit, if it explains most of `y`, and the reason.

    Args:
        windows: Scaled inputs, of shape `(rows, steps, channels)`.
        y: Targets, of shape `(rows, targets)`.
    """
    from sklearn import linear_model  # Slow to import.

    steps = min(windows.shape[1], max(1, _MAX_INPUTS // windows.shape[2]))
    x = windows[:, -steps:].reshape(len(windows), -1).astype("float64")
    spread = np.where(np.ptp(y, axis=0), y.std(axis=0), 1.0)
    ridge = linear_model.RidgeCV(
        len(x) * 10.0 ** np.arange(-7, 3), gcv_mode="svd", store_cv_results=True
    ).fit(x, y / spread)
    # For each target and penalty, the mean of the squared leave-one-out errors.
    squares = ridge.cv_results_.mean(axis=0).reshape(len(spread), -1)
    error = np.sqrt(squares[:, squares.mean(axis=0).argmin()])
    explained = max(0.0, 1 - float(np.min(error**2)))
    if explained < 0.5:
        return None, f"a linear fit explains only {explained:.0%} of the targets"
    kernel = ridge.coef_.reshape(len(spread), -1).T * spread
    swing = (windows - windows.mean(axis=1, keepdims=True)).std(axis=(0, 1))
    forecast = LinearForecast(
        steps,
        tuple(map(tuple, kernel.tolist())),
        tuple((y.mean(axis=0) - x.mean(axis=0) @ kernel).tolist()),
        tuple((np.maximum(error, 1e-3) * spread).tolist()),
        tuple(np.where(swing > 1e-6, swing, 1.0).tolist()),
    )
    return forecast, f"a linear fit explains {explained:.1%}, and follows trends"


def has_steps_first(
    shape: tuple[int, ...], channels: int, channels_first: bool
) -> bool:
    """Returns whether targets of this shape go step by step, or channel by channel."""
    if len(shape) == 2 and shape[0] != shape[1]:
        return shape[1] == channels
    return not channels_first


def by_channel(y: np.ndarray, channels: int, steps_first: bool) -> np.ndarray:
    """Returns targets of any shape as `(rows, channels, steps)`."""
    if steps_first:
        return y.reshape(len(y), -1, channels).swapaxes(1, 2)
    return y.reshape(len(y), channels, -1)


def continues(windows: np.ndarray, following: np.ndarray, is_likely: bool) -> bool:
    """Returns whether each channel's targets go on from the end of its window.

    Args:
        windows: Scaled inputs, of shape `(rows, steps, channels)`.
        following: Each channel's first target, scaled alike.
        is_likely: Whether there are other signs of it. Without them, noise of the
            inputs' size must not pass.
    """
    last = windows[:, -1]
    jump = np.square(following - last).mean(axis=0)
    step = np.square(np.diff(windows, axis=1)).mean(axis=(0, 1))
    is_near = is_likely or jump.sum() < last.var(axis=0).sum()
    return bool(is_near and (jump <= _LONGEST_JUMP**2 * step + 1e-6).all())
