"""The figures that `surefoot reproduce` computes and draws. To add one, write an `Experiment` and list it here."""

# The name on the command line, and the module in this folder.
EXPERIMENTS = {
    "step-size": "step_size",
    "policy-iteration": "policy_iteration",
    "chain": "chain",
    "plateau": "plateau",
    "bounds": "bounds",
    "step-rules": "step_rules",
    "exploration": "exploration",
    "models": "models",
}
