"""From measurements of the data to a `Plan`."""

from hinton_recipes.planning.planner import plan

__all__ = ["plan"]
