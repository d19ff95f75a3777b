"""The verbs: they turn arguments into parts, run the loop, and store the run."""
