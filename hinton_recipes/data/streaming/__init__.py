"""Data sets, which are read batch by batch."""
