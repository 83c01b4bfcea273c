"""Measures the input columns: their scale, their gaps and their redundancy."""

import dataclasses
import warnings
from collections.abc import Iterable

import numpy as np

from hinton_recipes.data import modality
from hinton_recipes.data.statistics import outliers

# Table cells bend towards this many scale units, so that no outlier dominates.
_CLIP = 3.0
# A value counts as at most this share of its column's range beyond that range.
_MARGIN = 0.1
# A normal distribution's interquartile range, in standard deviations.
_QUARTILES = 1.35
_GREY_LEVELS = 16
# Features that hardly vary are scaled as if they had this share of the usual spread.
LEAST_SPREAD = 0.1


@dataclasses.dataclass(frozen=True)
class Scaling:
    """The arguments of `hinton_recipes.layers.Standardize`."""

    center: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)
    clip: float | None = None
    flagged: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    def __str__(self) -> str:
        return "one for all" if len(self.scale) == 1 else f"{len(self.scale)} scales"


@dataclasses.dataclass(frozen=True)
class Bins:
    """The arguments of a `PiecewiseLinear` layer, one value for each bin."""

    columns: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    center: tuple[float, ...]

    def __str__(self) -> str:
        return f"{len(self.columns):,}"


def _positive(*candidates: np.ndarray) -> tuple[float, ...]:
    """Returns each column's first usable candidate for a scale, or else 1."""
    usable = [candidate > 1e-30 for candidate in candidates]
    return tuple(np.select(usable, candidates, 1.0).tolist())


def _filled(x: np.ndarray) -> np.ndarray:
    """Returns `x` in float64, with zeros in columns that hold no value at all."""
    x = x.astype("float32").astype("float64")  # As the model will see it.
    x[:, np.isnan(x).all(axis=0)] = 0
    return x


def share_one_range(x: np.ndarray) -> bool:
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


def are_pixels(x: np.ndarray) -> bool:
    """Returns whether the rows are flattened pictures, and not answers to a survey."""
    if not share_one_range(x):
        return False
    x = np.nan_to_num(x[:: len(x) // 512 + 1])
    levels, is_smooth = len(np.unique(x)), modality.locality(x, 1) > modality.LOCAL
    if levels < _GREY_LEVELS:
        return levels == 2 and is_smooth
    return is_smooth or bool((x == x.min()).mean() > 0.4)


def non_binary_columns(x: np.ndarray) -> tuple[int, ...]:
    """Returns the columns that have a value between their least and their greatest."""
    between = (x > np.fmin.reduce(x, axis=0)) & (x < np.fmax.reduce(x, axis=0))
    return tuple(np.flatnonzero(between.any(axis=0)).tolist())


def _ranges(x: np.ndarray, chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Returns each column's least and greatest value, but for wild ones."""
    low, high = outliers.tame_range(x)
    if (constant := np.flatnonzero(low == high)).size:  # It may vary in rare rows.
        for chunk in chunks:
            low[constant] = np.fmin(low[constant], np.fmin.reduce(chunk[:, constant]))
            high[constant] = np.fmax(high[constant], np.fmax.reduce(chunk[:, constant]))
    return np.array([low, high])


def table_scaling(
    sample: np.ndarray, chunks: Iterable[np.ndarray] = ()
) -> tuple[Scaling, str]:
    """Returns the scaling for a table, and the reason. `chunks` has all its rows."""
    gaps = np.isnan(sample)
    flagged = tuple(np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)).tolist())
    x = _filled(sample)
    if are_pixels(x):
        low, high = float(np.nanmin(x)), float(np.nanmax(x))
        # A background stays zero, so that dropout turns ink into background.
        center = low if (x == low).mean() > 0.25 else float(np.nanmean(x))
        scaling = Scaling(
            (center,),
            (max(high - center, center - low),),
            _CLIP,
            flagged,
            (low,),
            (high,),
        )
        return scaling, f"all columns share the range {low:g} to {high:g}, as pixels do"
    least, most = _ranges(x, chunks)
    x, span = np.clip(x, least, most), most - least
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        lower, median, upper = np.nanpercentile(x, [25, 50, 75], 0)
    spread = np.nanstd(x, axis=0) * (np.nanmax(x, axis=0) > np.nanmin(x, axis=0))
    scale = _positive(np.maximum(upper - lower, 0), 2 * spread, span)
    reason = "the columns have scales of their own"
    if flagged:
        reason += f"; {len(flagged)} with gaps also get a 'was missing' column"
    bounds = (
        tuple(b.tolist()) for b in (least - _MARGIN * span, most + _MARGIN * span)
    )
    return Scaling(tuple(median.tolist()), scale, _CLIP, flagged, *bounds), reason


def unbent(scaling: Scaling, sample: np.ndarray) -> Scaling:
    """Returns a table's scaling as a linear model needs it: without soft clipping."""
    if len(scaling.scale) < sample.shape[1]:
        return dataclasses.replace(scaling, clip=None)
    x = np.clip(_filled(sample), scaling.low, scaling.high)
    x = np.where(np.isnan(x), scaling.center, x)
    span = np.subtract(scaling.high, scaling.low) / (1 + 2 * _MARGIN)
    low, high = np.quantile(x, [0.005, 0.995], axis=0)
    core = np.clip(x, low - (high - low) / 4, high + (high - low) / 4)
    spread = np.zeros_like(span)  # Two values are 0 and 1, however rare one is.
    varied = list(non_binary_columns(x))
    spread[varied] = (core.std(axis=0) * _QUARTILES * (high > low))[varied]
    center = np.where(span > 0, core.mean(axis=0), scaling.center)
    return dataclasses.replace(
        scaling, center=tuple(center.tolist()), scale=_positive(spread, span), clip=None
    )


def quantile_bins(x: np.ndarray, columns: Iterable[int], count: int) -> Bins | None:
    """Returns up to `count` bins of equally many rows, for each of these columns.

    >>> quantile_bins(np.arange(5.0)[:, None], [0], 2).high
    (2.0, 4.0)
    """
    found: list[tuple] = []
    for column in columns:
        values = x[:, column].astype("float32")
        edges = np.unique(
            np.quantile(values, np.linspace(0, 1, count + 1), method="nearest")
        )
        centers = np.clip((values[:, None] - edges[:-1]) / np.diff(edges), 0, 1).mean(
            axis=0
        )
        found += zip(
            [column] * count,
            *(a.tolist() for a in (edges[:-1], edges[1:], centers)),
            strict=False,
        )
    return Bins(*zip(*found, strict=True)) if found else None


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
