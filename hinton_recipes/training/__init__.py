"""Runs a plan: pretraining, `fit`, the choice of epoch and calibration."""
