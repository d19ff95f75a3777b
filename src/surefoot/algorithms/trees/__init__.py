"""Fitting small decision trees to what a policy's actions are worth."""
