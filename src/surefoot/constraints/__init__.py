"""Limits on the means of measures: how they are written, and what an episode says about them."""
