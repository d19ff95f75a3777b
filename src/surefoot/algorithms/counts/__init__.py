"""The learners that count the visits of a finite problem."""
