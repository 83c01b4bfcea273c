"""Looks inside any Keras model, and changes nothing in it."""
