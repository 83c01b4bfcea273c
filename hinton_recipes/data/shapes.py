"""Brings further rows into the shape of the labelled ones."""

from hinton_recipes.data import named
from hinton_recipes.data.sources import Mapped, Source


def conform(
    source: Source, shape: tuple[int, ...], layout: named.Layout, audio: bool, name: str
) -> Source:
    """Returns `source` with examples of `shape`, or refuses it.

    A missing or spare channel axis is put right. Audio may have any length.
    """
    source = named.joined(source, layout, name)
    found = source.first[0].shape[1:]
    wanted = (found[0], *shape[1:]) if audio and found else shape
    if found == wanted:
        return source
    if (*found, 1) != wanted and found != (*wanted, 1):
        raise ValueError(
            f"Each row of `{name}` must have shape {shape}, as the labelled rows "
            f"have. Received: {found}. A data set must yield batches of them."
        )
    return Mapped(source, lambda x: x.reshape(-1, *wanted))
