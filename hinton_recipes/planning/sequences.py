"""What is particular to series and sound: how they are read, and their read-outs."""

import dataclasses
import math

import numpy as np

from hinton_recipes.data import modality, sources, targets, windows
from hinton_recipes.data.statistics import forecasts, ridge
from hinton_recipes.models import frontends
from hinton_recipes.models.frontends import forecast, random_views
from hinton_recipes.planning import defaults
from hinton_recipes.planning.description import Description
from hinton_recipes.planning.draft import Draft
from hinton_recipes.plans import Readouts


def _choose_axes(draft: Draft, data: Description) -> None:
    if draft.channels_first is not None:
        draft.choose("as asked", channels_first=draft.channels_first)
        return
    has_their_channels = (
        data.y.shape[2:] == data.shape[1:] != () and data.y.shape[1:] != data.shape
    )
    if padding := draft.encoding and draft.encoding.padding:
        draft.choose("time is the axis that varies", channels_first=bool(padding.axis))
    elif len(data.shape) < 2 or data.shape[0] >= data.shape[1] or has_their_channels:
        draft.set(channels_first=False)
    else:
        found = modality.has_channels_first(data.x)
        reason = f"by how alike neighbours are; else pass channels_first={not found}"
        draft.choose(reason, channels_first=found)


def _choose_full_scale(draft: Draft, data: Description) -> None:
    """Keeps the clips' loudness, if it tells what their spectra do not."""
    frontend = frontends.of(draft)
    assert isinstance(frontend, frontends.Sound)
    some = slice(None, None, len(data.x) // defaults.ROUGH_TEST_ROWS + 1)
    clips, y = data.x[some], targets.as_matrix(data.y[some], draft.task, draft.targets)
    peaks = np.array([np.abs(np.nan_to_num(clip * 1.0)).max() for clip in clips])
    if len(y) < defaults.HELD_OUT_RANGE[0] or not (peaks.std() and y.std(0).any()):
        return
    spectra = np.vstack([np.c_[x.mean(1), x.max(1)] for x in frontend.log_mel(clips)])
    ranks = np.searchsorted(np.sort(peaks), peaks)[:, None] / len(peaks)
    loudness = np.maximum(1 - abs(4 * ranks - np.arange(5)), 0)
    spectra, loudness, y = (
        a / (np.sqrt(a.var(0).sum()) or 1) for a in (spectra, loudness, y)
    )
    without, with_it = (
        np.square(ridge.fit(x.astype("float64"), y, np.ones(len(y))).unseen - y).sum(1)
        for x in (spectra, np.c_[spectra, loudness])
    )
    gains = without - with_it
    if gains.mean() > max(defaults.LOUDNESS_GAIN, 3 * gains.std() / math.sqrt(len(y))):
        reason = (
            f"loudness explains a further {gains.mean():.0%}; keep your clips' scale"
        )
        draft.choose(reason, full_scale=float(f"{np.median(peaks[peaks > 0]):.3g}"))


def choose_reading(draft: Draft, data: Description) -> None:
    """Chooses what the scaling depends on: the axis of time, or a clip's full scale."""
    if draft.modality == "series":
        _choose_axes(draft, data)
    else:
        draft.set(channels_first=False)
    if draft.modality == "audio":
        _choose_full_scale(draft, data)


def _choose_forecast(draft: Draft, data: Description, rows_overlap: bool) -> None:
    shape = data.y.shape[1:]
    if len(shape) == 2:
        draft.set(targets=dataclasses.replace(draft.targets, shape=shape))
    draft.set(horizon=max(shape, default=1))
    x, size = data.scaled(data.x), math.prod(shape)
    channels = x.shape[-1]
    has_every_channel = channels in shape if len(shape) == 2 else not size % channels
    if not has_every_channel or x.shape[1] < 2:
        return
    steps_first = forecasts.has_steps_first(shape, channels, draft.channels_first)
    first = forecasts.by_channel(data.y, channels, steps_first)[..., 0]
    first = (first - draft.scaling.center) / draft.scaling.scale
    if forecasts.continues(x, first, rows_overlap or len(shape) == 2):
        reason = "the targets continue each channel"
        draft.choose(reason, shares_channels=True, horizon=size // channels)
        data.frontend = frontends.of(draft)
        if padding := draft.encoding and draft.encoding.padding:
            padding = dataclasses.replace(padding, drops_start=True)
            draft.set(encoding=dataclasses.replace(draft.encoding, padding=padding))


def choose_windows(draft: Draft, data: Description) -> None:
    """Finds out whether series are overlapping windows, and what follows them."""
    if draft.modality != "series":
        return
    rows = data.rows_as_given
    overlap = windows.times(data.labeled, draft.channels_first) is not None
    if overlap and (
        isinstance(rows, sources.Arrays) or rows.with_stable_order().keeps_order
    ):
        draft.set(split="windows")
    if draft.task == "regression":
        _choose_forecast(draft, data, overlap)
    elif overlap:  # A label is of its whole window.
        draft.set(horizon=data.frontend.shape[0])


def _views(draft: Draft, frontend: frontends.Frontend) -> tuple[str, ...]:
    if isinstance(frontend, frontends.Forecast):
        is_affordable = len(draft.targets.mean) <= defaults.MAX_JOINT_TARGETS
        return (
            forecast.VIEWS
            if frontend.channels > 1 and is_affordable
            else forecast.VIEWS[:-1]
        )
    if isinstance(frontend, frontends.Sound):
        return random_views.names(spectral=True)
    return (*random_views.names(spectral=False), "values")


def choose_readouts(draft: Draft, data: Description) -> None:
    """Chooses the closed-form members, and how far to trust the network beside them."""
    if not isinstance(frontend := data.frontend, frontends.Series | frontends.Sound):
        return
    effort = defaults.at(draft.effort, defaults.READOUT_EFFORTS)
    steps = (
        frontend.frames if isinstance(frontend, frontends.Sound) else frontend.shape[0]
    )
    solved = min(draft.num_examples, effort.rows)
    width = effort.width * min(math.sqrt(defaults.FULL_WIDTH_ROWS / solved), 1)
    positions = effort.outputs / solved
    # An odd one, so as not to fall on one phase of a signal of period 2, 4 or 8.
    stride = math.ceil(steps / np.clip(positions, *defaults.FILTER_POSITIONS_RANGE)) | 1
    views = _views(draft, frontend)
    reason = f"solved in closed form, and weighed by unseen rows: {', '.join(views)}"
    draft.choose(
        reason, readouts=Readouts(views, 64 * round(width / 64), stride, effort.rows)
    )
    rows = math.log(draft.num_examples)
    share = np.interp(rows, np.log(defaults.NETWORK_SHARE_ROWS), effort.network_shares)
    if draft.shares_channels:
        share *= defaults.FORECAST_NETWORK_SHARE
    reason = "before held-out rows have their say; more for more rows"
    draft.choose(reason, network_share=round(float(share), 2))
