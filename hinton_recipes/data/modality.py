"""Decides what kind of structure the inputs have."""

from collections.abc import Sequence

import numpy as np

from hinton_recipes import _checks

# For each modality, the axes between the batch and the channels.
AXES = {
    "series": ("steps",),
    "audio": ("samples",),
    "image": ("height", "width"),
    "video": ("frames", "height", "width"),
}
_MAX_COLOURS = 4
# Above this `locality`, an axis has spatial structure.
LOCAL = 0.1


def with_channels(shape: Sequence[int | None], modality: str) -> tuple:
    """Returns one example's shape with a channel axis last, or refuses it.

    >>> with_channels((28, 28), "image")
    (28, 28, 1)
    """
    _checks.one_of("modality", modality, AXES)
    axes, shape = AXES[modality], tuple(shape)
    if len(shape) not in (len(axes), len(axes) + 1):
        raise ValueError(
            f"One example of modality {modality!r} must have shape "
            f"`({', '.join(axes)}, channels)`, with or without the channels. "
            f"Received: {shape}. Leave out the batch axis, or change `modality=`."
        )
    if len(shape) == len(axes):
        return (*shape, 1)
    # A video's first axis may be short because it has few frames.
    candidates = {"video": shape[:2], "series": ()}.get(modality, shape[:1])
    few = [i for i, size in enumerate(candidates) if size and size <= _MAX_COLOURS]
    if few and min(size or 0 for size in shape[1:][-2:]) > _MAX_COLOURS:
        raise ValueError(
            f"Expected channels last: `({', '.join(axes)}, channels)`. Received: "
            f"{shape}, which looks channels-first. Pass "
            f"`np.moveaxis(x, {few[-1] + 1}, -1)`."
        )
    return shape


def from_shape(shape: Sequence[int | None], sample_rate: int | None) -> str:
    """Returns the modality of examples of this shape, channel axis included."""
    if sample_rate is not None:
        return "audio"
    if not 1 <= len(shape) <= 4:
        raise ValueError(
            "One example must have shape `(steps, channels)`, `(height, width, "
            "channels)` or `(frames, height, width, channels)`. Received: "
            f"{tuple(shape)}. Leave out the batch axis, or pass `modality='table'`."
        )
    return ("series", "series", "image", "video")[len(shape) - 1]


def check_sample_rate(modality: str, sample_rate: int | None) -> None:
    """Refuses audio with no sample rate, and a sample rate for anything else."""
    if (modality == "audio") != (sample_rate is not None):
        raise ValueError(
            "Audio needs `sample_rate=`, in samples a second, and nothing else takes "
            f"it. Received: modality={modality!r}, sample_rate={sample_rate}."
        )
    if sample_rate is not None:
        _checks.count("sample_rate", sample_rate, minimum=100)


def _unit_vectors(x: np.ndarray, axis: int) -> np.ndarray:
    """Returns a vector for each position along `axis`. Products are correlations."""
    x = np.moveaxis(x - x.mean(axis=0), axis, 0).reshape(x.shape[axis], -1)
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)


def locality(x: np.ndarray, axis: int) -> float:
    """Returns how much more alike neighbours along `axis` are than far positions."""
    size = x.shape[axis]
    if size < 5:
        return 0.0
    x = _unit_vectors(x, axis)
    far = size // 3 + 1
    return float((x[1:] * x[:-1]).sum(1).mean() - (x[far:] * x[:-far]).sum(1).mean())


def _serial_correlation(x: np.ndarray, axis: int) -> float:
    """Returns how far the likeness of near positions differs from that of any two.

    Unlike `locality`, it is not misled by a period or a level.
    """
    if (size := x.shape[axis]) < 3:
        return 0.0
    x = _unit_vectors(x - x.mean(axis=axis, keepdims=True), axis)
    usual = (np.square(x.sum(axis=0)).sum() - np.square(x).sum()) / (size * (size - 1))
    return max(abs((x[lag:] * x[:-lag]).sum(1).mean() - usual) for lag in (1, 2))


def has_channels_first(sample: np.ndarray) -> bool:
    """Returns whether series are `(channels, steps)`, as aeon and sktime hold them."""
    if sample.ndim < 3 or sample.shape[1] >= sample.shape[2]:
        return False
    x, (first, last) = np.nan_to_num(sample[:512].astype("float64")), sample.shape[1:]
    down, across = (_serial_correlation(x, axis) for axis in (1, 2))
    if first <= _MAX_COLOURS:
        return bool(first == 1 or last > 16 * first or across > LOCAL)
    is_long = last > 4 * first
    return bool(across > down + LOCAL or (is_long and (across > LOCAL or down < LOCAL)))


def refuse_audio(sample: np.ndarray) -> None:
    """Refuses rows that are long, scaled as sound is, and swing about zero."""
    if (
        sample.ndim not in (2, 3)
        or sample.shape[1] < 2000
        or sample[0].size > 2 * sample.shape[1]
    ):
        return
    x = np.nan_to_num(sample[:512].astype("float64"))
    scaled_as_sound = sample.dtype == "int16" or np.abs(x).max() <= 1
    if scaled_as_sound and np.median(np.abs(x.mean(1)) - 0.1 * x.std(1)) < 0:
        raise ValueError(
            f"These rows look like audio: {x.shape[1]:,} values that swing about "
            "zero. Pass `sample_rate=`, or `modality='series'` or `'table'`."
        )


def infer(sample: np.ndarray, sample_rate: int | None) -> tuple[str, str]:
    """Returns the modality of these rows, and the reason."""
    shape = sample.shape[1:]
    if sample_rate is not None:
        return "audio", "a sample rate was given"
    refuse_audio(sample)
    x = np.nan_to_num(sample[:512].astype("float64"))
    if len(shape) < 2:
        return "table", "one axis of columns"
    if len(shape) == 3 and min(shape) > _MAX_COLOURS:
        if locality(x, 3) > LOCAL and shape[0] < shape[2]:
            return "video", "grey frames, it seems; else pass modality='image'"
        return "image", "many channels, it seems; else pass modality='video'"
    if len(shape) > 2:
        return from_shape(shape, None), f"examples have shape {shape}"

    down, across = (locality(x, axis) for axis in (1, 2))
    found = f"neighbours correlate {down:.2f} on axis 1 and {across:.2f} on axis 2"
    if min(down, across) > LOCAL and max(shape) <= 4 * min(shape):
        return "image", f"{found}; else pass modality='series'"
    return "series", f"{found}; for grey images pass modality='image'"
