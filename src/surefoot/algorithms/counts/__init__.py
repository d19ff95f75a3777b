"""The choosers that count the visits of a finite problem."""
