"""Geoff Hinton's seven rules for deep networks, as parts for Keras 3."""

from hinton_recipes import callbacks, initializers, layers, models
from hinton_recipes.building import build
from hinton_recipes.planning import plan
from hinton_recipes.plans import Plan
from hinton_recipes.pretraining import pretrain
from hinton_recipes.training import train

__version__ = "0.1.0"

__all__ = [
    "Plan",
    "build",
    "callbacks",
    "initializers",
    "layers",
    "models",
    "plan",
    "pretrain",
    "train",
]
