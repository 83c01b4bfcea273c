"""Measurements of a sample of rows, for the planner."""
