"""The answer to the question of whether a policy is near optimal."""
