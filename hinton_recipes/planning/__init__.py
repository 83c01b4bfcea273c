"""From measurements of the data to a `Plan`."""

from hinton_recipes.planning.planner import make_plan

__all__ = ["make_plan"]
