"""Observations and actions as rows of numbers."""
