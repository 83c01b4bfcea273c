"""scikit-learn estimators, which take tables as they come."""

from hinton_recipes.estimators.migration import load
from hinton_recipes.estimators.recipes import RecipeClassifier, RecipeRegressor

__all__ = ["RecipeClassifier", "RecipeRegressor", "load"]
