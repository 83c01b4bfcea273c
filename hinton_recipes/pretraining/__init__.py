"""Greedy layer-wise pretraining with denoising autoencoders."""

from hinton_recipes.pretraining.loop import pretrain
from hinton_recipes.pretraining.result import LayerResult, PretrainingResult

__all__ = ["LayerResult", "PretrainingResult", "pretrain"]
