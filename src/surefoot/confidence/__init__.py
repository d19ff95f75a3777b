"""Confidence from bounded samples: numbers in, numbers out."""
