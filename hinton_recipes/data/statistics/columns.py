"""Measures the input columns: their scale, their gaps and their redundancy."""

import dataclasses
import warnings

import numpy as np

# Table cells bend towards this many scale units, so that no outlier dominates.
_CLIP = 3.0


@dataclasses.dataclass(frozen=True)
class Scaling:
    """The arguments of `hinton_recipes.layers.Standardize`."""

    center: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    clip: float | None = None
    flagged: tuple[int, ...] = ()

    def __str__(self) -> str:
        return "one for all" if len(self.scale) == 1 else f"{len(self.scale)} scales"


def _positive(*candidates: np.ndarray) -> tuple[float, ...]:
    """Returns each column's first usable candidate for a scale, or else 1."""
    usable = [candidate > 1e-30 for candidate in candidates]
    return tuple(np.select(usable, candidates, 1.0).tolist())


def _filled(x: np.ndarray) -> np.ndarray:
    """Returns `x` in float64, with zeros in columns that hold no value at all."""
    x = x.astype("float32").astype("float64")  # As the model will see it.
    x[:, np.isnan(x).all(axis=0)] = 0
    return x


def are_pixels(x: np.ndarray) -> bool:
    """Returns whether the columns are many readings on one bounded scale."""
    if x.shape[1] < 32:
        return False
    low, high = np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)
    varying = high > low
    if not varying.any():
        return False
    spans = (high - low) / (high[varying].max() - low[varying].min())
    # One shared scale would hide a column of small values, unless it is mostly blank.
    hidden = varying & (spans < 0.1) & ((x == low).mean(axis=0) < 0.9)
    among_flags = 0 < len(non_binary_columns(x)) < varying.sum() / 2
    return bool(
        np.median(spans[varying]) > 0.8 and not hidden.any() and not among_flags
    )


def non_binary_columns(x: np.ndarray) -> tuple[int, ...]:
    """Returns the columns that have a value between their least and their greatest."""
    between = (x > np.fmin.reduce(x, axis=0)) & (x < np.fmax.reduce(x, axis=0))
    return tuple(np.flatnonzero(between.any(axis=0)).tolist())


def table_scaling(sample: np.ndarray) -> tuple[Scaling, str]:
    """Returns the scaling for a table with these rows, and the reason."""
    gaps = np.isnan(sample)
    flagged = tuple(np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)).tolist())
    x = _filled(sample)
    if are_pixels(x):
        low, high = float(np.nanmin(x)), float(np.nanmax(x))
        # A background stays zero, so that dropout turns ink into background.
        center = low if (x == low).mean() > 0.25 else float(np.nanmean(x))
        scaling = Scaling(
            (center,), (max(high - center, center - low),), _CLIP, flagged
        )
        return scaling, f"all columns share the range {low:g} to {high:g}, as pixels do"
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, lower, median, upper, high = np.nanpercentile(x, [0, 25, 50, 75, 100], 0)
    spread = np.nanstd(x, axis=0) * (high > low)
    scale = _positive(np.maximum(upper - lower, 0), 2 * spread)
    reason = "the columns have scales of their own"
    if flagged:
        reason += f"; {len(flagged)} with gaps also get a 'was missing' column"
    return Scaling(tuple(median.tolist()), scale, _CLIP, flagged), reason


def channel_scaling(sample: np.ndarray) -> Scaling:
    """Returns the scaling that gives each channel mean 0 and deviation 1."""
    values = sample.reshape(-1, sample.shape[-1])
    # An odd stride, so as not to fall on the same position of every example.
    x = _filled(values[:: len(values) // 500_000 * 2 + 1])
    spread = np.nanstd(x, axis=0) * (np.nanmax(x, axis=0) > np.nanmin(x, axis=0))
    return Scaling(tuple(np.nanmean(x, axis=0).tolist()), _positive(spread))


def redundancy(x: np.ndarray) -> float:
    """Returns the share of a column's variance that the other columns explain.

    It is measured by ridge regression, on rows that the fit did not see.

    >>> column = np.random.default_rng(0).normal(size=(500, 1))
    >>> round(redundancy(np.tile(column, 8)), 2)
    1.0
    """
    columns = np.random.default_rng(0).permutation(x.shape[1])[:1024]
    x = (x - x.mean(axis=0))[:, columns].astype("float64")
    fit, test = x[::2], x[1::2]
    if not fit.any() or not test.any():
        return 0.0
    covariance = fit.T @ fit
    ridge = np.trace(covariance) / len(fit) * 0.5
    precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    residual = test @ precision / np.diag(precision)
    return float(max(0, 1 - np.square(residual).sum() / np.square(test).sum()))
