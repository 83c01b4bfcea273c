"""Ties a `BackupAndRestore` folder to the run that left it."""

import hashlib
import json
import pathlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from hinton_recipes.data.sources import Source

_RECORD = "hinton_recipes.json"


def folders(callbacks: Sequence[Any]) -> list[pathlib.Path]:
    kind = keras.callbacks.BackupAndRestore
    found = [str(one.backup_dir) for one in callbacks if isinstance(one, kind)]
    return [pathlib.Path(name) for name in found if "://" not in name]


def _record_in(folder: pathlib.Path) -> dict[str, Any] | None:
    """Returns the record beside any weights that the folder holds."""
    if not any(folder.glob("*.weights.h5*")):
        return None
    path = folder / _RECORD
    return json.loads(path.read_text()) if path.exists() else {}


def _digest(rows: Source) -> str:
    """Returns what tells these rows from others, in whatever order they come."""
    stable = rows.with_stable_order()
    found = stable.fingerprints() if stable.is_repeatable else np.zeros(1)
    return hashlib.sha256(np.sort(found).tobytes()).hexdigest()


def check(callbacks: Sequence[Any], rows: Source) -> None:
    """Refuses a backup that a run on other rows or labels left."""
    for folder in folders(callbacks):
        record = _record_in(folder)
        if record is not None and record.get("rows") != _digest(rows):
            raise ValueError(
                f"The folder {str(folder)!r} holds the backup of a run on other rows "
                "or labels. Delete it, or give `BackupAndRestore` another folder."
            )


def verdict_in(callbacks: Sequence[Any]) -> dict[str, Any] | None:
    """Returns what the run that is being resumed decided before it began."""
    records = filter(None, map(_record_in, folders(callbacks)))
    return next((record["verdict"] for record in records), None)


def record(callbacks: Sequence[Any], rows: Source, verdict: Any) -> None:
    """Notes the run in each backup folder."""
    for folder in folders(callbacks):
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps({"rows": _digest(rows), "verdict": verdict})
        (folder / _RECORD).write_text(text)
