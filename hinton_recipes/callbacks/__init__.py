"""Callbacks for any `model.fit`."""

from hinton_recipes.callbacks.greedy_pretraining import GreedyPretraining
from hinton_recipes.callbacks.network_monitor import NetworkMonitor
from hinton_recipes.schedules import WarmUpAndDecay

__all__ = ["GreedyPretraining", "NetworkMonitor", "WarmUpAndDecay"]
