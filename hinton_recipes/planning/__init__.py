"""From measurements of the data to a `Plan`."""

from hinton_recipes.planning.planner import for_labels_alone, make_plan

__all__ = ["for_labels_alone", "make_plan"]
