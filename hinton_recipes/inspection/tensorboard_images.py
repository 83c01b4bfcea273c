"""Lays filters and examples out as pictures, `(height, width, colours)` in 0..1."""

import math

import numpy as np

_MAX_TILES = 64
_MAX_SIDE = 256


def _tiles(items: np.ndarray, raw_shape: tuple[int, ...]) -> np.ndarray:
    """Returns each item as a grey or colour image, unflattened if it was one."""
    count, values = len(items), items[0].size
    side = math.isqrt(values)
    if items.ndim == 2 and len(raw_shape) > 1 and math.prod(raw_shape) == values:
        items = items.reshape(count, *raw_shape)
    elif items.ndim == 2:
        square = side > 4 and side**2 == values
        items = items.reshape(count, side if square else 1, -1)
    if items.ndim == 3:
        items = items[..., None]
    if items.ndim > 4:  # Frames, side by side.
        items = np.concatenate(np.moveaxis(items, 1, 0)[:4], axis=2)
    items = items[:, :_MAX_SIDE, :_MAX_SIDE]
    return items if items.shape[-1] == 3 else items.mean(axis=-1, keepdims=True)


def _grid(tiles: np.ndarray, columns: int) -> np.ndarray:
    spare = -len(tiles) % columns
    tiles = np.pad(tiles, [(0, spare), (0, 1), (0, 1), (0, 0)], constant_values=1)
    _, height, width, colours = tiles.shape
    rows = tiles.reshape(-1, columns, height, width, colours).swapaxes(1, 2)
    picture = rows.reshape(-1, columns * width, colours)
    zoom = max(1, 512 // max(picture.shape[:2]))
    return np.clip(np.nan_to_num(picture), 0, 1).repeat(zoom, 0).repeat(zoom, 1)


def filters(kernel: np.ndarray, raw_shape: tuple[int, ...]) -> np.ndarray:
    """Returns one tile for each of the first units, with zero as middle grey.

    >>> filters(np.ones((3, 3, 1, 4)), (28, 28)).shape
    (512, 512, 1)
    """
    tiles = _tiles(np.moveaxis(kernel, -1, 0)[:_MAX_TILES], raw_shape)
    peaks = np.abs(tiles).max(axis=(1, 2, 3), keepdims=True)
    columns = math.sqrt(len(tiles) * tiles.shape[1] / tiles.shape[2])
    return _grid(0.5 + tiles / (2 * peaks + 1e-30), math.ceil(columns))


def side_by_side(
    inputs: np.ndarray, rebuilt: np.ndarray, raw_shape: tuple[int, ...]
) -> np.ndarray:
    """Returns some inputs, each with its reconstruction on its right."""
    some = slice(None, None, max(1, len(inputs) // 8))
    pairs = np.stack(
        [_tiles(x[some][:8], raw_shape) for x in (inputs, rebuilt)], axis=1
    )
    low, high = pairs[:, 0].min(), pairs[:, 0].max()
    tiles = (pairs.reshape(-1, *pairs.shape[2:]) - low) / (high - low + 1e-30)
    return _grid(tiles, 4)
