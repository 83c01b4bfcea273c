"""Fits the linear part of a series regression.

A ReLU network does not extrapolate, so on a trending series it fails in any
later period. A linear fit does, and the network is left what that fit misses.
"""

import dataclasses

import numpy as np

# The linear fit reads at most this many of a window's last values.
_MAX_INPUTS = 1024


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
