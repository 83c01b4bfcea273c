"""Writes TensorBoard logs, the same way on every backend."""

import contextlib
import os
import textwrap
import time
from collections.abc import Iterator
from typing import Any

from hinton_recipes.backend import replicas

LogDir = str | os.PathLike[str] | None


@contextlib.contextmanager
def writer(log_dir: LogDir) -> Iterator[Any]:
    """Yields a `SummaryWriter` for our own run under `log_dir`, beside Keras's.

    It yields `None` without a folder, and on workers other than the chief.
    """
    if log_dir is None or not replicas.is_chief():
        yield None
        return
    import tensorboardX  # Slow to import, and most runs write no logs.

    # `pathlib` would spoil an address such as `gs://bucket`.
    # Without a suffix, two writers opened in one second overwrite each other.
    folder, suffix = os.path.join(log_dir, "recipes"), f".{time.time_ns()}"
    with tensorboardX.SummaryWriter(folder, filename_suffix=suffix) as opened:
        yield opened


def write_text(log_dir: LogDir, tag: str, text: str) -> None:
    """Writes `text` as a code block, in which Markdown and HTML stay text."""
    with writer(log_dir) as opened:
        if opened:
            opened.add_text(
                tag, textwrap.indent("\n".join(text.splitlines()), "    "), 0
            )


def layer_tag(number: int, name: str) -> str:
    """Returns a tag that sorts by depth, and differs even where names are alike."""
    return f"{number:02}_{name}"
