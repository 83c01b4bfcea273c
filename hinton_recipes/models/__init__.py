"""Builds networks: presets for your own training loop, and those of a plan."""

from hinton_recipes.models.presets import conv_frontend, dropout_mlp

__all__ = ["conv_frontend", "dropout_mlp"]
