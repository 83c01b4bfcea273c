"""Callbacks for any `model.fit`."""

from hinton_recipes.callbacks.greedy_pretraining import GreedyPretraining

__all__ = ["GreedyPretraining"]
