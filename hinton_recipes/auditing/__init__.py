"""Judges any model against the seven rules, and repairs what it can."""

from hinton_recipes.auditing.judging import audit
from hinton_recipes.auditing.repairing import repair
from hinton_recipes.auditing.report import Finding, Report

__all__ = ["Finding", "Report", "audit", "repair"]
