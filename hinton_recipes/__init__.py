"""Geoff Hinton's seven rules for deep networks, as parts for Keras 3."""

import importlib
import typing

from hinton_recipes import callbacks, initializers, layers, models, optimizers
from hinton_recipes.auditing import audit, repair
from hinton_recipes.models.building import build
from hinton_recipes.models.encoding_model import class_names
from hinton_recipes.monte_carlo import mc_predict
from hinton_recipes.plans import Plan
from hinton_recipes.pretraining import pretrain
from hinton_recipes.training.calibrated_model import calibrate
from hinton_recipes.training.recipe import plan, train
from hinton_recipes.training.report import NoSkillWarning, Report

if typing.TYPE_CHECKING:
    from hinton_recipes import distribute, estimators, tuning
    from hinton_recipes.comparison import compare

__version__ = "0.2.0"

__all__ = [
    "NoSkillWarning",
    "Plan",
    "Report",
    "audit",
    "build",
    "calibrate",
    "callbacks",
    "class_names",
    "compare",
    "distribute",
    "estimators",
    "initializers",
    "layers",
    "mc_predict",
    "models",
    "optimizers",
    "plan",
    "pretrain",
    "repair",
    "train",
    "tuning",
]


def __getattr__(name: str) -> typing.Any:
    # These are slow to import, or seldom used.
    if name in ("distribute", "estimators", "tuning"):
        return importlib.import_module(f"hinton_recipes.{name}")
    if name == "compare":
        return importlib.import_module("hinton_recipes.comparison").compare
    raise AttributeError(f"module 'hinton_recipes' has no attribute {name!r}")
