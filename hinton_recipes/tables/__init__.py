"""Turns the columns of a DataFrame into numbers."""
