"""What an estimator pickles as: JSON, `.keras` bytes and the user's own values.

A pickle names no class of ours but the estimator's, so the others are free to move.
"""

import dataclasses
import json
import pathlib
import tempfile
from typing import Any

import keras

from hinton_recipes.estimators import migration
from hinton_recipes.plans import Plan
from hinton_recipes.training.report import Report

FORMAT_VERSION = 2


def _to_bytes(model: keras.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := pathlib.Path(folder, "model.keras"))
        return path.read_bytes()


def _from_bytes(content: bytes) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        (path := pathlib.Path(folder, "model.keras")).write_bytes(content)
        # Whoever opens a pickle already trusts it.
        return keras.saving.load_model(path, safe_mode=False)


def to_data(attributes: dict[str, Any]) -> dict[str, Any]:
    """Returns an estimator's attributes in the form that is pickled."""
    state = {**attributes, "format_version": FORMAT_VERSION}
    if "model_" in state:
        # The model holds the encoding, which may be large.
        config = state["plan_"].get_config() | {"encoding": None}
        state |= {"plan_": json.dumps(config), "model_": _to_bytes(state["model_"])}
        state["report_"] = json.dumps(
            state["report_"] and state["report_"].get_config()
        )
    return state


def from_data(state: dict[str, Any]) -> dict[str, Any]:
    """Returns an estimator's attributes, from a pickle of any release."""
    attributes = dict(state)
    version = attributes.pop("format_version", 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"Expected an estimator of format version {FORMAT_VERSION} or earlier. "
            f"Received: {version}. It needs a newer `hinton_recipes`."
        )
    if version == 1:
        attributes = migration.from_version_1(attributes)
    elif "model_" in attributes:
        attributes["model_"] = _from_bytes(attributes["model_"])
    if "model_" in attributes:
        plan = Plan.from_config(json.loads(attributes["plan_"]))
        encoding = attributes["model_"].encoding
        attributes["plan_"] = dataclasses.replace(plan, encoding=encoding)
        report = json.loads(attributes.get("report_", "null"))
        attributes["report_"] = report and Report.from_config(report)
    return attributes
