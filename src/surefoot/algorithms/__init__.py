"""The loop of Conservative Policy Iteration, and the parts that plug into it."""
